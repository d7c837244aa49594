"""The config's `param_scheduler`, built as mmengine's Runner builds it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.optim import scheduler as kinds
from torch.optim import Optimizer

from mmtrain.engine.schedule import Schedule
from mmtrain.errors import ConfigError, Mistake, at_key
from mmtrain.registry import PARAM_SCHEDULERS

_ENDLESS = (
    kinds.StepParamScheduler,
    kinds.MultiStepParamScheduler,
    kinds.ExponentialParamScheduler,
    kinds.ReduceOnPlateauParamScheduler,
    kinds.CosineRestartParamScheduler,
)


def scheduler_configs(param_scheduler: Any) -> dict[str, Mapping[str, Any]]:
    """Each scheduler's config by its key, whether the config gives none, one or a list."""
    if isinstance(param_scheduler, Sequence):
        return {f"param_scheduler.{index}": cfg for index, cfg in enumerate(param_scheduler)}
    return {"param_scheduler": param_scheduler} if param_scheduler else {}


def depends_on_length(cfg: Mapping[str, Any]) -> bool:
    """Whether a scheduler stretches over the run, so that a longer run changes its every value."""
    kind: Any = PARAM_SCHEDULERS.resolve(cfg["type"])
    if "end" in cfg or (isinstance(kind, type) and issubclass(kind, _ENDLESS)):
        return False
    return cfg.get("T_max") is None and cfg.get("total_steps") is None


def build_schedulers(param_scheduler: Any, optimizer: Optimizer, schedule: Schedule, epoch_length: float) -> list[Any]:
    schedulers = []
    for key, cfg in scheduler_configs(param_scheduler).items():
        with at_key(key):
            schedulers.append(_build(dict(cfg), optimizer, schedule, epoch_length))
    return schedulers


def _build(cfg: dict[str, Any], optimizer: Optimizer, schedule: Schedule, epoch_length: float) -> Any:
    if depends_on_length(cfg):
        # To mmengine, a run by iteration is one long epoch.
        epochs = schedule.length if schedule.by_epoch else 1
        cfg["end"] = epochs if cfg.get("by_epoch", True) else schedule.steps(epoch_length)
    converted = cfg.pop("convert_to_iter_based", False)
    if math.isinf(cfg.get("end", 0)) or (converted and math.isinf(epoch_length)):
        raise ConfigError("The training loader has no length, so give by_epoch=False and an end.")
    cfg.pop("_scope_", None)
    kind: Any = PARAM_SCHEDULERS.resolve(cfg.pop("type"))
    try:
        if converted:
            return kind.build_iter_from_epoch(optimizer=optimizer, epoch_length=epoch_length, **cfg)
        return kind(optimizer=optimizer, **cfg)
    except (AssertionError, TypeError, ValueError) as error:
        raise ConfigError(Mistake(f"{kind.__name__} cannot be built: {error}")) from error
