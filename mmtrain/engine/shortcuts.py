"""Takes out work that Lightning repeats at every step and that cannot change during a run.

For a small model it is much of the step. Nothing here changes a result.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.profilers import PassThroughProfiler

_AT_EVERY_STEP = (
    *("on_train_batch_start", "on_before_zero_grad", "on_before_backward"),
    *("on_after_backward", "on_before_optimizer_step", "on_train_batch_end"),
)
_NOTHING = nullcontext()


class NoProfiler(PassThroughProfiler):
    """Lightning enters a profiler's context for each hook of each callback, some seventy times a step."""

    def profile(self, action_name: str) -> AbstractContextManager[None]:
        return _NOTHING


def take_shortcuts(trainer: Trainer) -> None:
    """Call this once the callbacks and the data are attached."""
    for hook in (*trainer.callbacks, trainer.lightning_module):  # type: ignore[attr-defined]
        base = Callback if isinstance(hook, Callback) else LightningModule
        for name in _AT_EVERY_STEP:
            if getattr(type(hook), name) is getattr(base, name) and name not in vars(hook):
                setattr(hook, name, None)  # Lightning passes over what it cannot call
    if selector := trainer._data_connector._datahook_selector:
        selector.get_instance = cache(selector.get_instance)  # type: ignore[method-assign]
