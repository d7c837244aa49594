"""Whether a model's outputs and a batch's targets fit. Left alone, broadcasting would train on nonsense."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from mmtrain.errors import ConfigError, Mistake


def fit_targets(outputs: Any, targets: Tensor, task: str) -> Tensor:
    """The targets in the shape of the outputs. Class labels become integers, with -1 for a missing one."""
    if not isinstance(outputs, Tensor):
        raise _misfit(f"The model must return a tensor, not a {type(outputs).__name__}.")
    shape = outputs.shape
    if task == "multiclass":
        if outputs.ndim < 2 or shape[1] < 2:
            raise _misfit(f"A multi-class model needs an output for each class, but gives the shape {tuple(shape)}.")
        if targets.shape == shape and targets.is_floating_point():
            return targets
        shape = shape[:1] + shape[2:]
        targets = (targets.nan_to_num(-1) if targets.is_floating_point() else targets).long()
    if targets.shape == shape:
        return targets
    if [size for size in targets.shape if size != 1] != [size for size in shape if size != 1]:
        raise _misfit(
            f"The model's outputs have the shape {tuple(outputs.shape)}, which does not fit targets of the shape "
            f"{tuple(targets.shape)} for a {task} task. Check the model's number of outputs, and the loss."
        )
    return targets.reshape(shape)


def check_labels(
    targets: Tensor, task: str, outputs: Tensor | None = None, classes: Sequence[str] | None = None
) -> None:
    """Refuse labels that the task cannot have. This waits for the device, so it is not for every step."""
    labels = targets[~targets.isnan()]
    if len(labels) == 0:
        return
    if task == "binary" and (labels.min() < 0 or labels.max() > 1):
        message = f"A yes-or-no task needs labels of 0 and 1, but they run from {labels.min():g} to {labels.max():g}."
        raise ConfigError(Mistake(f"{message} Choose another loss.", "trainer.loss"))
    if task == "multiclass" and outputs is None and targets.numel() == len(targets) and (labels % 1).any():
        raise ConfigError(Mistake("Class labels must be whole numbers. Choose a loss for regression.", "trainer.loss"))
    if task == "multiclass" and outputs is not None:
        needed = max(int(labels.max()) + 1, len(classes or ()))
        if needed > outputs.shape[1]:
            raise _misfit(f"The model has {outputs.shape[1]} outputs, but the data has {needed} classes or more.")


def _misfit(message: str) -> ConfigError:
    return ConfigError(Mistake(message, "model"))
