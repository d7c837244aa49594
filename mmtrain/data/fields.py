"""What a data set may say about itself, read through any `Subset` or `ConcatDataset` around it.

All of it is optional:

    targets          per sample: an array `(N,)` or `(N, T)`, with NaN for a missing label
    sample_keys      per sample: a text that is equal for the same sample, to find leaks between splits
    column(name)     per sample: the values of a column of the table behind the data set
    target_names     the names of the T targets
    classes          the names of the classes, by index
    deterministic    True if reading a sample draws no random numbers
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset

from mmtrain.errors import ConfigError
from mmtrain.rng import seeded


def attribute(dataset: Any, name: str, default: Any = None) -> Any:
    """An attribute of the data set as a whole, such as `target_names`."""
    if isinstance(dataset, Subset):
        return attribute(dataset.dataset, name, default)
    if isinstance(dataset, ConcatDataset):
        first, *others = (attribute(part, name, default) for part in dataset.datasets)
        return first if all(other == first for other in others) else default
    return getattr(dataset, name, default)


def is_deterministic(dataset: Any) -> bool:
    """Whether reading a sample is known to draw no random numbers. A subclass with its own reader must say so."""
    if type(dataset) is Subset:
        return is_deterministic(dataset.dataset)
    if type(dataset) is ConcatDataset:
        return all(map(is_deterministic, dataset.datasets))
    readers = [kind for kind in type(dataset).__mro__ if "__getitem__" in vars(kind) and kind is not Dataset]
    if len(readers) > 1 and "deterministic" not in vars(readers[0]):
        return False
    return isinstance(dataset, TensorDataset) or bool(getattr(dataset, "deterministic", False))


def per_sample(dataset: Any, field: str | Callable[[Any], Sequence[Any] | None]) -> list[Any] | None:
    """One value per sample, or None. `field` names an attribute, or reads the innermost data set."""
    # Only a subset's own rows are read, or each of a thousand clients would list the whole data set.
    rows: list[int] | None = None
    while isinstance(dataset, Subset):
        rows = [int(row) for row in (dataset.indices if rows is None else map(dataset.indices.__getitem__, rows))]
        dataset = dataset.dataset
    found: Any
    if isinstance(dataset, ConcatDataset):
        parts = [per_sample(part, field) for part in dataset.datasets]
        found = None if any(part is None for part in parts) else [v for part in parts for v in part or ()]
    else:
        found = getattr(dataset, field, None) if isinstance(field, str) else field(dataset)
    if found is None:
        return None
    if isinstance(found, np.ndarray | torch.Tensor):
        return (found if rows is None else found[rows]).tolist()
    if not isinstance(found, Sequence):  # such as a pandas Series, whose index need not be its order
        found = found.tolist() if hasattr(found, "tolist") else list(found)
    return list(found) if rows is None else [found[row] for row in rows]


def targets_of(dataset: Any) -> torch.Tensor:
    """Every target in float64, `(N,)` or `(N, T)`. The samples are read only if there is no `targets`."""
    values = per_sample(dataset, "targets")
    if values is not None:
        return torch.tensor(values, dtype=torch.float64)
    values = []
    with seeded("targets"):
        for index in range(len(dataset)):
            item = dataset[index]
            if not isinstance(item, tuple | list) or len(item) < 2:
                raise ConfigError("The data set has no targets: its items must be (input, target).")
            values.append(torch.as_tensor(item[1], dtype=torch.float64))
    return torch.stack(values) if values else torch.empty(0, dtype=torch.float64)
