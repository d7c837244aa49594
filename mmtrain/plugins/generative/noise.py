"""The noise and labels that samples are drawn from."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils.data import Dataset

from mmtrain.limits import require_count
from mmtrain.plugins.generative.checks import require_shape, whole_numbers
from mmtrain.registry import DATASETS
from mmtrain.rng import derive_seed

SEED_LIMIT = 2**63
# What `RandomNDataset.file_name` gives.
FILE_NAME = r"\d{6,}_class\d+(?:_seed\d+)?\.png"


@DATASETS.register_module()
class RandomNDataset(Dataset):
    """Items are `(noise, label, file name)`. The classes take turns, so every prefix is balanced.

    Args:
        latent_shape: The shape of the noise, `(channels, height, width)`.
        max_num_instances: The length, unless there are `seeds`.
        seeds: Each class gets the noise of each of these seeds. A list, or a text such as "1, 2,3".
        selected_classes: The labels to use, in this order. By default all.
        seed: Without `seeds`, an item's noise depends on this and its index alone.
    """

    deterministic = True

    def __init__(
        self,
        latent_shape: Sequence[int],
        num_classes: int = 1000,
        max_num_instances: int = 50_000,
        seeds: Sequence[int] | str | int | None = None,
        selected_classes: Sequence[int] | str | int | None = None,
        seed: int = 0,
    ) -> None:
        num_classes = require_count("num_classes", num_classes)
        max_num_instances = require_count("max_num_instances", max_num_instances)
        self.latent_shape = require_shape("latent_shape", latent_shape)
        self.labels = whole_numbers("selected_classes", selected_classes, num_classes) or range(num_classes)
        self.seeds = whole_numbers("seeds", seeds, SEED_LIMIT)
        self.seed = seed
        self.length = len(self.seeds) * len(self.labels) if self.seeds else max_num_instances

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[Tensor, int, str]:
        index = range(self.length)[index]
        turn, place = divmod(index, len(self.labels))
        # torch's CPU generator keeps only 32 bits of a seed, so hashing each index would repeat some noise.
        seed = self.seeds[turn] if self.seeds else derive_seed("noise", self.seed) + index
        noise = torch.randn(self.latent_shape, generator=torch.Generator().manual_seed(seed))
        return noise, self.labels[place], self.file_name(index)

    def file_name(self, index: int) -> str:
        """The names sort in the order of the items."""
        turn, place = divmod(index, len(self.labels))
        digits = max(6, len(str(self.length - 1)))
        suffix = f"_seed{self.seeds[turn]}" if self.seeds else ""
        return f"{index:0{digits}d}_class{self.labels[place]}{suffix}.png"
