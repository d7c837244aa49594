"""Data sets of image files."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch.utils.data import Dataset

from mmtrain.data.prediction_input import PredictionInput
from mmtrain.errors import DataError
from mmtrain.files import ExistingPath
from mmtrain.plugins.vision.reader import read_image
from mmtrain.plugins.vision.scan import find_images, find_problems, scan_folder
from mmtrain.plugins.vision.transforms import ImagePipeline, Transforms, transform_mistakes
from mmtrain.registry import DATASETS


class ImageFiles(Dataset):
    """Items `(image,)`, or `(image, target)` if there are targets. `pipeline` makes the tensor."""

    check_arguments = staticmethod(transform_mistakes)

    def __init__(
        self,
        paths: Sequence[str],
        pipeline: Callable[[Image.Image], torch.Tensor],
        targets: Sequence[int] | None = None,
    ) -> None:
        self.paths, self.pipeline, self.targets = paths, pipeline, targets
        self.deterministic = getattr(pipeline, "deterministic", False)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        image = self.pipeline(self._read(self.paths[index]))
        return (image,) if self.targets is None else (image, self.targets[index])

    def _read(self, path: str) -> Image.Image:
        return read_image(path)


@DATASETS.register_module()
class ImageFolder(ImageFiles):
    """One folder of images for each class. An item is `(float (3, H, W) in [0, 1], class index)`.

    Args:
        root: The folder that holds the class folders.
        transforms: Dicts that name torchvision's transforms, such as `dict(type="Resize", size=256)`.
        classes: The class names by index, for a folder that lacks some. By default, the sorted folder names.
        skip_damaged: Decode every file at the start, and leave out those that cannot be read.
    """

    def __init__(
        self,
        root: ExistingPath,
        transforms: Transforms | None = None,
        classes: Sequence[str] | None = None,
        skip_damaged: bool = False,
    ) -> None:
        pipeline = ImagePipeline(transforms)
        scan = scan_folder(root, classes=classes, skip_damaged=skip_damaged)
        super().__init__(scan.paths, pipeline, scan.targets)
        self.classes = scan.classes

    @cached_property
    def sample_keys(self) -> list[str]:
        return [os.path.abspath(path) for path in self.paths]  # noqa: PTH100 - resolving reads the disk

    def _read(self, path: str) -> Image.Image:
        try:
            return read_image(path)
        except DataError as error:
            raise DataError(f"{error} To leave such files out, set skip_damaged=True.") from error

    @classmethod
    def read_input(cls, path: str | Path, transforms: Transforms | None = None, **_: Any) -> PredictionInput:
        """The images to predict on: one file, or all those in a folder."""
        return image_input(path, ImagePipeline(transforms))


def image_input(path: str | Path, pipeline: Callable[[Image.Image], torch.Tensor]) -> PredictionInput:
    """A row for each image under `path`, with the reason for any that cannot be read."""
    path = Path(path).expanduser()
    paths, folder = ([str(path)], path.parent) if path.is_file() else (find_images(path), path)
    problems = find_problems(paths)
    return PredictionInput(
        dataset=ImageFiles([file for file in paths if file not in problems], pipeline),
        columns=["file"],
        # A name that is not UTF-8 could not be written to the table.
        rows=[[os.fsencode(Path(file).relative_to(folder)).decode(errors="backslashreplace")] for file in paths],
        problems={row: problems[file] for row, file in enumerate(paths) if file in problems},
    )
