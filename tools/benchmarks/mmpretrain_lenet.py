"""Train mmpretrain's LeNet config on Fashion-MNIST files, with mmengine's Runner and with ours.

    python tools/benchmarks/mmpretrain_lenet.py FOLDER_WITH_THE_FOUR_GZ_FILES

mmpretrain_configs.py says how to install mmpretrain. The config is the one it ships, and both runners get
the same overrides: one epoch, a seed, and no workers.
"""

import argparse
import gzip
import os
import tempfile
import time
from pathlib import Path

import mmengine
import mmengine.runner
import torch

from mmtrain import Config, Runner

CONFIG = "mmpretrain::lenet/lenet5_mnist.py"
OVERRIDES = {"train_cfg.max_epochs": 1, "randomness.seed": 0, "log_level": "WARNING"} | {
    f"{stage}_dataloader.num_workers": 0 for stage in ("train", "val", "test")
}


def theirs(path: str) -> tuple[float, dict[str, torch.Tensor]]:
    cfg = mmengine.Config.fromfile(path)
    cfg.merge_from_dict({**OVERRIDES, "work_dir": "theirs"})
    runner = mmengine.runner.Runner.from_cfg(cfg)
    weights = runner.train().state_dict()
    return runner.test()["accuracy/top1"], weights


def ours(path: str) -> tuple[float, dict[str, torch.Tensor]]:
    cfg = Config.fromfile(path)
    cfg.merge_from_dict(OVERRIDES)
    runner = Runner.from_cfg(cfg)
    return runner.train()["test"]["accuracy/top1"], runner.module.model.state_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="such as /usr/share/datasets/fashion-mnist")
    files = list(parser.parse_args().folder.resolve().glob("*-ubyte.gz"))
    if len(files) != 4:
        parser.error("the folder must hold the four *-ubyte.gz files")
    path = Config.fromfile(CONFIG).filename
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        # Where the config looks for MNIST, whose format this is.
        Path("data/mnist").mkdir(parents=True)
        for file in files:
            Path("data/mnist", file.stem).write_bytes(gzip.decompress(file.read_bytes()))
        results = {}
        for name, train in (("mmtrain", ours), ("mmengine", theirs)):
            start = time.process_time()
            results[name] = (*train(path), time.process_time() - start)
    for name, (accuracy, _, seconds) in results.items():
        print(f"{name:9} test accuracy {accuracy:.2f}%, {seconds:.0f} s of CPU time")
    first, second = (weights for _, weights, _ in results.values())
    print(f"Largest difference of a weight: {max((first[k] - second[k]).abs().max().item() for k in second):g}")


if __name__ == "__main__":
    main()
