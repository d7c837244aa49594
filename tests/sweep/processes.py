"""Waiting for processes, and a job for the pool: `python -m tests.sweep.processes ACTION FOLDER`."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def is_alive(pid):
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (ProcessLookupError, FileNotFoundError):
        return False


def note(path, content):
    path.with_suffix(".part").write_text(json.dumps(content))
    path.with_suffix(".part").rename(path)


def job(action, folder):
    if action == "describe":
        names = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")
        print(json.dumps([os.getpid(), hasattr(json, "mark"), sys.orig_argv[1:], *map(os.environ.get, names)]))
        json.mark = True
    elif action == "raise":
        raise MemoryError("too little\nof it")
    elif action == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    else:
        saving = lambda *_: ((folder / "saved").touch(), action == "stubborn" or sys.exit(143))  # noqa: E731
        signal.signal(signal.SIGTERM, saving)
        straggler = subprocess.Popen(["sleep", "600"])
        note(folder / "pids", [os.getppid(), os.getpid(), straggler.pid])
        time.sleep(600)


def leader(action, folder):
    from mmtrain.sweep import pool

    pool.LIBRARIES = ()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pool.process_pool(1) as running:
        jobs = [pool.Job([__spec__.name, action, str(folder)], folder / f"{n}.log") for n in range(2)]
        list(running.run(jobs, lambda _: None))


if __name__ == "__main__":
    (leader if sys.argv[3:] else job)(sys.argv[1], Path(sys.argv[2]))
