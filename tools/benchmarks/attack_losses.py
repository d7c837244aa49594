"""The three attack losses at K = 1, 5, 10 and 20, with c tuned for each image by the same search.

    python tools/benchmarks/attack_losses.py --device cuda --jobs 12
    python tools/benchmarks/attack_losses.py --seeds 0 --bf16 --jobs 2

The classifier and photos are those of configs/attack/quadattack_resnet18.py. The defaults are the authors'
largest budget, with two target seeds. The second line takes under an hour on two cores that have bfloat16.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import torch

from mmtrain import Config
from mmtrain.data.collate import stack_collate
from mmtrain.plugins.attack import AttackMetrics
from mmtrain.registry import DATASETS, MODELS

CONFIG = "mmtrain::attack/quadattack_resnet18.py"
LOSSES = ("QuadraticLoss", "TopKCWLoss", "DistillationLoss")


def load(k, seeds, photos=None):
    """Images, labels and targets, with a copy of each photo for each seed."""
    cfg = Config.fromfile(CONFIG).test_dataloader.dataset
    dataset = DATASETS.build({**cfg, "k": k, "seed": seeds, "max_samples": photos})
    images, labels, targets, _ = stack_collate([dataset[index] for index in range(len(dataset))])
    return (
        images.repeat_interleave(len(seeds), 0),
        labels.repeat_interleave(len(seeds)),
        targets.flatten(0, 1),
    )


def measure(batch, device, bf16, k, settings):
    images, labels, targets = (part.to(device) for part in batch)
    attack = MODELS.build({**Config.fromfile(CONFIG).model, **settings}).to(device)
    with torch.autocast(images.device.type, torch.bfloat16, enabled=bf16):
        outputs, perturbations = attack(images, targets[:, :k], labels)
    metric = AttackMetrics()
    metric.update(outputs, targets[:, :k], labels, perturbations)
    return metric.compute()


def run_all(work, jobs, *arguments):
    """Several jobs keep a GPU busy while the projection runs on the CPU."""
    if jobs == 1:
        yield from map(work, *arguments)
        return
    threads = max(1, torch.get_num_threads() // jobs)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(jobs, context, torch.set_num_threads, (threads,)) as pool:
        yield from pool.map(work, *arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--k", type=int, nargs="+", default=[1, 5, 10, 20])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--photos", type=int, help="by default, all that the classifier gets right")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--bf16", action="store_true", help="mixed precision")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    batch = load(max(args.k), args.seeds, args.photos)
    budget = dict(steps=args.steps, rounds=args.rounds, lr=0.0022, c_range=(0, 20), widen=10, uint8=False)
    cells = list(product(args.k, LOSSES))
    settings = [dict(budget, loss=dict(type=loss)) for _, loss in cells]
    work = partial(measure, batch, args.device, args.bf16)
    results = run_all(work, args.jobs, [k for k, _ in cells], settings)

    print(f"{len(batch[0])} attacks a row, {args.rounds} rounds of {args.steps} steps\n")
    print("| K | loss | `asr` | `l1` | `l2` | `linf` | `asr_uint8` |\n|---|---|---|---|---|---|---|")
    for (k, loss), result in zip(cells, results, strict=True):
        figures = "{asr:.2f} | {l1:.0f} | {l2:.2f} | {linf:.3f} | {asr_uint8:.2f}".format(**result)
        print(f"| {k} | `{loss}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
