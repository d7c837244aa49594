"""Virtual adversarial training (VAT): how far a small, worst change of the input moves a prediction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmtrain.errors import ConfigError, Mistake

PROBE_SIZE = 1e-3
Change = Callable[[Tensor], Tensor]


def divergence(clean: Tensor, moved: Tensor, task: str) -> Tensor:
    """Squared error `(N, T)` for regression, and else KL(clean ‖ moved) of logits: `(N, T)` or `(N, 1)`."""
    dtype = torch.promote_types(clean.dtype, torch.float32)
    clean, moved = clean.to(dtype), moved.to(dtype)
    if task == "regression":
        return (moved - clean).square().reshape(len(clean), -1)
    if task == "binary":
        clean, moved = (torch.stack([logits, torch.zeros_like(logits)], dim=1) for logits in (clean, moved))
    kl = F.kl_div(moved.log_softmax(1), clean.log_softmax(1), reduction="none", log_target=True).sum(1)
    return kl.clamp(min=0).reshape(len(kl), -1)  # rounding can take it below 0


def adversarial_outputs(
    model: nn.Module, inputs: Any, task: str, eps: float, layer: str | None = None
) -> tuple[Tensor, Tensor]:
    """The model's outputs, and those after the change of length `eps` to each row that moves them most.

    A row is a sample of a tensor, or an atom of a graph's `x`. With `layer`, it is a row of the output
    of that submodule. Both results carry gradient to the model.
    """
    device = next(model.parameters()).device
    rewind = _rewinder(device)
    seen = []

    def note(features: Tensor) -> Tensor:
        seen.append(features)
        return features

    def run(change: Change) -> Tensor:
        rewind()  # every pass gets the same dropout, which would otherwise drown the probe
        return _changed_forward(model, inputs, layer, change)

    outputs = run(note)
    if len(seen) != 1:
        raise ConfigError(Mistake(f"{layer!r} runs {len(seen)} times a pass. Name one that runs once.", "vat_layer"))
    noise = torch.rand(seen[0].shape, device=device, dtype=torch.promote_types(seen[0].dtype, torch.float32))
    carry_on = _rewinder(device)
    mixed = torch.is_autocast_enabled(device.type)
    with _frozen_statistics(model):
        with _exact_gradients(device), _frozen_weights(model):
            baseline = (run(lambda features: features) if mixed else outputs).detach()
            probe = _unit_rows(noise - 0.5).requires_grad_()
            probed = run(lambda features: features + (PROBE_SIZE * probe).to(features.dtype))
            (gradient,) = torch.autograd.grad(divergence(baseline, probed, task).sum(), probe)
        moved = run(lambda features: features + (eps * _unit_rows(gradient)).to(features.dtype))
    carry_on()
    return outputs, moved


def _changed_forward(model: nn.Module, inputs: Any, layer: str | None, change: Change) -> Tensor:
    if layer is not None:
        with model.get_submodule(layer).register_forward_hook(lambda _, __, out: change(_floats(out))):
            return model(inputs)
    if hasattr(inputs, "x") and hasattr(inputs, "replace"):
        return model(inputs.replace(x=change(_floats(inputs.x))))
    return model(change(_floats(inputs)))


def _floats(features: Any) -> Tensor:
    if not isinstance(features, Tensor) or not features.is_floating_point():
        found = features.dtype if isinstance(features, Tensor) else type(features).__name__
        message = f"VAT changes a float tensor, but got {found}. Name a submodule that returns one."
        raise ConfigError(Mistake(message, "vat_layer"))
    return features


def _unit_rows(values: Tensor) -> Tensor:
    """Each row at length 1. It is scaled first, since the squares of a probe's gradient can underflow."""
    rows = values.reshape(len(values), -1)
    largest = rows.abs().amax(dim=1, keepdim=True).clamp(min=torch.finfo(rows.dtype).tiny)
    return F.normalize(rows / largest, dim=1).view_as(values)


def _rewinder(device: torch.device) -> Callable[[], None]:
    """A function that puts the device's generator back to where it is now."""
    if device.type == "cpu":
        state = torch.get_rng_state()
        return lambda: torch.set_rng_state(state)
    accelerator = torch.get_device_module(device)
    state = accelerator.get_rng_state(device)
    return lambda: accelerator.set_rng_state(state, device)


@contextmanager
def _exact_gradients(device: torch.device) -> Iterator[None]:
    """Half precision and cuDNN's TF32 would round the probe away, and its RNNs need training mode."""
    no_cudnn = torch.backends.cudnn.flags(enabled=False) if device.type == "cuda" else nullcontext()
    with torch.enable_grad(), torch.autocast(device.type, enabled=False), no_cudnn:
        yield


@contextmanager
def _frozen_weights(model: nn.Module) -> Iterator[None]:
    """The probe needs no gradient of a weight, but a hand-written backward pass cannot tell."""
    trainable = [weight for weight in model.parameters() if weight.requires_grad]
    for weight in trainable:
        weight.requires_grad_(False)
    try:
        yield
    finally:
        for weight in trainable:
            weight.requires_grad_(True)


@contextmanager
def _frozen_statistics(model: nn.Module) -> Iterator[None]:
    """Norm layers go on using the batch's statistics, but do not add them to their running ones."""
    norms: list[Any] = [part for part in model.modules() if vars(part).get("track_running_stats") and part.training]
    kept = [dict(norm._buffers) for norm in norms]
    for norm in norms:
        norm._buffers.update({name: value.clone() for name, value in norm.named_buffers(recurse=False)})
    try:
        yield
    finally:
        for norm, buffers in zip(norms, kept, strict=True):
            norm._buffers.update(buffers)
