"""One image file, read as a viewer would show it: upright, in 8-bit RGB."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from mmtrain.errors import DataError

MAX_PIXELS = 150_000_000
# The content picks the decoder, not the name, so those that start other programs (EPS) are left out.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# What Pillow's decoders raise on a damaged file.
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, IndexError, TypeError, OverflowError, struct.error)


def read_image(path: str | Path) -> Image.Image:
    """The image in 8-bit RGB, turned as its EXIF tag says, with transparent parts on white.

    Raises:
        DataError: The file is missing, damaged, no image, or has more than `MAX_PIXELS` pixels.
    """
    with _opened(path) as image:
        turn = _UPRIGHT.get(_orientation(image))
        image.load()
        rgb = _to_rgb(image, path)
    return rgb if turn is None else rgb.transpose(turn)


def image_size(path: str | Path) -> tuple[int, int]:
    """The (width, height) that `read_image` gives, from the file's header alone."""
    with _opened(path) as image:
        width, height = image.size
        return (height, width) if _orientation(image) >= 5 else (width, height)


def image_problem(path: str | Path) -> str | None:
    """Why `read_image` would refuse the file, or None."""
    try:
        with _opened(path) as image:
            image.draft(None, (1, 1))  # a JPEG is read to its end, at an eighth of its size
            image.load()
            _to_rgb(image, path)
    except DataError as error:
        return str(error).removeprefix(f"{path}: ")
    return None


@contextmanager
def _opened(path: str | Path) -> Iterator[Image.Image]:
    too_large = f"{path}: the image has more than {MAX_PIXELS:,} pixels. Scale it down."
    try:
        # Pillow warns of odd metadata, and of sizes below our own limit.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise DataError(too_large)
            yield image
    except DataError:
        raise
    except Image.DecompressionBombError as error:
        raise DataError(too_large) from error
    except UnidentifiedImageError as error:
        raise DataError(f"{path}: this is not a JPEG, PNG, BMP, GIF, PNM, TIFF or WebP image.") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise DataError(f"{path}: the file cannot be opened ({error.strerror}).") from error
    except _DAMAGE as error:
        raise DataError(f"{path}: the image is truncated or damaged ({error}).") from error


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        # The base method reads the header only; PNG's own decodes all the pixels.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except _DAMAGE:  # broken metadata does not spoil the pixels
        return 1
    return value if value in _UPRIGHT else 1


def _to_rgb(image: Image.Image, path: str | Path) -> Image.Image:
    if image.mode[0] in "IF":  # Pillow's convert would clip these to white
        values, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise DataError(
                f"{path}: its values run from {values.min():g} to {values.max():g}, "
                f"outside [0, {white}]. Save it with 8 or 16 bits."
            )
        image = Image.fromarray((values * np.float32(255 / white) + 0.5).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
