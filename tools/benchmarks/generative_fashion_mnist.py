"""How good the samples of configs/generative/fashion_mnist.py are. The target is an agreement of 0.80.

    python tools/benchmarks/generative_fashion_mnist.py --work-dir /tmp/fashion

It trains the generator and a classifier (configs/vision/fashion_mnist.py), unless checkpoints are given.
Agreement is the share of images to which the classifier gives the class asked for. Distances are in the
classifier's features, from as many training images as there are samples.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from mmtrain import Config, Runner
from mmtrain.engine.stored import load_trainer
from mmtrain.plugins.generative import FrechetDistance
from mmtrain.plugins.generative.pixels import to_uint8
from mmtrain.plugins.vision import FashionMNIST


def train(config, work_dir, overrides=()):
    cfg = Config.fromfile(f"mmtrain::{config}", overrides)
    cfg.work_dir = str(work_dir)
    wall, cpu = time.perf_counter(), time.process_time()
    summary = Runner.from_cfg(cfg).train()
    print(f"{config}: {time.perf_counter() - wall:.0f} s, of which {time.process_time() - cpu:.0f} s of CPU")
    return work_dir / "latest" / summary["checkpoint"]


def balanced(dataset, count):
    """The first images of each class, with the classes taking turns as they do in samples."""
    rows = np.stack([np.flatnonzero(dataset.targets == label)[: count // 10] for label in range(10)], axis=1)
    return torch.from_numpy(dataset.images[rows.flatten()])[:, None]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--generator", type=Path, help="a checkpoint to use instead of training one")
    parser.add_argument("--classifier", type=Path, help="likewise")
    parser.add_argument("--count", type=int, default=2000, help="images in each set; a multiple of 10")
    parser.add_argument("--cfg-options", nargs="+", default=[], help="for the generator")
    args = parser.parse_args()
    classifier = args.classifier or train("vision/fashion_mnist.py", args.work_dir / "classifier")
    generator = args.generator or train("generative/fashion_mnist.py", args.work_dir / "generator", args.cfg_options)

    asked = [*args.cfg_options, f"datamodule.pred_max_num_instances={args.count}", "trainer.sampler.guidance=1"]
    reference = balanced(FashionMNIST(train=True), args.count)
    sets = {
        "samples, no guidance": Runner.from_checkpoint(generator, asked).predict(),
        "held-out real images": balanced(FashionMNIST(train=False), args.count),
        "noise": to_uint8(torch.randn(reference.shape, generator=torch.Generator().manual_seed(0))),
    }
    judge = load_trainer(classifier).model.requires_grad_(False)
    print(f"{'':24}agreement  Fréchet distance")
    for name, images in sets.items():
        agreement = (judge(images / 255).argmax(1) == torch.arange(len(images)) % 10).float().mean()
        distance = FrechetDistance(classifier)
        distance.update(reference, real=True)
        distance.update(images, real=False)
        print(f"{name:24}{agreement:9.3f}  {distance.compute():16.2f}")


if __name__ == "__main__":
    main()
