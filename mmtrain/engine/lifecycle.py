"""The engine's side of a `BaseTrainer`. It is a hook, so that a trainer's own hook methods need no `super()`."""

from copy import deepcopy
from typing import Any

from lightning.pytorch import Callback

from mmtrain.engine.base_trainer import BaseTrainer
from mmtrain.engine.engine import Engine


class Lifecycle(Callback):
    """Brackets each epoch with `on_local_start` and `on_local_end`, and stores `data_info`."""

    def __init__(self) -> None:
        self._state_at_start: dict[str, Any] | None = None

    def on_train_start(self, trainer: Engine, module: BaseTrainer) -> None:
        module.train()
        if self._state_at_start is not None:
            # Resumed in mid-epoch: what the trainer took from the epoch's first weights must be taken again.
            now = deepcopy(module.state_dict())
            module.load_state_dict(self._state_at_start)
            module.on_local_start(trainer.current_epoch, 0)
            module.load_state_dict(now)

    def on_train_epoch_start(self, trainer: Engine, module: BaseTrainer) -> None:
        if module.federation is None and type(module).on_local_start is not BaseTrainer.on_local_start:
            self._state_at_start = deepcopy(module.state_dict())
            module.on_local_start(trainer.current_epoch, 0)

    def on_train_batch_end(self, trainer: Engine, module: BaseTrainer, *args: Any) -> None:
        if module.federation is not None:
            trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.increment_completed()

    def on_train_epoch_end(self, trainer: Engine, module: BaseTrainer) -> None:
        self._state_at_start = None
        if module.federation is None:
            module.on_local_end()

    def on_save_checkpoint(self, trainer: Engine, module: BaseTrainer, checkpoint: dict[str, Any]) -> None:
        checkpoint["data_info"] = module.data_info
        checkpoint["state_at_epoch_start"] = self._state_at_start

    def on_load_checkpoint(self, trainer: Engine, module: BaseTrainer, checkpoint: dict[str, Any]) -> None:
        self._state_at_start = checkpoint["state_at_epoch_start"]
