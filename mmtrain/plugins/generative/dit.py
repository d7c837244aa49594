"""A diffusion transformer (Peebles and Xie, 2023) for images and latents of any height and width.

diffusers' `DiTTransformer2DModel` takes its output to be square, so it cannot train on buckets.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmtrain.errors import ConfigError, Mistake
from mmtrain.limits import require_number
from mmtrain.registry import MODELS

TIME_FEATURES = 128


def sinusoids(values: Tensor, width: int, longest_period: float) -> Tensor:
    """`(N,)` to `(N, width)`: sines and cosines at frequencies that fall from 1."""
    frequencies = longest_period ** -(torch.arange(width // 2, device=values.device) / (width // 2))
    angles = values.float()[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def _zero_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _modulate(tokens: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, F.layer_norm(tokens, tokens.shape[-1:], eps=1e-6), 1 + scale)


class Block(nn.Module):
    """Attention and an MLP, each shifted, scaled and gated by the condition. It starts as the identity."""

    def __init__(self, width: int, num_heads: int, mlp_ratio: float) -> None:
        super().__init__()
        hidden = round(width * mlp_ratio)
        self.num_heads = num_heads
        self.modulation = _zero_linear(width, 6 * width)
        self.qkv = nn.Linear(width, 3 * width)
        self.projection = nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))

    def forward(self, tokens: Tensor, condition: Tensor) -> Tensor:
        """Tokens `(N, patches, width)` under the condition `(N, 1, width)`."""
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = self.modulation(condition).chunk(6, dim=2)
        tokens = torch.addcmul(tokens, gate, self._attend(_modulate(tokens, shift, scale)))
        return torch.addcmul(tokens, mlp_gate, self.mlp(_modulate(tokens, mlp_shift, mlp_scale)))

    def _attend(self, tokens: Tensor) -> Tensor:
        heads = self.qkv(tokens).unflatten(2, (3, self.num_heads, -1)).unbind(2)
        query, key, value = (part.transpose(1, 2) for part in heads)
        if tokens.is_cpu and tokens.requires_grad and tokens.shape[1] <= 256:
            # On few tokens, the backward pass of the CPU's fused kernel is slower: tenfold in bfloat16.
            mixed = (query * query.shape[3] ** -0.5 @ key.mT).softmax(3) @ value
        else:
            mixed = F.scaled_dot_product_attention(query, key, value)
        return self.projection(mixed.transpose(1, 2).flatten(2))


@MODELS.register_module()
class DiT(nn.Module):
    """Predicts the velocity at a noisy image. The defaults are DiT-S/2's sizes.

    Args:
        in_channels: 1 for grey, 3 for colour, or the VAE's latent channels.
        num_classes: Labels run from 0 to `num_classes - 1`, and `num_classes` itself means no class.
        patch_size: The side of the square that becomes one token. It must divide the height and the width.
    """

    def __init__(
        self,
        in_channels: int = 3,
        num_classes: int = 1000,
        patch_size: int = 2,
        width: int = 384,
        depth: int = 12,
        num_heads: int = 6,
        mlp_ratio: float = 4.0,
    ) -> None:
        super().__init__()
        counts = dict(in_channels=in_channels, num_classes=num_classes, patch_size=patch_size)
        for key, count in dict(counts, width=width, depth=depth, num_heads=num_heads).items():
            require_number(key, count, whole=True, at_least=1)
        require_number("mlp_ratio", mlp_ratio, above=0)
        if width % num_heads or width % 4:
            raise ConfigError(Mistake(f"{width} must be a multiple of 4 and of num_heads, {num_heads}.", "width"))
        self.in_channels, self.num_classes, self.patch_size = in_channels, num_classes, patch_size
        patch = in_channels * patch_size**2
        self.embed_patch = nn.Linear(patch, width)
        self.embed_time = nn.Sequential(nn.Linear(TIME_FEATURES, width), nn.SiLU(), nn.Linear(width, width))
        self.embed_label = nn.Embedding(num_classes + 1, width)
        self.blocks = nn.ModuleList(Block(width, num_heads, mlp_ratio) for _ in range(depth))
        self.modulation = _zero_linear(width, 2 * width)
        self.head = _zero_linear(width, patch)
        nn.init.xavier_uniform_(self.embed_patch.weight)

    def forward(self, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        """The velocity `(N, C, H, W)` at `x` `(N, C, H, W)`, for times `(N,)` in [0, 1] and labels `(N,)`."""
        rows, columns = self._grid(x)
        tokens = self.embed_patch(F.pixel_unshuffle(x, self.patch_size).flatten(2).transpose(1, 2))
        tokens = tokens + _positions(rows, columns, tokens)
        time = self.embed_time(sinusoids(100 * t, TIME_FEATURES, 1000).to(x.dtype))
        condition = F.silu(time + self.embed_label(labels))[:, None]
        for block in self.blocks:
            tokens = block(tokens, condition)
        patches = self.head(_modulate(tokens, *self.modulation(condition).chunk(2, dim=2)))
        return F.pixel_shuffle(patches.transpose(1, 2).unflatten(2, (rows, columns)), self.patch_size)

    def _grid(self, x: Tensor) -> tuple[int, int]:
        _, channels, height, width = x.shape
        if channels != self.in_channels:
            message = f"DiT takes {self.in_channels} channels, but its input has {channels}."
            raise ConfigError(Mistake(message, "model.in_channels"))
        if height % self.patch_size or width % self.patch_size:
            message = f"{self.patch_size} does not divide the input's height and width, {height}×{width}."
            raise ConfigError(Mistake(message, "model.patch_size"))
        return height // self.patch_size, width // self.patch_size


def _positions(rows: int, columns: int, tokens: Tensor) -> Tensor:
    """`(rows * columns, width)`, measured from the centre, so that it is the same place in every bucket."""
    axes = [torch.arange(count, device=tokens.device) - (count - 1) / 2 for count in (rows, columns)]
    places = torch.meshgrid(*axes, indexing="ij")
    # Doubled, so that the fastest wave tells neighbours well apart on a grid of few patches.
    parts = [sinusoids(2 * place.flatten(), tokens.shape[2] // 2, 100) for place in places]
    return torch.cat(parts, dim=1).to(tokens.dtype)
