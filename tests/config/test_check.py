import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from mmtrain import discovery
from mmtrain.config import Config, check_config
from mmtrain.config.keys import KNOWN
from mmtrain.config.paths import configs_of
from mmtrain.config.tree import walk
from mmtrain.files import ExistingPath
from mmtrain.registry import DATASETS, MODELS
from tests.config.helpers import load, write
from tests.toy import hard_config

GOOD = """
custom_imports = dict(imports=["tests.toy"])
lr = 0.1
model = dict(type="ToyNet")
trainer = dict(type="SupervisedTrainer", loss=dict(type="MSELoss"))
train_dataloader = dict(dataset=dict(type="ToyData"), batch_size=4)
val_dataloader = test_dataloader = dict(dataset=dict(type="ToyData"))
val_evaluator = test_evaluator = [dict(type="RMSE")]
optim_wrapper = dict(optimizer=dict(type="SGD", lr=lr))
train_cfg = dict(max_epochs=2)
"""
FEDERATED = "federation=dict(partition=dict(type=IIDPartition,num_clients=2))"


@DATASETS.register_module()
def checked_file(path: ExistingPath):
    raise AssertionError("the check builds no data set")


@MODELS.register_module()
class Wrapping(nn.Module):
    """Completes one nested config and reads another by hand, as users' models do."""

    def __init__(self, head=None, pool=None):
        super().__init__()
        self.head = MODELS.build(head, default_args=dict(width=3))
        self.mean = pool["type"] == "Mean"


@MODELS.register_module()
class WrappedHead(nn.Module):
    def __init__(self, width, classes):
        super().__init__()


def found(*overrides, extra="", command="train"):
    write("base.py", GOOD)
    return check_config(load(f"_base_ = 'base.py'\n{extra}", *overrides), command)


@pytest.mark.parametrize(
    ("override", "key", "words"),
    [
        ("model.type=ToyNett", "model.type", "Did you mean 'ToyNet'?"),
        ("model=ToyNet", "model", "Expected dict(type='ToyNet')"),
        ("model=dict(_delete_=True,typ=ToyNet)", "model.typ", "Did you mean 'type'?"),
        ("model=None", "model", "needs this key"),
        ("trainer=None", "trainer", "needs this key"),
        ("optim_wrapper=None", "optim_wrapper", "needs this key"),
        ("trainer.loss.type=MSELos", "trainer.loss.type", "Did you mean 'MSELoss'?"),
        ("trainer.loss.type=RMSE", "trainer.loss.type", "LOSSES has no type"),
        ("trainer=dict(_delete_=True,type=SupervisedTrainer)", "trainer", "needs the argument 'loss'"),
        ("trainer=dict(_delete_=True,type=BaseModelTrainer)", "trainer.type", "no mmengine BaseModel"),
        ("train_dataloader.batchsize=2", "train_dataloader.batchsize", "'batch_size'?"),
        (
            "train_dataloader.sampler=dict(type=DefaultSampler,shufle=1)",
            "train_dataloader.sampler.shufle",
            "'shuffle'?",
        ),
        (
            "train_dataloader.collate_fn.type=default_colate",
            "train_dataloader.collate_fn.type",
            "'default_collate'?",
        ),
        (
            "train_dataloader.dataset=dict(type=ConcatDataset,datasets=[dict(type=ToyData,sise=3)])",
            "train_dataloader.dataset.datasets.0.sise",
            "'size'?",
        ),
        ("val_evaluator.0.compute_on_cpus=True", "val_evaluator.0.compute_on_cpus", "no argument"),
        ("optim_wrapper.optimizer.weight_decy=1", "optim_wrapper.optimizer.weight_decy", "'weight_decay'?"),
        ("optim_wrapper.optimizer.lr=1e-3x", "optim_wrapper.optimizer.lr", "Expected a number"),
        ("optim_wrapper.clip_grads.max_norm=1", "optim_wrapper.clip_grads", "'clip_grad'?"),
        ("optim_wrapper.clip_grad.maxnorm=1", "optim_wrapper.clip_grad.maxnorm", "'max_norm'?"),
        (
            "optim_wrapper.paramwise_cfg.norm_decay_mul=0",
            "optim_wrapper.paramwise_cfg.norm_decay_mul",
            "'norm_decay_mult'?",
        ),
        (
            "optim_wrapper.paramwise_cfg.custom_keys.head.lr_mul=2",
            "optim_wrapper.paramwise_cfg.custom_keys.head.lr_mul",
            "'lr_mult'?",
        ),
        ("param_scheduler=[dict(type=MultiStepLR)]", "param_scheduler.0", "needs the argument 'milestones'"),
        ("param_scheduler=dict(type=CosineAnnealingLR,etamin=0)", "param_scheduler.etamin", "'eta_min'?"),
        ("train_cfg.val_intervall=2", "train_cfg.val_intervall", "'val_interval'?"),
        ("train_cfg=dict(max_iters=5)", "train_cfg", "not both"),
        ("randomness.sead=1", "randomness.sead", "'seed'?"),
        ("randomness.seed=abc", "randomness.seed", "whole number"),
        ("default_hooks.checkpiont.interval=2", "default_hooks.checkpiont", "'checkpoint'?"),
        ("default_hooks.checkpoint.save_bets=rmse", "default_hooks.checkpoint.save_bets", "'save_best'?"),
        ("custom_hooks=[dict(type=EMAHook,momentum=2)]", "custom_hooks.0.momentum", "2"),
        ("custom_hooks=[dict(type=EMAHook,priority=HIHG)]", "custom_hooks.0.priority", "'HIGH'?"),
        ("lightning.device=2", "lightning.device", "'devices'?"),
        ("lightning.precision=bf16-mixd", "lightning.precision", "'bf16-mixed'?"),
        ("lightning.max_epochs=2", "lightning.max_epochs", "train_cfg.max_epochs"),
        ("lightning.logger.type=TensorboardLoger", "lightning.logger.type", "'TensorBoardLogger'?"),
        ("load_from=bsae.py", "load_from", "Did you mean 'base.py'?"),
        ("default_scope=mmnothing", "default_scope", "cannot be imported"),
        ("optim_wraper.optimizer.lr=3", "optim_wraper", "Did you mean 'optim_wrapper'?"),
        ("max_epochs=3", "max_epochs", "Did you mean 'train_cfg.max_epochs'?"),
        ("lr=3", "lr", "Override optim_wrapper.optimizer.lr instead."),
    ],
)
def test_a_wrong_override_gives_one_mistake_that_names_it(override, key, words):
    (mistake,) = found(override)
    assert (mistake.key, mistake.origin) == (key, f"--cfg-options {override}")
    assert words in mistake.message


@pytest.mark.parametrize(
    ("override", "key"),
    [
        ("train_cfg=dict(_delete_=True,max_iters=5)", "train_cfg.max_iters"),
        ("param_scheduler=[dict(type=LinearLR,by_epoch=False)]", "param_scheduler.0.by_epoch"),
        ("federation.local_step=2", "federation.local_step"),
        ("federation.partition.num_client=2", "federation.partition.num_client"),
        ("federation.aggregator.type=FedAvgg", "federation.aggregator.type"),
    ],
)
def test_what_a_federation_cannot_take_is_refused(override, key):
    assert found(FEDERATED) == []
    assert [mistake.key for mistake in found(FEDERATED, override)] == [key]


def test_all_mistakes_come_at_once_each_with_its_line():
    extra = """model = dict(
        type="ToyNet",
        droput=0.1,
    )\nparam_schedular = [dict(type="LinearLR")]\ncustom_hook = []\ntrainer = dict(loss=dict(type="L1Los"))"""
    assert sorted(f"{mistake.origin} {mistake.key}" for mistake in found(extra=extra)) == [
        "cfg.py:4 model.droput",
        "cfg.py:6 param_schedular",
        "cfg.py:7 custom_hook",
        "cfg.py:8 trainer.loss.type",
    ]


def test_a_mistake_in_a_whole_dict_names_the_overrides_inside_it():
    assert found("train_cfg.max_iters=5")[0].origin == "base.py:9, --cfg-options train_cfg.max_iters=5"


def test_an_argument_left_over_from_another_type_points_to_delete():
    (left_over,) = found(extra="trainer = dict(type='BaseModelTrainer')")[:1]
    assert (left_over.key, left_over.message.endswith("add _delete_=True.")) == ("trainer.loss", True)
    assert "_delete_" not in found(extra="trainer = dict(los=1)")[0].message


@given(st.data())
def test_no_value_at_any_key_makes_the_check_crash(data):
    cfg = Config(hard_config("work"))
    key = data.draw(st.sampled_from([*KNOWN, *(key for key, _ in walk(cfg.to_plain()))]))
    value = data.draw(st.sampled_from(["None", "3", "abc", "[1]", "[dict(a=1)]", "dict(type=3)", "{1:2}"]))
    assert all(mistake.message for mistake in check_config(cfg.overridden([f"{key}={value}"])))


def test_the_users_own_variables_raise_no_alarm_even_when_the_resolved_config_is_run_again():
    extra = (
        "mode = 'fast'; train = True; models = ['a']; model2 = dict(a=1); seed = 3; _custom_hook = []\n"
        "batch_size = 8; val_loader = dict(a=1); dataset = dict(type='NoSuchThing'); text = 'x'\n"
        "custom_hook = dict(type='EMAHook'); custom_hooks = [custom_hook]"
    )
    assert found(extra=extra) == []
    assert check_config(load(Config.fromfile("cfg.py").to_source(), name="again.py")) == []


def test_a_users_class_may_complete_or_read_its_nested_configs():
    good = "model=dict(type=Wrapping,head=dict(type=WrappedHead,classes=2),pool=dict(type=Mean))"
    assert found(good) == []
    assert [m.key for m in found(good, "model.head.widht=2", "model.pool.type=Maen")] == [
        "model.head.widht",
        "model.pool.type",
    ]
    assert "needs the argument 'classes'" in found(good.replace(",classes=2", ""))[0].message


def test_a_nested_type_is_unknown_only_to_a_class_that_builds_from_registries():
    assert found("model=dict(type=ToyNet,norm=dict(type=Whatever))") == []
    assert found("model=dict(type=Wrapping,pool=dict(type=AvgPool1d))") == []
    assert [m.key for m in found("model=dict(type=Wrapping,head=dict(type=Whatever))")] == ["model.head.type"]


def test_a_data_file_is_looked_for_only_by_the_commands_that_read_it():
    write("assay.csv", "")
    missing = "train_dataloader.dataset=dict(type=checked_file,path=asay.csv)"
    (mistake,) = found(missing)
    assert (mistake.key, mistake.message) == (
        "train_dataloader.dataset.path",
        "'asay.csv' does not exist. Did you mean 'assay.csv'?",
    )
    assert found(missing, "train_cfg=None", command="test") == found(missing, command="predict") == []
    assert check_config(Config.fromfile("cfg.py", [missing, "load_from=a.ckpt"]), files=False) == []


def test_a_missing_extra_is_named(monkeypatch):
    plugin = discovery.PluginType("never_imported", ["rdkit"])
    monkeypatch.setitem(discovery.plugin_types("DATASETS"), "NeedsChem", plugin)
    monkeypatch.setitem(sys.modules, "rdkit", None)
    (mistake,) = found("train_dataloader.dataset.type=NeedsChem")
    assert "[chem]" in mistake.message


def test_loaders_beside_a_datamodule_would_have_no_effect():
    mistakes = found("datamodule=dict(type=SplitDataModule,dataset=dict(type=ToyData))", "val_dataloader=None")
    assert [mistake.key for mistake in mistakes] == ["train_dataloader", "test_dataloader"]


def test_the_built_in_configs_lack_nothing_but_the_users_files():
    paths = [path for path in configs_of("mmtrain").rglob("*.py") if "_base_" not in path.parts]
    assert paths
    for path in paths:
        cfg = Config.fromfile(path)
        mistakes = check_config(cfg, "train" if cfg.get("train_cfg") else "test")
        assert [str(mistake) for mistake in mistakes if "does not exist" not in mistake.message] == []
