"""An exponential moving average of the weights."""

from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor

from mmtrain.engine.engine import Engine
from mmtrain.errors import ConfigError, Mistake
from mmtrain.limits import require_count
from mmtrain.registry import HOOKS


@HOOKS.register_module()
class EMAHook(Callback):
    """After each batch, average ← (1 − m)·average + m·weights. Validation uses the average.

    A checkpoint's `state_dict` holds the average, so tests and predictions use it too. The weights that
    training goes on from are beside it, under `ema`.

    Args:
        momentum: m, as in mmengine: 1 minus the decay.
        warmup: Use m = max(momentum, 9 / (10 + n)) at update n, so that a short run forgets its first weights.
        interval: Batches between updates.
        update_buffers: Average the floating-point buffers too, such as batch-norm statistics.
        begin_iter, begin_epoch: Until then, the average is a copy of the weights.
    """

    priority = "NORMAL"

    def __init__(
        self,
        momentum: float = 0.0002,
        warmup: bool = True,
        interval: int = 1,
        update_buffers: bool = False,
        begin_iter: int = 0,
        begin_epoch: int = 0,
    ) -> None:
        if not 0 < momentum < 1:
            raise ConfigError(Mistake(f"Expected 1 minus the decay, between 0 and 1, but got {momentum}.", "momentum"))
        self.momentum, self.warmup, self.update_buffers = momentum, warmup, update_buffers
        self.interval = require_count("interval", interval)
        self.begin_iter, self.begin_epoch = begin_iter, begin_epoch
        self.steps = 0
        self.average: dict[str, Tensor] = {}
        self._live: dict[str, Tensor] = {}
        self._swapped = False

    def on_train_start(self, trainer: Engine, module: LightningModule) -> None:
        model = getattr(module, "model", module)
        tracked = [p for p in model.parameters() if p.requires_grad]
        tracked += [b for b in model.buffers() if self.update_buffers and b.is_floating_point()]
        names = {id(value): name for name, value in module.state_dict(keep_vars=True).items()}
        self._live = {names[id(value)]: value.detach() for value in tracked if id(value) in names}
        self.average = {name: self.average.get(name, value).to(value, copy=True) for name, value in self._live.items()}

    def on_train_batch_end(self, trainer: Engine, module: LightningModule, *args: Any) -> None:
        average, live = list(self.average.values()), list(self._live.values())
        begun = trainer.step >= self.begin_iter and trainer.epoch >= self.begin_epoch
        if self.steps == 0:
            torch._foreach_copy_(average, live)
        elif self.steps % self.interval == 0:
            floor = 9 / (10 + self.steps // self.interval) if self.warmup else 0.0
            torch._foreach_lerp_(average, live, max(self.momentum, floor))
        self.steps += begun

    def _swap(self, trainer: Engine, module: LightningModule) -> None:
        for name, live in self._live.items():
            held = live.clone()
            live.copy_(self.average[name])
            self.average[name].copy_(held)
        self._swapped = not self._swapped

    on_validation_start = on_validation_end = _swap  # type: ignore[assignment]

    def on_fit_end(self, trainer: Engine, module: LightningModule) -> None:
        """Leave the model with the average. Lightning has moved it off its device by now."""
        module.load_state_dict(self.average, strict=False)
        self._live = {}

    def on_save_checkpoint(self, trainer: Engine, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        average, weights = (self._live, self.average) if self._swapped else (self.average, self._live)
        # Tied weights have several names, and each must get the average.
        by_address = {live.data_ptr(): name for name, live in self._live.items()}
        for key, value in checkpoint["state_dict"].items():
            if isinstance(value, Tensor) and value.numel() and value.data_ptr() in by_address:
                checkpoint["state_dict"][key] = average[by_address[value.data_ptr()]]
        checkpoint["ema"] = {"steps": self.steps, "training_weights": weights}

    def on_load_checkpoint(self, trainer: Engine, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        weights = checkpoint["ema"]["training_weights"]
        self.steps = checkpoint["ema"]["steps"]
        self.average = {name: checkpoint["state_dict"][name] for name in weights}
        module.load_state_dict(weights, strict=False)
