"""The FLIT family of Zhu, Luo and White: clients weight each sample by how hard it is."""

from mmtrain.plugins.flit.losses import FedFocalLoss, FedVATLoss, FLITLoss, FLITPlusLoss
from mmtrain.plugins.flit.trainers import FedFocalTrainer, FedVATTrainer, FLITPlusTrainer, FLITTrainer

__all__ = [
    "FLITLoss",
    "FLITPlusLoss",
    "FLITPlusTrainer",
    "FLITTrainer",
    "FedFocalLoss",
    "FedFocalTrainer",
    "FedVATLoss",
    "FedVATTrainer",
]
