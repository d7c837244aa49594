"""Runs configs/attack/quadattack_resnet18.py, and checks its claims on the PNG files that it saves.

    python tools/benchmarks/attack_resnet18.py [key=value ...]

The targets are an asr_uint8 of at least 0.9 with a mean L2 of at most 3, in six minutes on two cores.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torchvision.transforms import functional

CONFIG = "mmtrain::attack/quadattack_resnet18.py"


def files_that_succeed(results):
    """Counted with timm and Pillow alone."""
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    mean, std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    successes = []
    for record in results.glob("*.npz"):
        for seed, targets in enumerate(np.load(record)["targets"].tolist()):
            image = functional.to_tensor(Image.open(results / f"{record.stem}_{seed}.png"))
            with torch.no_grad():
                logits = model(functional.normalize(image, mean, std)[None])[0]
            successes.append(logits.topk(len(targets)).indices.tolist() == targets)
    return sum(successes), len(successes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--work-dir", help="keep the run here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.work_dir or scratch
        options = ["--work-dir", folder, "--cfg-options", "trainer.save_results=True", *args.overrides]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "mmtrain", "test", CONFIG, *options], check=True)
        seconds = time.perf_counter() - start
        run = Path(folder) / "latest"
        result = json.loads((run / "summary.json").read_text())["test"]
        print({name: result[name] for name in ("asr", "asr_uint8", "l1", "l2", "linf")})
        print(f"{seconds:.0f} s, start-up included")
        print("{} of {} saved images succeed on the CPU".format(*files_that_succeed(run / "results")))


if __name__ == "__main__":
    main()
