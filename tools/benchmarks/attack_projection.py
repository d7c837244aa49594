"""The time of `project_features`, beside that of a whole attack step and of qpth.

    pip install --no-deps qpth
    python tools/benchmarks/attack_projection.py

The features are those that an attack on timm's resnet18 really meets, from its first step to its last.
"""

import argparse
import sys
import time
import types
from statistics import fmean

import torch

from mmtrain import Config
from mmtrain.data.collate import stack_collate
from mmtrain.plugins.attack import QuadraticLoss, project_features
from mmtrain.registry import DATASETS, MODELS

MARGIN = 0.2


class TimedLoss(QuadraticLoss):
    """Keeps the time and the arguments of every projection."""

    def __init__(self):
        super().__init__(MARGIN)
        self.calls = []

    def project(self, outputs, attack_targets):
        start = time.perf_counter()
        result = super().project(outputs, attack_targets)
        self.calls.append((start, time.perf_counter() - start, outputs, attack_targets))
        return result


def constraints(weight, bias, targets):
    """G and h of G·z ≤ h for one sample, with no all-zero row."""
    order = targets.tolist()
    others = [index for index in range(len(weight)) if index not in order]
    upper, lower = order[:-1] + order[-1:] * len(others), order[1:] + others
    return weight[lower] - weight[upper], bias[upper] - bias[lower] - MARGIN


def against_qpth(outputs, targets):
    """Our seconds, qpth's, and the largest difference between the two answers."""
    sys.modules.setdefault("cvxpy", types.ModuleType("cvxpy"))  # imported by qpth, for a solver not used here
    from qpth.qp import QPFunction

    features, weight, bias = (part.detach().double() for part in outputs[1:4])
    g, h = map(torch.stack, zip(*(constraints(weight, bias, row) for row in targets), strict=True))
    identity, none = torch.eye(features.shape[1]).double(), torch.empty(0).double()
    start = time.perf_counter()
    theirs = QPFunction(verbose=-1, check_Q_spd=False)(identity, -features, g, h, none, none)
    middle = time.perf_counter()
    for _ in range(5):
        ours, _ = project_features(features, weight, bias, targets, MARGIN)
    return (time.perf_counter() - middle) / 5, middle - start, float((ours - theirs).abs().max())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--k", type=int, nargs="+", default=[1, 5, 10, 20])
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    cfg = Config.fromfile("mmtrain::attack/quadattack_resnet18.py")
    size = cfg.test_dataloader.batch_size
    attack = MODELS.build({**cfg.model, "steps": args.steps, "rounds": 1})
    dataset = DATASETS.build({**cfg.test_dataloader.dataset, "k": max(args.k)})
    images, labels, targets, _ = stack_collate([dataset[index] for index in range(size)])

    print(f"{size} images a batch, {args.steps} steps, {torch.get_num_threads()} threads\n")
    print("| K | step, ms | projection, ms | share | qpth, ms | times faster | largest difference |")
    print("|---|---|---|---|---|---|---|")
    for k in args.k:
        attack.loss = TimedLoss()
        attack(images, targets[:, :k], labels)
        calls = attack.loss.calls[: args.steps]
        step = (calls[-1][0] - calls[0][0]) / (args.steps - 1)
        projection = fmean(call[1] for call in calls)
        ours, theirs, gaps = zip(*(against_qpth(*call[2:]) for call in (calls[0], calls[-1])), strict=True)
        print(
            f"| {k} | {1e3 * step:.0f} | {1e3 * projection:.1f} | {projection / step:.1%} "
            f"| {1e3 * fmean(theirs):.0f} | {sum(theirs) / sum(ours):.0f} | {max(gaps):.0e} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
