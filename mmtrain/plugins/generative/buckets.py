"""Training on varied aspect ratios: each image joins a bucket of one shape, and a batch comes from one."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Sampler

from mmtrain.console import progress
from mmtrain.data.fields import attribute, per_sample
from mmtrain.engine import ranks
from mmtrain.errors import ConfigError, Mistake
from mmtrain.limits import require_count, require_number
from mmtrain.plugins.generative.pixels import both_ranges, random_crop
from mmtrain.registry import TRANSFORMS
from mmtrain.rng import derive_seed, run_seed

STEP = 16


@TRANSFORMS.register_module()
class VARTransformEngine:
    """The buckets. That of the ratio a = width / height is about base·√a wide and base / √a high.

    Args:
        base_image_size: The side of a square with a bucket's area. The data module passes its image size.
        num_aspect_ratios: How many ratios, evenly spaced from the least to the greatest.
    """

    def __init__(
        self,
        base_image_size: int | None = None,
        num_aspect_ratios: int = 7,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
    ) -> None:
        base = require_count("base_image_size", base_image_size)
        least = require_number("min_aspect_ratio", min_aspect_ratio, above=0)
        greatest = require_number("max_aspect_ratio", max_aspect_ratio, at_least=least)
        self.ratios = np.linspace(least, greatest, require_count("num_aspect_ratios", num_aspect_ratios))
        self.sizes = [(_round_down(base * root), _round_down(base / root)) for root in np.sqrt(self.ratios)]
        if not all(map(all, self.sizes)):
            message = f"At {base}, a bucket has a side under {STEP}. Raise it, or narrow the ratios."
            raise ConfigError(Mistake(message, "base_image_size"))

    def bucket(self, width: int, height: int) -> tuple[int, int]:
        """The (width, height) at which an image of this size is trained on."""
        return self.sizes[np.abs(self.ratios - width / height).argmin()]


def _round_down(side: float) -> int:
    return STEP * math.floor(side / STEP + 1e-9)  # 63.99999999 stands for 64


class BucketedImages(Dataset):
    """Pixel items, each cropped at random to its bucket. `source` has `uncropped` and `uncropped_size`."""

    def __init__(self, source: Any, engine: VARTransformEngine) -> None:
        self.source = source
        self.targets, self.classes = per_sample(source, "targets"), attribute(source, "classes")
        indices = progress(range(len(source)), desc="Reading image sizes", unit="image")
        self.buckets = [engine.bucket(*source.uncropped_size(index)) for index in indices]

    def __len__(self) -> int:
        return len(self.buckets)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor, int]:
        image, label = self.source.uncropped(index)
        return *both_ranges(random_crop(image, *self.buckets[index])), label


class BucketBatchSampler(Sampler[list[int]]):
    """Batches from one bucket each. They depend on (seed, epoch) alone, and hold every sample once.

    Every rank gets the same number, for which the largest batches are halved. Only with too few samples
    for that is a batch used twice.
    """

    def __init__(
        self,
        buckets: Sequence[tuple[int, int]],
        batch_size: int,
        *,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        self.members: dict[tuple[int, int], list[int]] = {}
        for index, bucket in enumerate(buckets):
            self.members.setdefault(bucket, []).append(index)
        self.batch_size, self.epoch = batch_size, 0
        self.seed = run_seed() if seed is None else seed
        self.rank = ranks.rank() if rank is None else rank
        self.world_size = ranks.world_size() if world_size is None else world_size

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        count = sum(math.ceil(len(members) / self.batch_size) for members in self.members.values())
        return math.ceil(count / self.world_size)

    def __iter__(self) -> Iterator[list[int]]:
        generator = torch.Generator().manual_seed(derive_seed("buckets", self.seed, self.epoch))
        batches: list[Tensor] = []
        for members in self.members.values():
            shuffled = torch.tensor(members)[torch.randperm(len(members), generator=generator)]
            batches += shuffled.split(self.batch_size)
        while len(batches) % self.world_size:
            batches.sort(key=len)
            largest = batches.pop()
            batches += largest.tensor_split(2) if len(largest) > 1 else (largest, largest)
        order = torch.randperm(len(batches), generator=generator)[self.rank :: self.world_size]
        return (batches[index].tolist() for index in order.tolist())
