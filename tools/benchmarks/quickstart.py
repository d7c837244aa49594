"""The quickstart as a new user runs it, with an empty cache: its wall time and its test R².

python tools/benchmarks/quickstart.py [--seeds 0 1 2] [--work-dir DIR]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

from mmtrain.engine.run_folder import RunFolder


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--work-dir", default="work_dirs/quickstart")
    args = parser.parse_args()
    for seed in args.seeds:
        command = [sys.executable, "-m", "mmtrain", "train", "mmtrain::quickstart.py", "--work-dir", args.work_dir]
        with tempfile.TemporaryDirectory() as cache:
            start = time.perf_counter()
            environment = dict(os.environ, MMTRAIN_CACHE=cache)
            subprocess.run([*command, "--cfg-options", f"randomness.seed={seed}"], env=environment, check=True)
            seconds = time.perf_counter() - start
        r2 = RunFolder.open(args.work_dir).summary()["test"]["r2"]
        print(f"seed {seed}: {seconds:.0f} s (target: about 60), test R² {r2:.3f} (target: at least 0.5)")


if __name__ == "__main__":
    main()
