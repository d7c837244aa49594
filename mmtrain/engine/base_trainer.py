"""The base of every trainer: what one step does."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from lightning.pytorch import Callback, LightningDataModule, LightningModule
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmtrain.data.collate import stack_collate
from mmtrain.errors import ConfigError

if TYPE_CHECKING:
    from mmtrain.federation.batches import LocalSamples


class BaseTrainer(LightningModule):
    """Says what to do with a batch. Only `compute_losses` is required. A run goes:

        use_statistics(data_statistics(training set))
        for each epoch, or for each client of each round:
            on_local_start(round, client)
            for each batch:
                compute_losses(batch)             # their sum is minimised
            on_local_end()
        for each batch of a validation or a test:
            metric.update(*evaluate_batch(batch))

    State that changes from step to step belongs in a buffer, so that checkpoints hold it.

    Args:
        model: The network. Its weights are stored with the prefix `model.`.
        overfit: Train with the model in eval mode, so with no dropout and fixed batch-norm statistics.

    Attributes:
        data_info: What the data said about itself (`target_names`, `classes`). Checkpoints hold it.
        progress_note: Text for the progress bar.
        sample_ids: In a federation, the batch's indices in the client's data, if that data is not augmented.
        local_samples: Beside `sample_ids`, all of the round's samples, and a way to load them ahead.
        rehearsal: True in the copy on which one batch is tried before a run. Slow work may be cut short.
    """

    default_collate: ClassVar[Callable[[list[Any]], Any]] = staticmethod(stack_collate)
    sample_ids: list[int] | None = None
    local_samples: "LocalSamples | None" = None

    def __init__(self, model: nn.Module, overfit: bool = False) -> None:
        super().__init__()
        self.model = model
        self.overfit = overfit
        self.data_info: dict[str, Any] = {}
        self.progress_note = ""
        self.rehearsal = False
        self.step_values: dict[str, Tensor] = {}
        self.has_evaluator = False
        self.federation: Any = None
        self._epoch: int | None = None
        self._in_step = False

    # What a trainer defines.

    def compute_losses(self, batch: Any) -> Mapping[str, Tensor]:
        """Named scalars. Each is logged, and their sum is `loss`."""
        raise ConfigError(f"{type(self).__name__} defines no compute_losses(batch), so it has no loss.")

    def evaluate_batch(self, batch: Any) -> Any:
        """The tuple or dict of arguments for each metric's `update`."""
        raise ConfigError(f"{type(self).__name__} defines no evaluate_batch(batch), so it cannot feed an evaluator.")

    def predict_step(self, batch: Any) -> Any:
        """The model's output for a batch `(input, ...)`."""
        return self(batch[0] if isinstance(batch, tuple | list) else batch)

    def on_local_start(self, round: int, client: int) -> None:
        """A client, or else an epoch, begins. Both count from 0, and the model holds the global weights."""

    def on_local_end(self) -> None:
        """The client's work, or the epoch, is over."""

    def check_data(self, datamodule: LightningDataModule | None) -> None:
        """Raise a `ConfigError` if the data module does not suit this trainer. Every command calls it."""

    def init_weights(self) -> None:
        """Called once before a new training run, and before `load_from`. It applies an mmengine `init_cfg`."""
        if isinstance(self.model, BaseModule):
            from mmtrain.engine.init_cfg import apply_init_cfg  # it builds on this module

            apply_init_cfg(self.model)

    def data_statistics(self, dataset: Any) -> dict[str, Tensor]:
        """Counts and sums over training data. Those of several clients are added up."""
        return {}

    def use_statistics(self, total: Mapping[str, Tensor]) -> None:
        """Take in the sum of `data_statistics` over all training data."""

    def default_hooks(self) -> list[Callback]:
        """Hooks that come with this trainer. One of the same class in the config takes the place of each."""
        return []

    def prediction_writer(self, out: Path) -> Callback | None:
        """A hook that writes each batch of predictions under `out`, or None to get a table."""
        return None

    def prediction_columns(self, predictions: Tensor) -> dict[str, list[Any]]:
        """The table's columns for predictions `(samples, ...)`."""
        columns = predictions.reshape(len(predictions), -1).T
        names = self.data_info.get("target_names") or []
        if len(names) != len(columns):
            names = ["prediction"] if len(columns) == 1 else [f"prediction_{i}" for i in range(len(columns))]
        return {name: list(column.numpy()) for name, column in zip(names, columns, strict=True)}

    # What a trainer may use.

    @property
    def run_dir(self) -> Path:
        return Path(self.trainer.default_root_dir)

    @property
    def current_epoch(self) -> int:
        """Lightning's, unless it was set, as it is at a site that trains with no Lightning Trainer."""
        return super().current_epoch if self._epoch is None else self._epoch

    @current_epoch.setter
    def current_epoch(self, epoch: int | None) -> None:
        self._epoch = epoch

    @property
    def global_step(self) -> int:
        """Lightning's. A round is one step, so at a site it is the round."""
        return super().global_step if self._epoch is None else self._epoch

    def log(self, name: str, value: Any, *args: Any, **kwargs: Any) -> None:
        """Record a scalar. In a step it joins the losses, at a fraction of the cost of Lightning's `log`."""
        plain = isinstance(value, int | float) or (isinstance(value, Tensor) and value.numel() == 1)
        averaged = kwargs.get("reduce_fx", "mean") == "mean"
        if plain and ((self._in_step and averaged) or self._trainer is None or self.rehearsal):
            self.step_values[name] = torch.as_tensor(value).detach()
        else:
            super().log(name, value, *args, **kwargs)

    def step_loss(self, batch: Any) -> Tensor:
        """The sum of `compute_losses`. Its terms and the sum, detached, go to `step_values`."""
        losses = self.compute_losses(batch)
        if not isinstance(losses, Mapping) or not losses:
            raise ConfigError(f"{type(self).__name__}.compute_losses must return named scalars: dict(mse=loss).")
        total = None
        for name, value in losses.items():
            term = torch.as_tensor(value)
            if term.numel() != 1:
                raise ConfigError(f"The loss {name!r} has the shape {tuple(term.shape)}. Return its mean.")
            self.step_values[name] = term.detach()
            total = term if total is None else total + term
        self.step_values["loss"] = total.detach()  # type: ignore[union-attr]
        return total  # type: ignore[return-value]

    # The bridge to Lightning.

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.model(*args, **kwargs)

    def train(self, mode: bool = True) -> "BaseTrainer":
        super().train(mode)
        if self.overfit:
            self.model.eval()
        return self

    def training_step(self, batch: Any, batch_idx: int = 0) -> Tensor | None:
        if self.federation is None:
            return self._stepping(self.step_loss, batch)
        losses = self._stepping(self.federation.run_round, self)
        self.step_values = {name: torch.as_tensor(value) for name, value in losses.items()}
        return None

    def validation_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Any:
        return self._stepping(self.evaluate_batch if self.has_evaluator else self.step_loss, batch)

    def test_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Any:
        return self.validation_step(batch, batch_idx)

    def _stepping(self, work: Callable[[Any], Any], argument: Any) -> Any:
        self.step_values, self._in_step = {}, True
        try:
            result = work(argument)
        finally:
            self._in_step = False
        # Our engine reads `step_values` itself. A plain `lightning.Trainer` must be told.
        if self._trainer is not None and not hasattr(self._trainer, "losses"):
            self.log_dict(self.step_values)
        return result

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets the first of these forty times a step, and nn.Module's way is slow.
        if name in ("_current_fx_name", "step_values", "_in_step"):
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)
