"""mmengine's own Runner on the toy problem."""

import sys
from unittest.mock import MagicMock
from uuid import uuid4

try:
    import cv2  # noqa: F401
except ImportError:  # it needs libGL, and the Runner only imports it
    sys.modules["cv2"] = MagicMock()

import torch
from mmengine.evaluator import BaseMetric
from mmengine.hooks import Hook
from mmengine.model import BaseModel
from mmengine.registry import DefaultScope
from mmengine.runner import Runner

from tests.toy import ToyData, ToyNet


def settings(optimizer):
    """The rate and the momentum of each parameter group."""
    return [
        (group["lr"], group["betas"][0] if "betas" in group else group["momentum"]) for group in optimizer.param_groups
    ]


class Model(BaseModel):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        for name, layer in ToyNet().named_children():
            self.add_module(name, layer)

    def forward(self, x, y, mode):
        for layer in list(self.children())[1:]:
            x = layer(x)
        return {"loss": (x - y).square().mean()} if mode == "loss" else [{"error": e} for e in (x - y).flatten()]


class RMSE(BaseMetric):
    def process(self, data_batch, data_samples):
        self.results += [sample["error"] for sample in data_samples]

    def compute_metrics(self, results):
        return {"rmse": float(torch.stack(results).square().mean().sqrt())}


class Recorder(Hook):
    def __init__(self):
        self.seen = []

    def before_train_iter(self, runner, batch_idx, data_batch):
        self.seen.append(settings(runner.optim_wrapper.optimizer))


def run_mmengine(config, custom_hooks=()):
    """Returns the settings at each step, and the Runner."""

    def loader(dataset, batch_size, shuffle):
        sampler = dict(type="DefaultSampler", shuffle=shuffle)
        return dict(dataset=dataset, batch_size=batch_size, sampler=sampler, collate_fn=dict(type="default_collate"))

    recorder = Recorder()
    scopes = dict(DefaultScope._instance_dict)
    try:
        runner = Runner(
            model=Model().cpu(),
            work_dir=config["work_dir"] + "_mmengine",
            train_dataloader=loader(ToyData(), 4, shuffle=True),
            val_dataloader=loader(ToyData(size=7, seed=1), 3, shuffle=False),
            val_evaluator=[RMSE()],
            val_cfg={},
            train_cfg={"by_epoch": "max_epochs" in config["train_cfg"], **config["train_cfg"]},
            optim_wrapper=config["optim_wrapper"],
            param_scheduler=config.get("param_scheduler"),
            auto_scale_lr=config.get("auto_scale_lr"),
            default_hooks=dict(checkpoint=None, logger=None, timer=None),
            custom_hooks=[recorder, *custom_hooks],
            randomness=dict(seed=0),
            log_level="ERROR",
            experiment_name=uuid4().hex,
        )
        runner.train()
    finally:
        DefaultScope._instance_dict.clear()
        DefaultScope._instance_dict.update(scopes)
    return recorder.seen, runner


# Gathering the environment for the log runs a compiler, and takes longer than the training.
Runner._log_env = lambda self, env_cfg: None
Runner.dump_config = lambda self: None
