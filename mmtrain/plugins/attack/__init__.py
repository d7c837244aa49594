"""Ordered top-K robustness: how small a change makes a classifier rank K chosen classes first, in order.

After Paniagua, Grainger and Wu, "QuadAttacK" (NeurIPS 2023).
"""

from mmtrain.plugins.attack.classifier import FrozenClassifier, TrainedModel
from mmtrain.plugins.attack.dataset import AttackDataset
from mmtrain.plugins.attack.generator import PerturbationGenerator
from mmtrain.plugins.attack.losses import DistillationLoss, QuadraticLoss, TopKCWLoss
from mmtrain.plugins.attack.metrics import AttackMetrics
from mmtrain.plugins.attack.outputs import AttackOutputs
from mmtrain.plugins.attack.photos import ImageNetPhotos
from mmtrain.plugins.attack.projection import project_features
from mmtrain.plugins.attack.quadattack import QuadAttack
from mmtrain.plugins.attack.trainer import AttackTrainer

__all__ = [
    "AttackDataset",
    "AttackMetrics",
    "AttackOutputs",
    "AttackTrainer",
    "DistillationLoss",
    "FrozenClassifier",
    "ImageNetPhotos",
    "PerturbationGenerator",
    "QuadAttack",
    "QuadraticLoss",
    "TopKCWLoss",
    "TrainedModel",
    "project_features",
]
