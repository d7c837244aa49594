"""A config's learning rate at every step, with no training."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch import Trainer
from torch import nn

from mmtrain.config import Config, check_config, translate
from mmtrain.config.tree import lookup
from mmtrain.console import logger, progress
from mmtrain.data.exact_loader import exact
from mmtrain.engine.build import build_datamodule, build_module, scope_of
from mmtrain.engine.optimization import Optimization
from mmtrain.engine.optimizer import OptimSettings
from mmtrain.engine.quiet import quiet_libraries
from mmtrain.engine.run_data import RunData
from mmtrain.engine.schedule import Schedule
from mmtrain.engine.schedulers import scheduler_configs
from mmtrain.errors import ConfigError, Mistake, at_key
from mmtrain.plots.canvas import canvas, legend_below, line_style
from mmtrain.plots.curves import label_panel

MOST_STEPS = 10_000_000
# A schedule can be drawn on a machine that lacks the data, or the model's packages.
_UNRELATED = re.compile(r"(model|trainer|data\w+|\w+_(dataloader|evaluator)|federation|load_from)\b")


@dataclass(frozen=True)
class Rates:
    """What the optimizer holds during each step, such as `lr` and `momentum`. Each is `(steps,)`."""

    values: dict[str, np.ndarray]
    unit: str
    steps_per_unit: int


def scheduled_rates(cfg: Config, epoch_length: int | None = None) -> Rates:
    """Step the config's schedulers as a run would. The data is read only if they count its batches."""
    mistakes = check_config(cfg)
    if own := [mistake for mistake in mistakes if not _UNRELATED.match(mistake.key)]:
        raise ConfigError(*own)
    cfg = translate(cfg)
    try:
        with quiet_libraries(), scope_of(cfg):
            with at_key("train_cfg"):
                schedule = Schedule(**(cfg.get("train_cfg") or {}))
            if cfg.get("federation") or not _counts_batches(cfg, schedule):
                epoch_length = 1
            return _simulate(cfg, schedule, epoch_length or _epoch_length(cfg, mistakes))
    except ConfigError as error:
        raise ConfigError(*cfg.locate(error.mistakes)) from error


def draw_schedules(schedules: Mapping[str, Rates], out: str | Path) -> None:
    """Draw the learning rates, and whatever else a scheduler changes."""
    changing = (name for rates in schedules.values() for name, y in rates.values.items() if np.ptp(y))
    names = list(dict.fromkeys(["lr", *changing]))
    unit = " or ".join(sorted({rates.unit for rates in schedules.values()}))
    with canvas(out, 6.4, 0.6 + 2.6 * len(names)) as figure:
        legend = {}
        for axes, name in zip(figure.subplots(len(names), squeeze=False)[:, 0], names, strict=True):
            for index, (label, rates) in enumerate(schedules.items()):
                if (values := rates.values.get(name)) is not None:
                    edges = np.arange(len(values) + 1) / rates.steps_per_unit
                    heights = np.append(values, values[-1])
                    (legend[label],) = axes.step(edges, heights, where="post", **line_style(index))
            label_panel(axes, name, unit)
        legend_below(figure, legend)


def _counts_batches(cfg: Config, schedule: Schedule) -> bool:
    return any(
        item.get("convert_to_iter_based") or (schedule.by_epoch and not item.get("by_epoch", True))
        for item in scheduler_configs(cfg.get("param_scheduler")).values()
    )


def _processes(cfg: Config) -> int:
    settings = cfg.get("lightning") or {}
    devices = settings.get("devices", 1)
    count = len(devices) if isinstance(devices, list | tuple) else devices
    if not isinstance(count, int) or count < 1:
        count = Trainer(accelerator=settings.get("accelerator", "auto"), devices=devices, logger=False).num_devices
    return 1 if cfg.get("federation") else count * settings.get("num_nodes", 1)


def _epoch_length(cfg: Config, mistakes: list[Mistake]) -> int:
    advice = "The schedule counts batches. Give --epoch-length N to draw it without reading the data."
    if mistakes:
        raise ConfigError(*mistakes, Mistake(advice, "param_scheduler"))
    module = build_module(cfg)
    trainer = Trainer(accelerator="cpu", devices=1, logger=False)
    loader = RunData(build_datamodule(cfg, module), module, trainer).loader("train")
    try:
        batches = len(exact(loader, train=True)) / _processes(cfg)
    except TypeError:
        raise ConfigError(Mistake(f"The training loader has no length. {advice}", "param_scheduler")) from None
    return max(1, math.floor(batches) if getattr(loader, "drop_last", False) else math.ceil(batches))


def _simulate(cfg: Config, schedule: Schedule, epoch_length: int) -> Rates:
    steps = int(schedule.steps(epoch_length))
    if steps > MOST_STEPS:
        raise ConfigError(Mistake(f"{steps:,} steps are too many to draw: the limit is {MOST_STEPS:,}.", "train_cfg"))
    with at_key("optim_wrapper"):
        settings = OptimSettings({k: v for k, v in (cfg.get("optim_wrapper") or {}).items() if k == "optimizer"})
    optimization = Optimization(settings, cfg.get("param_scheduler"), schedule)
    if lookup(dict(cfg.items()), "auto_scale_lr.enable"):
        loader = cfg.get("train_dataloader") or cfg.get("datamodule") or {}
        optimization.scale_lr(cfg.auto_scale_lr, loader.get("batch_size", 1) * _processes(cfg))
    optimizer, schedulers = optimization.build(nn.Linear(1, 1, bias=False), epoch_length)  # type: ignore[arg-type]
    if lookup(dict(cfg.items()), "default_hooks.param_scheduler", True) is None:
        schedulers = []
    if any(getattr(scheduler, "need_val_args", False) for scheduler in schedulers):
        logger.warning("A plateau scheduler follows the validation scores, so its steps are not drawn.")
    # Only so that no scheduler warns of being stepped before the optimizer.
    optimizer.step()

    group, values = optimizer.param_groups[0], defaultdict(list)
    names = dict.fromkeys(["lr", *(getattr(scheduler, "param_name", "lr") for scheduler in schedulers)])
    by_step, by_epoch = ([s for s in schedulers if s.by_epoch == kind] for kind in (False, True))
    for step in progress(range(1, steps + 1), desc="schedule", delay=1):
        for name in names:
            values[name].append(_held(group, name))
        for scheduler in by_step + by_epoch * (schedule.by_epoch and step % epoch_length == 0):
            scheduler.step()
    unit = "round" if cfg.get("federation") else "epoch" if schedule.by_epoch else "step"
    arrays = {name: np.array(items) for name, items in values.items()}
    return Rates(arrays, unit, epoch_length if schedule.by_epoch else 1)


def _held(group: Mapping[str, Any], name: str) -> float:
    """Adam's momentum is the first of its betas."""
    return float(group["betas"][0] if name == "momentum" and "betas" in group else group[name])
