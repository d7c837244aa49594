"""The time that a round on Flower adds over the simulation, and the bytes that it sends.

    python tools/benchmarks/flower_round.py

Two sites run configs/flower/chembl.py on loopback, with one thread each. A round lasts from one checkpoint to
the next. The sites reach the SuperLink through a relay that counts, so headers and polling are included.
"""

import argparse
import os
import socket
import statistics
import threading
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["OMP_NUM_THREADS"] = "1"

import torch

from mmtrain import Config, Runner
from mmtrain.engine.run_folder import RunFolder
from mmtrain.plugins.flower.app import run_options, write_app
from mmtrain.plugins.flower.cluster import CONNECTION, HOST, Cluster

SITES = 2


class Meter:
    """Forwards connections to `port`, and notes the time and size of all that passes each way."""

    def __init__(self, port):
        self.passed = {"to a site": [], "from a site": []}
        listener = socket.create_server((HOST, 0))
        self.port = listener.getsockname()[1]
        threading.Thread(target=self.accept, args=(listener, port), daemon=True).start()

    def accept(self, listener, port):
        while True:
            site, link = listener.accept()[0], socket.create_connection((HOST, port))
            for ends in ((link, site, "to a site"), (site, link, "from a site")):
                ends[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self.forward, args=ends, daemon=True).start()

    def forward(self, source, target, way):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.passed[way].append((time.time(), len(data)))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


def run_on_flower(cfg, home):
    write_app(cfg, home / "app", SITES, run_options(cfg, timeout=600, min_replies=SITES))
    with Cluster(home) as cluster:
        link = cluster.start_link()
        while not cluster.listening(link):
            time.sleep(0.2)
        meter = Meter(cluster.port)
        cluster.port = meter.port  # for the sites; the flwr command has the real one
        for client in range(SITES):
            cluster.start_node(f"client={client}", home / f"{client}.log")
        cluster.start(["flwr", "run", str(home / "app"), CONNECTION, "--stream"], home / "run.log").wait()
    run = RunFolder.latest(Path(cfg.work_dir))
    if run is None or run.summary()["status"] != "finished":
        raise SystemExit((home / "run.log").read_text())
    return meter


def round_ends(work_dir, rounds):
    """The last round is left out, since a validation ends it."""
    return [(work_dir / f"latest/checkpoints/epoch_{n}.ckpt").stat().st_mtime for n in range(1, rounds)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5, help="at least 3; the first and the last are not timed")
    parser.add_argument("--steps", type=int, default=20, help="local steps in a round")
    args = parser.parse_args()
    overrides = [
        *(f"train_cfg.{key}={args.rounds}" for key in ("max_epochs", "val_interval")),
        *(f"federation.local_steps={args.steps}", "federation.holdout=0.0"),
        *("default_hooks.checkpoint.max_keep_ckpts=-1", "default_hooks.logger=None", "lightning.accelerator=cpu"),
    ]
    cfg = Config.fromfile("mmtrain::flower/chembl.py", overrides)
    with TemporaryDirectory() as folder:
        work_dirs = [Path(folder, name) for name in ("simulation", "flower")]
        cfg.work_dir = str(work_dirs[0])
        Runner(cfg).train()
        cfg.work_dir = str(work_dirs[1])
        meter = run_on_flower(cfg, Path(folder))
        ends = [round_ends(work_dir, args.rounds) for work_dir in work_dirs]
        ours, theirs = (torch.load(each / "latest/checkpoints/last.ckpt")["state_dict"] for each in work_dirs)

    simulation, flower = (statistics.mean(b - a for a, b in pairwise(times)) for times in ends)
    print(f"\nA round: {simulation:.2f} s simulated, {flower:.2f} s on Flower ({flower / simulation:.0f} times).")
    print(f"Flower adds {flower - simulation:.1f} s.")
    weights = sum(value.nbytes for value in ours.values())
    for way, passed in meter.passed.items():
        size = sum(size for at, size in passed if ends[1][0] < at <= ends[1][-1]) / (args.rounds - 2) / SITES
        print(f"Bytes a round {way}: {size:,.0f} ({size / weights:.2f} times the weights' {weights:,})")
    print(f"Largest difference in the final weights: {max((ours[k] - theirs[k]).abs().max() for k in ours):g}")


if __name__ == "__main__":
    main()
