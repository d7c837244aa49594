import io
import struct
import warnings
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from mmtrain.errors import DataError
from mmtrain.plugins.vision import image_size, read_image
from mmtrain.plugins.vision.reader import image_problem

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 30, 3), dtype=np.uint8))


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def palette():
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, 10, 200, 30])
    return image


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        pytest.param(encoded(Image.new("L", (4, 4), 77), "PNG"), (77, 77, 77), id="grey"),
        pytest.param(encoded(Image.new("1", (4, 4), 1), "PNG"), (255, 255, 255), id="one bit"),
        pytest.param(encoded(Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG"), (255, 0, 0), id="CMYK"),
        pytest.param(encoded(palette(), "GIF"), (10, 200, 30), id="palette"),
        pytest.param(encoded(palette(), "PNG", transparency=b"\xff\x00"), (255, 255, 255), id="clear palette"),
        pytest.param(encoded(Image.new("RGBA", (4, 4), (255, 0, 0, 128)), "PNG"), (255, 127, 127), id="alpha"),
        pytest.param(encoded(Image.new("LA", (4, 4), (0, 0)), "PNG"), (255, 255, 255), id="grey and alpha"),
        pytest.param(encoded(Image.new("I;16", (4, 4), 100 * 257), "PNG"), (100, 100, 100), id="16-bit PNG"),
        pytest.param(encoded(Image.new("I;16B", (4, 4), 25600), "TIFF"), (100, 100, 100), id="16-bit TIFF"),
        pytest.param(encoded(Image.new("I;16", (4, 4), 100 * 257), "PPM"), (100, 100, 100), id="16-bit PGM"),
        pytest.param(encoded(Image.new("F", (4, 4), 0.2), "TIFF"), (51, 51, 51), id="float"),
    ],
)
def test_every_mode_becomes_the_right_rgb_whatever_the_file_is_called(tmp_path, data, colour):
    (tmp_path / "x.JPEG").write_bytes(data)
    with warnings.catch_warnings(action="error"):
        image = read_image(tmp_path / "x.JPEG")
    assert image.mode == "RGB"
    assert image.getpixel((1, 1)) == pytest.approx(colour, abs=1)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_equals_pillows_and_the_size_agrees(tmp_path, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    NOISE.save(tmp_path / "x", kind, exif=exif)
    with Image.open(tmp_path / "x") as file:
        expected = ImageOps.exif_transpose(file)
    assert np.array_equal(read_image(tmp_path / "x"), expected)
    assert image_size(tmp_path / "x") == ((20, 30) if orientation > 4 else (30, 20))


def test_broken_exif_does_not_lose_the_picture(tmp_path):
    NOISE.save(tmp_path / "x.jpg", exif=b"Exif\x00\x00nonsense")
    assert read_image(tmp_path / "x.jpg").size == (30, 20)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "WEBP"])
def test_a_truncated_file_is_named(tmp_path, kind):
    (tmp_path / "cut.jpg").write_bytes(encoded(NOISE, kind)[:-100])
    with pytest.raises(DataError, match=r"cut\.jpg: the image is truncated or damaged"):
        read_image(tmp_path / "cut.jpg")
    assert "truncated" in image_problem(tmp_path / "cut.jpg")


@pytest.mark.parametrize("side", [12_500, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    data = encoded(NOISE, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    (tmp_path / "x.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    for read in (read_image, image_size):
        with pytest.raises(DataError, match="more than 150,000,000 pixels"):
            read(tmp_path / "x.png")


def test_floats_beyond_one_are_refused_and_not_clipped(tmp_path):
    Image.new("F", (4, 4), 300.0).save(tmp_path / "x.tif")
    with pytest.raises(DataError, match=r"outside \[0, 1\]"):
        read_image(tmp_path / "x.tif")


def test_text_and_missing_files_are_named(tmp_path):
    (tmp_path / "page.jpg").write_text("<html>404</html>")
    with pytest.raises(DataError, match=r"page\.jpg: this is not a JPEG"):
        read_image(tmp_path / "page.jpg")
    with pytest.raises(DataError, match=r"gone\.jpg: the file cannot be opened"):
        read_image(tmp_path / "gone.jpg")


@settings(max_examples=100)
@given(st.sampled_from(["JPEG", "PNG", "GIF", "WEBP"]), st.integers(0, 5000), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_is_read_or_refused_clearly(tmp_path_factory, kind, place, junk):
    data = bytearray(encoded(NOISE, kind))
    place %= len(data)
    data[place : place + len(junk)] = junk
    path = tmp_path_factory.getbasetemp() / "damaged.png"
    path.write_bytes(data)
    if image_problem(path) is None:
        assert read_image(path).size == image_size(path)
    else:
        with pytest.raises(DataError, match=r"damaged\.png"):
            read_image(path)
