"""Lightning's loggers, for `lightning = dict(logger=dict(type="TensorBoardLogger"))`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch import loggers

from mmtrain.arguments import arguments_of
from mmtrain.errors import ConfigError
from mmtrain.registry import LOGGERS

for _name in ("CometLogger", "CSVLogger", "MLFlowLogger", "TensorBoardLogger", "WandbLogger"):
    LOGGERS.register_module(module=getattr(loggers, _name))


def build_loggers(cfg: Any, run: Path) -> list[loggers.Logger]:
    """The loggers for none, one or a list of configs. Unless told otherwise, they write in the run folder."""
    if cfg is True:
        cfg = dict(type="TensorBoardLogger")
    configs = cfg if isinstance(cfg, list | tuple) else [cfg] if cfg else []
    return [_build(item, run) if isinstance(item, Mapping) else item for item in configs]


def _build(cfg: Mapping[str, Any], run: Path) -> loggers.Logger:
    kind = LOGGERS.resolve(cfg.get("type"))
    defaults: dict[str, Any] = {"save_dir": str(run)} if "save_dir" in arguments_of(kind).parameters else {}
    if kind is loggers.TensorBoardLogger and "save_dir" not in cfg:
        defaults.update(name="tensorboard", version="", default_hp_metric=False)
    try:
        return LOGGERS.build(cfg, defaults)
    except ModuleNotFoundError as error:
        raise ConfigError(f"{kind.__name__} needs a package that is not installed. {error}") from error
