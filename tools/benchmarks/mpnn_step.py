"""The MPNN's training step, beside the same model on PyG's layers. The target is 6 times as fast.

    python tools/benchmarks/mpnn_step.py

A step is forward, backward and fused Adam, on one thread and on batches that are already collated.
"""

import argparse
import sys
import time
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import torch
from torch.utils.data import DataLoader

from mmtrain.plugins.chem import MPNN, MoleculeNet

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.plugins.chem.pyg_mpnn import PygMPNN


class PygBatch(SimpleNamespace):
    """Holds `edge_attr` ready, so that making it is not charged to PyG."""

    def __init__(self, graph):
        super().__init__(**vars(graph), edge_attr=graph.edge_attr)

    def __len__(self):
        return len(self.molecule_starts)


def timer(model, batches):
    """A function that trains on the batches once, and gives the milliseconds a step."""
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)

    def one_pass():
        start = time.process_time()
        for graph, targets in batches:
            torch.nn.functional.mse_loss(model(graph), targets).backward()
            optimizer.step()
            optimizer.zero_grad()
        return (time.process_time() - start) / len(batches) * 1000

    one_pass()
    return one_pass


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", default=["esol", "lipophilicity"])
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for name in args.data:
        loader = iter(DataLoader(MoleculeNet(name), args.batch_size, shuffle=True))
        start = time.process_time()
        batches = [next(loader) for _ in range(6)]
        loading = (time.process_time() - start) / len(batches) * 1000
        model = MPNN()
        pyg = timer(PygMPNN(model), [(PygBatch(graph), targets) for graph, targets in batches])
        ours = timer(model, batches)
        # In turns, so that a busy spell of the machine slows both.
        fast, slow = map(median, zip(*((ours(), pyg()) for _ in range(args.repeats)), strict=True))
        print(
            f"{name}: {fast:.1f} ms, PyG {slow:.1f} ms, {slow / fast:.1f} times as fast "
            f"(loading a batch: {loading:.1f} ms)"
        )


if __name__ == "__main__":
    main()
