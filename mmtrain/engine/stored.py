"""The config and the trainer that a checkpoint holds."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule

from mmtrain.config import Config, import_custom, translate
from mmtrain.console import logger
from mmtrain.engine.build import build_module, scope_of
from mmtrain.engine.checkpoint import read_checkpoint
from mmtrain.engine.weights import load_whole

_OF_THE_MACHINE = ("accelerator", "devices", "num_nodes", "strategy", "sync_batchnorm", "logger")


def portable_config(checkpoint: Mapping[str, Any], overrides: Iterable[str] = ()) -> Config:
    """The checkpoint's config, less its devices. Its `custom_imports` are shown, and then imported."""
    stored = checkpoint["config"]
    lightning = {k: v for k, v in (stored.get("lightning") or {}).items() if k not in _OF_THE_MACHINE}
    cfg = Config({**stored, "lightning": lightning}).overridden(overrides)
    if modules := (cfg.get("custom_imports") or {}).get("imports"):
        names = modules if isinstance(modules, str) else ", ".join(modules)
        logger.info(f"The checkpoint's custom_imports are now imported: {names}")
    if cfg.get("default_scope") not in (None, "mmtrain", "mmengine"):
        logger.info(f"The checkpoint's default_scope is now imported: {cfg.default_scope}")
    import_custom(cfg)
    return cfg


def load_trainer(path: str | Path) -> LightningModule:
    """The trained trainer in a checkpoint, built from the config that it holds, in eval mode."""
    checkpoint = read_checkpoint(path)
    cfg = translate(portable_config(checkpoint))
    with scope_of(cfg):
        module = build_module(cfg)
    load_whole(module, checkpoint, path)
    return module.eval()
