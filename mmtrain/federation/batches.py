"""The batches of one client in one round."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import torch

from mmtrain.data.exact_loader import IndexedLoader
from mmtrain.data.loader import build_loader
from mmtrain.data.sampler import ShardSampler
from mmtrain.errors import ConfigError
from mmtrain.rng import derive_seed


@dataclass(frozen=True)
class LocalSamples:
    """The samples that a client trains on in this round, for a trainer that works ahead of its batches.

    Attributes:
        ids: Their indices in the client's data, each once, in order of first use.
        load: Makes a batch of some of them, on the trainer's device.
    """

    ids: list[int]
    load: Callable[[list[int]], Any]


class ClientLoader(IndexedLoader):
    """`steps` batches, or `epochs` passes, of one client. Order and augmentation depend on `seed` alone.

    `settings` are arguments of `build_loader`.
    """

    def __init__(
        self, dataset: Any, settings: Mapping[str, Any], seed: int, steps: int | None, epochs: int | None
    ) -> None:
        loader = build_loader(dataset, train=True, **{**settings, "persistent_workers": False})
        if not isinstance(loader.sampler, ShardSampler) or loader.batch_size is None:
            raise ConfigError("Each client shuffles its own samples: remove the training loader's sampler.")
        self.seed = seed
        passes = _passes(len(dataset), loader.batch_size, loader.drop_last, loader.sampler.shuffle, seed, epochs)
        self.batches = list(islice(passes, steps))
        super().__init__(loader, train=True)

    def _plan(self) -> list[list[int]]:
        return self.batches

    def _seed(self, batch: int | str) -> int:
        return derive_seed(self.seed, "batch", batch)


def _passes(
    size: int, batch_size: int, drop_last: bool, shuffle: bool, seed: int, epochs: int | None
) -> Iterator[list[int]]:
    batch_size = min(batch_size, size)  # so that drop_last leaves a small client its one batch
    used = size - size % batch_size if drop_last else size
    generator = torch.Generator().manual_seed(derive_seed(seed, "order"))
    for _ in count() if epochs is None else range(epochs):
        order = torch.randperm(size, generator=generator) if shuffle else torch.arange(size)
        for start in range(0, used, batch_size):
            yield order[start : start + batch_size].tolist()
