"""Tiny image data, in which the class shows as a bright band."""

import gzip
import struct

import numpy as np
from PIL import Image


def banded(label, shape, rng, classes=10):
    pixels = rng.integers(0, 60, shape, dtype=np.uint8)
    band = shape[0] // classes
    pixels[label * band : (label + 1) * band] += 180
    return pixels


def write_idx(path, array):
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


def write_fashion(folder, train=200, test=40):
    """The four IDX files of Fashion-MNIST, with labels 0, 1, ..., 9, 0, ..."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for part, size in (("train", train), ("t10k", test)):
        labels = np.arange(size) % 10
        write_idx(folder / f"{part}-images-idx3-ubyte.gz", np.stack([banded(y, (28, 28), rng) for y in labels]))
        write_idx(folder / f"{part}-labels-idx1-ubyte.gz", labels)
    return folder


def write_folder(root, classes=("cat", "dog"), per_class=3, size=(24, 16)):
    """`root/<class>/<number>.png`, of `size` = (width, height)."""
    rng = np.random.default_rng(0)
    for label, name in enumerate(classes):
        (root / name).mkdir(parents=True)
        for number in range(per_class):
            pixels = banded(label, (size[1], size[0], 3), rng, len(classes))
            Image.fromarray(pixels).save(root / name / f"{number}.png")
    return root
