"""Kills runs at random moments, resumes them, and compares each with a run that was left alone.

The run has dropout, batch norm, augmentation, a loader worker, accumulation across epochs, EMA, and OneCycle
and plateau schedules. It saves every third step, so that many kills land in a save. The cases take turns at
SIGTERM and SIGKILL, and at one and two ranks. Each rank is a process of its own, forked from this one to save
the imports, and given torchrun's environment. The signal goes to the ranks and their workers.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import socket
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
sys.path.insert(0, str(Path(__file__).parents[2]))

import matplotlib.backends.backend_agg
import matplotlib.figure  # noqa: F401
import torch._dynamo  # noqa: F401

from mmtrain import Runner
from mmtrain.cli import main as mmtrain
from tests.toy import assert_same_run, hard_config, write_config


def config_in(folder: Path) -> dict:
    return hard_config(
        folder,
        train_dataloader=dict(
            dataset=dict(type="ToyData", size=54, jitter=0.1),
            batch_size=4,
            num_workers=1,
            persistent_workers=True,
        ),
        param_scheduler=[
            dict(type="OneCycleLR", eta_max=0.1, by_epoch=False),
            dict(type="ReduceOnPlateauLR", monitor="rmse", patience=0, threshold=0.9),
        ],
        default_hooks=dict(logger=dict(interval=4), checkpoint=dict(interval=3, by_epoch=False, save_best="rmse")),
    )


def start(folder: Path, ranks: int) -> list[int]:
    folder.mkdir(exist_ok=True)
    config = write_config(folder, config_in(folder))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    processes = []
    for rank in range(ranks):
        if pid := os.fork():
            processes.append(pid)
            continue
        status = 1
        try:
            os.setsid()
            log = os.open(folder / f"rank{rank}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            os.dup2(log, 1)
            os.dup2(log, 2)
            if ranks > 1:
                numbers = dict(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=ranks, LOCAL_WORLD_SIZE=ranks, GROUP_RANK=0)
                numbers.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=port, TORCHELASTIC_RUN_ID=port)
                os.environ.update({name: str(value) for name, value in numbers.items()}, GLOO_SOCKET_IFNAME="lo")
            status = mmtrain(["train", config, "--resume"])
        except Exception:  # noqa: BLE001 - the child must never return into the parent's code
            traceback.print_exc()
        finally:
            os._exit(status)
    return processes


def send(processes: list[int], signum: int) -> None:
    for pid in processes:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signum)


def wait(processes: list[int], timeout: float = 300) -> list[int]:
    """The exit statuses. A hang is an error."""
    statuses: dict[int, int] = {}
    deadline = time.monotonic() + timeout
    while len(statuses) < len(processes) and time.monotonic() < deadline:
        time.sleep(0.01)
        for pid in set(processes) - set(statuses):
            if (found := os.waitpid(pid, os.WNOHANG))[0]:
                statuses[pid] = os.waitstatus_to_exitcode(found[1])
    if len(statuses) < len(processes):
        send([pid for pid in processes if pid not in statuses], signal.SIGKILL)
        raise TimeoutError("A run hung.")
    return [statuses[pid] for pid in processes]


def wait_for(folder: Path, name: str) -> float:
    """The time at which this file of the run appears."""
    deadline = time.monotonic() + 300
    while not (folder / "latest" / name).exists():
        if time.monotonic() > deadline:
            raise TimeoutError((folder / "rank0.log").read_text())
        time.sleep(0.002)
    return time.monotonic()


def kill_once(folder: Path, ranks: int, signum: int, draw: random.Random) -> str:
    """Stop a run a random time after a random checkpoint, or after its start. Says where that was."""
    processes = start(folder, ranks)
    step = draw.randrange(0, 42 // ranks - 3, 3)
    wait_for(folder, f"checkpoints/iter_{step}.ckpt" if step else "summary.json")
    time.sleep(draw.uniform(0, 0.04))
    send(processes, signum)
    statuses = wait(processes)
    if set(statuses) - {0, 143 if signum == signal.SIGTERM else -signal.SIGKILL}:
        raise RuntimeError(f"{signal.Signals(signum).name} gave the statuses {statuses}")
    if json.loads((folder / "latest/summary.json").read_text())["status"] == "finished":
        return "had finished"
    return "in a save" if list((folder / "latest/checkpoints").glob(".*.partial")) else "in training"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    draw = random.Random(args.seed)
    outcomes: Counter[tuple[int, str, str]] = Counter()
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        Runner.from_cfg(config_in(root)).mistakes("train")  # loads what each run would import
        for ranks in (1, 2):
            wait(start(root / f"alone{ranks}", ranks))
        for run in range(args.runs):
            ranks, signum = 1 + run // 2 % 2, (signal.SIGTERM, signal.SIGKILL)[run % 2]
            folder = root / str(run)
            try:
                place = kill_once(folder, ranks, signum, draw)
                if any(statuses := wait(start(folder, ranks))):
                    raise RuntimeError(f"The resume gave the statuses {statuses}")
                assert_same_run(root / f"alone{ranks}", folder)
            except (AssertionError, OSError, RuntimeError) as error:
                place = "FAILED"
                print(f"Run {run}: {error!r}\n{(folder / 'rank0.log').read_text()[-3000:]}")
            outcomes[ranks, signum.name, place] += 1
    for (ranks, name, place), count in sorted(outcomes.items()):
        print(f"{ranks} rank(s)  {name}  {place:13} {count:3}")
    exact = sum(count for (*_, place), count in outcomes.items() if place != "FAILED")
    print(f"{exact} of {args.runs} runs resumed exactly")
    return int(exact < args.runs)


if __name__ == "__main__":
    sys.exit(main())
