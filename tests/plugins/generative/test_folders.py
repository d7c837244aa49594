import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import default_collate

from mmtrain.errors import DataError
from mmtrain.plugins.generative import GenerativeDataModule, LatentFolder, PixelFolder
from mmtrain.plugins.generative.pixels import center_crop, to_uint8
from mmtrain.registry import DATASETS
from tests.plugins.generative.helpers import write_ddt_cache, write_images


@pytest.fixture
def root(tmp_path):
    return write_images(tmp_path / "train", [(40, 30)] * 4)


@pytest.mark.parametrize(
    ("size", "halvings", "resized", "corner"),
    [
        ((500, 375), [(250, 187), (125, 93)], (86, 64), (11, 0)),
        ((128, 301), [(64, 150)], (64, 150), (0, 43)),
        ((90, 70), [], (82, 64), (9, 0)),
        ((30, 20), [], (96, 64), (16, 0)),
        ((65, 64), [], (65, 64), (0, 0)),
    ],
)
def test_the_crop_is_adms(tmp_path, size, halvings, resized, corner):
    write_images(tmp_path, [size])
    image = Image.open(tmp_path / "cat/0.png")
    for half in halvings:
        image = image.resize(half, Image.Resampling.BOX)
    left, top = corner
    expected = np.array(image.resize(resized, Image.Resampling.BICUBIC))[top : top + 64, left : left + 64]
    unit, signed, label = DATASETS.build(dict(type="pix_imagenet64", root=tmp_path))[0]
    torch.testing.assert_close(unit, torch.from_numpy(expected).permute(2, 0, 1) / 255)
    torch.testing.assert_close(signed, (unit - 0.5) / 0.5)
    assert label == 0


def test_a_thin_strip_is_cropped_without_enlarging_all_of_it():
    strip = Image.new("RGB", (2_000_000, 1))
    strip.paste((200, 0, 0), (999_990, 0, 1_000_010, 1))
    assert center_crop(strip, 512, 512).getcolors() == [(512 * 512, (200, 0, 0))]


@pytest.mark.parametrize("size", [64, 128, 256, 512])
def test_pixel_factories_have_their_size(root, size):
    dataset = DATASETS.build(dict(type=f"pix_imagenet{size}", root=root))
    assert [dataset[3][0].shape, dataset[3][1].shape, dataset[3][2]] == [(3, size, size), (3, size, size), 1]


def test_a_batch_holds_the_items_of_the_data_set_or_of_its_subclass(root):
    class Dimmed(PixelFolder):
        def __getitem__(self, index):
            image, signed, label = super().__getitem__(index)
            return image, signed / 2, label

    for kind in (PixelFolder, Dimmed):
        loader = GenerativeDataModule(dict(type=kind), root, 16, num_classes=2).train_dataloader()
        expected = default_collate([kind(root, 16)[index] for index in loader.sampler])
        torch.testing.assert_close(next(iter(loader)), expected, rtol=0, atol=0)


def test_samples_are_rounded_and_clipped():
    assert to_uint8(torch.tensor([-3, -1, -0.997, -0.996, 0, 1, 3])).tolist() == [0, 0, 0, 1, 128, 255, 255]


@pytest.mark.parametrize("latent", [False, True])
def test_images_as_people_have_them_read_as_they_look(tmp_path, latent):
    folder = tmp_path / "train" / "café"
    (folder / ".hidden").mkdir(parents=True)
    grey = Image.new("L", (20, 20), 100)
    grey.save(folder / "grey.JPG")
    grey.convert("CMYK").save(folder / "cmyk.jpg")
    grey.convert("P").save(folder / "palette.png")
    grey.convert("RGBA").save(folder / "älpha.png")
    grey.save(folder / "png.JPEG", format="PNG")
    Image.fromarray(np.full((20, 20), 100 * 257, np.uint16)).save(folder / "sixteen_bits.png")
    names = [path.name for path in folder.glob("*.*") if path.is_file()]
    for stray in ("._grey.jpg", "Thumbs.db", ".hidden/a.png"):
        (folder / stray).write_bytes(b"stray")
    if latent:
        (cache := tmp_path / "train_16_latent" / "café").mkdir(parents=True)
        for name in names:
            torch.save(dict(mean=torch.ones(4, 2, 2), logvar=torch.ones(4, 2, 2)), cache / f"{name}.pt")
    images = torch.stack([item[0] for item in (LatentFolder if latent else PixelFolder)(folder.parent, 16)])
    torch.testing.assert_close(images, torch.full((6, 3, 16, 16), 100 / 255), atol=2 / 255, rtol=0)


def test_exif_rotation_turns_the_image_and_its_bucket(tmp_path):
    (tmp_path / "a").mkdir()
    image, exif = Image.new("L", (64, 32)), Image.Exif()
    image.paste(255, (0, 0, 32, 32))
    exif[0x0112] = 6  # the left half is the top
    image.save(tmp_path / "a/turned.jpg", exif=exif)
    dataset = PixelFolder(tmp_path, 16)
    assert dataset[0][0][:, :6].min() > 0.9 > 0.1 > dataset[0][0][:, 10:].max()
    assert dataset.uncropped_size(0) == (32, 64)


def test_a_truncated_file_is_named_and_can_be_skipped(root):
    damaged = root / "dog/1.png"
    damaged.write_bytes(damaged.read_bytes()[:500])
    with pytest.raises(DataError, match=r"1\.png.*truncated.*skip_damaged"):
        list(PixelFolder(root, 16))
    assert DATASETS.build(dict(type="pix_imagenet64", root=root, skip_damaged=True)).targets == [0, 0, 1]


def test_an_image_past_the_pixel_limit_is_refused_from_its_header(root):
    (root / "cat/0.png").write_bytes(b"P5 20000 20000 255\n")
    with pytest.raises(DataError, match=r"0\.png.*150,000,000 pixels"):
        PixelFolder(root, 16)[0]


@pytest.mark.parametrize("size", [256, 512])
def test_ddts_cache_is_read_and_scaled(root, size):
    write_ddt_cache(root, size)
    image, latent, label = DATASETS.build(dict(type=f"imagenet{size}", root=root))[3]
    assert torch.equal(image, PixelFolder(root, size)[3][0])
    torch.testing.assert_close(latent, torch.full((4, size // 8, size // 8), 4 * 0.18215))
    assert label == 1


@pytest.mark.parametrize(("logvar", "deviation"), [(2.0, np.e), (100.0, np.exp(10))])
def test_each_read_draws_with_the_clamped_variance(root, logvar, deviation):
    write_ddt_cache(root, logvar=logvar)
    dataset = LatentFolder(root, 256, load_images=False)
    torch.manual_seed(0)
    first, second = dataset[0][1], dataset[0][1]
    assert float((first - second).std()) == pytest.approx(2**0.5 * deviation * 0.18215, rel=0.05)


def test_half_precision_latents_with_a_batch_axis_are_read(root):
    write_ddt_cache(root, 16)
    mean = torch.ones(1, 4, 2, 2, dtype=torch.bfloat16, requires_grad=True)
    torch.save(dict(mean=mean, logvar=-30 * mean), root.with_name("train_16_latent") / "cat/0.png.pt")
    torch.testing.assert_close(LatentFolder(root, 16)[0][1], torch.full((4, 2, 2), 0.18215))


def test_a_trailing_slash_or_a_dot_finds_the_same_cache(root, monkeypatch):
    write_ddt_cache(root)
    monkeypatch.chdir(root)
    for spelling in (f"{root}/", ".", "../train//"):
        assert len(DATASETS.build(dict(type="imagenet256", root=spelling))) == 4


def test_training_on_latents_opens_no_image_unless_asked(root):
    write_ddt_cache(root)
    settings = dict(train_root=root, num_classes=2, train_batch_size=4)
    asked = GenerativeDataModule(dict(type="imagenet256", load_images=True), **settings)
    assert next(iter(asked.train_dataloader()))[0].shape == (4, 3, 256, 256)
    for image in root.glob("*/*.png"):
        image.write_bytes(b"no image")
    images, latents, _ = next(iter(GenerativeDataModule("imagenet256", **settings).train_dataloader()))
    assert (images, latents.shape) == ([None] * 4, (4, 4, 32, 32))


def test_a_missing_or_partial_cache_is_reported_with_its_command(root):
    command = f"mmtrain cache-latents {root} --size 256"
    with pytest.raises(DataError, match=f"no latent cache.*{command}"):
        LatentFolder(root, 256)
    write_ddt_cache(root)
    cache = root.with_name("train_256_latent")
    (cache / "dog/1.png.pt").unlink()
    (cache / "cat/2.png.pt").write_bytes((cache / "cat/2.png.pt").read_bytes()[:8192])
    with pytest.raises(DataError, match=f"2 of 4 images.*{command}"):
        LatentFolder(root, 256)


@pytest.mark.parametrize("content", [torch.zeros(4000), dict(mean=torch.zeros(4000)), print])
def test_a_file_that_is_no_latent_is_named(root, content):
    write_ddt_cache(root, 16)
    dataset = LatentFolder(root, 16)
    torch.save(content, root.with_name("train_16_latent") / "cat/0.png.pt")
    with pytest.raises(DataError, match=r"0\.png\.pt.*Delete it"):
        dataset[0]


def test_pixels_and_noise_load_without_diffusers(root):
    code = (
        "import sys; sys.modules['diffusers'] = None; from mmtrain.registry import DATASETS;"
        f"print(DATASETS.build(dict(type='pix_imagenet64', root={str(root)!r}))[3][2],"
        "DATASETS.build(dict(type='RandomNDataset', latent_shape=(1, 2, 2)))[3][1])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1 3\n"
