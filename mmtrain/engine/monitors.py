"""Finds a `save_best`, plateau or early-stopping key that no metric gives, before the first epoch."""

from collections.abc import Iterator, Mapping
from typing import Any

from lightning.pytorch import Callback, LightningModule

from mmtrain.arguments import arguments_of
from mmtrain.config import Config
from mmtrain.engine.build import hook_configs
from mmtrain.engine.rehearsal import Rehearsal
from mmtrain.engine.schedulers import scheduler_configs
from mmtrain.errors import Mistake, suggest
from mmtrain.registry import HOOKS, PARAM_SCHEDULERS

_LATE_LOGGING = ("on_validation_batch_end", "on_validation_epoch_end")


def monitors(cfg: Config) -> Iterator[tuple[str, str, bool]]:
    """Each (config key, name of a score, whether only validation can give it) that something waits for."""
    watchers = [(HOOKS, hook_configs(cfg)), (PARAM_SCHEDULERS, scheduler_configs(cfg.get("param_scheduler")))]
    for registry, configs in watchers:
        for key, item in configs.items():
            kind = item.get("type") if isinstance(item, Mapping) else None
            kind = registry.get(kind) if isinstance(kind, str) else kind
            package = getattr(kind, "__module__", "").partition(".")[0]
            if package not in ("mmtrain", "mmengine", "lightning"):
                continue
            for argument in ("save_best", "monitor"):
                parameter = arguments_of(kind).parameters.get(argument)
                names = item.get(argument, parameter and parameter.default)
                for name in names if isinstance(names, list | tuple) else [names]:
                    if isinstance(name, str):
                        yield f"{key}.{argument}", name, package != "lightning"


def monitor_mistakes(cfg: Config, rehearsal: Rehearsal, validates: bool, loggers: list[Any]) -> list[Mistake]:
    """Scores that something waits for and nothing gives. `loggers` are the module and the hooks."""
    unforeseeable = any(_logs_late(part) for part in loggers)
    mistakes = []
    for key, name, needs_validation in monitors(cfg):
        if needs_validation and not validates:
            mistakes.append(Mistake(f"It waits for {name!r}, but there is no validation data. Add some.", key))
        elif rehearsal.val_names is not None and not unforeseeable and name != "auto":
            names = rehearsal.val_names + ([] if needs_validation else rehearsal.train_names)
            if name not in names:
                mistakes.append(Mistake(f"No metric gives {name!r}.{suggest(name, names)}", key))
    return mistakes


def _logs_late(part: Any) -> bool:
    """Whether a third party's module or hook may log a score where the rehearsal does not look."""
    base = Callback if isinstance(part, Callback) else LightningModule
    methods = [
        getattr(type(part), name) for name in _LATE_LOGGING if getattr(type(part), name) is not getattr(base, name)
    ]
    return any({"log", "log_dict", "callback_metrics"} & set(method.__code__.co_names) for method in methods)
