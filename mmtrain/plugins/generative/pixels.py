"""Conversions between image files, the tensors that a model trains on, and stored samples."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from mmtrain.plugins.vision import to_tensor


def center_crop(image: Image.Image, width: int, height: int) -> Image.Image:
    """ADM's crop: halve while the image is twice too large, resize to cover the size, and cut the centre."""
    while image.width >= 2 * width and image.height >= 2 * height:
        image = image.resize((image.width // 2, image.height // 2), Image.Resampling.BOX)
    return _cover_and_cut(image, width, height, centered=True)


def random_crop(image: Image.Image, width: int, height: int) -> Image.Image:
    """Resize to cover the size, cut at a random place, and mirror half of the time."""
    image = _cover_and_cut(image, width, height, centered=False)
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if torch.rand(()) < 0.5 else image


def _cover_and_cut(image: Image.Image, width: int, height: int, centered: bool) -> Image.Image:
    scale = max(width / image.width, height / image.height)
    size = round(image.width * scale), round(image.height * scale)
    spare = size[0] - width, size[1] - height
    left, top = (room // 2 if centered else int(torch.randint(room + 1, ())) for room in spare)
    box = left, top, left + width, top + height
    if size[0] * size[1] > 64 * width * height:
        # A thin strip, enlarged whole, could fill the memory: resize only the part that is kept.
        x, y = image.width / size[0], image.height / size[1]
        part = left * x, top * y, min(box[2] * x, image.width), min(box[3] * y, image.height)
        return image.resize((width, height), Image.Resampling.BICUBIC, box=part)
    if spare[0]:
        # Pillow resizes across and then down. Cutting between the two gives the same pixels for less work.
        image = image.resize((size[0], image.height), Image.Resampling.BICUBIC)
        return image.crop((left, 0, box[2], image.height)).resize((width, height), Image.Resampling.BICUBIC)
    return image.resize(size, Image.Resampling.BICUBIC).crop(box)


def both_ranges(image: Image.Image | Tensor) -> tuple[Tensor, Tensor]:
    """The image `(C, H, W)` in [0, 1], and in [−1, 1]."""
    unit = to_tensor(image)
    return unit, unit.mul(2).sub_(1)


class StackedItems(list):
    """Pixel items that are views of `batch`, so that collating them needs no copy."""

    def __init__(self, images: Sequence[Image.Image], labels: Sequence[int]) -> None:
        pixels = np.array([np.asarray(image).transpose(2, 0, 1) for image in images])
        unit, signed = both_ranges(torch.from_numpy(np.divide(pixels, np.float32(255), order="C")))
        super().__init__(zip(unit, signed, labels, strict=True))
        self.batch = [unit, signed, torch.tensor(labels)]


def to_uint8(samples: Tensor) -> Tensor:
    """Values in [−1, 1] to the nearest of 0 to 255."""
    return ((samples.float() + 1) * 127.5 + 0.5).clamp(0, 255).to(torch.uint8)


def to_picture(image: Tensor) -> Image.Image:
    """A uint8 `(1, H, W)` or `(3, H, W)` as a grey or RGB picture."""
    return Image.fromarray(np.asarray(image.permute(1, 2, 0).squeeze(2).cpu()))
