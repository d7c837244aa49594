"""OpenMMLab-style configs on Lightning: checked first, resumed exactly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmtrain.config import Config
    from mmtrain.engine.base_trainer import BaseTrainer
    from mmtrain.engine.plain_loops import evaluate_loss_epoch, train_loss_epoch
    from mmtrain.engine.runner import Runner

__version__ = "0.1.0"
__all__ = ["BaseTrainer", "Config", "Runner", "evaluate_loss_epoch", "train_loss_epoch"]

# Imported on first use, so that `import mmtrain` does not load torch.
_HOMES = {
    "BaseTrainer": "mmtrain.engine.base_trainer",
    "Config": "mmtrain.config",
    "Runner": "mmtrain.engine.runner",
    "evaluate_loss_epoch": "mmtrain.engine.plain_loops",
    "train_loss_epoch": "mmtrain.engine.plain_loops",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mmtrain' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
