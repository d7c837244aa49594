"""How a federation scales: memory with the number of clients, and time with the number of ranks.

python tools/benchmarks/federation_scale.py memory
python tools/benchmarks/federation_scale.py ranks
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import torch
from lightning.pytorch import Callback
from torch.utils.data import TensorDataset

from mmtrain import Config
from mmtrain.engine.run_folder import RunFolder
from mmtrain.registry import DATASETS, HOOKS, MODELS

WIDTH = 512


@DATASETS.register_module()
def RandomRows():
    return TensorDataset(torch.randn(4000, WIDTH), torch.randn(4000, WIDTH))


@MODELS.register_module()
def OneMegabyte():
    return torch.nn.Linear(WIDTH, WIDTH)


@HOOKS.register_module()
class Meter(Callback):
    def __init__(self):
        self.starts = []

    def on_train_epoch_start(self, *args):
        self.starts.append(time.perf_counter())

    def on_train_end(self, trainer, module):
        rounds = [end - start for start, end in pairwise([*self.starts, time.perf_counter()])]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        if trainer.is_global_zero:
            (module.run_dir / "meter.json").write_text(json.dumps(dict(rounds=rounds, peak_mb=peak)))


def measure(rounds, devices=1, **cfg):
    """Train in fresh processes of one thread each. Returns what `Meter` saw, and the last weights."""
    with tempfile.TemporaryDirectory() as folder:
        cfg |= dict(
            trainer=dict(type="SupervisedTrainer", loss=dict(type="MSELoss")),
            optim_wrapper=dict(optimizer=dict(type="Adam", lr=1e-3, fused=True)),
            train_cfg=dict(max_epochs=rounds),
            custom_imports=dict(imports=[Path(__file__).stem]),
            custom_hooks=[dict(type="Meter")],
            lightning=dict(accelerator="cpu", devices=devices),
            randomness=dict(seed=0),
            work_dir=folder,
        )
        path = Path(folder, "scale.py")
        path.write_text(Config(cfg).to_source())
        environment = dict(os.environ, OMP_NUM_THREADS="1", PYTHONPATH=str(Path(__file__).resolve().parent))
        command = [sys.executable, "-m", "mmtrain", "train", str(path)]
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        run = RunFolder.open(folder)
        weights = torch.load(run.checkpoints / "last.ckpt", weights_only=True)["state_dict"]
        return json.loads((run.path / "meter.json").read_text()), weights


def memory(aggregators):
    print("Peak resident memory in MB, for a model of 1 MB and one round of all clients")
    for aggregator in aggregators:
        for clients in (10, 100, 1000):
            partition = dict(type="IIDPartition", num_clients=clients)
            meter, _ = measure(
                rounds=1,
                model=dict(type="OneMegabyte"),
                train_dataloader=dict(dataset=dict(type="RandomRows"), batch_size=4),
                federation=dict(partition=partition, local_steps=1, aggregator=dict(type=aggregator)),
            )
            print(f"{aggregator:10} {clients:5} clients {meter['peak_mb']:6.0f}", flush=True)


def ranks():
    print("Median time of a round: ESOL, four equal clients, 20 steps of 64 each, one thread a rank")
    seconds, weights = [], []
    for devices in (1, 2):
        meter, last = measure(
            rounds=9,
            devices=devices,
            model=dict(type="MPNN"),
            train_dataloader=dict(dataset=dict(type="MoleculeNet", name="esol"), batch_size=64, drop_last=True),
            federation=dict(partition=dict(type="IIDPartition", num_clients=4), local_steps=20),
        )
        seconds.append(statistics.median(meter["rounds"]))
        weights.append(last)
        print(f"{devices} rank(s) {seconds[-1]:.3f} s", flush=True)
    same = all(torch.equal(value, weights[1][name]) for name, value in weights[0].items())
    print(f"{seconds[0] / seconds[1]:.2f} times faster (target 1.6); the same bits: {same}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["memory", "ranks"])
    parser.add_argument("--aggregators", nargs="+", default=["FedAvg", "FedAdam"])
    args = parser.parse_args()
    memory(args.aggregators) if args.what == "memory" else ranks()
