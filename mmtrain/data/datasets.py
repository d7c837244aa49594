"""Building data sets, and the ones that wrap others."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch.utils import data

from mmtrain.errors import at_key
from mmtrain.registry import DATASETS


def build_dataset(dataset: Any) -> Any:
    """The data set that a config describes. One that is already built passes through."""
    return DATASETS.build(dataset) if isinstance(dataset, Mapping) else dataset


@DATASETS.register_module()
def ConcatDataset(datasets: Sequence[Any], **options: Any) -> Any:
    """Data sets end to end. `options` go to mmengine's class, which is used if all of them are mmengine's."""
    from mmengine import dataset as theirs

    parts = []
    for index, part in enumerate(datasets):
        with at_key(f"datasets.{index}"):
            parts.append(build_dataset(part))
    if options or all(isinstance(part, theirs.BaseDataset) for part in parts):
        return theirs.ConcatDataset(parts, **options)
    return data.ConcatDataset(parts)


@DATASETS.register_module()
def Subset(dataset: Any, indices: Sequence[int] | int) -> data.Subset:
    """The samples at `indices`, or the first `indices` of them."""
    with at_key("dataset"):
        whole = build_dataset(dataset)
    return data.Subset(whole, range(min(indices, len(whole))) if isinstance(indices, int) else indices)
