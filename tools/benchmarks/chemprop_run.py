"""A whole run on ESOL, from the command to the test score, beside chemprop's with its defaults.

    pip install --target ../chemprop chemprop
    python tools/benchmarks/chemprop_run.py --site ../chemprop

Both get the same split, and featurise from scratch. chemprop pins its own RDKit, hence the separate folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from mmtrain.data.splits import RandomSplit
from mmtrain.data.tables import read_table, write_table
from mmtrain.engine.run_folder import RunFolder
from mmtrain.plugins.chem import MoleculeNet


def timed(arguments, **environment):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], env=os.environ | environment, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - start


def run_mmtrain(folder, seed):
    options = [f"randomness.seed={seed}", f"datamodule.split.seed={seed}"]
    command = ["-m", "mmtrain", "train", "mmtrain::chem/esol.py", "--work-dir", folder / "mmtrain"]
    seconds = timed([*command, "--cfg-options", *options], MMTRAIN_CACHE=str(folder))
    return seconds, RunFolder.open(folder / "mmtrain").summary()["test"]["rmse"]


def run_chemprop(folder, seed, site):
    dataset = MoleculeNet("esol")
    parts = dict(zip(("train", "val", "test"), RandomSplit(seed=seed)(dataset), strict=True))
    rows = [(dataset.sample_keys[i], dataset.targets[i, 0], name) for name in parts for i in parts[name]]
    write_table(folder / "esol.csv", ["smiles", "y", "part"], rows)
    command = ["-c", "from chemprop.cli.main import main; main()", "train", "--data-path", folder / "esol.csv"]
    command += ["--target-columns", "y", "--splits-column", "part", "--pytorch-seed", seed]
    seconds = timed([*command, "--output-dir", folder / "chemprop"], PYTHONPATH=str(site.resolve()))
    found = read_table(folder / "chemprop/model_0/test_predictions.csv").numbers("y")
    return seconds, np.sqrt(np.mean((found - dataset.targets[parts["test"], 0]) ** 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--site", type=Path, required=True, help="the folder that chemprop is installed in")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    args = parser.parse_args()
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as folder:
            theirs, their_rmse = run_chemprop(Path(folder), seed, args.site)
            ours, our_rmse = run_mmtrain(Path(folder), seed)
        print(
            f"seed {seed}: mmtrain {ours:.0f} s, test RMSE {our_rmse:.3f}; "
            f"chemprop {theirs:.0f} s, test RMSE {their_rmse:.3f}; {theirs / ours:.1f} times as fast"
        )


if __name__ == "__main__":
    main()
