"""The test accuracy and the time of configs/vision/fashion_mnist.py. The target is 0.90.

python tools/benchmarks/fashion_mnist.py
"""

import argparse
import logging
import tempfile
import time
from statistics import fmean

from mmtrain import Config, Runner
from mmtrain.console import logger


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    logger.setLevel(logging.WARNING)
    accuracies = []
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as folder:
            cfg = Config.fromfile("mmtrain::vision/fashion_mnist.py", [f"randomness.seed={seed}"])
            cfg.work_dir = folder
            wall, cpu = time.perf_counter(), time.process_time()
            accuracies.append(Runner.from_cfg(cfg).train()["test"]["accuracy"])
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"seed {seed}: test accuracy {accuracies[-1]:.4f} in {wall:.0f} s ({cpu:.0f} s of CPU)")
    print(f"mean: {fmean(accuracies):.4f}")


if __name__ == "__main__":
    main()
