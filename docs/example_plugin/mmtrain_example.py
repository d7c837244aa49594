"""An mmtrain plugin: fit a noisy sine wave, with a loss that shrugs off outliers."""

from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from mmtrain import BaseTrainer
from mmtrain.registry import DATASETS, HOOKS, LOSSES, TRAINERS


@DATASETS.register_module()
def sine_wave(size: int = 512, noise: float = 0.05) -> TensorDataset:
    """A factory is a function that returns a data set. mmtrain seeds its draws."""
    x = torch.rand(size, 1) * 6 - 3
    return TensorDataset(x, x.sin() + noise * torch.randn(size, 1))


@LOSSES.register_module()
class LogCoshLoss(nn.Module):
    """Squared for small errors, linear for large ones. It returns a value for each sample."""

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        return (prediction - target).cosh().log()


@TRAINERS.register_module()
class SmoothTrainer(BaseTrainer):
    """A task loss, and a penalty on how far the output moves when the input is shaken."""

    def __init__(self, model: nn.Module, loss: dict[str, Any], shake: float = 0.05) -> None:
        super().__init__(model)
        self.loss = LOSSES.build(loss)
        self.shake = shake

    def compute_losses(self, batch: list[Tensor]) -> dict[str, Tensor]:
        x, y = batch
        output = self.model(x)
        shaken = self.model(x + self.shake * torch.randn_like(x))
        return {"fit": self.loss(output, y).mean(), "smooth": (shaken - output).square().mean()}

    def evaluate_batch(self, batch: list[Tensor]) -> tuple[Tensor, Tensor]:
        x, y = batch
        return self.model(x), y


@HOOKS.register_module()
class WeightNormHook(Callback):
    """Adds the weights' norm to each validation's record."""

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        module.log("weight_norm", nn.utils.parameters_to_vector(module.parameters()).norm())
