"""Samplers, which follow a model's velocity from noise at t = 0 to data at t = 1."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from mmtrain.errors import ConfigError, Mistake
from mmtrain.limits import require_count, require_number
from mmtrain.registry import Registry

FLOW_SAMPLERS = Registry("FLOW_SAMPLERS")

Velocity = Callable[[Tensor, float], Tensor]


class FlowSampler(ABC):
    """The time grid and the guidance. A subclass says how to take one step.

    Args:
        num_steps: Steps from noise to data.
        guidance: g in v_u + g·(v_c − v_u). 1 is no guidance, and 0 ignores the class.
        guidance_interval: The first and last t at which guidance applies. Outside, the velocity is v_c.
        time_shift: s in t ← t / (t + (1 − t)·s). Above 1, more of the steps are near the noise.
    """

    def __init__(
        self,
        num_steps: int = 50,
        guidance: float = 1.0,
        guidance_interval: Sequence[float] = (0.0, 1.0),
        time_shift: float = 1.0,
    ) -> None:
        num_steps = require_count("num_steps", num_steps)
        require_number("time_shift", time_shift, above=0)
        match guidance_interval:
            case [int() | float() as first, int() | float() as last] if 0 <= first <= last <= 1:
                self.guidance_interval = (first, last)
            case _:
                message = f"Expected (first, last) with 0 ≤ first ≤ last ≤ 1, but got {guidance_interval!r}."
                raise ConfigError(Mistake(message, "guidance_interval"))
        self.guidance = require_number("guidance", guidance, at_least=0)
        even = [step / num_steps for step in range(num_steps + 1)]
        self.times = [t / (t + (1 - t) * time_shift) for t in even]

    @torch.no_grad()
    def __call__(self, model: Callable[..., Tensor], noise: Tensor, labels: Tensor, null_class: int) -> Tensor:
        """Samples `(N, ...)` of `labels` `(N,)`, from `noise` `(N, ...)`, by `model(x, t, labels)`."""
        first, last = self.guidance_interval

        def evaluate(x: Tensor, t: float, classes: Tensor) -> Tensor:
            # Under autocast the model answers in 16 bits, which is too coarse to add steps up in.
            return model(x, x.new_full((len(x),), t), classes).to(x.dtype)

        def velocity(x: Tensor, t: float) -> Tensor:
            if self.guidance == 1 or not first <= t <= last:
                return evaluate(x, t, labels)
            both = torch.cat([torch.full_like(labels, null_class), labels])
            without_class, with_class = evaluate(torch.cat([x, x]), t, both).chunk(2)
            return without_class + self.guidance * (with_class - without_class)

        x = noise
        for start, end in pairwise(self.times):
            x = self.step(velocity, x, start, end)
        return x

    @abstractmethod
    def step(self, velocity: Velocity, x: Tensor, start: float, end: float) -> Tensor:
        """Carry `x` from the time `start` to the time `end`."""


@FLOW_SAMPLERS.register_module()
class EulerSampler(FlowSampler):
    """First order: one call of the model a step."""

    def step(self, velocity: Velocity, x: Tensor, start: float, end: float) -> Tensor:
        return x + (end - start) * velocity(x, start)


@FLOW_SAMPLERS.register_module()
class HeunSampler(FlowSampler):
    """Second order: two calls of the model a step."""

    def step(self, velocity: Velocity, x: Tensor, start: float, end: float) -> Tensor:
        slope = velocity(x, start)
        return x + (end - start) / 2 * (slope + velocity(x + (end - start) * slope, end))
