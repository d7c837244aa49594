"""From the keys of a checked config to the objects of a run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from lightning.pytorch import Callback, LightningDataModule, LightningModule
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.model_helpers import is_overridden
from mmengine.registry import DefaultScope

from mmtrain.config import Config
from mmtrain.data.modules import STAGES, DataModule, LoaderDataModule
from mmtrain.engine.base_trainer import BaseTrainer
from mmtrain.engine.engine import Engine
from mmtrain.engine.optimization import Optimization
from mmtrain.engine.optimizer import OptimSettings
from mmtrain.engine.schedule import Schedule
from mmtrain.errors import ConfigError, Mistake, at_key, suggest
from mmtrain.registry import DATAMODULES, HOOKS, MODELS, TRAINERS

DEFAULT_HOOKS = {"logger": "LoggerHook", "param_scheduler": "ParamSchedulerHook", "checkpoint": "CheckpointHook"}
# mmengine's, which cannot be imported without cv2.
_PRIORITIES = {
    "HIGHEST": 0,
    "VERY_HIGH": 10,
    "HIGH": 30,
    "ABOVE_NORMAL": 40,
    "NORMAL": 50,
    "BELOW_NORMAL": 60,
    "LOW": 70,
    "VERY_LOW": 90,
    "LOWEST": 100,
}


@contextmanager
def scope_of(cfg: Config) -> Iterator[None]:
    """Make the config's `default_scope` the current one."""
    # Lazy-import configs say None, so that each package's registries find their own types.
    scope = cfg.get("default_scope", "mmtrain")
    with DefaultScope.overwrite_default_scope("mmengine" if scope == "mmtrain" else scope):
        yield


def build_engine(cfg: Config, training: bool) -> Engine:
    with at_key("train_cfg"):
        schedule = Schedule(**(cfg.get("train_cfg") or {})) if training else Schedule(max_epochs=1)
    # The loggers come later, when there is a run folder for them.
    arguments = {key: value for key, value in (cfg.get("lightning") or {}).items() if key != "logger"}
    if (cfg.get("randomness") or {}).get("deterministic"):
        arguments["deterministic"] = True
    try:
        return Engine(schedule, **arguments)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise ConfigError(Mistake(str(error), "lightning")) from error


def build_module(cfg: Config) -> LightningModule:
    """The trainer around its model. A `LightningModule` given as the model needs no trainer."""
    model = cfg.get("model")
    if isinstance(model, Mapping):
        with at_key("model"):
            model = MODELS.build(model)
    if cfg.get("trainer"):
        with at_key("trainer"):
            model = TRAINERS.build(cfg.trainer, {} if model is None else {"model": model})
    if not isinstance(model, LightningModule):
        message = 'Say what a step does, as in trainer = dict(type="SupervisedTrainer", loss=dict(type="MSELoss")).'
        raise ConfigError(Mistake(message, "trainer"))
    return model


def build_datamodule(cfg: Config, module: LightningModule) -> LightningDataModule | None:
    """The config's data module, or None if it leaves the data to the module."""
    loaders = {key: cfg[key] for stage in STAGES if cfg.get(key := f"{stage}_dataloader")}
    if cfg.get("datamodule"):
        with at_key("datamodule"):
            data = DATAMODULES.build(cfg.datamodule)
        if isinstance(data, DataModule) and "predict_dataloader" in loaders:
            data.predict_dataloader = _collating(LoaderDataModule(**loaders), module).predict_dataloader  # type: ignore[method-assign]
        return _collating(data, module)
    return _collating(LoaderDataModule(**loaders), module) if loaders else None


def build_optimization(cfg: Config, module: LightningModule, schedule: Schedule) -> Optimization | None:
    """The config's optimizer and schedulers, or None if the module brings its own."""
    if is_overridden("configure_optimizers", module):
        message = f"It would have no effect, as {type(module).__name__} has its own configure_optimizers. Keep one."
        if unused := [Mistake(message, key) for key in ("optim_wrapper", "param_scheduler") if cfg.get(key)]:
            raise ConfigError(*unused)
        return None
    with at_key("optim_wrapper"):
        return Optimization(OptimSettings(cfg.get("optim_wrapper") or {}), cfg.get("param_scheduler"), schedule)


def hook_configs(cfg: Config) -> dict[str, Any]:
    """Each hook's config by its key: the default hooks that the config has not removed, then its own."""
    configs = {}
    defaults: dict[str, Any] = {name: {} for name in DEFAULT_HOOKS}
    for name, hook in (defaults | dict(cfg.get("default_hooks") or {})).items():
        if hook is not None:
            typed = {"type": DEFAULT_HOOKS.get(name), **hook} if isinstance(hook, Mapping) else hook
            configs[f"default_hooks.{name}"] = typed
    return configs | {f"custom_hooks.{index}": hook for index, hook in enumerate(cfg.get("custom_hooks") or [])}


def build_hooks(cfg: Config, module: LightningModule) -> list[Callback]:
    """The config's hooks and the trainer's own, in order of priority."""
    configs = hook_configs(cfg)
    if is_overridden("configure_optimizers", module) and not is_overridden("lr_schedulers", module):
        configs.pop("default_hooks.param_scheduler", None)  # Lightning steps this module's schedulers
    ranked = []
    for key, hook in configs.items():
        with at_key(key):
            ranked.append(_build_hook(hook))
    given = [hook for _, hook in ranked]
    for own in module.default_hooks() if isinstance(module, BaseTrainer) else ():
        if not any(isinstance(hook, type(own)) for hook in given):
            ranked.append(_build_hook(own))
    return [hook for _, hook in sorted(ranked, key=lambda pair: pair[0])]


def priority_number(priority: Any) -> int:
    """A hook's priority, given as a name, a number or mmengine's `Priority`. The lowest number runs first."""
    number = _PRIORITIES.get(priority.upper()) if isinstance(priority, str) else getattr(priority, "value", priority)
    if not isinstance(number, int):
        raise ConfigError(Mistake(f"There is no priority {priority!r}.{suggest(priority, _PRIORITIES)}", "priority"))
    return number


def _build_hook(hook: Any) -> tuple[int, Callback]:
    priority = None
    if isinstance(hook, Mapping):
        priority = hook.get("priority")
        hook = HOOKS.build({key: value for key, value in hook.items() if key != "priority"})
    if not isinstance(hook, Callback):
        raise ConfigError(f"{type(hook).__name__} is no hook: derive it from lightning.Callback.")
    return priority_number(getattr(hook, "priority", "NORMAL") if priority is None else priority), hook


def _collating(data: Any, module: LightningModule) -> Any:
    if isinstance(data, DataModule) and isinstance(module, BaseTrainer):
        data.default_collate = type(module).default_collate
    return data
