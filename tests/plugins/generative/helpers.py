"""Small folders, a small VAE and a small config for the generative plugin's tests."""

import numpy as np
import torch
from PIL import Image

from mmtrain.registry import MODELS
from tests.device import ACCELERATOR
from tests.plugins.vision.helpers import write_folder

TINY_DIT = dict(type="DiT", num_classes=2, patch_size=4, width=16, depth=1, num_heads=2)


@MODELS.register_module()
class MeanColour(torch.nn.Module):
    def forward(self, images):
        return images.mean((2, 3))


def write_images(root, sizes):
    """One random image of each (width, height), in two classes by turns."""
    rng = np.random.default_rng(0)
    for number, (width, height) in enumerate(sizes):
        folder = root / ("cat", "dog")[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (height, width, 3), dtype=np.uint8)).save(folder / f"{number}.png")
    return root


def write_vae(folder, seed=0, **options):
    """An `AutoencoderKL` that, like Stable Diffusion's, makes 4 channels at an eighth of the size."""
    from diffusers import AutoencoderKL

    torch.manual_seed(seed)
    network = AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=[4] * 4,
        norm_num_groups=2,
        mid_block_add_attention=False,
        **options,
    )
    network.save_pretrained(folder)
    return network.eval()


def write_ddt_cache(root, size=256, logvar=-30.0):
    """A cache as DDT leaves it: no record, and each mean filled with its image's number plus one."""
    for image in root.glob("*/*.png"):
        entry = root.with_name(f"{root.name}_{size}_latent") / image.parent.name / f"{image.name}.pt"
        entry.parent.mkdir(parents=True, exist_ok=True)
        mean = torch.full((4, size // 8, size // 8), int(image.stem) + 1.0)
        torch.save(dict(mean=mean, logvar=torch.full_like(mean, logvar)), entry)


def generator_config(folder, data=(), **changes):
    """Three steps an epoch on 16×16 images of two classes."""
    if not (folder / "images").exists():
        write_folder(folder / "images", per_class=5)
    datamodule = dict(
        type="GenerativeDataModule",
        train_dataset="PixelFolder",
        train_root=str(folder / "images"),
        train_image_size=16,
        train_batch_size=4,
        num_classes=2,
        eval_batch_size=3,
        eval_max_num_instances=7,
        pred_batch_size=3,
        pred_max_num_instances=7,
    )
    return {
        "custom_imports": dict(imports=[__name__]),
        "model": TINY_DIT,
        "trainer": dict(type="FlowMatchingTrainer", sampler=dict(type="EulerSampler", num_steps=2)),
        "datamodule": {**datamodule, **dict(data)},
        "optim_wrapper": dict(optimizer=dict(type="Adam", lr=0.02)),
        "train_cfg": dict(max_iters=4, val_interval=2),
        "randomness": dict(seed=0),
        "lightning": dict(accelerator=ACCELERATOR),
        "work_dir": str(folder / "work"),
        **changes,
    }
