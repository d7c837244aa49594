import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from mmtrain import BaseTrainer
from mmtrain.cli import main
from mmtrain.engine.checkpoint import read_checkpoint, write_checkpoint
from mmtrain.engine.run_folder import RunFolder
from mmtrain.errors import DataError, RunError
from mmtrain.registry import TRAINERS
from tests.toy import stored, toy_config, train, write_config


@TRAINERS.register_module()
class FailingTrainer(BaseTrainer):
    def __init__(self, model, fault):
        super().__init__(model)
        self.fault = fault

    def compute_losses(self, batch):
        fit = (self.model(batch[0]) - batch[1]).square().mean()
        if self.trainer.step != 8:
            return {"fit": fit, "spike": 0 * fit}
        if self.fault == "crash":
            raise KeyError("a bug")
        return {"fit": fit, "spike": fit * torch.nan if self.fault == "loss" else (0 * fit).sqrt()}


def failing(tmp_path, fault):
    hooks = dict(logger=dict(interval=100), checkpoint=dict(interval=2, by_epoch=False))
    trainer = dict(type="FailingTrainer", fault=fault)
    return toy_config(tmp_path, trainer=trainer, default_hooks=hooks, val_evaluator=None, test_evaluator=None)


@pytest.mark.parametrize(
    ("fault", "message"), [("loss", "'spike' became nan at step 8"), ("gradient", "not finite after step 8")]
)
def test_a_nan_stops_the_run_before_a_checkpoint_holds_it(tmp_path, capsys, fault, message):
    assert main(["train", write_config(tmp_path, failing(tmp_path, fault))]) == 1
    assert message in capsys.readouterr().err
    assert RunFolder.open(tmp_path).summary()["status"] == "failed"
    assert stored(tmp_path)["position"]["step"] == 6
    assert all(value.isfinite().all() for value in stored(tmp_path)["state_dict"].values())


def test_a_bug_keeps_its_traceback_and_marks_the_run_as_failed(tmp_path):
    with pytest.raises(KeyError, match="a bug"):
        main(["train", write_config(tmp_path, failing(tmp_path, "crash"))])
    assert RunFolder.open(tmp_path).summary()["error"] == "KeyError: 'a bug'"


def test_a_full_disk_leaves_the_previous_checkpoint_whole(tmp_path, monkeypatch):
    save = torch.save

    def save_until_full(checkpoint, file):
        if checkpoint["position"]["epoch"] == 2:
            file.write(b"half a checkpoint")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(checkpoint, file)

    monkeypatch.setattr(torch, "save", save_until_full)
    with pytest.raises(RunError, match=r"epoch_2\.ckpt could not be written.*No space left"):
        train(toy_config(tmp_path))
    assert sorted(path.name for path in (tmp_path / "latest/checkpoints").iterdir()) == [
        "epoch_1.ckpt",
        "last.ckpt",
    ]
    assert stored(tmp_path)["position"]["epoch"] == 1


def test_runs_started_at_once_get_folders_of_their_own(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len({run.path for run in pool.map(RunFolder.create, [tmp_path] * 8)}) == 8


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("command", ["predict", "resume", "test", "load_from"])
def test_no_command_runs_code_from_a_checkpoint(tmp_path, command):
    bad = str(tmp_path / "bad.ckpt")
    torch.save({"state_dict": {}, "format_version": 1, "config": Trap(tmp_path / "sprung")}, bad)
    config = write_config(tmp_path, toy_config(tmp_path))
    arguments = {
        "predict": ["predict", bad, "--out", str(tmp_path / "out.csv")],
        "resume": ["train", config, "--resume", bad],
        "test": ["test", config, bad],
        "load_from": ["train", config, "--cfg-options", f"load_from={bad}"],
    }
    assert main(arguments[command]) == 2
    assert not (tmp_path / "sprung").exists()


def test_a_state_that_could_not_be_loaded_is_refused_on_saving(tmp_path):
    with pytest.raises(RunError, match=r"checkpoint\['callbacks'\]\['Mine'\] is a Trap"):
        write_checkpoint({"callbacks": {"Mine": Trap(tmp_path)}}, tmp_path / "last.ckpt")


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    write_checkpoint({"format_version": 99, "config": {}}, tmp_path / "last.ckpt")
    with pytest.raises(DataError, match=r"format 99.*Upgrade"):
        read_checkpoint(tmp_path / "last.ckpt")
