"""`mmtrain flower app`."""

import io
import sys
import zipfile

import pytest
from flwr.cli.build import build_fab_from_disk
from flwr.cli.config_utils import load_and_validate

from mmtrain import Config
from mmtrain.cli import main
from tests.plugins.flower.helpers import labs_config, pooled_config
from tests.toy import write_config


def write(labs, config, *arguments):
    return main(["flower", "app", write_config(labs, config), "--out", "app", *arguments])


def bundled(folder):
    with zipfile.ZipFile(io.BytesIO(build_fab_from_disk(folder))) as bundle:
        return {name for name in bundle.namelist() if not name.startswith(".info/")}


@pytest.fixture
def own_code(labs, monkeypatch):
    """Writes modules beside the config, and forgets them afterwards."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    names = []

    def write_modules(sources):
        for name, source in sources.items():
            (labs / name).parent.mkdir(exist_ok=True)
            (labs / name).write_text(source)
            names.append(name.removesuffix(".py").removesuffix("/__init__").replace("/", "."))

    yield write_modules
    for name in names:
        sys.modules.pop(name, None)


@pytest.mark.parametrize("make_config", [labs_config, pooled_config])
def test_flower_accepts_the_app_which_needs_no_data_to_write(labs, make_config):
    for table in labs.glob("*.csv"):
        table.unlink()
    assert write(labs, make_config(labs), "--timeout", "90", "--cfg-options", "train_cfg.max_epochs=7") == 0
    project, warnings = load_and_validate(labs / "app/pyproject.toml")
    assert not warnings
    options = project["tool"]["flwr"]["app"]["config"]
    assert options == {"work-dir": str(labs / "flower"), "resume": False, "timeout": 90, "min-replies": 0}
    assert bundled(labs / "app") == {"pyproject.toml", "mmtrain_app.py", "mmtrain_config.py"}
    assert Config.fromfile(labs / "app/mmtrain_config.py").train_cfg.max_epochs == 7


def test_the_users_modules_and_what_they_import_travel_with_the_app(labs, own_code):
    own_code(
        {
            "lab_models.py": "import torch\nfrom lab_parts import blocks\ndef later():\n    import lab_lazy",
            "lab_parts/__init__.py": "",
            "lab_parts/blocks.py": "from .sizes import WIDTH",
            "lab_parts/sizes.py": "WIDTH = 8",
            "lab_parts/private_notes.py": "",
            "lab_lazy.py": "",
        }
    )
    assert write(labs, labs_config(labs, custom_imports=dict(imports=["lab_models"]))) == 0
    parts = {f"lab_parts/{name}.py" for name in ("__init__", "blocks", "sizes")}
    assert {name for name in bundled(labs / "app") if "lab_" in name} == {
        "lab_models.py",
        "lab_lazy.py",
        *parts,
    }


def test_a_module_that_flower_would_drop_is_refused(labs, own_code, capsys):
    own_code({"test_time.py": ""})
    assert write(labs, labs_config(labs, custom_imports=dict(imports=["test_time"]))) == 2
    assert "test_time.py: Flower leaves out" in capsys.readouterr().err


def test_an_app_may_be_written_again_but_another_folder_is_left_alone(labs, capsys):
    assert write(labs, labs_config(labs)) == write(labs, labs_config(labs)) == 0
    (labs / "app/mmtrain_app.py").unlink()
    (labs / "app/pyproject.toml").write_text("mine")
    assert write(labs, labs_config(labs)) == 2
    assert "Give a new folder" in capsys.readouterr().err
    assert (labs / "app/pyproject.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--cfg-options", "federation=None"], "Flower runs a federated config"),
        (["--cfg-options", "federation.local_stesp=3"], "Did you mean 'local_steps'"),
        (["--cfg-options", "federation.holdout=0.2", "default_hooks.checkpoint.save_best=mse"], "'rmse'"),
        (["--timeout", "0"], "--timeout"),
    ],
)
@pytest.mark.parametrize("action", [["app", "--out", "app"], ["local"]])
def test_a_mistake_is_reported_before_anything_is_written_or_started(labs, capsys, action, arguments, message):
    assert main(["flower", *action, write_config(labs, labs_config(labs)), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not (labs / "app").exists() and not (labs / "flower").exists()
