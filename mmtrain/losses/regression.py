"""Losses for regression."""

from torch import Tensor, nn
from torch.nn import functional

from mmtrain.registry import LOSSES


@LOSSES.register_module()
class MSELoss(nn.Module):
    """The squared error, in the shape of the prediction."""

    task = "regression"

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        return functional.mse_loss(prediction, target, reduction="none")


@LOSSES.register_module()
class L1Loss(nn.Module):
    """The absolute error, in the shape of the prediction."""

    task = "regression"

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        return functional.l1_loss(prediction, target, reduction="none")
