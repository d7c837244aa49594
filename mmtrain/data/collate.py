"""Turning samples into a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.collate import default_collate, default_collate_fn_map

from mmtrain.errors import DataError


def stack_collate(samples: Sequence[Any]) -> Any:
    """Stack tensors, arrays and numbers through any tuples and dicts. Other objects stay in lists.

    A type of your own is batched by its entry in torch's `default_collate_fn_map`.
    """
    first = samples[0]
    if isinstance(first, torch.Tensor | np.ndarray):
        try:
            return default_collate(samples)  # type: ignore[arg-type]
        except RuntimeError as error:
            shapes = sorted({tuple(sample.shape) for sample in samples})
            if len(shapes) == 1:
                raise
            raise DataError(
                f"Samples of the shapes {shapes[0]} and {shapes[1]} cannot be stacked. "
                "Bring them to one size, or give the loader a collate_fn."
            ) from error
    if isinstance(first, str | bytes):
        return list(samples)
    if isinstance(first, tuple(default_collate_fn_map)):  # type: ignore[arg-type]
        return default_collate(samples)  # type: ignore[arg-type]
    if isinstance(first, Mapping):
        return {key: stack_collate([sample[key] for sample in samples]) for key in first}
    if isinstance(first, tuple | list):
        if any(len(sample) != len(first) for sample in samples):
            raise DataError("Samples with different numbers of fields cannot be batched. Give the loader a collate_fn.")
        fields = [stack_collate(field) for field in zip(*samples, strict=True)]
        return type(first)(*fields) if hasattr(first, "_fields") else fields
    return list(samples)
