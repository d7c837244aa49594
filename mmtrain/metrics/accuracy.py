"""The share of labels that are predicted rightly."""

import torch
from torch import Tensor
from torchmetrics import Metric

from mmtrain.limits import require_count
from mmtrain.metrics.by_task import require_yes_or_no
from mmtrain.registry import METRICS


@METRICS.register_module()
class Accuracy(Metric):
    """A fraction, reported as `accuracy`, or as `accuracy_top5` for `top_k=5`."""

    higher_is_better = True
    full_state_update = False
    right: Tensor
    seen: Tensor

    def __init__(self, top_k: int = 1) -> None:
        super().__init__()
        self.top_k = require_count("top_k", top_k)
        self.name = "accuracy" if top_k == 1 else f"accuracy_top{top_k}"
        self.add_state("right", default=torch.tensor(0), dist_reduce_fx="sum")
        self.add_state("seen", default=torch.tensor(0), dist_reduce_fx="sum")

    def update(self, predictions: Tensor, targets: Tensor) -> None:
        """Scores `(samples, classes)` and labels `(samples,)`; or, in the labels' shape, probabilities or labels."""
        if predictions.numel() == targets.numel():
            predictions = predictions.reshape(targets.shape)
            if predictions.is_floating_point():
                require_yes_or_no(targets, self)
            hits = (predictions > 0.5) == (targets > 0.5) if predictions.is_floating_point() else predictions == targets
        else:
            targets = targets.reshape(len(predictions), 1, *predictions.shape[2:])
            hits = (predictions.topk(min(self.top_k, predictions.shape[1]), dim=1).indices == targets).any(
                1, keepdim=True
            )
        labelled = targets >= 0
        self.right += (hits & labelled).sum()
        self.seen += labelled.sum()

    def compute(self) -> Tensor:
        return self.right.cpu().double() / self.seen.cpu()
