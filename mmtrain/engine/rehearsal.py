"""The checks that need built objects. They try one batch on a copy, and leave no trace on the run."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from lightning.fabric.utilities import move_data_to_device
from lightning.pytorch import LightningModule
from torch.utils.data import DataLoader

from mmtrain.console import logger
from mmtrain.engine.base_trainer import BaseTrainer
from mmtrain.engine.engine import Engine
from mmtrain.engine.evaluation import Evaluator
from mmtrain.engine.quiet import raised_to
from mmtrain.errors import ConfigError, Mistake, UserError
from mmtrain.rng import seeded

_MISFIT = re.compile(r"\b(shapes?|sizes?|channels|dimensions?|out of bounds)\b", re.IGNORECASE)


class Rehearsal:
    """Tries a batch of training and one of validation.

    Attributes:
        mistakes: What went wrong for a reason that lies in the config.
        failure: Any other error. It may come from a hook that has not run, so it is no proof of a mistake.
        train_names, val_names: The values that each will report, or None if that could not be learnt.
    """

    def __init__(self, module: LightningModule, trainer: Engine, datamodule: Any) -> None:
        self.mistakes: list[Mistake] = []
        self.failure: Exception | None = None
        self.train_names: list[str] = []
        self.val_names: list[str] | None = None
        self._original, self._trainer, self._datamodule = module, trainer, datamodule
        self._device = trainer.strategy.root_device

    def run(self, train_loader: Any, val_loader: Any, evaluator: Evaluator) -> None:
        if not isinstance(self._original, BaseTrainer):
            return
        with seeded("rehearsal", device=self._device), raised_to(logging.ERROR, logger), self._noting_failures():
            module = self._copy()
            with self._noting_failures():
                if train_loader is not None and type(module).training_step is BaseTrainer.training_step:
                    self._train(module, train_loader)
            if val_loader is not None:
                self._validate(module, val_loader, evaluator)

    def _copy(self) -> BaseTrainer:
        module: Any = deepcopy(self._original)
        module.rehearsal = True
        module.trainer = self._trainer
        if self._device.index is not None and self._device.type != "cpu":
            torch.accelerator.set_device_index(self._device.index)
        return self._trainer.precision_plugin.convert_module(module).to(self._device)  # type: ignore[return-value]

    def _train(self, module: BaseTrainer, loader: Any) -> None:
        batch = self._first_batch(module, loader, train=True)
        module.train()
        module.on_local_start(0, 0)
        with self._trainer.precision_plugin.train_step_context():
            module.step_loss(batch)
        module.on_local_end()
        self.train_names = list(module.step_values)

    def _validate(self, module: BaseTrainer, loader: Any, evaluator: Evaluator) -> None:
        batch = self._first_batch(module, loader, train=False)
        module.eval()
        module.has_evaluator = bool(evaluator.metrics)
        module.step_values = {}
        evaluator.start(getattr(loader, "dataset", None), self._device)
        with torch.no_grad():
            with self._trainer.precision_plugin.val_step_context():
                outputs = module.validation_step(batch, 0)
            evaluator.update(outputs)
            try:
                self.val_names = [*evaluator.compute(), *module.step_values]
            except ConfigError:
                raise
            except Exception:  # noqa: BLE001 - one batch is too little for some metrics
                self.val_names = None

    def _first_batch(self, module: BaseTrainer, loader: Any, train: bool) -> Any:
        if type(loader) is DataLoader and loader.num_workers:
            loader = _without_workers(loader)
        batch = self._trainer.precision_plugin.convert_input(next(iter(loader)))
        self._trainer.training = train
        try:
            source: Any = self._datamodule or module
            batch = source.on_before_batch_transfer(batch, 0)
            batch = module.on_after_batch_transfer(move_data_to_device(batch, self._device), 0)
            return batch if source is module else source.on_after_batch_transfer(batch, 0)
        finally:
            self._trainer.training = False

    @contextmanager
    def _noting_failures(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            self._note(*(Mistake(item.message, item.key or "trainer") for item in error.mistakes))
        except UserError:
            raise
        except Exception as error:  # noqa: BLE001 - kept for the caller to judge
            if isinstance(error, RuntimeError | ValueError | IndexError) and _MISFIT.search(str(error)):
                self._note(Mistake(f"The model does not fit the data. One batch fails with: {error}", "model"))
            else:
                self.failure = self.failure or error

    def _note(self, *mistakes: Mistake) -> None:
        # Validation would only repeat what training found, with its own batch size.
        known = {mistake.key for mistake in self.mistakes}
        self.mistakes += [mistake for mistake in mistakes if mistake.key not in known]


def _without_workers(loader: DataLoader) -> DataLoader:
    if isinstance(loader.dataset, torch.utils.data.IterableDataset) or loader.batch_sampler is None:
        return loader
    return DataLoader(loader.dataset, batch_sampler=loader.batch_sampler, collate_fn=loader.collate_fn)
