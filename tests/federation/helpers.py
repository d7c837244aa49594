"""A small federated run with everything that draws random numbers."""

import signal

import torch
from lightning.pytorch import Callback
from torch import nn

from mmtrain import Config, Runner
from mmtrain.engine.run_folder import RunFolder
from mmtrain.registry import DATASETS, HOOKS, MODELS
from tests.device import ACCELERATOR


@DATASETS.register_module()
class Plane:
    """Points `(4,)` and a linear function of them. `jitter` is augmentation, and `broken` gives NaN inputs."""

    def __init__(self, size, seed=0, offset=0.0, jitter=0.0, broken=False):
        self.inputs = torch.randn(size, 4, generator=torch.Generator().manual_seed(seed))
        self.targets = self.inputs @ torch.tensor([[1.0], [-2.0], [0.5], [0.0]]) + offset
        self.inputs = self.inputs * (torch.nan if broken else 1)
        self.jitter, self.deterministic = jitter, not jitter

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, index):
        noise = self.jitter * torch.randn(4) if self.jitter else 0
        return self.inputs[index] + noise, self.targets[index]


@MODELS.register_module()
class PlaneNet(nn.Sequential):
    def __init__(self, outputs=1, noisy=False):
        middle = [nn.BatchNorm1d(16), nn.Dropout(0.2)] if noisy else []
        super().__init__(nn.Linear(4, 16), *middle, nn.Tanh(), nn.Linear(16, outputs))


@HOOKS.register_module()
class TerminateInRound(Callback):
    round = None

    def on_train_batch_start(self, trainer, *args):
        if trainer.current_epoch == self.round:
            signal.raise_signal(signal.SIGTERM)


def config(work_dir, **changes):
    return {
        "model": dict(type="PlaneNet"),
        "trainer": dict(type="SupervisedTrainer", loss=dict(type="MSELoss")),
        "train_dataloader": dict(dataset=dict(type="Plane", size=60), batch_size=8),
        "val_dataloader": dict(dataset=dict(type="Plane", size=20, seed=9), batch_size=20),
        "val_evaluator": [dict(type="RMSE")],
        "optim_wrapper": dict(optimizer=dict(type="SGD", lr=0.05)),
        "federation": dict(partition=dict(type="IIDPartition", num_clients=3), local_steps=4),
        "train_cfg": dict(max_epochs=3),
        "lightning": dict(accelerator=ACCELERATOR),
        "randomness": dict(seed=0),
        "work_dir": str(work_dir),
        **changes,
    }


def noisy_config(work_dir, **changes):
    """FLIT+ with dropout, batch norm, augmentation, sampled clients, a schedule and a server optimizer."""
    noisy = dict(
        model=dict(type="PlaneNet", noisy=True),
        trainer=dict(type="FLITPlusTrainer", loss=dict(type="MSELoss"), normalize_targets=True, vat_eps=0.1),
        train_dataloader=dict(dataset=dict(type="Plane", size=90, jitter=0.1), batch_size=8, drop_last=True),
        optim_wrapper=dict(optimizer=dict(type="Adam", lr=0.01), clip_grad=dict(max_norm=1), accumulative_counts=2),
        param_scheduler=[dict(type="CosineAnnealingLR", by_epoch=True)],
        federation=dict(
            partition=dict(type="DirichletPartition", num_clients=4, alpha=2.0),
            clients_per_round=3,
            local_steps=5,
            aggregator=dict(type="FedAdam"),
            proximal_mu=0.01,
        ),
        train_cfg=dict(max_epochs=4),
    )
    return config(work_dir, **{**noisy, **changes})


def train(cfg):
    Runner.from_cfg(Config(cfg)).train()
    return RunFolder.open(cfg["work_dir"])


def last_checkpoint(run):
    return torch.load(run.checkpoints / "last.ckpt", weights_only=True)


def weights_of(run):
    return last_checkpoint(run)["state_dict"]


def records(run, stage):
    return [record for record in run.records() if record["stage"] == stage]


def assert_same_bits(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)
