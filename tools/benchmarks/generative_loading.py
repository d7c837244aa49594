"""Samples a second of GenerativeDataModule's training loader, against the loaders that it replaces.

    python tools/benchmarks/generative_loading.py

The targets: latents at least 5 times as fast as DDT's way, and pixels no slower than torchvision's
ImageFolder with the same crop. The images are foolbox's 20 ImageNet photos, stored at ImageNet's commonest
size. Each loader runs in this process on one thread, the two take turns, and time is CPU time.
"""

import argparse
import copy
import statistics
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.utils.data import DataLoader, default_collate
from torchvision import transforms
from torchvision.datasets import ImageFolder

from mmtrain.data.exact_loader import exact
from mmtrain.plugins.generative import GenerativeDataModule

BATCH_SIZE = 32


def write_photos(root, count):
    """Two class folders of JPEG files, and a latent cache for them."""
    photos = sorted((Path(find_spec("foolbox").origin).parent / "data").glob("imagenet_*.jpg"))
    fitted = [ImageOps.fit(Image.open(photo).convert("RGB"), (500, 375)) for photo in photos]
    for number in range(count):
        path = root / f"class{number % 2}" / f"{number}.JPEG"
        for folder in (path.parent, latent_path(path).parent):
            folder.mkdir(parents=True, exist_ok=True)
        fitted[number % len(fitted)].save(path, format="JPEG", quality=95)
        torch.save({"mean": torch.randn(4, 32, 32), "logvar": torch.randn(4, 32, 32)}, latent_path(path))


def latent_path(image):
    root = image.parents[1]
    return root.with_name(f"{root.name}_256_latent") / image.parent.name / f"{image.name}.pt"


def adm_crop(size):
    """Written apart from the plugin's, on arrays as ADM has it."""

    def crop(image):
        while min(image.size) >= 2 * size:
            image = image.resize([side // 2 for side in image.size], Image.Resampling.BOX)
        scale = size / min(image.size)
        pixels = np.array(image.resize([round(side * scale) for side in image.size], Image.Resampling.BICUBIC))
        top, left = ((side - size) // 2 for side in pixels.shape[:2])
        return Image.fromarray(pixels[top : top + size, left : left + size])

    return transforms.Compose([crop, transforms.ToTensor()])


class DDTLatents(ImageFolder):
    """Decodes and crops the image, then loads its latent."""

    def __getitem__(self, index):
        image, label = super().__getitem__(index)
        stored = torch.load(latent_path(Path(self.samples[index][0])))
        deviation = (0.5 * stored["logvar"].clamp(-30, 20)).exp()
        return image, stored["mean"] + deviation * torch.randn_like(deviation), label


def rate(loader):
    start = time.process_time()
    return sum(len(batch[-1]) for batch in loader) / (time.process_time() - start)


def compare(name, root, baseline_name, baseline, repeats):
    data = GenerativeDataModule(name, root, train_batch_size=BATCH_SIZE, num_classes=2)
    ours = exact(data.train_dataloader(), train=True)
    pairs = [(rate(ours), rate(baseline)) for _ in range(repeats + 1)][1:]
    ratios = [mine / theirs for mine, theirs in pairs]
    mine, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"{name:16}{mine:6.0f} a second   {baseline_name:12}{theirs:5.0f}   "
        f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "train")
        write_photos(root, args.count)
        ddt = DataLoader(
            DDTLatents(root, adm_crop(256)),
            BATCH_SIZE,
            shuffle=True,
            collate_fn=lambda samples: default_collate(copy.deepcopy(samples)),
        )
        compare("imagenet256", root, "DDT's way", ddt, args.repeats)
        for size in (64, 256):
            crop = transforms.Compose([adm_crop(size), transforms.Normalize(0.5, 0.5)])
            stock = DataLoader(ImageFolder(root, crop), BATCH_SIZE, shuffle=True)
            compare(f"pix_imagenet{size}", root, "ImageFolder", stock, args.repeats)


if __name__ == "__main__":
    main()
