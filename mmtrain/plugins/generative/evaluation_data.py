"""What validation, testing and prediction load: batches of noise, and batches of real images."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Sampler

from mmtrain.data.loader import build_loader
from mmtrain.data.sampler import ShardSampler
from mmtrain.errors import DataError
from mmtrain.plugins.generative.folders import without_damaged
from mmtrain.plugins.generative.pixels import center_crop
from mmtrain.plugins.vision import find_images, read_image


class RealImages(NamedTuple):
    """An item or a batch of reference images, in uint8."""

    images: Tensor


class ReferenceImages(Dataset):
    """Every image under `root`, with ADM's crop to `shape`, the `(channels, height, width)` of a sample."""

    def __init__(self, root: str | Path, shape: tuple[int, int, int], skip_damaged: bool) -> None:
        paths = find_images(root)
        self.paths, self.shape = without_damaged(paths, paths if skip_damaged else []), shape
        if len(self.paths) < 2:
            raise DataError(f"{root}: a Fréchet distance needs at least two reference images.")

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> RealImages:
        channels, height, width = self.shape
        image = center_crop(read_image(self.paths[index]), width, height)
        pixels = np.atleast_3d(np.array(image.convert("L") if channels == 1 else image))
        return RealImages(torch.from_numpy(pixels).permute(2, 0, 1))


class WholeBatchSampler(Sampler[list[int]]):
    """Cuts data sets of these `sizes`, laid end to end, into batches, and deals whole batches to the ranks.

    A sample's last bits depend on the size of its batch, so batches must not change with the world size.
    """

    def __init__(self, sizes: Sequence[int], batch_size: int) -> None:
        self.batches, start = [], 0
        for size in sizes:
            part = range(start, start + size)
            self.batches += [part[first : first + batch_size] for first in range(0, size, batch_size)]
            start += size
        self.share = ShardSampler(len(self.batches), shuffle=False, pad=False)
        self.world_size = self.share.world_size

    def __len__(self) -> int:
        return len(self.share)

    def __iter__(self) -> Iterator[list[int]]:
        return (list(self.batches[number]) for number in self.share)


def evaluation_loader(parts: Sequence[Any], batch_size: int, num_workers: int) -> DataLoader:
    """This rank's share of `parts`, with no padding. A batch comes from one part."""
    dataset = parts[0] if len(parts) == 1 else ConcatDataset(parts)
    batches = WholeBatchSampler([len(part) for part in parts], batch_size)
    return build_loader(dataset, train=False, batch_sampler=batches, num_workers=num_workers)
