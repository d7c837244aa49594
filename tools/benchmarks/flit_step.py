"""A FLIT and a FLIT+ step, beside the same methods done as FederatedScope does them.

    python tools/benchmarks/flit_step.py [--data esol lipophilicity] [--steps 20]

Ours is a whole run's round, divided by its steps: loading, the copy of the global model, fresh optimizers,
aggregation and records are all counted. The peer is bare steps on batches that are already collated.
It takes them between our rounds, so that both meet the machine in the same state.
"""

import argparse
import statistics
import sys
import tempfile
import time
from copy import deepcopy
from itertools import cycle, islice
from pathlib import Path

import torch
import torch.nn.functional as F
from lightning.pytorch import Callback
from torch.utils.data import DataLoader

from mmtrain import Config, Runner
from mmtrain.console import logger
from mmtrain.plugins.chem import MPNN, MoleculeNet
from mmtrain.plugins.flit import FLITLoss, FLITPlusLoss
from mmtrain.registry import HOOKS

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.plugins.chem.pyg_mpnn import PygMPNN

BATCH_SIZE, CLIENTS = 64, 4


def vat_on_a_copy(model, graph):
    model = deepcopy(model)
    clean = model(graph)
    probe = F.normalize(torch.rand_like(graph.x) - 0.5).requires_grad_()
    distance = F.mse_loss(model(graph.replace(x=graph.x + 1e-3 * probe)), clean)
    (direction,) = torch.autograd.grad(distance, probe, retain_graph=True)
    return (model(graph.replace(x=graph.x + 2.5 * F.normalize(direction))) - clean).square()


def peer_step_times(data, with_vat):
    """Takes a step each time that it is asked, and yields its CPU time."""
    model = PygMPNN(MPNN())
    global_model = deepcopy(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    method = FLITPlusLoss() if with_vat else FLITLoss()
    for graph, targets in cycle(DataLoader(MoleculeNet(data), BATCH_SIZE, shuffle=True, drop_last=True)):
        start = time.process_time()
        terms = {}
        if with_vat:
            terms = dict(vat=vat_on_a_copy(model, graph), global_vat=vat_on_a_copy(global_model, graph))
        loss = method((model(graph) - targets).square(), global_loss=(global_model(graph) - targets).square(), **terms)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        yield time.process_time() - start


@HOOKS.register_module()
class TakeTurns(Callback):
    """Times each round, with its checkpoint, and then some of the peer's steps."""

    def __init__(self, data, with_vat, peer_steps):
        self.peer, self.peer_steps = peer_step_times(data, with_vat), peer_steps
        self.rounds, self.peers, self.start = [], [], None

    def on_train_epoch_start(self, *args):
        if self.start is not None:
            self.rounds.append(time.process_time() - self.start)
            next(self.peer)  # it warms the caches
            self.peers.append(statistics.mean(islice(self.peer, self.peer_steps)))
        self.start = time.process_time()

    on_train_end = on_train_epoch_start


def measure(data, trainer, args):
    """The time of our step and of the peer's, for each round."""
    with tempfile.TemporaryDirectory() as work_dir:
        cfg = dict(
            model=dict(type="MPNN"),
            trainer=dict(type=trainer, loss=dict(type="MSELoss"), plain_rounds=0),
            train_dataloader=dict(dataset=dict(type="MoleculeNet", name=data), batch_size=BATCH_SIZE, drop_last=True),
            optim_wrapper=dict(optimizer=dict(type="Adam", lr=1e-4, fused=True), clip_grad=dict(max_norm=1.0)),
            federation=dict(partition=dict(type="IIDPartition", num_clients=CLIENTS), local_steps=args.steps),
            train_cfg=dict(max_epochs=args.rounds),
            custom_hooks=[dict(type="TakeTurns", data=data, with_vat="Plus" in trainer, peer_steps=args.peer_steps)],
            lightning=dict(accelerator="cpu"),
            randomness=dict(seed=0),
            work_dir=work_dir,
        )
        runner = Runner.from_cfg(Config(cfg))
        runner.train()
    turns = next(hook for hook in runner.trainer.callbacks if isinstance(hook, TakeTurns))
    return [seconds / (CLIENTS * args.steps) for seconds in turns.rounds], turns.peers


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", default=["esol"])
    parser.add_argument("--steps", type=int, default=20, help="local steps a round; the paper takes 333")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--peer-steps", type=int, default=5)
    args = parser.parse_args()
    torch.set_num_threads(1)
    logger.setLevel("WARNING")
    print(f"CPU time of a step on one thread, batch {BATCH_SIZE}, {args.steps} local steps a round")
    for data in args.data:
        for trainer, target in (("FLITTrainer", 7), ("FLITPlusTrainer", 10)):
            ours, peer = measure(data, trainer, args)
            ratios = [theirs / mine for mine, theirs in zip(ours, peer, strict=True)]
            print(
                f"{data:14} {trainer:16} ours {statistics.median(ours) * 1e3:6.1f} ms   "
                f"peer {statistics.median(peer) * 1e3:7.1f} ms   {statistics.median(ratios):5.1f} times faster "
                f"({min(ratios):.1f} to {max(ratios):.1f} by round; target {target})"
            )


if __name__ == "__main__":
    main()
