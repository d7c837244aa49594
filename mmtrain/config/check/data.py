"""The check of `datamodule` and the `*_dataloader` keys."""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import DataLoader

from mmtrain.config.check.components import Components
from mmtrain.config.check.values import call_mistakes, raised, under
from mmtrain.data.loader import build_function
from mmtrain.errors import Mistake
from mmtrain.registry import DATA_SAMPLERS, DATASETS

_SUPPLIED = {"sampler": ("dataset", "data_source", "seed"), "batch_sampler": ("sampler", "batch_size")}


def loader_mistakes(loader: dict[str, Any], components: Components, needs_dataset: bool) -> Iterator[Mistake]:
    supplied: Any = () if needs_dataset else ["dataset"]
    yield from call_mistakes(DataLoader, loader, supplied, title="A data loader")
    if needs_dataset and loader.get("dataset", ...) is None:
        yield Mistake("A data loader needs a dataset. To have no such data, set the whole loader to None.", "dataset")
    yield from under("dataset", components.check(loader.get("dataset"), DATASETS))
    for name, supplied in _SUPPLIED.items():
        if isinstance(loader.get(name), dict | str):
            yield from under(name, components.check(loader[name], DATA_SAMPLERS, supplied))
    for name in ("collate_fn", "worker_init_fn"):
        yield from under(name, raised(lambda name=name: build_function(loader.get(name))))  # type: ignore[misc]
