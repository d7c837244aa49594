"""Edge-conditioned convolution with one matrix for each kind of bond, not for each edge."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding_bag

from mmtrain.plugins.chem.graph import GraphBatch


def neighbour_messages(h: Tensor, matrices: Tensor, graph: GraphBatch) -> Tensor:
    """For each atom, the sum of `h[neighbour] @ matrices[kind of the bond]`.

    `h` and the result are `(atoms, width)`, and `matrices` is `(kinds, width, width)`.
    """
    if not graph.bundle_counts:
        return torch.zeros_like(h) + matrices.sum()  # 0, but DDP needs a gradient for every weight
    with torch.autocast(h.device.type, enabled=False):
        return _Messages.apply(h.to(matrices.dtype), matrices, graph)


class _Messages(torch.autograd.Function):
    """Every bond runs both ways, so the gradient is the same operation with transposed matrices.

    Both directions then only gather. Scattering, as autograd would, is slow on a CPU and unordered on a GPU.
    """

    @staticmethod
    def forward(ctx: Any, h: Tensor, matrices: Tensor, graph: GraphBatch) -> Tensor:
        ctx.save_for_backward(h, matrices)
        ctx.graph = graph
        return _deliver(_bundle(h, graph), matrices, graph)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (h, matrices), graph = ctx.saved_tensors, ctx.graph
        bundles = _bundle(grad.contiguous(), graph)
        grad_matrices = None
        if ctx.needs_input_grad[1]:
            grad_matrices = torch.empty_like(matrices)
            targets = h.index_select(0, graph.edge_index[1, graph.bundle_starts]).split(graph.bundle_counts)
            for out, ours, theirs in zip(grad_matrices, targets, bundles.split(graph.bundle_counts), strict=True):
                torch.mm(ours.T, theirs, out=out)
        return _deliver(bundles, matrices.mT, graph), grad_matrices, None


def _bundle(h: Tensor, graph: GraphBatch) -> Tensor:
    """`(bundles, width)`: the sum over each bundle's source atoms."""
    return embedding_bag(graph.edge_index[0], h.detach(), graph.bundle_starts, mode="sum")


def _deliver(bundles: Tensor, matrices: Tensor, graph: GraphBatch) -> Tensor:
    """`(atoms, width)`: each bundle times its matrix, summed at its target."""
    messages = torch.empty_like(bundles)
    counts = graph.bundle_counts
    for out, part, matrix in zip(messages.split(counts), bundles.split(counts), matrices, strict=True):
        torch.mm(part, matrix, out=out)
    return embedding_bag(graph.inbox, messages, graph.inbox_starts, mode="sum")
