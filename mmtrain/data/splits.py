"""Cutting one data set into training, validation and test parts."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from mmtrain.errors import ConfigError, Mistake
from mmtrain.registry import SPLITS
from mmtrain.rng import run_seed


@SPLITS.register_module()
class RandomSplit:
    """Deals the samples out at random. A split of your own subclasses it and defines `__call__`.

    Args:
        fractions: The shares of training, validation and, if there are three, test data. They add up to 1.
        seed: Fixes the split. None means the run's seed.
    """

    def __init__(self, fractions: Sequence[float] = (0.8, 0.1, 0.1), seed: int | None = 0) -> None:
        shares = list(fractions) if isinstance(fractions, Sequence) else []
        numbers = all(isinstance(share, int | float) and share >= 0 for share in shares)
        if not (numbers and len(shares) in (2, 3) and shares[0] > 0 and math.isclose(sum(shares), 1, abs_tol=1e-6)):
            message = f"Expected two or three shares that add up to 1, such as (0.8, 0.1, 0.1), but got {fractions!r}."
            raise ConfigError(Mistake(message, "fractions"))
        self.fractions = (*shares, 0.0)[:3]
        self.seed = run_seed() if seed is None else seed

    def sizes(self, total: int) -> tuple[int, int, int]:
        """How many samples each part gets. A part with a share gets at least one."""
        if total < sum(share > 0 for share in self.fractions):
            raise ConfigError(f"{total} samples are too few to split by the fractions {self.fractions}.")
        val, test = (max(1, round(share * total)) if share else 0 for share in self.fractions[1:])
        while val + test >= total:
            val, test = (val - 1, test) if val > test else (val, test - 1)
        return total - val - test, val, test

    def __call__(self, dataset: Any) -> tuple[list[int], list[int], list[int]]:
        """The indices of the three parts."""
        order = torch.randperm(len(dataset), generator=torch.Generator().manual_seed(self.seed))
        train, val, test = (sorted(part.tolist()) for part in order.split(list(self.sizes(len(dataset)))))
        return train, val, test
