import pytest
from mmengine.registry import HOOKS as MMENGINE_HOOKS

from mmtrain.config import Config, check_config, translate
from tests.config.helpers import load
from tests.mmengine_toy import CONFIG


def translated(*overrides):
    cfg = translate(load(CONFIG, *overrides))
    assert translate(cfg).to_plain() == cfg.to_plain()
    return cfg


def test_an_mmengine_config_becomes_one_of_ours_and_passes_the_check():
    cfg = translated()
    assert check_config(cfg) == []
    assert cfg.trainer == dict(type="BaseModelTrainer")
    assert cfg.model.data_preprocessor == dict(type="Halving")
    assert set(cfg.default_hooks) == {"logger", "param_scheduler", "checkpoint"}
    assert cfg.custom_hooks == [dict(type="EMAHook", momentum=0.2, warmup=False)]
    assert cfg.train_cfg == dict(by_epoch=True, max_epochs=3)


@pytest.mark.parametrize(
    ("override", "lightning"),
    [
        ("optim_wrapper=dict(type=AmpOptimWrapper,loss_scale=dynamic)", dict(precision="16-mixed")),
        ("optim_wrapper=dict(type=AmpOptimWrapper,dtype=bfloat16)", dict(precision="bf16-mixed")),
        ("env_cfg.cudnn_benchmark=True", dict(benchmark=True)),
        (
            "visualizer.vis_backends=[dict(type=TensorboardVisBackend)]",
            dict(logger=dict(type="TensorBoardLogger")),
        ),
        (
            "vis_backends=[dict(type=WandbVisBackend,init_kwargs=dict(project=p))]",
            dict(logger=dict(type="WandbLogger", project="p")),
        ),
    ],
)
def test_their_settings_become_lightnings(override, lightning):
    cfg = translated(override)
    assert cfg.lightning == dict(accelerator="cpu", **lightning)
    assert check_config(cfg) == []


def test_a_mistake_in_a_moved_setting_keeps_its_origin():
    overrides = ["data_preprocessor.factr=3", "custom_hooks.1.momentun=0.5"]
    mistakes = check_config(load(CONFIG, *overrides))
    assert [mistake.origin.removeprefix("--cfg-options ") for mistake in mistakes] == overrides


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("custom_hooks=[dict(type=ProfilerHook)]", "subclass lightning.pytorch.Callback"),
        ("custom_hooks=[dict(type=UsersOldHook)]", "subclass lightning.pytorch.Callback"),
        ("optim_wrapper.type=DeepSpeedOptimWrapper", "not supported"),
        ("val_cfg.type=RetrievalValLoop", "no custom loops"),
        ("runner_type=FlexibleRunner", "Only mmtrain's Runner"),
        ("visualizer.vis_backends=[dict(type=AimVisBackend)]", "lightning.logger"),
        ("model.type=OwnStep", "train_step of its own"),
    ],
)
def test_what_has_no_counterpart_is_refused_with_the_way_out(override, words, monkeypatch):
    monkeypatch.setitem(MMENGINE_HOOKS.module_dict, "UsersOldHook", object)
    (mistake,) = check_config(load(CONFIG, override))
    assert words in mistake.message
    assert mistake.origin == f"--cfg-options {override}"


def test_the_scope_of_a_packages_base_is_dropped_where_we_build_the_part_ourselves():
    scoped = dict(type="SGD", lr=1, _scope_="mmengine")
    hooks = dict(timer=dict(type="IterTimerHook", _scope_="mmdet"), logger=dict(type="LoggerHook", _scope_="mmdet"))
    cfg = translate(Config(dict(optim_wrapper=dict(optimizer=scoped), default_hooks=hooks)))
    assert cfg.optim_wrapper.optimizer == dict(type="mmengine.SGD", lr=1)
    assert cfg.default_hooks == dict(logger=dict(type="LoggerHook"))
