"""Lightning's training loop, changed in three ways. No other file extends its loops.

- Validation and accumulation follow mmengine's rules.
- A run can start at any `Position`, with none of Lightning's guessing at where it stopped.
- After each step comes a *settled point*, where every hook has run, those of a validation or an epoch's
  end too. Checkpoints are written only there, so a resumed run has nothing to repeat or to catch up on.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lightning.pytorch.loops import _FitLoop, _TrainingEpochLoop
from lightning.pytorch.loops.optimization.automatic import ClosureResult, _AutomaticOptimization

from mmtrain.data.exact_loader import ExactLoader
from mmtrain.engine import ranks
from mmtrain.engine.shortcuts import take_shortcuts
from mmtrain.rng import run_seed, seeded

if TYPE_CHECKING:
    from mmtrain.engine.engine import Engine


@dataclass(frozen=True)
class Position:
    """What a run has finished: whole epochs, batches of the next, batches in all, and optimizer steps."""

    epoch: int = 0
    batch: int = 0
    step: int = 0
    updates: int = 0


class _Optimization(_AutomaticOptimization):
    """Accumulation windows that run on across the end of an epoch."""

    trainer: "Engine"

    def _make_zero_grad_fn(self, batch_idx: int, optimizer: Any) -> Any:
        return super()._make_zero_grad_fn(self.trainer.step - 1, optimizer)

    def _training_step(self, kwargs: Any) -> ClosureResult:
        result = super()._training_step(kwargs)
        count = self.trainer.accumulate_grad_batches
        if count > 1 and result.closure_loss is not None:
            # The last window of a run may be short, and is averaged over its own length.
            remaining = self.trainer.total_steps - (self.trainer.step - 1) // count * count
            if remaining < count:
                result.closure_loss = result.closure_loss * (count / remaining)
        return result


class EpochLoop(_TrainingEpochLoop):
    trainer: "Engine"

    def __init__(self, trainer: "Engine") -> None:
        super().__init__(trainer)
        self.automatic_optimization = _Optimization(trainer)
        self.batches_to_skip = 0
        self._step_arguments: list[str] = []

    @property
    def _is_training_done(self) -> bool:
        return self.trainer.step >= self.trainer.total_steps or self._num_ready_batches_reached()

    def reset(self) -> None:
        super().reset()
        self.batch_progress.current.increment_by(self.batches_to_skip)
        self.batches_to_skip = 0

    def on_run_start(self, data_fetcher: Any) -> None:
        done = self.batch_progress.current.ready
        for loader in data_fetcher.combined_loader.flattened:
            if isinstance(loader, ExactLoader):
                loader.seek(self.trainer.current_epoch, done)
        iter(data_fetcher)
        data_fetcher.fetched += done

    def on_advance_end(self, data_fetcher: Any) -> None:
        if self._should_check_val_fx(data_fetcher):
            self.trainer.losses.check()
            # Each validation sees the same draws, and takes none from training.
            with seeded(run_seed(), "val", ranks.rank(), device=self.trainer.strategy.root_device):
                super().on_advance_end(data_fetcher)
        else:
            super().on_advance_end(data_fetcher)
        if not self._num_ready_batches_reached():
            self.trainer.settle()

    def _should_check_val_fx(self, data_fetcher: Any) -> bool:
        trainer = self.trainer
        if trainer.schedule.by_epoch:
            due = self._num_ready_batches_reached() and trainer.schedule.validates_after(trainer.current_epoch + 1)
        else:
            due = trainer.schedule.validates_after(trainer.step)
        return due and trainer.enable_validation

    def _should_accumulate(self) -> bool:
        step = self.trainer.step
        return step % self.trainer.accumulate_grad_batches != 0 and step != self.trainer.total_steps

    def _build_kwargs(self, kwargs: Any, batch: Any, batch_idx: int) -> Any:
        if not self._step_arguments:  # Lightning would read the step's signature every time
            self._step_arguments = list(super()._build_kwargs(kwargs, batch, batch_idx))
        kwargs.update(zip(self._step_arguments, (batch, batch_idx), strict=False))
        return kwargs

    def _broadcast_sigterm_tensor(self) -> None:
        """The ranks agree on signals at the settled point."""


class FitLoop(_FitLoop):
    trainer: "Engine"
    epoch_loop: EpochLoop

    def __init__(self, trainer: "Engine") -> None:
        super().__init__(trainer, max_epochs=trainer.max_epochs)
        self.epoch_loop = EpochLoop(trainer)
        self.stopped_early = False

    @property
    def position(self) -> Position:
        epoch = self.trainer.current_epoch
        inside_epoch = self.epoch_progress.total.ready > epoch
        batch = self.epoch_loop.batch_progress.current.ready if inside_epoch else 0
        return Position(epoch, batch, self.trainer.step, self.trainer.global_step)

    def start_at(self, position: Position) -> None:
        loop = self.epoch_loop
        self.epoch_progress.increment_by(position.epoch)
        loop.batches_to_skip = position.batch
        loop.batch_progress.total.increment_by(position.step)
        loop.automatic_optimization.optim_progress.optimizer.step.total.increment_by(position.updates)
        loop.manual_optimization.optim_step_progress.total.increment_by(position.updates)
        loop._batches_that_stepped = position.updates

    @property
    def done(self) -> bool:
        return self.stopped_early or self.trainer.step >= self.trainer.total_steps or super().done

    @property
    def skip(self) -> bool:
        return False  # a finished run that is resumed still gets its closing hooks

    def on_run_start(self) -> None:
        take_shortcuts(self.trainer)
        super().on_run_start()

    def on_advance_start(self) -> None:
        self.trainer.rank_state.restore(self.trainer)
        if self.epoch_loop.batches_to_skip:
            # The hooks of this epoch's start ran before the checkpoint was written.
            self.epoch_progress.increment_ready()
            self.epoch_progress.increment_started()
        else:
            super().on_advance_start()

    def on_advance_end(self) -> None:
        whole = self.epoch_loop._num_ready_batches_reached()
        super().on_advance_end()
        if whole:
            self.trainer.settle()
