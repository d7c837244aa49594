"""A small noisy problem with everything that makes a resume hard, for the engine's tests."""

import os
import random
import time
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch import Callback
from torch import nn

from mmtrain import Config, Runner
from mmtrain.engine.run_folder import RunFolder
from mmtrain.registry import DATASETS, HOOKS, MODELS
from tests.device import ACCELERATOR


@DATASETS.register_module()
class ToyData:
    """y = scale · (x · w) + shift, or its sign's class. `jitter` draws from all three global generators."""

    loaded = []  # noqa: RUF012

    def __init__(self, size=22, seed=0, jitter=0.0, tasks=1, scale=1.0, shift=0.0, classes=0):
        self.inputs = torch.randn(size, 4, generator=torch.Generator().manual_seed(seed))
        weights = torch.randn(4, classes or tasks, generator=torch.Generator().manual_seed(99))
        values = self.inputs @ weights
        self.targets = values.argmax(1) if classes else scale * values + shift
        self.jitter = jitter

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, index):
        ToyData.loaded.append(index)
        noise = torch.randn(4) + np.random.randn() + random.random() if self.jitter else 0
        return self.inputs[index] + self.jitter * noise, self.targets[index]


@MODELS.register_module()
class ToyNet(nn.Sequential):
    def __init__(self, outputs=1, dropout=0.0, norm=False):
        middle = nn.BatchNorm1d(8) if norm else nn.Identity()
        super().__init__(nn.Linear(4, 8), middle, nn.Tanh(), nn.Dropout(dropout), nn.Linear(8, outputs))


@HOOKS.register_module()
class SignalAt(Callback):
    """Sends this process a signal at the step in `$SIGNAL_AT` ("step,signal,rank"), so the config stays the same."""

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        step, signum, rank = map(int, os.environ.get("SIGNAL_AT", "0,0,0").split(","))
        if trainer.step == step and trainer.global_rank == rank:
            os.kill(os.getpid(), signum)


@HOOKS.register_module()
class WaitAt(Callback):
    """At the step in `$WAIT_AT` ("step,path"), makes that file and waits until it is gone."""

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        step, _, path = os.environ.get("WAIT_AT", "0").partition(",")
        if trainer.step == int(step) and trainer.is_global_zero:
            Path(path).touch()
            while Path(path).exists():
                time.sleep(0.02)


def toy_config(work_dir, **changes):
    """Six batches an epoch, of which the last is short."""
    return {
        "custom_imports": dict(imports=["tests.toy"]),
        "model": dict(type="ToyNet"),
        "trainer": dict(type="SupervisedTrainer", loss=dict(type="MSELoss")),
        "train_dataloader": dict(dataset=dict(type="ToyData"), batch_size=4),
        "val_dataloader": dict(dataset=dict(type="ToyData", size=7, seed=1), batch_size=3),
        "test_dataloader": dict(dataset=dict(type="ToyData", size=9, seed=2), batch_size=4),
        "val_evaluator": [dict(type="RMSE")],
        "test_evaluator": [dict(type="RMSE")],
        "optim_wrapper": dict(optimizer=dict(type="SGD", lr=0.05, momentum=0.9)),
        "train_cfg": dict(max_epochs=3),
        "randomness": dict(seed=0),
        "lightning": dict(accelerator=ACCELERATOR),
        "work_dir": str(work_dir),
        **changes,
    }


def hard_config(work_dir, **changes):
    """Dropout, batch norm, augmentation, accumulation across epochs, EMA, OneCycle and a plateau."""
    hard = dict(
        model=dict(type="ToyNet", dropout=0.2, norm=True),
        trainer=dict(type="SupervisedTrainer", loss=dict(type="MSELoss"), normalize_targets=True),
        train_dataloader=dict(dataset=dict(type="ToyData", jitter=0.1), batch_size=4),
        optim_wrapper=dict(optimizer=dict(type="AdamW", lr=0.05), accumulative_counts=4, clip_grad=dict(max_norm=1)),
        param_scheduler=[
            dict(type="OneCycleLR", eta_max=0.1, by_epoch=False, end=8),
            dict(type="ReduceOnPlateauLR", monitor="rmse", patience=0, threshold=0.9),
        ],
        default_hooks=dict(logger=dict(interval=4), checkpoint=dict(save_best="rmse")),
        custom_hooks=[dict(type="EMAHook", momentum=0.1), dict(type="SignalAt")],
    )
    return toy_config(work_dir, **{**hard, **changes})


def train(config, **changes):
    """Train, and return the Runner with its summary."""
    runner = Runner.from_cfg(Config({**config, **changes}))
    runner.summary = runner.train()
    return runner


def write_config(folder, config):
    path = Path(folder) / "toy_config.py"
    path.write_text("".join(f"{key} = {value!r}\n" for key, value in config.items()))
    return str(path)


def stored(work_dir, name="last.ckpt"):
    return torch.load(Path(work_dir) / "latest/checkpoints" / name, weights_only=True, map_location="cpu")


def records(work_dir, stage=None):
    return [record for record in RunFolder.open(work_dir).records() if stage in (None, record["stage"])]


def assert_same_run(one, other):
    for name in ("last.ckpt", "best.ckpt"):
        if (Path(one) / "latest/checkpoints" / name).exists():
            first, second = stored(one, name), stored(other, name)
            for key in ("state_dict", "ema"):
                torch.testing.assert_close(first.get(key), second.get(key), rtol=0, atol=0)
    assert records(one) == records(other)
