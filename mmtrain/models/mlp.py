"""A multilayer perceptron."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from mmtrain.registry import MODELS


@MODELS.register_module()
class MLP(nn.Module):
    """Linear layers with ReLU between them, on flattened inputs: `(samples, ...)` to `(samples, num_outputs)`."""

    def __init__(self, num_inputs: int, num_outputs: int, hidden: Sequence[int] = (64,), dropout: float = 0.0) -> None:
        super().__init__()
        widths = [num_inputs, *hidden]
        layers: list[nn.Module] = []
        for before, after in pairwise(widths):
            layers += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(dropout)]
        self.layers = nn.Sequential(*layers, nn.Linear(widths[-1], num_outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers(inputs.flatten(1))
