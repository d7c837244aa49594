"""Test scores of configs/chem/, beside a random forest on Morgan fingerprints on the same splits.

    python tools/benchmarks/molecule_quality.py [--data esol freesolv ...] [--seeds 0 1 2]

A seed sets both the split and the weights. The targets: ESOL's RMSE is at most 0.66, ChEMBL's R² is at least
0.5, and the network beats the forest on ESOL, FreeSolv and Lipophilicity.
"""

import argparse
import logging
import tempfile
import time

import numpy as np
from rdkit import Chem
from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import r2_score, roc_auc_score, root_mean_squared_error

from mmtrain import Config, Runner
from mmtrain.console import logger
from mmtrain.registry import DATASETS, SPLITS


def forest_scores(cfg, seed):
    """Counted fingerprints of radius 2, and a forest for each task."""
    dataset = DATASETS.build(cfg.datamodule.dataset)
    train, _, test = map(np.array, SPLITS.build(cfg.datamodule.split)(dataset))
    morgan = GetMorganGenerator(radius=2, fpSize=2048)
    x = np.array([morgan.GetCountFingerprintAsNumPy(Chem.MolFromSmiles(key)) for key in dataset.sample_keys])
    if cfg.trainer.loss.type == "MSELoss":
        y = dataset.targets[:, 0]
        forest = RandomForestRegressor(max_features=0.3, random_state=seed).fit(x[train], y[train])
        found = forest.predict(x[test])
        return {"rmse": root_mean_squared_error(y[test], found), "r2": r2_score(y[test], found)}
    areas = []
    for y in dataset.targets.T:
        known, asked = (rows[~np.isnan(y[rows])] for rows in (train, test))
        if len(set(y[asked])) == 2:
            forest = RandomForestClassifier(random_state=seed).fit(x[known], y[known])
            areas.append(roc_auc_score(y[asked], forest.predict_proba(x[asked])[:, 1]))
    return {"roc_auc": np.mean(areas)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", default=["chembl", "esol", "freesolv", "lipophilicity"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    logger.setLevel(logging.ERROR)
    for name in args.data:
        network, forest, seconds = [], [], []
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as folder:
                overrides = [f"randomness.seed={seed}", f"datamodule.split.seed={seed}"]
                cfg = Config.fromfile(f"mmtrain::chem/{name}.py", overrides)
                cfg.work_dir = folder
                start = time.process_time()
                network.append(Runner.from_cfg(cfg).train()["test"])
                seconds.append(time.process_time() - start)
            forest.append(forest_scores(cfg, seed))
        for metric in forest[0]:
            ours, theirs = ([scores[metric] for scores in runs] for runs in (network, forest))
            print(
                f"{name} {metric}: MPNN {np.mean(ours):.3f} {np.round(ours, 3)}, "
                f"forest {np.mean(theirs):.3f} {np.round(theirs, 3)}; {np.mean(seconds):.0f} s of CPU a run",
                flush=True,
            )


if __name__ == "__main__":
    main()
