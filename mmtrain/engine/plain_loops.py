"""One epoch of training or evaluation, for people who want no Runner."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

MoveBatch = Callable[[Any, Any], Any]
ComputeLosses = Callable[[nn.Module, Any], Mapping[str, Tensor]]


def optimize_step(
    loss: Tensor,
    optimizer: Optimizer,
    *,
    clip: Callable[[], object] | None = None,
    scaler: torch.amp.GradScaler | None = None,
    update: bool = True,
) -> None:
    """Back-propagate `loss`. If `update`, then clip, step, and clear the gradients."""
    with torch.autocast(loss.device.type, enabled=False):
        (loss if scaler is None else scaler.scale(loss)).backward()
        if not update:
            return
        if scaler is not None:
            scaler.unscale_(optimizer)
        if clip is not None:
            clip()
        if scaler is None:
            optimizer.step()
        else:
            scaler.step(optimizer)
            scaler.update()
    optimizer.zero_grad()
    # Inside an autocast block, the next step would otherwise use a cast of the old weights.
    torch.clear_autocast_cache()


def train_loss_epoch(
    *,
    model: nn.Module,
    data_loader: Iterable[Any],
    optimizer: Optimizer,
    move_batch: MoveBatch,
    compute_losses: ComputeLosses,
    loss_names: Sequence[str],
    device: torch.device | str,
    epoch: int = 1,
    lr_scheduler: Any = None,
    grad_clip_norm: float | None = None,
    log_interval: int = 0,
    logger: Callable[[str], object] | None = None,
    format_log: Callable[[int, int, int, dict[str, float]], str] | None = None,
) -> tuple[dict[str, float], int]:
    """Train on each batch once. Returns the sums over steps of `"loss"` and of each name, and the steps.

    `"loss"` is the sum of every term that `compute_losses(model, batch)` returns. `lr_scheduler.step(epoch=epoch)`
    comes before each batch. With a `log_interval`, `logger` gets a line at step 1 and at each multiple of it.
    """
    model.train()
    optimizer.zero_grad()
    clip = partial(nn.utils.clip_grad_norm_, list(model.parameters()), grad_clip_norm) if grad_clip_norm else None
    totals = _Totals(loss_names)
    for batch in data_loader:
        if lr_scheduler is not None:
            lr_scheduler.step(epoch=epoch)
        loss = totals.add(compute_losses(model, move_batch(batch, device)))
        optimize_step(loss, optimizer, clip=clip)
        step = totals.steps
        if logger is not None and log_interval > 0 and (step == 1 or step % log_interval == 0):
            logger((format_log or _format_log)(epoch, step, len(data_loader), totals.read()))  # type: ignore[arg-type]
    return totals.read(), totals.steps


@torch.no_grad()
def evaluate_loss_epoch(
    *,
    model: nn.Module,
    data_loader: Iterable[Any],
    move_batch: MoveBatch,
    compute_losses: ComputeLosses,
    loss_names: Sequence[str],
    device: torch.device | str,
) -> tuple[dict[str, float], int]:
    """Like `train_loss_epoch`, but in eval mode and without gradients."""
    model.eval()
    totals = _Totals(loss_names)
    for batch in data_loader:
        totals.add(compute_losses(model, move_batch(batch, device)))
    return totals.read(), totals.steps


class _Totals:
    """Sums of losses, which wait on their device until they are read."""

    def __init__(self, names: Sequence[str]) -> None:
        self.steps = 0
        self._sums = dict.fromkeys(["loss", *names], 0.0)
        self._pending: list[list[Tensor]] = []

    def add(self, losses: Mapping[str, Tensor]) -> Tensor:
        if not losses or any(name not in losses for name in self._sums if name != "loss"):
            raise ValueError(f"compute_losses returned {list(losses)}, but loss_names needs {list(self._sums)[1:]}.")
        values = {**losses, "loss": sum(losses.values())}
        self._pending.append([torch.as_tensor(values[name]).detach() for name in self._sums])
        self.steps += 1
        if len(self._pending) >= 1000:
            self.read()
        return torch.as_tensor(values["loss"])

    def read(self) -> dict[str, float]:
        if self.steps == 0:
            raise ValueError("The data loader is empty.")
        for values in self._pending:
            for name, value in zip(self._sums, values, strict=True):
                self._sums[name] += float(value)
        self._pending.clear()
        return dict(self._sums)


def _format_log(epoch: int, step: int, steps: int, totals: dict[str, float]) -> str:
    means = "  ".join(f"{name}: {total / step:.4f}" for name, total in totals.items())
    return f"Epoch [{epoch}][{step}/{steps}]  {means}"
