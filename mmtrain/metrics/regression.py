"""Metrics for regression."""

from torch import Tensor

from mmtrain.metrics.by_task import MeanOverTasks
from mmtrain.registry import METRICS


@METRICS.register_module()
class RMSE(MeanOverTasks):
    """The root mean squared error, averaged over tasks. It reports as `rmse`."""

    name = "rmse"
    higher_is_better = False

    def score(self, predictions: Tensor, targets: Tensor) -> Tensor:
        return (predictions - targets).square().mean().sqrt()


@METRICS.register_module()
class MAE(MeanOverTasks):
    """The mean absolute error, averaged over tasks. It reports as `mae`."""

    name = "mae"
    higher_is_better = False

    def score(self, predictions: Tensor, targets: Tensor) -> Tensor:
        return (predictions - targets).abs().mean()


@METRICS.register_module()
class R2(MeanOverTasks):
    """The share of the targets' variance that is explained, averaged over tasks. It reports as `r2`."""

    name = "r2"
    higher_is_better = True
    undefined = "has fewer than two different values"

    def score(self, predictions: Tensor, targets: Tensor) -> Tensor | None:
        if targets.min() == targets.max():
            return None
        return 1 - (predictions - targets).square().sum() / (targets - targets.mean()).square().sum()
