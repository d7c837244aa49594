import csv
import json
import signal
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from mmtrain.cli import main
from mmtrain.console import logger
from mmtrain.engine.run_folder import RunFolder
from mmtrain.sweep import preflight, sweep
from tests.sweep.processes import ROOT, is_alive, wait_until
from tests.toy import ToyData, assert_same_run, hard_config, toy_config, train, write_config

LR = "optim_wrapper.optimizer.lr"


class InlinePool:
    """Does the jobs in this process, which saves the tests of a sweep's decisions its imports."""

    def __init__(self):
        self.trained = []

    def run(self, jobs, watch):
        for index, job in enumerate(jobs):
            module, *arguments = job.command
            watch([index])
            job.log.parent.mkdir(parents=True, exist_ok=True)
            with job.log.open("w") as log, redirect_stderr(log), pytest.MonkeyPatch.context() as patch:
                patch.setattr(logger, "handlers", [])
                patch.setattr(logger, "propagate", False)
                if module == "mmtrain":
                    self.trained.append("resumed" if "--resume" in arguments else "new")
                status = main(arguments) if module == "mmtrain" else preflight.main(Path(*arguments)) or 0
            yield index, status


@pytest.fixture
def inline(tmp_path, monkeypatch):
    """Sweeps a small config, and returns the exit status and how each run was started."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mmtrain.engine.recording.draw_curves", lambda run: None)
    monkeypatch.setattr("mmtrain.plots.hook.draw_parity", lambda *arguments: None)
    monkeypatch.setattr(sweep, "draw_results", lambda *arguments: None)

    def run(*arguments, **changes):
        pool = InlinePool()
        monkeypatch.setattr(sweep, "process_pool", contextmanager(lambda *_: (yield pool)))
        config = toy_config("unused", **{"train_cfg": dict(max_epochs=1), **changes})
        return main(["sweep", write_config(".", config), "--work-dir", "out", *arguments]), pool.trained

    return run


def table(work_dir):
    with Path(work_dir, "results.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_stopped_sweep_goes_on_to_the_results_of_unbroken_runs(tmp_path, monkeypatch, capsys):
    """With real processes, among them a run on two ranks, which Lightning must be able to start."""
    monkeypatch.chdir(ROOT)
    config = hard_config(tmp_path / "alone", custom_hooks=[dict(type="WaitForSignal")])
    config["custom_imports"] = dict(imports=["tests.toy", "tests.sweep.parts"])
    work_dir, pids = tmp_path / "sweep", tmp_path / "pids"
    options = ["--work-dir", str(work_dir), "--grid", "randomness.seed=0,1"]
    path = write_config(tmp_path, config)
    with monkeypatch.context() as patch:
        patch.setenv("PIDS", str(pids))
        process = subprocess.Popen([sys.executable, "-m", "mmtrain", "sweep", path, *options])
    try:
        wait_until(lambda: pids.exists() or process.poll() is not None)
    finally:
        process.terminate()
    assert process.wait(300) == 128 + signal.SIGTERM
    assert not any(map(is_alive, json.loads(pids.read_text())))
    first, second = (work_dir / f"toy_config/randomness.seed={seed}" for seed in (0, 1))
    assert [RunFolder.open(run).summary()["status"] for run in (first, second)] == ["finished", "interrupted"]
    log_before = (first / "latest/train.log").read_text()

    (tmp_path / "ranks.py").write_text(
        "_base_ = 'toy_config.py'\n"
        "lightning = dict(accelerator='cpu', devices=2)\n"
        "model = dict(norm=False)\n"
        "train_cfg = dict(max_epochs=1)\n"
        "custom_hooks = [dict(type='KeepParity')]\n"
    )
    options[-1] = "randomness.seed=1"
    assert main(["sweep", path, str(tmp_path / "ranks.py"), "--jobs", "2", *options]) == 0

    assert (first / "latest/train.log").read_text() == log_before
    assert "Resuming" in (second / "latest/train.log").read_text()
    alone = train(config, randomness=dict(seed=1), custom_hooks=[])
    assert_same_run(tmp_path / "alone", second)
    assert float(table(work_dir)[0]["test_rmse_mean"]) == alone.summary["test"]["rmse"]
    assert "val rmse" in capsys.readouterr().out
    assert (work_dir / "results.png").exists()
    assert json.loads((second / "latest/environment.json").read_text())["command"][1:4] == ["-m", "mmtrain", "train"]

    # Nine samples do not divide between two ranks, and the picture must have each once.
    _, targets = np.load(work_dir / "ranks/randomness.seed=1/latest/parity.npy")
    assert sorted(targets.flat) == sorted(ToyData(size=9, seed=2).targets.flatten().tolist())


def test_every_combination_is_checked_before_any_runs(inline, capsys):
    grid = ["optim_wrapper.optimizer.type=SGD,SDG", "model.outputs=1,3", "randomness.seed=0,1"]
    assert inline("--grid", *grid) == (2, [])
    message = capsys.readouterr().err
    assert message.count("Did you mean 'SGD'?") == 1
    assert "--grid optim_wrapper.optimizer.type=SDG" in message
    assert "does not fit targets" in message
    assert not Path("out").exists()


def test_a_bad_seed_is_found_though_only_one_seed_tries_a_batch(inline, capsys):
    assert inline("--grid", "randomness.seed=0,x") == (2, [])
    assert "--grid randomness.seed=x" in capsys.readouterr().err


def test_a_failed_run_costs_only_its_row_and_is_tried_again(inline, capsys):
    assert inline("--grid", f"{LR}=1e20,0.01") == (1, ["new", "new"])
    assert [(row["runs"], row["failed"]) for row in table("out")] == [("0", "1"), ("1", "0")]
    assert "1 run failed: RunError" in capsys.readouterr().out
    assert inline("--grid", f"{LR}=1e20,0.01") == (1, ["resumed"])


def test_a_second_sweep_does_only_what_is_missing(inline):
    assert inline("--grid", "randomness.seed=0") == (0, ["new"])
    assert inline("--grid", "randomness.seed=0,1") == (0, ["new"])
    assert inline("--grid", "randomness.seed=0,1", default_hooks=dict(logger=dict(interval=2))) == (0, [])
    scores = [RunFolder.open(run).summary()["val"]["rmse"] for run in Path("out/toy_config").iterdir()]
    assert float(table("out")[0]["val_rmse_std"]) == pytest.approx(np.std(scores, ddof=1))


@pytest.mark.parametrize(
    ("changes", "how"),
    [
        (dict(model=dict(type="ToyNet", dropout=0.5)), "new"),
        (dict(default_hooks=dict(checkpoint=dict(save_best="rmse"))), "new"),
        (dict(train_cfg=dict(max_epochs=2)), "resumed"),
        (dict(test_evaluator=[dict(type="MAE")]), "resumed"),
    ],
)
def test_the_result_of_an_earlier_config_is_never_passed_off(inline, changes, how):
    inline()
    assert inline(**changes) == (0, [how])
    assert len(list(Path("out/toy_config").glob("[0-9]*"))) == (2 if how == "new" else 1)
    assert ("test_mae_mean" in table("out")[0]) == ("test_evaluator" in changes)
    assert inline(**changes) == (0, [])


def test_a_config_that_does_not_train_is_tested_and_other_weights_are_another_run(inline):
    train(toy_config("trained", train_cfg=dict(max_epochs=2)))
    scores = []
    for epoch in (1, 2):
        weights = f"trained/latest/checkpoints/epoch_{epoch}.ckpt"
        only_test = dict(train_cfg=None, optim_wrapper=None, train_dataloader=None, load_from=weights)
        assert [inline(**only_test) for _ in range(2)] == [(0, ["new"]), (0, [])]
        scores.append(float(table("out")[0]["test_rmse_mean"]))
    assert scores[0] != scores[1] == RunFolder.open("trained").summary()["test"]["rmse"]


def test_a_config_with_no_seed_is_not_run_again(inline):
    assert [inline(randomness=None)[1] for _ in range(2)] == [["new"], []]


def test_two_sweeps_cannot_share_a_work_dir(inline, capsys):
    with FileLock("out/.lock"):
        assert inline() == (2, [])
    assert "in use by another sweep" in capsys.readouterr().err


def test_the_same_data_prepared_otherwise_competes_and_other_data_does_not():
    def data(name="esol", **more):
        dataset = dict(type="MoleculeNet", name=name, transforms=[dict(type=more.pop("transform", "A"))])
        return preflight._validation_data({"datamodule": dict(dataset=dataset, **more)})

    assert data() == data(batch_size=64, transform="B")
    assert data() != data("freesolv")
    assert data(split=dict(type="RandomSplit")) != data(split=dict(type="ScaffoldSplit"))


@pytest.mark.parametrize("option", [["--jobs", "0"], ["--gpus", "0,"]])
def test_a_bad_option_is_refused(inline, capsys, option):
    assert inline(*option) == (2, [])
    assert option[0] in capsys.readouterr().err
