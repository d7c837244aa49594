"""A `DataLoader` from the settings of a config's `*_dataloader`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from mmtrain.arguments import argument_mistakes, arguments_of
from mmtrain.data.collate import stack_collate
from mmtrain.data.sampler import ShardSampler
from mmtrain.errors import ConfigError, at_key
from mmtrain.limits import require_count
from mmtrain.registry import DATA_SAMPLERS, FUNCTIONS
from mmtrain.rng import run_seed


def build_loader(
    dataset: Any,
    *,
    train: bool,
    batch_size: int = 1,
    num_workers: int = 0,
    sampler: Any = None,
    batch_sampler: Any = None,
    collate_fn: Any = None,
    drop_last: bool = False,
    shuffle: bool | None = None,
    **options: Any,
) -> DataLoader:
    """A loader over this rank's share of `dataset`, shuffled if it is for training.

    Samplers and functions are objects or configs, and `options` are `DataLoader`'s other arguments.
    """
    if mistakes := argument_mistakes(DataLoader, options, supplied=["dataset"]):
        raise ConfigError(*mistakes)
    batch_size = require_count("batch_size", batch_size)
    num_workers = require_count("num_workers", num_workers, least=0)
    if num_workers == 0:
        # So that num_workers=0 is the only change needed to debug a loader.
        options = {k: v for k, v in options.items() if k not in ("persistent_workers", "prefetch_factor")}
    with at_key("collate_fn"):
        options["collate_fn"] = build_function(collate_fn) or stack_collate
    with at_key("worker_init_fn"):
        options["worker_init_fn"] = build_function(options.get("worker_init_fn"))
    if isinstance(dataset, IterableDataset):
        return DataLoader(dataset, batch_size, num_workers=num_workers, drop_last=drop_last, **options)

    with at_key("sampler"):
        sampler = _build_sampler(sampler, dataset, train, train if shuffle is None else shuffle)
    if isinstance(batch_sampler, Mapping):
        with at_key("batch_sampler"):
            batch_sampler = DATA_SAMPLERS.build(batch_sampler, dict(sampler=sampler, batch_size=batch_size))
    if batch_sampler is not None:
        return DataLoader(dataset, batch_sampler=batch_sampler, num_workers=num_workers, **options)
    return DataLoader(dataset, batch_size, sampler=sampler, num_workers=num_workers, drop_last=drop_last, **options)


def build_function(cfg: Any) -> Callable[..., Any] | None:
    """A function from FUNCTIONS, named by a text or by `dict(type=..., its arguments)`."""
    if cfg is None or callable(cfg):
        return cfg
    arguments = {"type": cfg} if isinstance(cfg, str) else dict(cfg)
    arguments.pop("_scope_", None)
    function = FUNCTIONS.resolve(arguments.pop("type", None))
    return partial(function, **arguments) if arguments else function


def _build_sampler(cfg: Any, dataset: Any, train: bool, shuffle: bool) -> Any:
    if cfg is None:
        return ShardSampler(len(dataset), shuffle=shuffle, pad=train)
    if not isinstance(cfg, Mapping):
        return cfg
    kind = DATA_SAMPLERS.resolve(cfg.get("type"))
    if kind.__module__ == "mmengine.dataset.sampler":
        # The same order, but with no padding in evaluation, and with passes that can be resumed.
        return ShardSampler(len(dataset), shuffle=cfg.get("shuffle", True), pad=train, seed=cfg.get("seed"))
    offered = {"dataset": dataset, "data_source": dataset, "seed": run_seed()}
    return DATA_SAMPLERS.build(cfg, {k: v for k, v in offered.items() if k in arguments_of(kind).parameters})
