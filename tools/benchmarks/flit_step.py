"""A FLIT and a FLIT+ step, beside the same methods done as FederatedScope does them.

    python tools/benchmarks/flit_step.py [--data esol lipophilicity] [--steps 20]

Ours is a whole run's round, divided by its steps: loading, the copy of the global model, fresh optimizers,
aggregation and records are all counted. The peer is bare steps on batches that are already collated.
"""

import argparse
import statistics
import sys
import tempfile
import time
from copy import deepcopy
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


@HOOKS.register_module()
class RoundTimer(Callback):
    starts: list[float] = []  # noqa: RUF012

    def on_train_epoch_start(self, *args):
        self.starts.append(time.process_time())

    on_train_end = on_train_epoch_start


def our_step(data, trainer, steps, rounds):
    RoundTimer.starts.clear()
    with tempfile.TemporaryDirectory() as work_dir:
        cfg = dict(
            model=dict(type="MPNN"),
            trainer=dict(type=trainer, loss=dict(type="MSELoss"), plain_rounds=0),
            train_dataloader=dict(dataset=dict(type="MoleculeNet", name=data), batch_size=BATCH_SIZE, drop_last=True),
            optim_wrapper=dict(optimizer=dict(type="Adam", lr=1e-4, fused=True), clip_grad=dict(max_norm=1.0)),
            federation=dict(partition=dict(type="IIDPartition", num_clients=CLIENTS), local_steps=steps),
            train_cfg=dict(max_epochs=rounds),
            custom_hooks=[dict(type="RoundTimer")],
            lightning=dict(accelerator="cpu"),
            randomness=dict(seed=0),
            work_dir=work_dir,
        )
        Runner.from_cfg(Config(cfg)).train()
    return statistics.median(torch.tensor(RoundTimer.starts).diff().tolist()) / (CLIENTS * steps)


def vat_on_a_copy(model, graph):
    model = deepcopy(model)
    clean = model(graph)
    probe = F.normalize(torch.rand_like(graph.x) - 0.5).requires_grad_()
    distance = F.mse_loss(model(graph.replace(x=graph.x + 1e-3 * probe)), clean)
    (direction,) = torch.autograd.grad(distance, probe, retain_graph=True)
    return (model(graph.replace(x=graph.x + 2.5 * F.normalize(direction))) - clean).square()


def peer_step(data, with_vat, steps):
    torch.manual_seed(0)
    model = PygMPNN(MPNN())
    global_model = deepcopy(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    method = FLITPlusLoss() if with_vat else FLITLoss()
    loader = DataLoader(MoleculeNet(data), BATCH_SIZE, shuffle=True, drop_last=True)
    times = []
    for _, (graph, targets) in zip(range(steps + 1), loader, strict=False):
        start = time.process_time()
        terms = {}
        if with_vat:
            terms = dict(vat=vat_on_a_copy(model, graph), global_vat=vat_on_a_copy(global_model, graph))
        loss = method((model(graph) - targets).square(), global_loss=(global_model(graph) - targets).square(), **terms)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        times.append(time.process_time() - start)
    return statistics.median(times[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", default=["esol"])
    parser.add_argument("--steps", type=int, default=20, help="local steps a round; the paper takes 333")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-steps", type=int, default=5)
    args = parser.parse_args()
    torch.set_num_threads(1)
    logger.setLevel("WARNING")
    print(f"CPU time of a step on one thread, batch {BATCH_SIZE}, {args.steps} local steps a round")
    for data in args.data:
        for trainer, target in (("FLITTrainer", 7), ("FLITPlusTrainer", 10)):
            ours = our_step(data, trainer, args.steps, args.rounds)
            peer = peer_step(data, trainer == "FLITPlusTrainer", args.peer_steps)
            print(
                f"{data:14} {trainer:16} ours {ours * 1e3:6.1f} ms   peer {peer * 1e3:7.1f} ms   "
                f"{peer / ours:5.1f} times faster (target {target})"
            )


if __name__ == "__main__":
    main()
