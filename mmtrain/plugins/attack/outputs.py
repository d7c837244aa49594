"""What a classifier says about attacked images, and when that counts as a success."""

from typing import NamedTuple

import torch
from torch import Tensor


class AttackOutputs(NamedTuple):
    """The `outputs` of the step contract. With S target seeds, evaluation adds an axis S after N.

    Attributes:
        logits: `(N, classes)`, for the perturbed images.
        features, weight, bias: For the losses: `logits = features @ weight.T + bias`, if the head is linear.
        clean_logits, rounded_logits: In evaluation: for the images as they came, and as 8-bit results.
        feasible: In evaluation with the quadratic loss: `(N,)`, False where the head cannot give the order.
    """

    logits: Tensor
    features: Tensor | None = None
    weight: Tensor | None = None
    bias: Tensor | None = None
    clean_logits: Tensor | None = None
    rounded_logits: Tensor | None = None
    feasible: Tensor | None = None


def as_outputs(outputs: AttackOutputs | Tensor) -> AttackOutputs:
    """Other people's models may return plain logits."""
    return AttackOutputs(outputs) if isinstance(outputs, Tensor) else outputs


def split_logits(logits: Tensor, targets: Tensor) -> Tensor:
    """`(..., K + 1)`: the logits of the targets `(..., K)`, and then the largest of all the others."""
    others = logits.scatter(-1, targets, -torch.inf).amax(-1, keepdim=True)
    return torch.cat([logits.gather(-1, targets), others], -1)


def succeeds(logits: Tensor, targets: Tensor, gap: float = 0.0) -> Tensor:
    """Whether the top K classes are the targets in order, each more than `gap` above the next."""
    return (-split_logits(logits, targets).diff() > gap).all(-1)


def round_to_uint8(images: Tensor) -> Tensor:
    """The images in [0, 1] as they come back from an 8-bit file."""
    return (images * 255).round().clamp(0, 255) / 255
