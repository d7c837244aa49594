"""Molecules: data sets of SMILES, scaffold splits, and a message-passing network."""

from mmtrain.plugins.chem.chembl import ChEMBLSeries
from mmtrain.plugins.chem.dataset import MoleculeDataset
from mmtrain.plugins.chem.graph import Graph, GraphBatch
from mmtrain.plugins.chem.moleculenet import MoleculeNet
from mmtrain.plugins.chem.mpnn import MPNN
from mmtrain.plugins.chem.partition import ScaffoldPartition
from mmtrain.plugins.chem.scaffolds import ScaffoldSplit

__all__ = [
    "MPNN",
    "ChEMBLSeries",
    "Graph",
    "GraphBatch",
    "MoleculeDataset",
    "MoleculeNet",
    "ScaffoldPartition",
    "ScaffoldSplit",
]
