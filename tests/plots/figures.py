"""Looking into the figures that the code saves."""

import json

import pytest
from matplotlib.figure import Figure

from mmtrain.engine.run_folder import RunFolder


@pytest.fixture
def figures(monkeypatch):
    """Each figure as it is saved. They are not rendered, which is most of their cost."""
    saved = []
    monkeypatch.setattr(Figure, "savefig", lambda self, path, **_: (saved.append(self), path.touch()))
    return saved


def panels(figure):
    return {axes.get_title("left"): axes for axes in figure.axes}


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def points(line):
    return [tuple(point) for point in line.get_xydata().tolist()]


def write_run(work_dir, records, summary=None):
    """A run folder with these (stage, epoch, step, values) records."""
    run = RunFolder.create(work_dir)
    (run.path / "config.py").touch()
    lines = [json.dumps(dict(stage=stage, epoch=epoch, step=step, **values)) for stage, epoch, step, values in records]
    (run.path / "metrics.jsonl").write_text("".join(f"{line}\n" for line in lines))
    run.write_summary(summary or {})
    run.become_latest()
    return run
