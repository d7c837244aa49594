"""A process that imports the slow libraries once, and then forks a fresh copy of itself for each job.

It never builds a model, imports a user's module or touches a GPU, so each copy starts as a new process would.
Its arguments are a file descriptor, which gets each `[id, exit status]`, and the libraries.
Jobs arrive as JSON lines on stdin. When it closes, as it does however the sweep ends, the jobs are stopped
and the process group is ended.

multiprocessing's forkserver would not do: Lightning starts further ranks from `__main__` and `sys.argv`,
a data loader's workers would inherit the start method, and jobs would outlive a sweep that is killed.
"""

import gc
import json
import os
import runpy
import select
import signal
import sys
import time
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any

from mmtrain.engine.signals import STOP_SIGNALS, StopRequest

GRACE_SECONDS = 60
_NVML = "PYTORCH_NVML_BASED_CUDA_CHECK"
# Elsewhere the system's own libraries do not survive a fork, and each job starts a new interpreter.
_FORKS = sys.platform == "linux"


def preload(libraries: list[str]) -> None:
    given = _NVML in os.environ
    # mmengine asks for a GPU as it is imported. Asked the usual way, CUDA starts, and no copy can use it.
    os.environ.setdefault(_NVML, "1")
    for name in libraries if _FORKS else ():
        import_module(name)
    if not given:
        del os.environ[_NVML]
    gc.freeze()  # so that the copies share this memory, and do not walk through it as they exit


def serve(reports: int) -> dict[str, Any]:
    """Start jobs until told to stop. It returns only in a copy, with that copy's job."""
    running: dict[int, int] = {}
    unread = b""
    stop = StopRequest()
    with stop.listening():
        while not stop.signum:
            _report_ended(running, reports)
            if not select.select([0], [], [], 0.05)[0]:
                continue
            if not (received := os.read(0, 1 << 16)):
                break
            *lines, unread = (unread + received).split(b"\n")
            for job in map(json.loads, lines):
                if (pid := _fork()) == 0:
                    return job
                running[pid] = job["id"]
        _stop(running, reports)
        os.killpg(os.getpid(), signal.SIGKILL)  # by its id, so never a group that another process leads
    raise SystemExit


def become(job: dict[str, Any]) -> None:
    """Act as `python -m MODULE ARGUMENTS > LOG 2>&1` would."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    log = os.open(job["log"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o666)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ.update(job["environment"])
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    module, *arguments = job["command"]
    sys.argv[1:] = arguments
    sys.orig_argv = [sys.executable, "-m", module, *arguments]
    if not _FORKS or _gpu_is_lost():
        os.execv(sys.executable, sys.orig_argv)
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def _fork() -> int:
    # Until the copy has put away our handlers, they would swallow a signal that is meant for it.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of BLAS's idle threads
        pid = os.fork()
    if pid:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    return pid


def _gpu_is_lost() -> bool:
    """Whether some library has started the GPU's driver before the fork, in spite of our care."""
    kinds = filter(None, map(sys.modules.get, ("torch.cuda", "torch.xpu")))
    return any(kind._is_in_bad_fork() and kind.is_available() for kind in kinds)


def _report_ended(running: dict[int, int], reports: int) -> None:
    for pid in list(running):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            with suppress(BrokenPipeError):
                os.write(reports, f"{[running.pop(pid), os.waitstatus_to_exitcode(status)]}\n".encode())


def _stop(running: dict[int, int], reports: int) -> None:
    """Give the jobs time to finish their step and save."""
    for pid in running:
        os.kill(pid, signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    while running and time.monotonic() < deadline:
        time.sleep(0.02)
        _report_ended(running, reports)


if __name__ == "__main__":
    preload(sys.argv[2:])
    own_job = serve(int(sys.argv[1]))
    os.close(int(sys.argv[1]))
    become(own_job)
