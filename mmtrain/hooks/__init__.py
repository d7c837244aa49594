"""Hooks: Lightning callbacks, run in order of their `priority`. Lightning's own are registered too."""

import inspect

from lightning.pytorch import callbacks

from mmtrain.hooks.checkpoint import CheckpointHook
from mmtrain.hooks.early_stopping import EarlyStoppingHook
from mmtrain.hooks.ema import EMAHook
from mmtrain.hooks.logger import LoggerHook
from mmtrain.hooks.param_scheduler import ParamSchedulerHook
from mmtrain.registry import HOOKS

__all__ = ["CheckpointHook", "EMAHook", "EarlyStoppingHook", "LoggerHook", "ParamSchedulerHook"]

for _name in callbacks.__all__:
    _callback = getattr(callbacks, _name)
    if inspect.isclass(_callback) and issubclass(_callback, callbacks.Callback) and _name != "Callback":
        HOOKS.register_module(module=_callback)
