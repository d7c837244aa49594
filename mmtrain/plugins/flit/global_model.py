"""The model that a client received, frozen for the round."""

from collections.abc import Callable, Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn


class GlobalModel:
    """A copy in eval mode, and the scores that it has given so far.

    It is no `nn.Module`, so it stays out of its trainer's checkpoints and does not follow `train()`.
    """

    def __init__(self, model: nn.Module) -> None:
        self.model = deepcopy(model).eval().requires_grad_(False)
        self._known: dict[int, Tensor] = {}

    @torch.no_grad()
    def scores(self, score: Callable[[nn.Module], Tensor], sample_ids: Sequence[int] | None) -> Tensor:
        """`score(model)`, one row a sample. A batch of samples that were all scored before is looked up."""
        if sample_ids is None:
            return score(self.model)
        if any(sample not in self._known for sample in sample_ids):
            for sample, row in zip(sample_ids, score(self.model), strict=True):
                self._known.setdefault(sample, row)
        return torch.stack([self._known[sample] for sample in sample_ids])
