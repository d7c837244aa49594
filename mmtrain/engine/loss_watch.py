"""Keeps each step's losses without waiting for the device, and stops a run whose loss is not finite."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch import Callback, LightningModule

from mmtrain.engine import ranks
from mmtrain.errors import RunError

if TYPE_CHECKING:
    from mmtrain.engine.engine import Engine

_MOST_STEPS_UNCHECKED = 50


class LossWatch(Callback):
    """`check` and `means` talk to the other ranks: call them on all ranks at the same step."""

    def __init__(self) -> None:
        self._pending: list[tuple[int, dict[str, Any]]] = []
        self._sums: dict[str, float] = {}
        self._counts: dict[str, int] = {}

    def on_train_batch_end(
        self, trainer: "Engine", module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        values = dict(getattr(module, "step_values", ()))
        if "loss" not in values and isinstance(outputs, Mapping) and "loss" in outputs:
            values["loss"] = outputs["loss"].detach() * trainer.accumulate_grad_batches
        trainer.callback_metrics.update(values)
        self._pending.append((trainer.step, {**trainer.logged_this_step(), **values}))
        if len(self._pending) >= _MOST_STEPS_UNCHECKED:
            self.check()

    def check(self) -> None:
        """Read the waiting losses, and raise for the first step at which one is not finite."""
        if not self._pending:
            return
        pending, self._pending = self._pending, []
        numbers = iter(_floats([value for _, values in pending for value in values.values()]))
        mine = [{name: next(numbers) for name in values} for _, values in pending]
        for (step, _), *by_rank in zip(pending, *ranks.gather_objects(mine), strict=True):
            for values in by_rank:
                if not math.isfinite(values.get("loss", 0.0)):
                    raise _not_finite(step, values)
                # Added one by one, so that the sums do not depend on when they were checked.
                for name, value in values.items():
                    self._sums[name] = self._sums.get(name, 0.0) + value
                    self._counts[name] = self._counts.get(name, 0) + 1

    def means(self) -> dict[str, float]:
        """Each value's mean over ranks and over the steps since `clear`, with `loss` first."""
        self.check()
        names = sorted(self._sums, key=lambda name: name != "loss")
        return {name: self._sums[name] / self._counts[name] for name in names}

    def clear(self) -> None:
        self._sums, self._counts = {}, {}

    def state_dict(self) -> dict[str, Any]:
        self.check()
        return {"sums": self._sums, "counts": self._counts}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._sums, self._counts = state_dict["sums"], state_dict["counts"]


def _floats(values: list[Any]) -> list[float]:
    """Read tensors from an accelerator with one wait for all of them."""
    remote = [value for value in values if isinstance(value, torch.Tensor) and not value.is_cpu]
    fetched = iter(torch.stack([value.reshape(()).float() for value in remote]).tolist() if remote else ())
    return [next(fetched) if isinstance(v, torch.Tensor) and not v.is_cpu else float(v) for v in values]


def _not_finite(step: int, values: dict[str, float]) -> RunError:
    name = next((name for name, v in values.items() if name != "loss" and not math.isfinite(v)), "loss")
    error = RunError(
        f"The loss {name!r} became {values[name]} at step {step}. No checkpoint holds the weights after it. "
        "Lower the learning rate, set optim_wrapper.clip_grad, or look for NaN in the data."
    )
    error.on_every_rank = True  # type: ignore[attr-defined]
    return error
