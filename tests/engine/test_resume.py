import signal
from copy import deepcopy

import pytest
import torch

from mmtrain import BaseTrainer
from mmtrain.engine.run_folder import RunFolder
from mmtrain.engine.signals import Interrupted
from mmtrain.errors import ConfigError, DataError, UserError
from mmtrain.registry import TRAINERS
from tests.toy import ToyData, assert_same_run, hard_config, records, stored, toy_config, train

BY_ITER = dict(max_iters=16, val_interval=3)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """The hard run, left alone."""
    folder = tmp_path_factory.mktemp("alone")
    train(hard_config(folder))
    return folder


def stop_at(step, config, signum=signal.SIGTERM):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted) as stop:
        patch.setenv("SIGNAL_AT", f"{step},{int(signum)},0")
        train(config, resume="auto")
    assert RunFolder.open(config["work_dir"]).summary()["status"] == "interrupted"
    assert stored(config["work_dir"])["position"]["step"] == step
    return stop.value.code


def test_a_run_stopped_after_every_single_step_ends_as_one_left_alone(tmp_path, alone):
    for step in range(1, 19):
        signum = signal.SIGINT if step % 2 else signal.SIGTERM
        assert stop_at(step, hard_config(tmp_path), signum) == (130 if step % 2 else 143)
    summary = train(hard_config(tmp_path), resume=True).summary
    assert_same_run(alone, tmp_path)
    assert summary["test"] == RunFolder.open(alone).summary()["test"]
    assert len(list(tmp_path.glob("2*"))) == 1


def test_a_run_by_iteration_resumes_exactly_from_checkpoints_inside_a_window(tmp_path):
    train(hard_config(tmp_path / "a", train_cfg=BY_ITER))
    for name in ("iter_3.ckpt", "iter_6.ckpt", "iter_16.ckpt", "best.ckpt"):
        train(
            hard_config(tmp_path / name, train_cfg=BY_ITER),
            resume=str(tmp_path / "a/latest/checkpoints" / name),
        )
        torch.testing.assert_close(stored(tmp_path / "a")["ema"], stored(tmp_path / name)["ema"], rtol=0, atol=0)
        assert records(tmp_path / "a")[:-1] == records(tmp_path / name)[:-1]


def test_resuming_an_older_checkpoint_goes_on_in_a_new_folder(tmp_path, alone):
    first = train(hard_config(tmp_path)).trainer.run
    before = first.records()
    second = train(hard_config(tmp_path), resume=str(first.checkpoints / "best.ckpt")).trainer.run
    assert second.path != first.path
    assert first.records() == before
    assert_same_run(alone, tmp_path)


def test_workers_and_logging_may_change_and_skipped_samples_are_not_loaded(tmp_path, alone):
    config = hard_config(tmp_path)
    stop_at(3, config)
    with_workers = {**config["train_dataloader"], "num_workers": 2, "persistent_workers": True}
    stop_at(16, {**config, "train_dataloader": with_workers})
    ToyData.loaded.clear()
    train(config, resume=True)
    assert len(ToyData.loaded) == (4 + 2) + 7 + 9  # two batches, a validation and the test
    assert_same_run(alone, tmp_path)


def test_a_run_with_no_seed_resumes_with_the_one_it_drew(tmp_path):
    stop_at(4, hard_config(tmp_path / "a", randomness=None))
    seed = train(hard_config(tmp_path / "a", randomness=None), resume=True).summary["seed"]
    train(hard_config(tmp_path / "b", randomness=dict(seed=seed)))
    assert_same_run(tmp_path / "a", tmp_path / "b")


def test_a_longer_run_equals_one_that_was_long_from_the_start(tmp_path):
    steps = dict(param_scheduler=dict(type="StepLR", step_size=1, gamma=0.5))
    train(toy_config(tmp_path / "a", train_cfg=dict(max_epochs=4), **steps))
    train(toy_config(tmp_path / "b", train_cfg=dict(max_epochs=2), **steps))
    train(toy_config(tmp_path / "b", train_cfg=dict(max_epochs=4), **steps), resume=True)
    assert_same_run(tmp_path / "a", tmp_path / "b")


def test_changes_that_make_another_run_are_refused_by_name_and_touch_nothing(tmp_path):
    config = toy_config(tmp_path, param_scheduler=dict(type="CosineAnnealingLR"))
    train(config)
    before = (tmp_path / "latest/config.py").read_text(), records(tmp_path)
    changed = deepcopy(config)
    changed["train_dataloader"]["batch_size"] = 5
    with pytest.raises(ConfigError) as error:
        train(changed, train_cfg=dict(max_epochs=5), resume=True)
    assert {m.key for m in error.value.mistakes} == {"train_dataloader.batch_size", "train_cfg.max_epochs"}
    assert before == ((tmp_path / "latest/config.py").read_text(), records(tmp_path))


def test_changed_training_data_is_refused(tmp_path, monkeypatch):
    stop_at(2, hard_config(tmp_path))
    build = ToyData.__init__
    monkeypatch.setattr(ToyData, "__init__", lambda self, **given: build(self, shift=1.0, **given))
    monkeypatch.setattr("mmtrain.registry.argument_mistakes", lambda *args: [])
    with pytest.raises(DataError, match="training data has changed"):
        train(hard_config(tmp_path), resume=True)


def test_resuming_a_finished_run_doubles_no_record(tmp_path, alone):
    train(hard_config(tmp_path))
    train(hard_config(tmp_path), resume=True)
    assert_same_run(alone, tmp_path)


def test_with_nothing_to_resume_it_starts_fresh_and_says_so(tmp_path, alone, capsys):
    train(hard_config(tmp_path), resume=True)
    assert "nothing to resume" in capsys.readouterr().out
    assert_same_run(alone, tmp_path)


@pytest.mark.parametrize("damage", ["cut", "empty", "flip"])
def test_a_damaged_last_checkpoint_is_named_and_the_newest_sound_one_is_used(tmp_path, alone, capsys, damage):
    stop_at(15, hard_config(tmp_path))
    last = tmp_path / "latest/checkpoints/last.ckpt"
    content = bytearray(last.read_bytes())
    content[content.index(stored(tmp_path)["state_dict"]["model.0.weight"].numpy().tobytes())] ^= 1
    last.write_bytes({"cut": content[:1000], "empty": b"", "flip": content}[damage])
    with (tmp_path / "latest/metrics.jsonl").open("a") as file:
        file.write('{"stage": "tra')
    train(hard_config(tmp_path), resume=True)
    out = capsys.readouterr().out
    assert "last.ckpt is damaged" in out
    assert "epoch_2.ckpt, after step 12" in out
    assert_same_run(alone, tmp_path)


def test_if_every_checkpoint_is_damaged_it_does_not_silently_start_again(tmp_path):
    stop_at(2, hard_config(tmp_path))
    (tmp_path / "latest/checkpoints/last.ckpt").write_bytes(b"x")
    with pytest.raises(DataError, match="every checkpoint is damaged"):
        train(hard_config(tmp_path), resume=True)


def test_two_cannot_resume_the_same_run(tmp_path):
    stop_at(2, hard_config(tmp_path))
    with RunFolder.open(tmp_path).locked(), pytest.raises(UserError, match="in use by another run"):
        train(hard_config(tmp_path), resume=True)


@TRAINERS.register_module()
class AnchoredTrainer(BaseTrainer):
    """Keeps the weights of the epoch's start outside its state dict."""

    def on_local_start(self, round, client):
        self.anchor = self.model[0].weight.detach().clone()

    def compute_losses(self, batch):
        pull = (self.model[0].weight - self.anchor).square().sum()
        return {"fit": (self.model(batch[0]) - batch[1]).square().mean(), "pull": pull}


def test_what_a_trainer_took_at_the_epochs_start_survives_a_resume_in_mid_epoch(tmp_path):
    changes = dict(trainer=dict(type="AnchoredTrainer"), val_evaluator=None, test_evaluator=None)
    changes["custom_hooks"] = [dict(type="SignalAt")]
    train(toy_config(tmp_path / "a", **changes))
    stop_at(9, toy_config(tmp_path / "b", **changes))
    train(toy_config(tmp_path / "b", **changes), resume=True)
    assert_same_run(tmp_path / "a", tmp_path / "b")
