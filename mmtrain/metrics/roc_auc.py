"""The area under the ROC curve."""

import torch
from torch import Tensor

from mmtrain.metrics.by_task import MeanOverTasks, require_yes_or_no
from mmtrain.registry import METRICS


@METRICS.register_module()
class ROCAUC(MeanOverTasks):
    """The mean over yes-or-no tasks, or over each class against the rest. It reports as `roc_auc`.

    A task with only one class among its labels has no such area, and is left out with a warning.
    """

    name = "roc_auc"
    higher_is_better = True
    undefined = "has only one class"

    def update(self, predictions: Tensor, targets: Tensor) -> None:
        """Scores and labels `(samples, tasks)`, or scores `(samples, classes)` and labels `(samples,)`."""
        if predictions.ndim == 2 and predictions.shape[1] > 1 and targets.numel() == len(predictions):
            labels = targets.reshape(-1, 1)
            classes = torch.arange(predictions.shape[1], device=labels.device)
            targets = (labels == classes).float().masked_fill(~(labels >= 0), torch.nan)
        super().update(predictions, targets)

    def score(self, predictions: Tensor, targets: Tensor) -> Tensor | None:
        require_yes_or_no(targets, self)
        # The chance that a positive outscores a negative. torchmetrics' sigmoid would tie large logits.
        positives, negatives = predictions[targets > 0.5], predictions[targets <= 0.5].sort().values
        if len(positives) == 0 or len(negatives) == 0:
            return None
        beaten = torch.searchsorted(negatives, positives) + torch.searchsorted(negatives, positives, right=True)
        return beaten.double().mean() / (2 * len(negatives))
