"""The base of metrics that score each task on its labelled samples, and report the mean over tasks."""

import logging

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from mmtrain.console import logger
from mmtrain.errors import ConfigError


class MeanOverTasks(Metric):
    """Keeps every prediction, so that the score does not depend on the batches or the ranks."""

    name: str
    undefined = "has no label"
    full_state_update = False
    predictions: list[Tensor]
    targets: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("predictions", default=[], dist_reduce_fx="cat")
        self.add_state("targets", default=[], dist_reduce_fx="cat")
        self.target_names: list[str] = []
        self._warned: set[str] = set()

    def score(self, predictions: Tensor, targets: Tensor) -> Tensor | None:
        """One task's score from `(samples,)` in float64, or None if it is not defined."""
        raise NotImplementedError

    def update(self, predictions: Tensor, targets: Tensor) -> None:
        """Both are `(samples, tasks)`, or `(samples,)` for one task."""
        if len(predictions) != len(targets) or predictions.numel() != targets.numel():
            raise ConfigError(
                f"{type(self).__name__} needs one prediction for each target, but got the shapes "
                f"{tuple(predictions.shape)} and {tuple(targets.shape)}. Choose a metric that fits the task."
            )
        self.predictions.append(predictions.detach().reshape(len(targets), -1))
        self.targets.append(targets.reshape(len(targets), -1))

    def compute(self) -> Tensor:
        if len(self.targets) == 0:
            return torch.tensor(torch.nan)
        predictions, targets = (dim_zero_cat(state).cpu().double().T for state in (self.predictions, self.targets))
        scores = []
        for task, (predicted, target) in enumerate(zip(predictions, targets, strict=True)):
            labelled = ~target.isnan()
            score = self.score(predicted[labelled], target[labelled]) if labelled.any() else None
            if score is not None:
                scores.append(score.double())
            else:
                self._warn(repr(self.target_names[task]) if len(self.target_names) == len(targets) else str(task))
        return torch.stack(scores).mean() if scores else torch.tensor(torch.nan)

    def _warn(self, task: str) -> None:
        if task not in self._warned and logger.isEnabledFor(logging.WARNING):
            self._warned.add(task)
            logger.warning(f"{self.name} leaves out task {task}, which {self.undefined} in this split.")


def require_yes_or_no(targets: Tensor, metric: Metric) -> None:
    """Refuse the targets of a regression, for which a classification metric would give a number with no meaning."""
    if ((targets < 0) | (targets > 1)).any():
        raise ConfigError(f"{type(metric).__name__} needs labels of 0 and 1 here. Choose a metric that fits the task.")
