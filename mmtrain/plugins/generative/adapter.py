"""Any image data set, made to give the items that a generator trains on."""

import operator
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from mmtrain.data.fields import attribute, per_sample
from mmtrain.errors import ConfigError
from mmtrain.plugins.generative.pixels import both_ranges, center_crop, to_picture, to_uint8
from mmtrain.plugins.vision import image_size, to_tensor


class AdaptedImages(Dataset):
    """Turns items `(image, label)` into `(image in [0, 1], image in [−1, 1], label)`.

    An image is a PIL image, a uint8 array `(H, W[, C])`, or a tensor `(C, H, W)` of uint8 or in [0, 1].
    With a `size`, one of another size gets ADM's crop.
    """

    def __init__(self, dataset: Any, size: int | None) -> None:
        self.dataset, self.size = dataset, size
        self.targets, self.classes = per_sample(dataset, "targets"), attribute(dataset, "classes")
        # Files that are read as they are tell their size without being decoded.
        untransformed = getattr(getattr(dataset, "pipeline", None), "steps", None) == []
        self._files = getattr(dataset, "paths", None) if untransformed else None

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor, int]:
        image, label = self._read(index)
        if self.size is None or image.shape[1:] == (self.size, self.size):
            return *both_ranges(image), label
        return *both_ranges(center_crop(_picture(image), self.size, self.size)), label

    def uncropped(self, index: int) -> tuple[Image.Image, int]:
        image, label = self._read(index)
        return _picture(image), label

    def uncropped_size(self, index: int) -> tuple[int, int]:
        if self._files is not None:
            return image_size(self._files[index])
        _, height, width = self._read(index)[0].shape
        return width, height

    def _read(self, index: int) -> tuple[Tensor, int]:
        image, label = self.dataset[index]
        return _unit_image(image, index), _class_index(label, index)


def _picture(image: Tensor) -> Image.Image:
    return to_picture(to_uint8(2 * image - 1))


def _unit_image(image: Any, index: int) -> Tensor:
    if isinstance(image, Image.Image) and image.mode not in ("L", "RGB"):
        raise _mistake(index, f"is a PIL image of mode {image.mode}. Read it with vision's read_image.")
    if isinstance(image, np.ndarray) and image.dtype != np.uint8:
        image = torch.from_numpy(np.atleast_3d(image)).movedim(2, 0)
    unit = to_tensor(image).float() if isinstance(image, Image.Image | np.ndarray | Tensor) else None
    if unit is None or unit.ndim != 3 or len(unit) not in (1, 3):
        found = type(image).__name__ if unit is None else tuple(unit.shape)
        raise _mistake(index, f"must start with an image of 1 or 3 channels, (C, H, W), but has {found}.")
    low, high = map(float, unit.aminmax())
    # Resizing a float image overshoots a little.
    if not -0.25 <= low <= high <= 1.25:
        raise _mistake(index, f"has values from {low:.3g} to {high:.3g}. Give them in [0, 1], not normalised.")
    return unit if 0 <= low <= high <= 1 else unit.clamp(0, 1)


def _class_index(label: Any, index: int) -> int:
    try:
        return operator.index(label)
    except TypeError:
        raise _mistake(index, f"has the label {label!r}, which is no class index.") from None


def _mistake(index: int, problem: str) -> ConfigError:
    return ConfigError(f"Item {index} of train_dataset {problem}")
