"""A client's work in one round. It needs no Lightning Trainer, and gives the same bits wherever it runs."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor

from mmtrain.data.fields import is_deterministic
from mmtrain.engine.plain_loops import optimize_step
from mmtrain.federation.batches import ClientLoader, LocalSamples
from mmtrain.federation.weights import Weights, copy_weights, extra_state_kept, load_weights
from mmtrain.rng import derive_seed, seeded

if TYPE_CHECKING:
    from mmtrain.engine.base_trainer import BaseTrainer
    from mmtrain.engine.optimizer import OptimSettings

AUTOCAST = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
FIRST_LOSS_SCALE = 2.0**16


@dataclass(frozen=True)
class LocalSettings:
    """How every client trains, in every round. One of `steps` and `epochs` is set.

    `loader` holds arguments of `build_loader`, such as `batch_size` and `collate_fn`.
    """

    loader: dict[str, Any]
    optim: "OptimSettings"
    seed: int
    steps: int | None = None
    epochs: int | None = None
    proximal_mu: float = 0.0


@dataclass(frozen=True)
class Round:
    """What the server sends to each client.

    Attributes:
        index: Counts from 0.
        weights: The global weights.
        rates: The scheduled values, such as `lr`, of each parameter group.
        precision: As Lightning spells it.
        loss_scale: Where the gradient scaler starts, under "16-mixed".
    """

    index: int
    weights: Weights
    rates: list[dict[str, Any]]
    precision: str = "32-true"
    loss_scale: float = FIRST_LOSS_SCALE


@dataclass(frozen=True)
class Update:
    """What a client sends back. `size` counts its samples, and `losses` are means over its steps."""

    client: int
    size: int
    weights: Weights
    losses: dict[str, float] = field(default_factory=dict)
    loss_scale: float = FIRST_LOSS_SCALE


def train_client(module: "BaseTrainer", dataset: Any, client: int, round: Round, settings: LocalSettings) -> Update:
    """Train `module` in place from the global weights. Every draw depends on (seed, round, client) alone."""
    seed = derive_seed(settings.seed, round.index, client)
    device = module.device
    load_weights(module, round.weights)
    module.train()
    module.zero_grad()
    # Lightning's fp16 scaler expects one optimizer for the whole run, so each client has its own.
    scaler = torch.GradScaler(device.type, round.loss_scale) if round.precision == "16-mixed" else None
    # The caller's autocast would reach into the backward pass, so it is set anew around each forward one.
    with seeded(seed, device=device), extra_state_kept(module), torch.autocast(device.type, enabled=False):
        try:
            module.current_epoch = round.index
            module.on_local_start(round.index, client)
            losses = _take_steps(module, dataset, round, settings, seed, scaler)
            module.on_local_end()
        finally:
            module.current_epoch = module.sample_ids = module.local_samples = None
            module.step_values.clear()
    loss_scale = round.loss_scale if scaler is None else scaler.get_scale()
    return Update(client, len(dataset), copy_weights(module), losses, loss_scale)


def _take_steps(
    module: "BaseTrainer",
    dataset: Any,
    round: Round,
    settings: LocalSettings,
    seed: int,
    scaler: torch.GradScaler | None,
) -> dict[str, float]:
    """Train with a fresh optimizer. Returns the mean of each logged value."""
    optimizer = settings.optim.build_for(module)
    for group, rates in zip(optimizer.param_groups, round.rates, strict=True):
        group.update(rates)
    parameters = [value for group in optimizer.param_groups for value in group["params"] if value.requires_grad]
    clip = partial(settings.optim.clip, parameters)
    anchor = _flat(parameters).detach() if settings.proximal_mu else None
    loader = ClientLoader(dataset, settings.loader, seed, settings.steps, settings.epochs)
    if repeatable := is_deterministic(dataset):
        module.local_samples = LocalSamples(
            ids=list(dict.fromkeys(chain(*loader.batches))),
            load=lambda ids: _prepared(module, loader.load(ids), round.precision),
        )
    accumulate = settings.optim.accumulate

    logged = defaultdict(list)
    for step, batch in enumerate(loader):
        module.sample_ids = loader.batches[step] if repeatable else None
        loss = run_batch(module, module.step_loss, batch, round.precision)
        if anchor is not None:
            proximal = settings.proximal_mu / 2 * (_flat(parameters) - anchor).square().sum()
            module.log("proximal", proximal)
            loss = loss + proximal
        start = step - step % accumulate
        window = min(accumulate, len(loader) - start)  # the last one may be short
        optimize_step(loss / window, optimizer, clip=clip, scaler=scaler, update=step + 1 == start + window)
        for name, value in module.step_values.items():
            logged[name].append(value.reshape(()))
        module.step_values.clear()
    # Read in one piece, since each read waits for the device.
    return {name: torch.stack(values).cpu().double().mean().item() for name, values in logged.items()}


def run_batch(module: "BaseTrainer", step: Callable[[Any], Any], batch: Any, precision: str) -> Any:
    """`step(batch)`, after what Lightning does to one before a step."""
    batch = _prepared(module, batch, precision)
    # Inside Lightning's autocast, the cache of cast weights would outlive the weights.
    dtype = AUTOCAST.get(precision)
    with torch.autocast(module.device.type, dtype, enabled=dtype is not None, cache_enabled=False):
        return step(batch)


def _prepared(module: "BaseTrainer", batch: Any, precision: str) -> Any:
    if precision.endswith("-true") and precision != "32-true":
        batch = apply_to_collection(batch, Tensor, lambda x: x.to(module.dtype) if x.is_floating_point() else x)
    batch = module.on_before_batch_transfer(batch, 0)
    return module.on_after_batch_transfer(module.transfer_batch_to_device(batch, module.device, 0), 0)


def _flat(parameters: list[Tensor]) -> Tensor:
    return torch.cat([value.reshape(-1) for value in parameters])
