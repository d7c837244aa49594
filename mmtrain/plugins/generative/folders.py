"""Folders with one subfolder for each class, read as pixels or as cached latents."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from mmtrain.console import logger
from mmtrain.errors import DataError
from mmtrain.files import ExistingPath
from mmtrain.limits import require_count
from mmtrain.plugins.generative.latent_cache import LatentCache, MissingLatents, VAERecord
from mmtrain.plugins.generative.pixels import StackedItems, both_ranges, center_crop
from mmtrain.plugins.vision import image_size, read_image, scan_folder, to_tensor
from mmtrain.plugins.vision.scan import find_problems
from mmtrain.registry import DATASETS

T = TypeVar("T")
_HOW_TO_SKIP = "To leave such files out, set train_dataset=dict(type=..., skip_damaged=True)."


@DATASETS.register_module()
class PixelFolder(Dataset):
    """Items are `(image in [0, 1], image in [−1, 1], label)`, with images `(3, image_size, image_size)`.

    Args:
        skip_damaged: Decode every file at the start, and leave out those that cannot be read.
    """

    deterministic = True

    def __init__(self, root: ExistingPath, image_size: int, skip_damaged: bool = False) -> None:
        image_size = require_count("image_size", image_size)
        self.paths, self.targets, self.classes = scan_folder(root, skip_damaged=skip_damaged)
        self.image_size = image_size

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor, int]:
        return *both_ranges(self._crop(index)), self.targets[index]

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Tensor, Tensor, int]]:
        """What a loader calls for a batch. A subclass's own `__getitem__` must not be passed by."""
        if type(self).__getitem__ is not PixelFolder.__getitem__:
            return [self[index] for index in indices]
        return StackedItems([self._crop(index) for index in indices], [self.targets[i] for i in indices])

    def _crop(self, index: int) -> Image.Image:
        return center_crop(self.uncropped(index)[0], self.image_size, self.image_size)

    def uncropped(self, index: int) -> tuple[Image.Image, int]:
        return _with_advice(read_image, self.paths[index]), self.targets[index]

    def uncropped_size(self, index: int) -> tuple[int, int]:
        return _with_advice(image_size, self.paths[index])


@DATASETS.register_module()
class LatentFolder(Dataset):
    """Items are `(image in [0, 1], latent, label)`. Each read draws a new latent, and scales it.

    Args:
        load_images: With False, the image is None and its file is not opened.
        skip_damaged: Leave out the images that have no latent because they cannot be read.
    """

    def __init__(
        self, root: ExistingPath, image_size: int, load_images: bool = True, skip_damaged: bool = False
    ) -> None:
        image_size = require_count("image_size", image_size)
        self.cache = LatentCache(root, image_size)
        self.vae_record = self.cache.record() or VAERecord()
        self.image_size, self.load_images = image_size, load_images
        paths, targets, self.classes = scan_folder(self.cache.root)
        missing = self.cache.missing(paths)
        self.paths = without_damaged(paths, missing if skip_damaged and len(missing) < len(paths) else [])
        kept = set(self.paths)
        if missing := [path for path in missing if path in kept]:
            raise self._explain(missing, len(paths))
        self.targets = [target for path, target in zip(paths, targets, strict=True) if path in kept]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor | None, Tensor, int]:
        path, size = self.paths[index], self.image_size
        mean, logvar = self.cache.read(path)
        latent = torch.addcmul(mean, (0.5 * logvar.clamp(-30, 20)).exp(), torch.randn_like(mean))
        image = to_tensor(center_crop(read_image(path), size, size)) if self.load_images else None
        scaled = (latent - self.vae_record.shift_factor) * self.vae_record.scaling_factor
        return image, scaled, self.targets[index]

    def _explain(self, missing: list[str], total: int) -> DataError:
        if not self.cache.folder.is_dir():
            return MissingLatents(self.cache, "there is no latent cache")
        if len(missing) < total and (problem := find_problems(missing[:1]).get(missing[0])):
            return DataError(f"{missing[0]}: {problem} So it has no latent. {_HOW_TO_SKIP}")
        gap = f"{len(missing):,} of {total:,} images have no whole latent, such as {missing[0]}"
        return MissingLatents(self.cache, gap)


def without_damaged(paths: list[str], suspects: list[str]) -> list[str]:
    """`paths`, less the `suspects` that cannot be decoded. Each of those is warned of."""
    problems = find_problems(suspects)
    for path, problem in problems.items():
        logger.warning(f"Skipped {path}: {problem}")
    return [path for path in paths if path not in problems]


def _with_advice(read: Callable[[str], T], path: str) -> T:
    try:
        return read(path)
    except DataError as error:
        raise DataError(f"{error} {_HOW_TO_SKIP}") from error


class Factory(NamedTuple):
    image_size: int
    latent: bool


FACTORIES = {
    **{f"pix_imagenet{size}": Factory(size, latent=False) for size in (64, 128, 256, 512)},
    **{f"imagenet{size}": Factory(size, latent=True) for size in (256, 512)},
}


def _register(name: str, factory: Factory) -> None:
    def pixels(root: ExistingPath, skip_damaged: bool = False) -> PixelFolder:
        """A `PixelFolder` of the size in the name."""
        return PixelFolder(root, factory.image_size, skip_damaged)

    def latents(root: ExistingPath, load_images: bool = True, skip_damaged: bool = False) -> LatentFolder:
        """A `LatentFolder` of the size in the name."""
        return LatentFolder(root, factory.image_size, load_images, skip_damaged)

    function = latents if factory.latent else pixels
    function.__name__ = name  # for messages about its arguments
    DATASETS.register_module(module=function)


for _name, _factory in FACTORIES.items():
    _register(_name, _factory)
