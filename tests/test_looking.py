"""What a run leaves for other tools: TensorBoard's events, and a record of its environment."""

import csv
import json
import subprocess
import sys
from importlib.metadata import version

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mmtrain.cli import main
from tests.plots.figures import figures  # noqa: F401
from tests.toy import records, toy_config, train, write_config

pytestmark = pytest.mark.usefixtures("figures")


def logged(work_dir, logger, **changes):
    config = toy_config(work_dir, default_hooks=dict(logger=dict(interval=4)), **changes)
    config["lightning"]["logger"] = logger
    return config


def events(work_dir):
    reader = EventAccumulator(str(work_dir / "latest/tensorboard")).Reload()
    return {tag: [(e.step, e.value) for e in reader.Scalars(tag)] for tag in reader.Tags()["scalars"]}


def recorded(work_dir):
    return {
        f"{stage}/{name}": [(r["step"], pytest.approx(r[name], rel=1e-6)) for r in records(work_dir, stage)]
        for stage, name in [("train", "lr"), ("train", "loss"), ("val", "rmse"), ("test", "rmse")]
    }


def test_one_config_line_sends_every_record_to_tensorboard(tmp_path):
    train(logged(tmp_path, dict(type="TensorBoardLogger")))
    assert events(tmp_path) == recorded(tmp_path)


def test_a_resumed_run_goes_on_in_the_same_tensorboard_curves(tmp_path):
    config = logged(tmp_path, dict(type="TensorBoardLogger"))
    train(config, train_cfg=dict(max_epochs=2))
    train(config, resume=True)
    assert events(tmp_path)["val/rmse"] == recorded(tmp_path)["val/rmse"]


def test_other_loggers_of_lightning_write_in_the_run_folder(tmp_path):
    summary = train(logged(tmp_path, [dict(type="CSVLogger")])).summary
    with next((tmp_path / "latest").rglob("metrics.csv")).open() as file:
        assert float(list(csv.DictReader(file))[-1]["test/rmse"]) == summary["test"]["rmse"]


def test_a_run_records_its_packages_commit_and_command(tmp_path, monkeypatch):
    def git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    def environment():
        assert main(["test", path]) == 0
        return json.loads((tmp_path / "runs/latest/environment.json").read_text())

    path = write_config(tmp_path, toy_config(tmp_path / "runs"))
    git("init", "-q"), git("add", "."), git("commit", "-q", "--no-gpg-sign", "-m", "Start")
    monkeypatch.setattr(sys, "orig_argv", ["python", "-m", "mmtrain", "test", path])
    found = environment()
    assert found["git"] == {"commit": git("rev-parse", "HEAD"), "dirty": False}
    assert found["command"] == sys.orig_argv
    for name in ("mmtrain", "torch", "lightning", "mmengine"):
        assert found["packages"][name] == version(name)

    write_config(tmp_path, toy_config(tmp_path / "runs", randomness=dict(seed=1)))
    assert environment()["git"]["dirty"]
