"""A GRU cell that is quick on a CPU, where it is most of the network's work."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import linear, pad

ONEDNN_FROM = 8192  # elements; below this its overhead outweighs its gain


class GRUCell(nn.GRUCell):
    """`nn.GRUCell`, with the same weights and results. Other devices and precisions use torch's own."""

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        if hx is None or not input.is_cpu or input.dtype.itemsize < 4 or torch.is_autocast_enabled("cpu"):
            return super().forward(input, hx)
        return _Step.apply(input, hx, self.weight_ih, self.bias_ih, self.weight_hh, self.bias_hh)


class _Step(torch.autograd.Function):
    """r, z = σ(..);  n = tanh(x_n + r * h_n);  h' = (1 - z) * n + z * h. Inputs are `(atoms, width)`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, h: Tensor, w_x: Tensor, b_x: Tensor, w_h: Tensor, b_h: Tensor) -> Tensor:
        rows, width = h.shape
        x, h = _padded(x), _padded(h)
        gates, x_n = _linear(x, w_x, b_x).split_with_sizes([2 * width, width], 1)
        h_gates, h_n = _linear(h, w_h, b_h).split_with_sizes([2 * width, width], 1)
        gates = (gates + h_gates).sigmoid_()
        r, z = gates.chunk(2, 1)
        # tanh(a) = 2σ(2a) - 1, and torch's sigmoid is up to ten times as fast as its tanh.
        n = torch.addcmul(x_n, r, h_n).mul_(2).sigmoid_().mul_(2).sub_(1)
        ctx.save_for_backward(x, h, w_x, w_h, gates, n, h_n)
        return torch.lerp(n[:rows], h[:rows], z[:rows])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, h, w_x, w_h, gates, n, h_n = ctx.saved_tensors
        rows, grad = len(grad), _padded(grad)
        r, z = gates.chunk(2, 1)
        kept = grad * z
        # One buffer holds the gradient of the three gates: first for x's side, then for h's.
        inner = grad.new_empty(len(grad), len(w_x))
        inner_r, inner_z, inner_n = inner.chunk(3, 1)
        torch.ops.aten.tanh_backward(grad - kept, n, grad_input=inner_n)
        torch.ops.aten.sigmoid_backward(inner_n * h_n, r, grad_input=inner_r)
        torch.ops.aten.sigmoid_backward((h - n).mul_(grad), z, grad_input=inner_z)
        grad_x, *of_x = _linear_backward(inner, x, w_x, any(ctx.needs_input_grad[2:4]))
        inner_n.mul_(r)
        grad_h, *of_h = _linear_backward(inner, h, w_h, any(ctx.needs_input_grad[4:]))
        return grad_x[:rows], grad_h.add_(kept)[:rows], *of_x, *of_h


def _linear_backward(grad: Tensor, x: Tensor, weight: Tensor, trains: bool) -> tuple[Any, Any, Any]:
    """The gradients of a linear layer's input and, if it `trains`, of its weight and bias."""
    if not trains:
        return _linear(grad, weight.T), None, None
    return _linear(grad, weight.T), _linear(x.T, grad.T).T, grad.sum(0)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`linear`, through oneDNN if torch has it: the default, MKL, runs at half speed on AMD's processors."""
    usable = torch.backends.mkldnn.enabled and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    if usable and x.dtype == torch.float32 and x.numel() >= ONEDNN_FROM:
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return linear(x, weight, bias)


def _padded(x: Tensor) -> Tensor:
    """With rows of zeros up to one of eight sizes an octave: oneDNN compiles a kernel for each shape."""
    grain = 1 << max(len(x).bit_length() - 4, 0)
    return pad(x, (0, 0, 0, -len(x) % grain))
