"""Set2Set (Vinyals et al., arXiv 1511.06391): from a molecule's atoms to one vector."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding_bag

from mmtrain.plugins.chem.graph import GraphBatch


class Set2Set(nn.Module):
    """An LSTM asks `steps` queries, and each attends over the molecule's atoms."""

    def __init__(self, width: int, steps: int, layers: int) -> None:
        super().__init__()
        self.steps = steps
        self.cells = nn.ModuleList(nn.LSTMCell(width if layer else 2 * width, width) for layer in range(layers))

    def forward(self, h: Tensor, graph: GraphBatch) -> Tensor:
        """`(atoms, width)` to `(molecules, 2 * width)`."""
        # The first query has seen no molecule yet, so one row serves them all.
        answer = h.new_zeros(1, 2 * h.shape[1])
        states: list[Any] = [None] * len(self.cells)
        for step in range(self.steps):
            query = answer
            for layer, cell in enumerate(self.cells):
                states[layer] = cell(query, states[layer])
                query = states[layer][0]
            if step == 0:
                states = [tuple(part.expand(len(graph), -1) for part in state) for state in states]
                query = states[-1][0]
            answer = torch.cat([query, _attend(h, query, graph)], dim=1)
        return answer


def _attend(h: Tensor, query: Tensor, graph: GraphBatch) -> Tensor:
    """`(molecules, width)`: the mean of each molecule's atoms, weighted by softmax(h · query)."""
    dtype = torch.promote_types(h.dtype, torch.float32)  # a softmax needs the precision
    with torch.autocast(h.device.type, enabled=False):
        return _Attention.apply(h.to(dtype), query.to(dtype), graph).to(query.dtype)


class _Attention(torch.autograd.Function):
    """Written out, it takes a third of autograd's operations, and sums in a fixed order on a GPU too."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, query: Tensor, graph: GraphBatch) -> Tensor:
        asked = query.index_select(0, graph.batch)
        scores = torch.linalg.vecdot(h, asked)
        top = scores.new_empty(len(graph)).scatter_reduce_(0, graph.batch, scores, "amax", include_self=False)
        weights = scores.sub_(top.index_select(0, graph.batch)).exp_()[:, None]
        weights /= _sum_by_molecule(weights, graph).index_select(0, graph.batch)
        answer = _sum_by_molecule(h * weights, graph)
        ctx.save_for_backward(h, asked, weights, answer)
        ctx.graph = graph
        return answer

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        (h, asked, weights, answer), graph = ctx.saved_tensors, ctx.graph
        grad_h = grad.index_select(0, graph.batch).mul_(weights)
        grad_scores = (h - answer.index_select(0, graph.batch)).mul_(grad_h).sum(1, keepdim=True)
        return grad_h.addcmul_(grad_scores, asked), _sum_by_molecule(h * grad_scores, graph), None


def _sum_by_molecule(values: Tensor, graph: GraphBatch) -> Tensor:
    atoms = torch.arange(len(values), device=values.device)
    return embedding_bag(atoms, values, graph.molecule_starts, mode="sum")
