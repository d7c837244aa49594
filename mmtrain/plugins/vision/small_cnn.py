"""A small classifier for small images."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

from mmtrain.errors import ConfigError
from mmtrain.registry import MODELS


@MODELS.register_module()
class SmallCNN(nn.Module):
    """Convolution blocks that each halve the image, and one hidden layer.

    `features` maps images `(N, C, H, W)` to `(N, hidden)`, and `head` maps those to logits.

    Args:
        image_size: The side of the images, or their (height, width).
        widths: The channels of each block.
    """

    def __init__(
        self,
        num_classes: int = 10,
        in_channels: int = 1,
        image_size: int | Sequence[int] = 28,
        widths: Sequence[int] = (16, 32),
        hidden: int = 128,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        height, width = (image_size, image_size) if isinstance(image_size, int) else image_size
        self.input_shape = (in_channels, height, width)
        cells = (height >> len(widths)) * (width >> len(widths))
        if cells == 0:
            raise ConfigError(f"An image of {height}×{width} cannot be halved {len(widths)} times. Give fewer widths.")
        channels = (in_channels, *widths)
        blocks = [
            # Pooling first leaves the norm and the ReLU a quarter of the work.
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1, bias=False), nn.MaxPool2d(2), nn.BatchNorm2d(b), nn.ReLU())
            for a, b in pairwise(channels)
        ]
        self.features = nn.Sequential(
            *blocks, nn.Flatten(), nn.Linear(channels[-1] * cells, hidden), nn.ReLU(), nn.Dropout(dropout)
        )
        self.head = nn.Linear(hidden, num_classes)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if images.shape[1:] != self.input_shape:
            raise ConfigError(
                f"SmallCNN was built for images of {self.input_shape}, but got {tuple(images.shape[1:])}. "
                "Set its in_channels and image_size, or resize the images."
            )
        # Pooling is several times faster with channels last. `contiguous` would not restride one channel.
        return self.head(self.features(images.to(memory_format=torch.channels_last, copy=True)))
