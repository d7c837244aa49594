"""Task losses. Each is called as `loss(prediction, target)`, and gives one value per sample and task."""

from mmtrain.losses.classification import BCEWithLogitsLoss, CrossEntropyLoss
from mmtrain.losses.regression import L1Loss, MSELoss

__all__ = ["BCEWithLogitsLoss", "CrossEntropyLoss", "L1Loss", "MSELoss"]
