"""Gives a module the config's optimizer and schedulers, and clips its gradients."""

from collections.abc import Mapping
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torch.optim import Optimizer

from mmtrain.console import logger
from mmtrain.engine.optimizer import OptimSettings
from mmtrain.engine.schedule import Schedule
from mmtrain.engine.schedulers import build_schedulers
from mmtrain.errors import at_key
from mmtrain.limits import require_count


class Optimization(Callback):
    """Lightning gets the plain optimizer. The schedulers are `ParamSchedulerHook`'s to step."""

    def __init__(self, settings: OptimSettings, param_scheduler: Any, schedule: Schedule) -> None:
        self.settings = settings
        self.param_scheduler = param_scheduler
        self.schedule = schedule
        self.lr_factor = 1.0
        self.schedulers: list[Any] = []

    def scale_lr(self, auto_scale_lr: Mapping[str, Any], batch_size: int) -> None:
        """Scale the rate by the samples of a step, over all ranks, as a share of `base_batch_size`."""
        base = require_count("auto_scale_lr.base_batch_size", auto_scale_lr.get("base_batch_size"))
        self.lr_factor = batch_size / base
        logger.info(f"The learning rate is set for batches of {base}, and is scaled to {batch_size}.")

    def build(self, module: LightningModule, epoch_length: float) -> tuple[Optimizer, list[Any]]:
        with at_key("optim_wrapper"):
            optimizer = self.settings.build_for(module)
        for group in optimizer.param_groups:
            group["lr"] *= self.lr_factor
        return optimizer, build_schedulers(self.param_scheduler, optimizer, self.schedule, epoch_length)

    def attach(self, module: LightningModule) -> None:
        def configure_optimizers() -> Optimizer:
            module.trainer.fit_loop.setup_data()
            optimizer, self.schedulers = self.build(module, module.trainer.num_training_batches)
            return optimizer

        module.configure_optimizers = configure_optimizers  # type: ignore[method-assign]
        module.lr_schedulers = lambda: self.schedulers  # type: ignore[method-assign]

    def on_before_optimizer_step(self, trainer: Trainer, module: LightningModule, optimizer: Optimizer) -> None:
        if not module.automatic_optimization:
            return
        scaler = getattr(trainer.precision_plugin, "scaler", None)
        if scaler is not None and getattr(optimizer, "_step_supports_amp_scaling", False):
            scaler.unscale_(optimizer)  # Lightning leaves this to a fused optimizer, which is too late to clip
        self.settings.clip(p for group in optimizer.param_groups for p in group["params"])
