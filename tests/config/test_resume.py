import pytest
from mmengine.optim import StepLR

from mmtrain.config import Config, resume_mistakes
from tests.toy import toy_config

STORED = toy_config("work", param_scheduler=[dict(type="StepLR", step_size=2)], lr=0.1)


def refused(*overrides, stored=()):
    before = Config(STORED).overridden(stored)
    return resume_mistakes(before.to_plain(), before.overridden(overrides).to_plain())


@pytest.mark.parametrize(
    "override",
    [
        "train_dataloader.num_workers=4",
        "default_hooks.logger.interval=1",
        "default_hooks.checkpoint=None",
        "custom_hooks=[dict(type=LearningRateMonitor)]",
        "lightning.logger.type=CSVLogger",
        "work_dir=elsewhere",
        "lr=5",
        "federation=None",
        "randomness.seed=None",
        "test_dataloader.batch_size=1",
        "train_cfg.max_epochs=30",
    ],
)
def test_a_harmless_change_goes_through(override):
    assert refused(override) == []


@pytest.mark.parametrize(
    "override",
    [
        "optim_wrapper.optimizer.lr=1",
        "model.dropout=0.5",
        "train_dataloader.batch_size=2",
        "train_dataloader.dataset.num_workers=2",
        "param_scheduler.0.step_size=3",
        "default_hooks.param_scheduler=None",
        "custom_hooks=[dict(type=EMAHook)]",
        "lightning.precision=bf16-mixed",
        "randomness.seed=1",
        "train_cfg.max_epochs=2",
    ],
)
def test_a_change_that_would_make_another_run_is_refused_by_name(override):
    assert [mistake.key for mistake in refused(override)] == [override.partition("=")[0]]


def test_a_scheduler_given_as_a_class_is_recognised():
    before = Config({**STORED, "param_scheduler": dict(type=StepLR, step_size=2)})
    assert resume_mistakes(before.to_plain(), before.overridden(["train_cfg.max_epochs=9"]).to_plain()) == []


def test_a_longer_run_is_refused_only_if_a_schedule_stretches_with_it():
    cosine = "param_scheduler=dict(type=CosineAnnealingLR)"
    (mistake,) = refused("train_cfg.max_epochs=9", stored=[cosine])
    assert "was 3" in mistake.message
    assert "CosineAnnealingLR follows the run's length" in mistake.message
    assert refused("train_cfg.max_epochs=9", stored=[cosine, "param_scheduler.end=3"]) == []
