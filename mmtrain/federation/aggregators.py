"""How the clients' weights become the next global weights. The formulas are those of Flower's strategies."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import torch
from torch import Tensor

from mmtrain.errors import ConfigError, Mistake
from mmtrain.federation.client import Update
from mmtrain.federation.weights import Weights
from mmtrain.limits import require_number
from mmtrain.registry import AGGREGATORS


@AGGREGATORS.register_module()
class FedAvg:
    """The mean of the clients' weights, weighted by their sizes. The base of every aggregator:

    combined = combine(updates)                     # every tensor, in double precision
    for name in trainable:                          # so never batch-norm statistics
        combined[name] = step(weights[name], combined[name], state[name])
    """

    def __init__(self) -> None:
        self.state: dict[str, dict[str, Any]] = {}

    def __call__(self, weights: Weights, updates: Iterable[Update], trainable: Collection[str]) -> Weights:
        """The next global weights, in the types of `weights`. `updates` is read once, in order."""
        combined = self.combine(updates)
        result = {}
        for name, current in weights.items():
            value = combined[name]
            if name in trainable:
                value = self.step(_double(current), value, self.state.setdefault(name, {}))
            is_whole = not (current.is_floating_point() or current.is_complex())
            result[name] = (value.round() if is_whole else value).to(current.dtype)
        return result

    def combine(self, updates: Iterable[Update]) -> Weights:
        """One tensor for each name. This keeps a running sum, so memory does not grow with the clients."""
        sums: dict[str, Any] = defaultdict(float)
        size = 0
        for update in updates:
            size += update.size
            for name, value in update.weights.items():
                sums[name] += _double(value) * update.size
        return {name: total / size for name, total in sums.items()}

    def step(self, current: Tensor, combined: Tensor, state: dict[str, Any]) -> Tensor:
        """The server optimizer, for one parameter. Its `state` lasts between rounds, and is checkpointed."""
        return combined


@AGGREGATORS.register_module()
class FedAvgM(FedAvg):
    """FedAvg with momentum on the server: SGD on the difference between the global weights and the mean."""

    def __init__(self, lr: float = 1.0, momentum: float = 0.7) -> None:
        super().__init__()
        self.lr = require_number("lr", lr, above=0)
        self.momentum = require_number("momentum", momentum, at_least=0, below=1)

    def step(self, current: Tensor, combined: Tensor, state: dict[str, Any]) -> Tensor:
        state["velocity"] = self.momentum * state.get("velocity", 0.0) + (combined - current)
        return current + self.lr * state["velocity"]


@AGGREGATORS.register_module()
class FedAdam(FedAvg):
    """FedAvg with Adam on the server. Flower calls the arguments `eta`, `beta_1`, `beta_2` and `tau`."""

    def __init__(self, lr: float = 0.01, betas: tuple[float, float] = (0.9, 0.99), eps: float = 1e-3) -> None:
        super().__init__()
        if not isinstance(betas, tuple | list) or len(betas) != 2:
            raise ConfigError(Mistake(f"Expected two numbers, such as (0.9, 0.99), but got {betas!r}.", "betas"))
        self.lr = require_number("lr", lr, above=0)
        self.betas = [require_number("betas", beta, at_least=0, below=1) for beta in betas]
        self.eps = require_number("eps", eps, above=0)

    def step(self, current: Tensor, combined: Tensor, state: dict[str, Any]) -> Tensor:
        beta1, beta2 = self.betas
        delta = combined - current
        state["steps"] = state.get("steps", 0) + 1
        state["mean"] = beta1 * state.get("mean", 0.0) + (1 - beta1) * delta
        state["square"] = beta2 * state.get("square", 0.0) + (1 - beta2) * delta.abs().square()
        power = state["steps"] + 1  # Flower's bias correction is one step ahead of Adam's
        lr = self.lr * math.sqrt(1 - beta2**power) / (1 - beta1**power)
        return current + lr * state["mean"] / (state["square"].sqrt() + self.eps)


@AGGREGATORS.register_module()
class FedTrimmedAvg(FedAvg):
    """The unweighted mean of each value, without the share `trim` (rounded down) of clients at either end."""

    def __init__(self, trim: float = 0.2) -> None:
        super().__init__()
        self.trim = require_number("trim", trim, at_least=0, below=0.5)

    def combine(self, updates: Iterable[Update]) -> Weights:
        held = [update.weights for update in updates]
        cut = self.cut(len(held))
        combined = {}
        for name in held[0]:
            ordered = torch.stack([_double(weights[name]) for weights in held]).sort(dim=0).values
            combined[name] = ordered[cut : len(held) - cut].mean(dim=0)
        return combined

    def cut(self, clients: int) -> int:
        """How many values are dropped at each end."""
        return int(self.trim * clients)


@AGGREGATORS.register_module()
class FedMedian(FedTrimmedAvg):
    """The median of each value over the clients, whatever their sizes."""

    def __init__(self) -> None:
        super().__init__()

    def cut(self, clients: int) -> int:
        return (clients - 1) // 2


def _double(value: Tensor) -> Tensor:
    return value.to(torch.promote_types(value.dtype, torch.float64))
