"""Steps mmengine's parameter schedulers when mmengine's Runner would."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from mmengine.optim import _ParamScheduler

from mmtrain.console import logger
from mmtrain.hooks.monitor import read_score, scores_of, validated_in_fit
from mmtrain.registry import HOOKS


@HOOKS.register_module()
class ParamSchedulerHook(Callback):
    """Steps what the module's `lr_schedulers()` returns: nothing, a scheduler, a list, or a dict of lists.

    By-iteration schedulers step after every batch, also while gradients accumulate. By-epoch ones step after
    an epoch's last batch, and plateau schedulers after each validation as well.
    """

    priority = "LOW"

    def __init__(self) -> None:
        self._stored: list[dict[str, Any]] = []

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        schedulers = _schedulers(module)
        for scheduler, state in zip(schedulers, self._stored, strict=False):
            scheduler.load_state_dict(state)
        self._stored = []
        for scheduler in schedulers:
            if scheduler.by_epoch and not _has_epochs(trainer) and not getattr(scheduler, "need_val_args", False):
                name = type(scheduler).__name__
                logger.warning(f"{name} counts epochs, so it never steps in a run by iteration. Set by_epoch=False.")

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *args: Any, **kwargs: Any) -> None:
        schedulers = _schedulers(module)
        for scheduler in schedulers:
            if not scheduler.by_epoch:
                scheduler.step()
        # Not at the epoch's end, which comes after its validation.
        if schedulers and trainer.is_last_batch and _has_epochs(trainer):
            for scheduler in schedulers:
                if scheduler.by_epoch:
                    scheduler.step()

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        for scheduler in _schedulers(module) if validated_in_fit(trainer) else ():
            if scheduler.by_epoch and getattr(scheduler, "need_val_args", False):
                if name := getattr(scheduler, "monitor", None):
                    read_score(scores_of(trainer), name, scheduler)
                scheduler.step({name: float(value) for name, value in scores_of(trainer).items()})

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        # OneCycle keeps a bound method. `end` is left to the config, which may have made the run longer.
        checkpoint["param_schedulers"] = [
            {key: value for key, value in scheduler.state_dict().items() if not callable(value) and key != "end"}
            for scheduler in _schedulers(module)
        ]

    def on_load_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        self._stored = checkpoint.get("param_schedulers", [])


def _has_epochs(trainer: Trainer) -> bool:
    return getattr(getattr(trainer, "schedule", None), "by_epoch", True)


def _schedulers(module: LightningModule) -> list[Any]:
    found: Any = module.lr_schedulers()
    if found is None:
        return []
    lists = found.values() if isinstance(found, dict) else [found if isinstance(found, list) else [found]]
    if all(isinstance(items, list) and all(isinstance(s, _ParamScheduler) for s in items) for items in lists):
        return [scheduler for items in lists for scheduler in items]
    raise TypeError(
        f"lr_schedulers() must return None, an mmengine scheduler, a list of them or a dict of lists, not {found!r}."
    )
