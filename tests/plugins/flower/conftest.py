import os
from pathlib import Path

# Before Flower loads, since it reads some of these as it is imported.
os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1",
)

import pytest
from matplotlib.figure import Figure

from tests.plugins.flower.helpers import write_labs


@pytest.fixture
def labs(tmp_path, monkeypatch):
    """The current folder, with the labs' tables in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLWR_HOME", str(tmp_path / "flwr"))
    write_labs(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def empty_pictures(monkeypatch):
    """Drawing would take half of these tests' time."""
    monkeypatch.setattr(Figure, "savefig", lambda self, path, **options: Path(path).touch())
