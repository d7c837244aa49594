"""The message-passing network of Gilmer et al. (arXiv 1704.01212), as the FLIT paper sizes it."""

from typing import Any

import torch
from torch import Tensor, nn

from mmtrain.console import logger
from mmtrain.errors import ConfigError
from mmtrain.limits import require_count, require_number
from mmtrain.plugins.chem.edge_conv import neighbour_messages
from mmtrain.plugins.chem.features import ATOM_WIDTH, BOND_WIDTH
from mmtrain.plugins.chem.graph import GraphBatch
from mmtrain.plugins.chem.gru import GRUCell
from mmtrain.plugins.chem.set2set import Set2Set
from mmtrain.registry import MODELS

USUAL_SIZE = 20  # atoms; it keeps a sum over them in the range of the head's other inputs


@MODELS.register_module()
class MPNN(nn.Module):
    """Embedding, edge-conditioned convolutions with a GRU, Set2Set and a head.

    Args:
        num_outputs: The number of targets, or of classes.
        width: The size of an atom's state.
        steps: Rounds of message passing. They share their weights.
        edge_width: The hidden size of the network that makes a matrix from a bond's features.
        readout_steps: Set2Set's queries.
        readout_layers: The depth of Set2Set's LSTM.
        dropout: The share of the head's hidden units to drop.
        sum_atoms: Give the head the sum of the atoms' states too. Set2Set only averages, so it hardly
            sees a molecule's size, on which properties such as solubility depend.
    """

    def __init__(
        self,
        num_outputs: int = 1,
        width: int = 64,
        steps: int = 3,
        edge_width: int = 16,
        readout_steps: int = 3,
        readout_layers: int = 3,
        dropout: float = 0.0,
        sum_atoms: bool = False,
    ) -> None:
        super().__init__()
        width, edge_width = require_count("width", width), require_count("edge_width", edge_width)
        self.steps = require_count("steps", steps)
        self.sum_atoms = sum_atoms
        self.embed = nn.Sequential(nn.Linear(ATOM_WIDTH, width), nn.ReLU())
        self.edge_network = nn.Sequential(
            nn.Linear(BOND_WIDTH, edge_width), nn.ReLU(), nn.Linear(edge_width, width * width)
        )
        self.root = nn.Linear(width, width)
        self.gru = GRUCell(width, width)
        self.readout = Set2Set(
            width, require_count("readout_steps", readout_steps), require_count("readout_layers", readout_layers)
        )
        self.head = nn.Sequential(
            nn.Linear((3 if sum_atoms else 2) * width, width),
            nn.ReLU(),
            nn.Dropout(require_number("dropout", dropout, at_least=0, below=1)),
            nn.Linear(width, require_count("num_outputs", num_outputs)),
        )

    def forward(self, graph: GraphBatch) -> Tensor:
        """`(molecules, num_outputs)`."""
        if not isinstance(graph, GraphBatch):
            raise ConfigError(f"MPNN takes molecules, but the data gives {type(graph).__name__}.")
        h = self.embed(graph.x)
        width = h.shape[1]
        matrices = self.edge_network(graph.kinds).view(-1, width, width)
        for _ in range(self.steps):
            h = self.gru((self.root(h) + neighbour_messages(h, matrices, graph)).relu(), h)
        molecules = self.readout(h, graph)
        if self.sum_atoms:
            total = h.new_zeros(len(graph), width).index_add(0, graph.batch, h)
            molecules = torch.cat([molecules, total / USUAL_SIZE], dim=1)
        return self.head(molecules)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Declines. Every batch splits into other groups of bonds, and would be compiled anew."""
        logger.warning("MPNN is not compiled: its shapes change with every batch. Remove `compile`.")
