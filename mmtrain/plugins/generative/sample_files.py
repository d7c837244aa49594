"""A folder of samples: one PNG each, and all of them in the `.npz` that ADM's evaluator reads."""

import os
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from mmtrain.console import progress
from mmtrain.errors import UserError
from mmtrain.files import atomic_path
from mmtrain.plugins.generative.noise import FILE_NAME, RandomNDataset
from mmtrain.plugins.generative.pixels import to_picture
from mmtrain.plugins.vision import read_image

ARCHIVE = "samples.npz"


class SampleFolder:
    """The folder that will hold exactly the samples of `noise`. The archive has them in its order."""

    def __init__(self, path: str | Path, noise: RandomNDataset) -> None:
        self.path = Path(path).expanduser()
        self.names = [noise.file_name(index) for index in range(len(noise))]
        nearest = next(path for path in (self.path, *self.path.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise UserError(f"{nearest} is no folder that samples can be written in. Name another.")
        found = {file.name for file in self.path.glob("*.png") if re.fullmatch(FILE_NAME, file.name)}
        if others := found.difference(self.names):
            raise UserError(
                f"{self.path} holds {len(others):,} earlier samples, such as {min(others)}, that would be "
                "mixed with the new ones. Move them away, or name another folder."
            )

    def write(self, images: Tensor, names: Sequence[str]) -> None:
        """Store uint8 images `(N, C, H, W)`."""
        for image, name in zip(images.cpu(), names, strict=True):
            with atomic_path(self.path / name) as partial:
                to_picture(image).save(partial, format="PNG", compress_level=1)

    def pack(self) -> None:
        """Write `arr_0`, uint8 `(N, H, W, 3)`, reading back one PNG at a time."""
        width, height = read_image(self.path / self.names[0]).size
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(self.names), height, width, 3)}
        with (
            atomic_path(self.path / ARCHIVE) as partial,
            zipfile.ZipFile(partial, "w") as archive,
            archive.open("arr_0.npy", "w", force_zip64=True) as array,
        ):
            np.lib.format.write_array_header_1_0(array, header)
            for name in progress(self.names, desc=f"Writing {ARCHIVE}", unit="image"):
                array.write(read_image(self.path / name).tobytes())
