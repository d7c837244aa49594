from copy import deepcopy
from types import SimpleNamespace

import pytest
import torch
from lightning.pytorch import Callback
from mmengine.optim import StepLR
from mmengine.registry import PARAM_SCHEDULERS

from mmtrain.hooks import ParamSchedulerHook
from mmtrain.registry import HOOKS
from tests.oracle import run_mmengine, settings
from tests.toy import records, toy_config, train

ARGUMENTS = {
    "Constant": dict(factor=0.5),
    "CosineAnnealing": dict(eta_min=0.001),
    "CosineRestart": dict(periods=[2, 30], restart_weights=[1, 0.5], eta_min=0.001),
    "Exponential": dict(gamma=0.9),
    "Linear": dict(start_factor=0.1),
    "MultiStep": dict(milestones=[1, 3]),
    "OneCycle": dict(eta_max=0.1, pct_start=0.4),
    "Poly": dict(power=2.0),
    "ReduceOnPlateau": dict(monitor="rmse", patience=0, threshold=0.9),
    "Step": dict(step_size=2),
}
SUFFIXES = {"LR": {}, "Momentum": {}, "ParamScheduler": dict(param_name="lr")}
SCHEDULERS = [
    dict(type=kind + suffix, **arguments, **more)
    for kind, arguments in ARGUMENTS.items()
    for suffix, more in SUFFIXES.items()
    if kind + suffix in PARAM_SCHEDULERS
]


@HOOKS.register_module()
class SettingsRecorder(Callback):
    def on_train_start(self, trainer, module):
        module.seen = []

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        module.seen.append(settings(trainer.optimizers[0]))


def assert_like_mmengine(tmp_path, **changes):
    changes.setdefault("train_cfg", dict(max_epochs=4))
    hooks = dict(logger=dict(interval=1), checkpoint=None)
    config = toy_config(tmp_path, default_hooks=hooks, custom_hooks=[dict(type="SettingsRecorder")], **changes)
    expected, theirs = run_mmengine(deepcopy(config))
    ours = train(config, test_dataloader=None, test_evaluator=None)
    assert ours.module.seen == expected
    assert [record["lr"] for record in records(tmp_path, "train")] == [groups[0][0] for groups in expected]
    torch.testing.assert_close(ours.module.model.state_dict(), theirs.model.cpu().state_dict())
    return expected


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr("mmtrain.engine.recording.draw_curves", lambda run: None)


def test_the_list_holds_every_scheduler_of_mmengine():
    theirs = {name for name, kind in PARAM_SCHEDULERS.module_dict.items() if kind.__module__.startswith("mmengine")}
    assert {scheduler["type"] for scheduler in SCHEDULERS} == theirs


@pytest.mark.parametrize("by_epoch", [True, False])
@pytest.mark.parametrize("scheduler", SCHEDULERS, ids=lambda scheduler: scheduler["type"])
def test_each_step_has_the_rate_and_momentum_of_mmengines_runner(tmp_path, scheduler, by_epoch):
    plateau = "monitor" in scheduler  # it counts epochs only, so it is tried in a run by iteration
    train_cfg = dict(max_iters=15, val_interval=4) if plateau and not by_epoch else dict(max_epochs=4)
    scheduler = {**scheduler, "by_epoch": by_epoch or plateau}
    seen = assert_like_mmengine(tmp_path, param_scheduler=[scheduler], train_cfg=train_cfg)
    assert len({tuple(groups) for groups in seen}) > 1 or scheduler["type"].startswith("Constant")


@pytest.mark.parametrize("train_cfg", [dict(max_epochs=3, val_interval=2), dict(max_iters=15, val_interval=5)])
def test_chained_schedulers_with_accumulation_clipping_and_groups_match_mmengine(tmp_path, train_cfg):
    assert_like_mmengine(
        tmp_path,
        train_cfg=train_cfg,
        optim_wrapper=dict(
            optimizer=dict(type="AdamW", lr=0.01, weight_decay=0.1),
            accumulative_counts=4,
            clip_grad=dict(max_norm=0.5),
            paramwise_cfg=dict(bias_decay_mult=0.0, custom_keys={"4.weight": dict(lr_mult=3.0)}),
        ),
        auto_scale_lr=dict(enable=True, base_batch_size=8),
        param_scheduler=[
            dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=5),
            dict(type="CosineAnnealingLR", T_max=2, begin=1, end=3, convert_to_iter_based=True),
            dict(type="CosineAnnealingMomentum", eta_min=0.8, by_epoch=False),
            dict(type="ReduceOnPlateauLR", monitor="rmse", patience=0, threshold=0.9),
        ],
    )


def test_a_short_last_window_and_clipping_by_value_match_mmengine(tmp_path):
    optim_wrapper = dict(
        optimizer=dict(type="SGD", lr=0.1, momentum=0.5),
        accumulative_counts=5,
        clip_grad=dict(type="value", clip_value=1),
    )
    assert_like_mmengine(tmp_path, optim_wrapper=optim_wrapper, train_cfg=dict(max_epochs=2))


@pytest.mark.parametrize("wrap", [lambda s: s, lambda s: [s], lambda s: {"a": [s], "b": []}])
def test_it_steps_one_scheduler_a_list_or_a_dict_of_lists(wrap):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
    found = wrap(StepLR(optimizer, step_size=1, gamma=0.5, by_epoch=False))
    optimizer.step()
    ParamSchedulerHook().on_train_batch_end(
        SimpleNamespace(is_last_batch=False), SimpleNamespace(lr_schedulers=lambda: found), None, None, 0
    )
    assert optimizer.param_groups[0]["lr"] == 0.5


@pytest.mark.parametrize("found", ["cosine", [3], {"a": 1}])
def test_anything_else_is_a_type_error(found):
    with pytest.raises(TypeError, match="lr_schedulers"):
        ParamSchedulerHook().on_train_batch_end(None, SimpleNamespace(lr_schedulers=lambda: found), None, None, 0)
