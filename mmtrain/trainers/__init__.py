"""General trainers. Those of a method are in its plugin."""

from mmtrain.trainers.base_model import BaseModelTrainer
from mmtrain.trainers.supervised import SupervisedTrainer

__all__ = ["BaseModelTrainer", "SupervisedTrainer"]
