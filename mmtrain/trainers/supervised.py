"""Regression and classification on batches of `(input, target)`."""

from collections.abc import Mapping
from typing import Annotated, Any

import torch
from lightning.pytorch import Callback
from torch import Tensor, nn

from mmtrain.data.fields import per_sample, targets_of
from mmtrain.engine.base_trainer import BaseTrainer
from mmtrain.errors import ConfigError, Mistake, at_key, suggest
from mmtrain.plots.hook import PredictionPicture
from mmtrain.registry import LOSSES, TRAINERS
from mmtrain.trainers.targets import check_labels, fit_targets

TASKS = ("regression", "multiclass", "binary")
_TORCH_TASKS = {nn.CrossEntropyLoss: "multiclass", nn.NLLLoss: "multiclass", nn.BCEWithLogitsLoss: "binary"}


@TRAINERS.register_module()
class SupervisedTrainer(BaseTrainer):
    """Minimises `loss(model(input), target)`, averaged over the targets that are not missing (NaN).

    Metrics and predictions get values in the targets' own units, or probabilities.

    Args:
        loss: A config from LOSSES.
        normalize_targets: Train on regression targets scaled to the training data's mean and deviation.
        task: "regression", "multiclass" (one class of several) or "binary" (yes or no for each task).
            The default is the loss's own `task`, else regression.
        overfit: Train with the model in eval mode.
    """

    target_mean: Tensor
    target_std: Tensor

    def __init__(
        self,
        model: nn.Module,
        loss: Annotated[Any, LOSSES],
        normalize_targets: bool = False,
        task: str | None = None,
        overfit: bool = False,
    ) -> None:
        super().__init__(model, overfit)
        with at_key("loss"):
            self.loss = LOSSES.build(loss) if isinstance(loss, Mapping) else loss
        of_torch = (name for kind, name in _TORCH_TASKS.items() if isinstance(self.loss, kind))
        self.task = task or getattr(self.loss, "task", None) or next(of_torch, "regression")
        if self.task not in TASKS:
            raise ConfigError(Mistake(f"There is no task {self.task!r}.{suggest(self.task, TASKS)}", "task"))
        if normalize_targets and self.task != "regression":
            raise ConfigError(Mistake("Only regression targets can be normalised. Remove it.", "normalize_targets"))
        self.normalize_targets = normalize_targets
        if normalize_targets:
            self.register_buffer("target_mean", torch.zeros(1))
            self.register_buffer("target_std", torch.ones(1))

    def compute_losses(self, batch: Any) -> dict[str, Tensor]:
        outputs, targets, labelled = self._aligned(self.model(batch[0]), batch[1])
        values = self._call_loss(outputs, targets)
        if labelled is None:
            return {"loss": values.mean()}
        if values.ndim == 0:  # a loss that has averaged over the gaps too
            values = self.loss(outputs[labelled], targets[labelled]) if labelled.any() else outputs.sum() * 0
            return {"loss": values}
        values, labelled = _by_task(values, labelled)
        return {"loss": values.sum() / labelled.sum().clamp(min=1)}

    def sample_losses(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The task loss, 0 where a target is missing, and where it is not missing. Both are `(samples, tasks)`."""
        outputs, targets, labelled = self._aligned(outputs, targets)
        values = self._call_loss(outputs, targets)
        if values.ndim == 0:
            message = (
                f"{type(self).__name__} needs a loss for each sample, but {type(self.loss).__name__} gives one "
                "number for the batch. Make it return a value per sample, as with reduction='none'."
            )
            raise ConfigError(Mistake(message, "trainer.loss"))
        return _by_task(values, torch.ones_like(values, dtype=torch.bool) if labelled is None else labelled)

    def evaluate_batch(self, batch: Any) -> tuple[Tensor, Tensor]:
        outputs = self.model(batch[0])
        return self._predictions(outputs), fit_targets(outputs, batch[1], self.task)

    def predict_step(self, batch: Any) -> Tensor:
        return self._predictions(super().predict_step(batch))

    def default_hooks(self) -> list[Callback]:
        return [PredictionPicture()]

    def prediction_columns(self, predictions: Tensor) -> dict[str, list[Any]]:
        if self.task != "multiclass" or predictions.ndim != 2:
            return super().prediction_columns(predictions)
        probabilities, indices = predictions.max(1)
        classes = self.data_info.get("classes") or []
        labels = [classes[index] if index < len(classes) else index for index in indices.tolist()]
        name, *_ = self.data_info.get("target_names") or ["prediction"]
        return {name: labels, "probability": list(probabilities.numpy())}

    def data_statistics(self, dataset: Any) -> dict[str, Tensor]:
        if self.task != "regression" and (labels := per_sample(dataset, "targets")):
            check_labels(torch.tensor(labels), self.task)
        if not self.normalize_targets:
            return {}
        targets = targets_of(dataset)
        targets = targets.reshape(len(targets), -1)
        return {"count": (~targets.isnan()).sum(0), "sum": targets.nansum(0), "squares": targets.square().nansum(0)}

    def use_statistics(self, total: Mapping[str, Tensor]) -> None:
        if self.normalize_targets:
            count = total["count"].clamp(min=1)
            mean = total["sum"] / count
            variance = total["squares"] / count - mean.square()
            varies = variance > 1e-14 * mean.square()  # below that it is rounding, and a target is constant
            self.target_mean = mean.to(self.target_mean)
            self.target_std = torch.where(varies, variance, 1.0).sqrt().to(self.target_std)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        # The number of targets comes with the data, which a prediction does not have.
        for name in ("target_mean", "target_std") if self.normalize_targets else ():
            stored = state_dict.get(prefix + name)
            if stored is not None and stored.shape != getattr(self, name).shape:
                setattr(self, name, getattr(self, name).new_empty(stored.shape))
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _aligned(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Outputs and targets as the loss takes them, with gaps filled in, and the labelled ones (None for all)."""
        outputs = _precise(outputs)
        targets = fit_targets(outputs, targets, self.task)
        if self.rehearsal:
            check_labels(targets, self.task, outputs, self.data_info.get("classes"))
        if self.task == "multiclass" and targets.shape == outputs.shape:
            return outputs, targets, None  # soft labels
        if self.task == "multiclass":
            labelled = targets >= 0
        else:
            targets = targets.to(outputs.dtype)
            if self.normalize_targets:
                targets = ((targets.reshape(len(targets), -1) - self.target_mean) / self.target_std).view_as(outputs)
            labelled = ~targets.isnan()
        # On an accelerator, asking would cost more than masking.
        if targets.is_cpu and labelled.all():
            return outputs, targets, None
        return outputs, torch.where(labelled, targets, 0), labelled

    def _call_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        try:
            return self.loss(outputs, targets)
        except IndexError:
            check_labels(targets, self.task, outputs)
            raise

    def _predictions(self, outputs: Tensor) -> Tensor:
        outputs = _precise(outputs)
        if self.task != "regression":
            return outputs.softmax(1) if self.task == "multiclass" else outputs.sigmoid()
        if self.normalize_targets:
            return (outputs.reshape(len(outputs), -1) * self.target_std + self.target_mean).view_as(outputs)
        return outputs


def _precise(outputs: Tensor) -> Tensor:
    return outputs.float() if outputs.dtype in (torch.float16, torch.bfloat16) else outputs


def _by_task(values: Tensor, labelled: Tensor) -> tuple[Tensor, Tensor]:
    values, labelled = values.reshape(len(values), -1), labelled.reshape(len(values), -1)
    if values.shape != labelled.shape:  # one value for a sample's several tasks, which needs them all
        labelled = labelled.all(1, keepdim=True).expand_as(values)
    return torch.where(labelled, values, 0), labelled
