import re
import sys
from copy import deepcopy

import pytest
import torch
from lightning.pytorch import Callback

from mmtrain.errors import ConfigError
from mmtrain.hooks import CheckpointHook, EarlyStoppingHook
from mmtrain.registry import HOOKS
from tests.oracle import run_mmengine
from tests.toy import ToyData, ToyNet, records, stored, toy_config, train


def names(work_dir):
    return sorted(path.name for path in (work_dir / "latest/checkpoints").iterdir())


@HOOKS.register_module()
class Diary(Callback):
    """Notes its own name, and the weights, after each batch."""

    def __init__(self, name=""):
        self.name = name

    def on_train_batch_end(self, trainer, module, *args):
        vars(module).setdefault("diary", []).append((self.name, module.model[0].weight.detach().cpu().clone()))


def test_hooks_run_in_order_of_priority_and_then_of_the_config(tmp_path):
    priorities = dict(a="LOW", b="HIGH", c=49, d="NORMAL", e="NORMAL")
    hooks = [dict(type="Diary", name=name, priority=priority) for name, priority in priorities.items()]
    module = train(toy_config(tmp_path, custom_hooks=hooks, train_cfg=dict(max_iters=1))).module
    assert [name for name, _ in module.diary] == list("bcdea")


@pytest.mark.parametrize(
    ("train_cfg", "hook", "expected"),
    [
        (dict(max_epochs=3), {}, "epoch_1 epoch_2 epoch_3"),
        (dict(max_epochs=5), dict(interval=2), "epoch_2 epoch_4 epoch_5"),
        (dict(max_epochs=2), dict(interval=1, by_epoch=False, max_keep_ckpts=3), "iter_10 iter_11 iter_12"),
        (dict(max_iters=9, val_interval=4), {}, "iter_4 iter_8 iter_9"),
        (dict(max_epochs=2), dict(interval=-1), ""),
    ],
)
def test_checkpoints_are_written_and_pruned_as_asked(tmp_path, train_cfg, hook, expected):
    train(toy_config(tmp_path, train_cfg=train_cfg, default_hooks=dict(checkpoint=hook)))
    assert names(tmp_path) == [f"{name}.ckpt" for name in [*expected.split(), "last"]]


def test_the_best_checkpoint_is_the_one_tested_and_summarised(tmp_path):
    hooks = dict(checkpoint=dict(save_best="rmse", rule="greater"))  # so that the best is not the last
    slowly = dict(optimizer=dict(type="SGD", lr=0.01))
    summary = train(toy_config(tmp_path, default_hooks=hooks, optim_wrapper=slowly)).summary
    best = max(records(tmp_path, "val"), key=lambda record: record["rmse"])
    assert best["step"] == stored(tmp_path, "best.ckpt")["position"]["step"] < summary["step"]
    assert summary["val"] == {"rmse": best["rmse"]}
    model, data = ToyNet(), ToyData(size=9, seed=2)
    model.load_state_dict({k.removeprefix("model."): v for k, v in stored(tmp_path, "best.ckpt")["state_dict"].items()})
    assert summary["test"]["rmse"] == pytest.approx((model(data.inputs) - data.targets).square().mean().sqrt().item())


def test_a_rule_that_cannot_be_told_from_the_name_is_asked_for():
    assert CheckpointHook(save_best=["rmse", "roc_auc", "accuracy/top1"]).rules == {
        "rmse": "less",
        "roc_auc": "greater",
        "accuracy/top1": "greater",
    }
    with pytest.raises(ConfigError, match="which way 'joy' is better"):
        CheckpointHook(save_best="joy")


def test_a_record_holds_the_mean_loss_since_the_one_before(tmp_path):
    train(toy_config(tmp_path / "each", default_hooks=dict(logger=dict(interval=1))))
    train(toy_config(tmp_path / "some", default_hooks=dict(logger=dict(interval=8))))
    each = [record["loss"] for record in records(tmp_path / "each", "train")]
    some = records(tmp_path / "some", "train")
    assert [(record["epoch"], record["step"]) for record in some] == [(2, 8), (3, 16), (3, 18)]
    assert [record["loss"] for record in some] == pytest.approx(
        [sum(each[:8]) / 8, sum(each[8:16]) / 8, sum(each[16:]) / 2]
    )


def test_a_pipe_and_the_log_get_openmmlab_lines_and_a_terminal_gets_a_bar(tmp_path, capsys, monkeypatch):
    line = r"mmtrain - INFO - Epoch\(train\) \[2\]\[4/6\]  lr: 5.0000e-02  eta: \d:\d\d:\d\d  time: \S+  loss: "
    train(toy_config(tmp_path))
    piped = capsys.readouterr().out
    assert re.search(line, piped)
    assert "\r" not in piped
    assert "\x1b" not in piped

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    train(toy_config(tmp_path))
    shown = capsys.readouterr().out
    assert " left" in shown
    assert "Epoch(train)" not in shown
    assert re.search(line, (tmp_path / "latest/train.log").read_text())


def test_ema_with_warm_up_follows_the_formula_and_leaves_training_alone(tmp_path):
    plain = train(toy_config(tmp_path / "plain", custom_hooks=[dict(type="Diary")])).module
    train(toy_config(tmp_path / "ema", custom_hooks=[dict(type="EMAHook", momentum=0.5)]))
    average, *later = (weights for _, weights in plain.diary)
    for n, weights in enumerate(later, 1):
        momentum = max(0.5, 9 / (10 + n))
        average = (1 - momentum) * average + momentum * weights
    checkpoint = stored(tmp_path / "ema")
    torch.testing.assert_close(checkpoint["state_dict"]["model.0.weight"], average)
    assert torch.equal(checkpoint["ema"]["training_weights"]["model.0.weight"], later[-1])


@pytest.mark.parametrize("options", [{}, dict(begin_epoch=2), dict(begin_iter=5, interval=2)])
def test_ema_without_warm_up_equals_mmengines(tmp_path, options):
    config = toy_config(tmp_path)
    _, theirs = run_mmengine(deepcopy(config), [dict(type="EMAHook", momentum=0.1, **options)])
    ours = train(config, custom_hooks=[dict(type="EMAHook", momentum=0.1, warmup=False, **options)])
    hook = next(hook for hook in theirs.hooks if hasattr(hook, "ema_model"))
    torch.testing.assert_close(ours.module.model.state_dict(), hook.ema_model.module.cpu().state_dict())
    assert ours.summary["val"]["rmse"] == pytest.approx(theirs.message_hub.get_scalar("val/rmse").current())


def test_early_stopping_ends_the_run_where_mmengine_does_and_a_resume_leaves_it_ended(tmp_path):
    hook = dict(type="EarlyStoppingHook", monitor="rmse", rule="less", min_delta=0.2, patience=2)
    config = toy_config(tmp_path, train_cfg=dict(max_epochs=30))
    _, theirs = run_mmengine(deepcopy(config), [dict(hook)])
    assert train(config, custom_hooks=[hook]).summary["epoch"] == theirs.epoch < 30
    assert train(config, custom_hooks=[hook], resume=True).summary["epoch"] == theirs.epoch


def test_early_stopping_has_a_threshold_and_stops_at_nan():
    assert EarlyStoppingHook("accuracy", stopping_threshold=0.9)._judge(0.95) == "has passed 0.9"
    assert EarlyStoppingHook("accuracy")._judge(float("nan")) == "is nan"


def test_lightnings_own_callbacks_see_the_scores(tmp_path):
    hooks = [
        dict(type="EarlyStopping", monitor="rmse", min_delta=10, patience=1),
        dict(type="ModelCheckpoint", monitor="rmse", filename="theirs"),
    ]
    assert train(toy_config(tmp_path, custom_hooks=hooks)).summary["epoch"] == 2
    assert "model.0.weight" in stored(tmp_path, "theirs.ckpt")["state_dict"]
