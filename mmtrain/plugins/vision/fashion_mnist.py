"""Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017): 70,000 grey pictures of clothes, 28 by 28."""

import gzip
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from mmtrain.data.downloads import download
from mmtrain.data.prediction_input import PredictionInput
from mmtrain.errors import DataError
from mmtrain.files import data_root
from mmtrain.plugins.vision.image_folder import image_input
from mmtrain.plugins.vision.transforms import ImagePipeline, Transforms, to_tensor, transform_mistakes
from mmtrain.registry import DATASETS

URL = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion"
DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
CLASSES = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)


@DATASETS.register_module()
class FashionMNIST(Dataset):
    """An item is `(float (1, 28, 28) in [0, 1], class index)`.

    Args:
        train: The 60,000 training images, or else the 10,000 test images.
        root: The folder with the four IDX files, which are downloaded if they are missing. By default
            `$MMTRAIN_DATA/fashion-mnist`, or the folder of Debian's `dataset-fashion-mnist`.
        transforms: As for `ImageFolder`.
    """

    check_arguments = staticmethod(transform_mistakes)

    def __init__(
        self, train: bool = True, root: str | Path | None = None, transforms: Transforms | None = None
    ) -> None:
        self.pipeline = ImagePipeline(transforms)
        part = "train" if train else "t10k"
        image_file, label_file = (_find(f"{part}-{name}-ubyte", root) for name in ("images-idx3", "labels-idx1"))
        self.images = _read_idx(image_file, dimensions=3)
        self.targets = _read_idx(label_file, dimensions=1).astype(np.int64)
        if len(self.images) != len(self.targets):
            raise DataError(
                f"{label_file}: {len(self.targets)} labels, but {image_file.name} has {len(self.images)} "
                "images. Delete both to download them again."
            )
        self.classes = list(CLASSES)
        self.deterministic = self.pipeline.deterministic

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        pixels = self.images[index]
        image = self.pipeline(Image.fromarray(pixels)) if self.pipeline.steps else to_tensor(pixels)
        return image, int(self.targets[index])

    @classmethod
    def read_input(cls, path: str | Path, transforms: Transforms | None = None, **_: Any) -> PredictionInput:
        """The images to predict on, one file or all those in a folder, made grey and 28 by 28."""
        return image_input(path, ImagePipeline([_small_and_grey, *(transforms or ())]))


def _small_and_grey(image: Image.Image) -> Image.Image:
    return image.convert("L").resize((28, 28))


def _find(name: str, root: str | Path | None) -> Path:
    folders = [data_root() / "fashion-mnist", DEBIAN_FOLDER] if root is None else [Path(root).expanduser()]
    for folder in folders:
        for path in (folder / f"{name}.gz", folder / name):
            if path.is_file():
                return path
    target = folders[0] / f"{name}.gz"
    download(f"{URL}/{target.name}", target)
    return target


def _read_idx(path: Path, dimensions: int) -> np.ndarray:
    """An IDX file: two zero bytes, 8 for uint8, the number of dimensions, their sizes, and the values."""
    try:
        data = path.read_bytes()
        data = gzip.decompress(data) if path.suffix == ".gz" else data
        if data[:4] != bytes([0, 0, 8, dimensions]):
            raise ValueError("wrong header")
        shape = np.frombuffer(data, ">u4", count=dimensions, offset=4)
        return np.frombuffer(data, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DataError(f"{path}: not a whole IDX file ({error}). Delete it to download it again.") from error
