"""Encoding a folder of images into its latent cache."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from mmtrain.console import logger, on_terminal, progress
from mmtrain.errors import DataError, UserError
from mmtrain.plugins.generative.latent_cache import DDT_VAE, LatentCache
from mmtrain.plugins.generative.pixels import both_ranges, center_crop
from mmtrain.plugins.generative.vae import VAE
from mmtrain.plugins.vision import read_image, scan_folder

# How far a mean may lie from an unrecorded one, by the norm: room for 16-bit encoding and other decoders.
TOLERANCE = 0.1


def fill_cache(
    root: str | Path,
    size: int,
    vae: str | None = None,
    *,
    batch_size: int = 16,
    num_workers: int = 0,
    device: torch.device | str = "cpu",
    skip_damaged: bool = False,
) -> None:
    """Encode the images that have no latent yet. By default, `vae` is the one that began the cache."""
    cache = LatentCache(root, size)
    images = scan_folder(cache.root).paths
    missing = cache.missing(images)
    record = cache.record()
    if missing or vae:
        encoder = VAE(vae or (record.vae if record else DDT_VAE))
        _claim(cache, encoder, sorted(set(images) - set(missing)), device)
        logger.info(f"Encoding {len(missing):,} of {len(images):,} images with {encoder.name} on {device}.")
        loader = DataLoader(_Crops(missing, size), batch_size, num_workers=num_workers, collate_fn=list)
        skipped = _encode(loader, encoder, cache, device, skip_damaged, len(images), len(images) - len(missing))
    else:
        skipped = 0
    logger.info(f"{cache.folder} holds the latents of {len(images) - skipped:,} of {len(images):,} images.")


class _Crops(Dataset):
    """Items are a path with its image, or with its error: one raised in a worker would lose its batch."""

    def __init__(self, paths: Sequence[str], size: int) -> None:
        self.paths, self.size = paths, size

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[str, Tensor | DataError]:
        path = self.paths[index]
        try:
            return path, both_ranges(center_crop(read_image(path), self.size, self.size))[1]
        except DataError as error:
            return path, error


def _claim(cache: LatentCache, vae: VAE, done: list[str], device: torch.device | str) -> None:
    """Record the VAE, unless the cache holds the latents of another."""
    record = cache.record()
    if done and record and not record.agrees_with(vae.record):
        raise UserError(
            f"{cache.folder} was written by the VAE {record.vae}, and {vae.name} differs from it. "
            "Use the same VAE, or move the cache away."
        )
    if done and not record:
        _, image = _Crops(done, cache.size)[0]
        if isinstance(image, DataError):
            raise image
        stored, mean = cache.read(done[0])[0], vae.encode(image[None].to(device))[0][0].cpu()
        if stored.shape != mean.shape or (stored - mean).norm() > TOLERANCE * stored.norm():
            raise UserError(
                f"{cache.entry(done[0])} is not what {vae.name} makes of its image, so another VAE wrote "
                "this cache. Name that one with --vae, or move the cache away."
            )
    if not done or not record:
        try:
            cache.write_record(vae.record)
        except OSError as error:
            raise UserError(
                f"{cache.folder} cannot be written ({error.strerror}). The cache lies beside the images, "
                "so link to them from a folder that you can write in, and give the link as the root."
            ) from error


def _encode(
    loader: DataLoader,
    vae: VAE,
    cache: LatentCache,
    device: torch.device | str,
    skip_damaged: bool,
    total: int,
    done: int,
) -> int:
    """Returns how many images were skipped."""
    skipped = 0
    with progress(total=total, initial=done, desc="Encoding", unit="image") as bar:
        for batch in loader:
            if images := {path: image for path, image in batch if isinstance(image, Tensor)}:
                means, logvars = vae.encode(torch.stack(list(images.values())).to(device))
                for path, mean, logvar in zip(images, means.cpu(), logvars.cpu(), strict=True):
                    cache.write(path, mean, logvar)
            for error in (error for _, error in batch if isinstance(error, DataError)):
                if not skip_damaged:
                    raise DataError(f"{error} To leave such files out, run again with --skip-damaged.")
                logger.warning(f"Skipped {error}")
                skipped += 1
            before, done = done, done + len(batch)
            bar.update(len(batch))
            if not on_terminal() and 20 * done // total > 20 * before // total:
                logger.info(f"{done:,} of {total:,} images")
    return skipped
