"""What the attack needs of its images and targets."""

import torch
from torch import Tensor

from mmtrain.errors import ConfigError


def check_images(images: Tensor) -> None:
    if images.ndim != 4 or not images.is_floating_point():
        raise ConfigError(f"Expected float images (N, C, H, W), but got {images.dtype} {tuple(images.shape)}.")
    low, high = (float(value) for value in torch.aminmax(images.detach()))
    if not 0 <= low <= high <= 1:
        raise ConfigError(
            f"The attack needs images in [0, 1], but these run from {low:.4g} to {high:.4g}. "
            "Take Normalize out of the transforms, and let the classifier normalise them itself."
        )


def check_k(k: int, num_classes: int) -> None:
    if not 1 <= k < num_classes:
        raise ConfigError(
            f"K is {k}, but it must be at least 1 and below the number of classes, {num_classes}, "
            "since the true class is never a target. Set k to fit."
        )


def check_targets(targets: Tensor, num_classes: int) -> None:
    if targets.ndim != 2 or targets.is_floating_point():
        raise ConfigError(f"Expected integer targets (N, K), but got {targets.dtype} {tuple(targets.shape)}.")
    check_k(targets.shape[1], num_classes)
    if (outside := (targets < 0) | (targets >= num_classes)).any():
        raise ConfigError(
            f"A target is class {int(targets[outside][0])}, but the classifier has {num_classes} classes. "
            "Give AttackDataset the classifier's num_classes."
        )
    if (targets.sort().values.diff() == 0).any():
        raise ConfigError("The K targets of a sample must be different classes.")
