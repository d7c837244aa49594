"""The three ordered top-K losses: `loss(outputs, attack_targets, labels)` gives one value per sample.

`outputs` is an `AttackOutputs` or plain logits `(N, classes)`, and `attack_targets` is `(N, K)`. The true
`labels` belong to the contract, for losses that want them; these three do not.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from mmtrain.errors import ConfigError, DataError
from mmtrain.files import ExistingPath
from mmtrain.limits import require_number
from mmtrain.plugins.attack.outputs import AttackOutputs, as_outputs, split_logits
from mmtrain.plugins.attack.projection import project_features
from mmtrain.registry import LOSSES


@LOSSES.register_module()
class QuadraticLoss(nn.Module):
    """‖f − z*‖², where z* is `project_features` of the features f. It is 0 where the order is impossible."""

    def __init__(self, margin: float = 0.2) -> None:
        super().__init__()
        self.margin = require_number("margin", margin, above=0)

    def forward(self, outputs: AttackOutputs, attack_targets: Tensor, labels: Tensor | None = None) -> Tensor:
        # z* is a nearest point, so holding it still gives the gradient that differentiating it would.
        projected, _ = self.project(outputs, attack_targets)
        return (cast(Tensor, outputs.features) - projected).square().sum(1)

    def project(self, outputs: AttackOutputs, attack_targets: Tensor) -> tuple[Tensor, Tensor]:
        outputs = as_outputs(outputs)
        if outputs.features is None or outputs.weight is None:
            raise ConfigError(
                "QuadraticLoss needs a classifier with a linear head, but no linear layer of this one gives "
                "its logits. Take off what follows the head, such as a softmax, or use TopKCWLoss or "
                "DistillationLoss, which need none."
            )
        return project_features(outputs.features, outputs.weight, outputs.bias, attack_targets, self.margin)


@LOSSES.register_module()
class TopKCWLoss(nn.Module):
    """CW^K: the mean over j of how far the best class outside t₁..tⱼ is above the worst inside."""

    def forward(self, outputs: AttackOutputs | Tensor, attack_targets: Tensor, labels: Tensor | None = None) -> Tensor:
        ranked = split_logits(as_outputs(outputs).logits.float(), attack_targets)
        inside = ranked[:, :-1].cummin(1).values
        outside = ranked[:, 1:].flip(1).cummax(1).values.flip(1)
        return (outside - inside).relu().mean(1)


@LOSSES.register_module()
class DistillationLoss(nn.Module):
    """KL(softmax(a) ‖ softmax(logits)), where a is `top` for the first target and falls by `step` a rank.

    Args:
        similarity: A `(classes, classes)` matrix, or its `.npy` file. Each other class gets its mean
            similarity to the targets in a, and 0 without one.
    """

    similarity: Tensor | None

    def __init__(
        self,
        similarity: ExistingPath | Sequence[Sequence[float]] | Tensor | None = None,
        top: float = 10.0,
        step: float = 0.3,
    ) -> None:
        super().__init__()
        self.top, self.step = require_number("top", top, above=0), require_number("step", step, above=0)
        self.register_buffer("similarity", None if similarity is None else _matrix(similarity), persistent=False)

    def forward(self, outputs: AttackOutputs | Tensor, attack_targets: Tensor, labels: Tensor | None = None) -> Tensor:
        logits = as_outputs(outputs).logits.float()
        k, classes = attack_targets.shape[1], logits.shape[1]
        if self.top - self.step * (k - 1) <= 0:
            raise ConfigError(f"At K = {k} the last target falls below the other classes. Lower step.")
        if self.similarity is None:
            wanted = torch.zeros_like(logits)
        elif self.similarity.shape == (classes, classes):
            wanted = self.similarity[attack_targets].mean(1)
        else:
            raise ConfigError(f"similarity is {tuple(self.similarity.shape)}, but there are {classes} classes.")
        ladder = self.top - self.step * torch.arange(k, device=logits.device, dtype=logits.dtype)
        wanted = wanted.scatter(1, attack_targets, ladder.expand_as(attack_targets)).log_softmax(1)
        return (wanted.exp() * (wanted - logits.log_softmax(1))).sum(1)


def _matrix(source: str | Path | Sequence[Sequence[float]] | Tensor) -> Tensor:
    if not isinstance(source, str | Path):
        return torch.as_tensor(source, dtype=torch.float32)
    try:
        return torch.from_numpy(np.load(source, allow_pickle=False)).float()
    except (OSError, EOFError, TypeError, ValueError) as error:
        raise DataError(f"{source}: not a matrix of numbers written by numpy.save ({error}).") from error
