"""The Fréchet distance between samples and real images, in the features of any network."""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchmetrics.image.fid import FrechetInceptionDistance

from mmtrain.engine.stored import load_trainer
from mmtrain.errors import ConfigError, DataError, Mistake, at_key
from mmtrain.plugins.generative.checks import require_shape
from mmtrain.registry import METRICS, MODELS
from mmtrain.rng import seeded


@METRICS.register_module()
class FrechetDistance(FrechetInceptionDistance):
    """`update(images, real)` takes uint8 `(N, C, H, W)`. The name is `fid` only with Inception.

    Args:
        network: "inception", for FID's own network. Or the checkpoint of a classifier that mmtrain trained:
            the features are the input of its last linear layer. Or a module or its `MODELS` config: the
            features are its output. The last two get images in [0, 1].
        image_shape: A shape that a module accepts. One image is passed through it to count the features.
    """

    def __init__(
        self,
        network: str | Path | Mapping[str, Any] | nn.Module = "inception",
        image_shape: Sequence[int] = (3, 64, 64),
    ) -> None:
        shape = require_shape("image_shape", image_shape)
        with at_key("network"):
            features = _feature_network(network, shape)
            try:
                super().__init__(feature=features)
            except OSError as error:
                raise ConfigError(
                    f"Inception's weights could not be fetched ({error}). Check the network, "
                    "or copy them into $TORCH_HOME/hub/checkpoints."
                ) from error
        self.name = "frechet_distance" if self.used_custom_model else "fid"

    def update(self, imgs: Tensor, real: bool) -> None:
        if not self.used_custom_model:
            imgs = imgs.expand(-1, 3, -1, -1)
        # The figure must not depend on the precision that the generator runs in.
        with torch.autocast(imgs.device.type, enabled=False):
            super().update(imgs, real)

    def compute(self) -> Tensor:
        real, drawn = int(self.real_features_num_samples), int(self.fake_features_num_samples)
        if min(real, drawn) < 2:
            raise ConfigError(
                f"FrechetDistance needs two real images and two samples, but got {real} and {drawn}. "
                "Real images come from datamodule.test_nature_root, and reach only test_evaluator."
            )
        self.orig_dtype = torch.float32  # torchmetrics sets it in `update`, which a rank may never call
        return super().compute()


def _feature_network(network: Any, image_shape: tuple[int, int, int]) -> nn.Module | int:
    if network == "inception":
        if find_spec("torch_fidelity") is None:
            raise ConfigError(
                "FID's Inception network needs torch-fidelity. Run `pip install torch-fidelity`, or choose "
                "other features with test_evaluator = dict(type='FrechetDistance', network=...)."
            )
        return 2048
    if isinstance(network, str | os.PathLike):
        return _ClassifierFeatures(network)
    with seeded("features"):  # a network with no trained weights is still the same in every run
        module = network if isinstance(network, nn.Module) else MODELS.build(network)
    features = _Features(module)
    try:
        features.num_features = features(torch.zeros(1, *image_shape, dtype=torch.uint8)).shape[1]
    except RuntimeError as error:
        raise ConfigError(f"It does not take images of image_shape, {image_shape}: {error}") from error
    return features


class _Features(nn.Module):
    """uint8 images `(N, C, H, W)` to `(N, num_features)`, by a frozen network that stays in eval mode."""

    num_features: int

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network.eval().requires_grad_(False)

    def train(self, mode: bool = True) -> "_Features":
        return self

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        return self.network(images / 255).flatten(1)


class _ClassifierFeatures(_Features):
    def __init__(self, checkpoint: str | os.PathLike) -> None:
        if not Path(checkpoint).expanduser().is_file():
            raise ConfigError(Mistake(f"{checkpoint} is neither 'inception' nor a checkpoint that exists."))
        with seeded("features"):  # leave the run's generators alone
            model: Any = load_trainer(Path(checkpoint)).model
        layers = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear) and name]
        if not layers:
            raise DataError(f"{checkpoint}: its model has no linear layer to take the features from.")
        width = model.get_submodule(layers[-1]).in_features
        model.set_submodule(layers[-1], nn.Identity())
        super().__init__(model)
        self.num_features = width
