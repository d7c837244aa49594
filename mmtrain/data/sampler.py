"""The order of samples, and each rank's share of it."""

from collections.abc import Iterator

import torch
from torch.utils.data import Sampler

from mmtrain.engine import ranks
from mmtrain.rng import run_seed


class ShardSampler(Sampler[int]):
    """Every `world_size`-th index of an order that depends on the seed and the epoch alone.

    The order is that of mmengine's `DefaultSampler`.

    Args:
        size: The number of samples.
        shuffle: Draw a new order each epoch.
        pad: Repeat samples until all ranks have as many. Training needs it, and evaluation must not have it.
        seed, rank, world_size: By default, those of the run.
    """

    def __init__(
        self,
        size: int,
        *,
        shuffle: bool,
        pad: bool,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        self.size, self.shuffle, self.pad = size, shuffle, pad
        self.seed = run_seed() if seed is None else seed
        self.rank = ranks.rank() if rank is None else rank
        self.world_size = ranks.world_size() if world_size is None else world_size
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self._places())

    def __iter__(self) -> Iterator[int]:
        order: range | list[int] = range(self.size)
        if self.shuffle:
            order = torch.randperm(self.size, generator=torch.Generator().manual_seed(self.seed + self.epoch)).tolist()
        return (order[place % self.size] for place in self._places())

    def _places(self) -> range:
        padding = -self.size % self.world_size if self.pad else 0
        return range(self.rank, self.size + padding, self.world_size)
