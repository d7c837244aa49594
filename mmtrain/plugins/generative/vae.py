"""A diffusers VAE, between images in [−1, 1] and latents."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mmtrain.errors import ConfigError
from mmtrain.extras import require
from mmtrain.plugins.generative.latent_cache import VAERecord


class VAE:
    """An `AutoencoderKL` from a hub name or a folder. It follows its input's device.

    It is no `nn.Module`, which keeps its weights out of checkpoints, optimizers and averages.
    """

    def __init__(self, name: str | Path) -> None:
        require("diffusers", "A VAE")
        folder = Path(name).expanduser()
        self.name = str(folder.absolute()) if folder.is_dir() else str(name)
        self.network = _load(self.name)
        self.channels: int = self.network.config.latent_channels
        self.scaling_factor = float(self.network.config.scaling_factor)
        self.shift_factor = float(self.network.config.shift_factor or 0)

    @cached_property
    def record(self) -> VAERecord:
        """Only the encoder enters the digest, so a VAE with a finer decoder fits the same cache."""
        digest = hashlib.sha256()
        for key, weight in sorted(self.network.state_dict().items()):
            if key.startswith(("encoder.", "quant_conv.")):
                digest.update(weight.cpu().numpy().tobytes())
        return VAERecord(self.name, self.scaling_factor, self.shift_factor, digest.hexdigest()[:16])

    @torch.no_grad()
    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The unscaled mean and log variance `(N, C, h, w)` of images `(N, 3, H, W)`."""
        posterior = self.network.to(images.device).encode(images).latent_dist
        return posterior.mean, posterior.logvar

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        """Images `(N, 3, H, W)` from scaled latents `(N, C, h, w)`."""
        unscaled = latents.float() / self.scaling_factor + self.shift_factor
        # Some VAEs overflow in float16.
        with torch.autocast(latents.device.type, enabled=False):
            return self.network.to(latents.device).decode(unscaled).sample


def _load(name: str) -> Any:
    from diffusers import AutoencoderKL
    from diffusers.utils import logging

    # Without `accelerate` it warns at every load, and it logs each error before raising it.
    verbosity = logging.get_verbosity()
    logging.set_verbosity(logging.CRITICAL)
    try:
        kind = AutoencoderKL.load_config(name).get("_class_name", "AutoencoderKL")
        if kind != "AutoencoderKL":
            raise ValueError(f"it is a {kind}")
        network, report = AutoencoderKL.from_pretrained(name, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError(f"it has no weights for {report['missing_keys'][0]}")
    except (OSError, ValueError, RuntimeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise ConfigError(
            f"The VAE {name!r} cannot be loaded: {reason} "
            "Give the hub name of a diffusers AutoencoderKL, or a folder with its config.json and weights."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
    return network.float().eval().requires_grad_(False)
