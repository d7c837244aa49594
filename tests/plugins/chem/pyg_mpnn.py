"""The MPNN on stock PyG layers, as it is usually written: the oracle of the tests and the benchmarks."""

import copy

from torch import nn
from torch_geometric.nn import NNConv, Set2Set


class PygMPNN(nn.Module):
    """Has copies of the weights of `model`, one of ours. `names` maps our parameters' names to these."""

    def __init__(self, model):
        super().__init__()
        width = model.root.in_features
        self.steps = model.steps
        self.embed, self.head = copy.deepcopy(model.embed), copy.deepcopy(model.head)
        self.conv = NNConv(width, width, copy.deepcopy(model.edge_network), aggr="add")
        self.gru = nn.GRU(width, width)
        self.readout = Set2Set(width, model.readout.steps, num_layers=len(model.readout.cells))
        self.names = {name: _pyg_name(name) for name in model.state_dict()}
        self.load_state_dict({self.names[name]: value for name, value in model.state_dict().items()})

    def forward(self, graph):
        h, edge_attr = self.embed(graph.x), graph.edge_attr
        for _ in range(self.steps):
            message = self.conv(h, graph.edge_index, edge_attr).relu()
            h = self.gru(message[None], h[None])[0][0]
        return self.head(self.readout(h, graph.batch, dim_size=len(graph)))


def _pyg_name(name):
    match name.split("."):
        case ["edge_network", layer, part]:
            return f"conv.nn.{layer}.{part}"
        case ["root", part]:
            return "conv.bias" if part == "bias" else "conv.lin.weight"
        case ["gru", part]:
            return f"gru.{part}_l0"
        case ["readout", "cells", layer, part]:
            return f"readout.lstm.{part}_l{layer}"
    return name
