"""Federated learning: who holds which samples, what a client does, and how the updates are combined."""

from mmtrain.federation.aggregators import FedAdam, FedAvg, FedAvgM, FedMedian, FedTrimmedAvg
from mmtrain.federation.batches import LocalSamples
from mmtrain.federation.client import LocalSettings, Round, Update, train_client
from mmtrain.federation.partitions import ColumnPartition, DirichletPartition, GroupPartition, IIDPartition
from mmtrain.federation.server import Federation

__all__ = [
    "ColumnPartition",
    "DirichletPartition",
    "FedAdam",
    "FedAvg",
    "FedAvgM",
    "FedMedian",
    "FedTrimmedAvg",
    "Federation",
    "GroupPartition",
    "IIDPartition",
    "LocalSamples",
    "LocalSettings",
    "Round",
    "Update",
    "train_client",
]
