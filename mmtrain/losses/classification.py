"""Losses for classification, on logits."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmtrain.registry import LOSSES


def _weights(values: float | Sequence[float] | None) -> Tensor | None:
    return None if values is None else torch.as_tensor(values, dtype=torch.float32)


@LOSSES.register_module()
class CrossEntropyLoss(nn.Module):
    """One class out of several: logits `(samples, classes)` and labels `(samples,)` give `(samples,)`.

    Args:
        weight: A factor for each class. The trainer's mean is over samples, not over their weights.
        label_smoothing: The share of each label that is spread over all classes.
    """

    task = "multiclass"
    weight: Tensor | None

    def __init__(self, weight: Sequence[float] | None = None, label_smoothing: float = 0.0) -> None:
        super().__init__()
        self.register_buffer("weight", _weights(weight), persistent=False)
        self.label_smoothing = label_smoothing

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(
            prediction, target, self.weight, reduction="none", label_smoothing=self.label_smoothing
        )


@LOSSES.register_module()
class BCEWithLogitsLoss(nn.Module):
    """Yes or no for each task: logits and labels `(samples, tasks)` give `(samples, tasks)`.

    Args:
        pos_weight: A factor for the positive samples: one for all tasks, or one for each.
    """

    task = "binary"
    pos_weight: Tensor | None

    def __init__(self, pos_weight: float | Sequence[float] | None = None) -> None:
        super().__init__()
        self.register_buffer("pos_weight", _weights(pos_weight), persistent=False)

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            prediction, target, pos_weight=self.pos_weight, reduction="none"
        )
