"""The model that a client received, frozen for the round."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from mmtrain.federation import LocalSamples


class GlobalModel:
    """A copy in eval mode, and the scores that it has given so far.

    It is no `nn.Module`, so it stays out of its trainer's checkpoints and does not follow `train()`.
    """

    def __init__(self, model: nn.Module) -> None:
        self.model = deepcopy(model).eval().requires_grad_(False)
        self._known: dict[int, Tensor] = {}

    @torch.no_grad()
    def scores(
        self, score: Callable[[nn.Module, Any], Tensor], batch: Any, ids: list[int] | None, samples: LocalSamples | None
    ) -> Tensor:
        """`score(model, batch)`, one row a sample. With the batch's `ids`, no sample is scored twice."""
        if ids is None or samples is None:
            return score(self.model, batch)
        known = sum(sample in self._known for sample in ids)
        if known == 0:
            self._known.update(zip(ids, score(self.model, batch), strict=True))
        elif known < len(ids):
            # What drop_last left out of the first pass trickles in later. One batch scores all of it.
            rest = [sample for sample in dict.fromkeys(ids + samples.ids) if sample not in self._known][: len(ids)]
            self._known.update(zip(rest, score(self.model, samples.load(rest)), strict=True))
        return torch.stack([self._known[sample] for sample in ids])
