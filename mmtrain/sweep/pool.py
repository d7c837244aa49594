"""Runs commands, a few at a time, each in a process of its own, and leaves none behind."""

import json
import os
import select
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mmtrain.console import logger
from mmtrain.cores import usable_cores
from mmtrain.engine.signals import Interrupted, StopRequest
from mmtrain.errors import RunError, UserError

LIBRARIES = (
    *("mmtrain.engine.runner", "mmtrain.config.check.sections", "mmtrain.hooks", "mmtrain.trainers"),
    *("mmengine.dataset", "mmengine.evaluator", "mmengine.model", "mmengine.optim", "torch._dynamo"),
    *("matplotlib.figure", "matplotlib.backends.backend_agg"),
)


@dataclass(frozen=True)
class Job:
    """`python -m COMMAND`, with its output in `log`."""

    command: list[str]
    log: Path


class Pool:
    """Hands jobs to the fork server. With `gpus`, each of the `size` places keeps to one of them."""

    def __init__(
        self, server: subprocess.Popen[bytes], reports: int, stop: StopRequest, size: int, gpus: Sequence[str]
    ) -> None:
        self._server, self._reports, self._stop, self._gpus = server, reports, stop, gpus
        self._size = size

    def run(self, jobs: Sequence[Job], watch: Callable[[list[int]], None]) -> Iterator[tuple[int, int]]:
        """The index and exit status of each job as it ends. Meanwhile `watch` gets the running indices."""
        waiting, free = deque(range(len(jobs))), deque(range(min(self._size, len(jobs))))
        places: dict[int, int] = {}
        unread = b""
        while waiting or places:
            while waiting and free:
                index = waiting.popleft()
                places[index] = free.popleft()
                self._start(index, jobs[index], places[index])
            watch(list(places))
            ready = select.select([self._reports], [], [], 0.3)[0]
            if self._stop.signum:
                raise Interrupted(self._stop.signum)
            if ready and not (received := os.read(self._reports, 1 << 16)):
                raise RunError("The process that starts the runs has ended. Run the sweep again to go on.")
            *lines, unread = (unread + received if ready else unread).split(b"\n")
            for index, status in map(json.loads, lines):
                free.append(places.pop(index))
                yield index, status

    def _start(self, index: int, job: Job, place: int) -> None:
        job.log.parent.mkdir(parents=True, exist_ok=True)
        environment = {"CUDA_VISIBLE_DEVICES": self._gpus[place % len(self._gpus)]} if self._gpus else {}
        request = dict(id=index, command=job.command, log=str(job.log), environment=environment)
        with suppress(BrokenPipeError):  # the end of the reports will tell
            self._server.stdin.write(json.dumps(request).encode() + b"\n")  # type: ignore[union-attr]


@contextmanager
def process_pool(size: int, gpus: Sequence[str] = ()) -> Iterator[Pool]:
    """A pool whose jobs are stopped, with time to save, if the block is left early or a signal comes."""
    if not hasattr(os, "fork"):
        raise UserError("A sweep needs Linux or macOS. On Windows, run it under WSL.")
    environment = {**os.environ, "PYTHONUNBUFFERED": "1"}
    if size > 1:
        environment.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // size)))
    stop = StopRequest()
    with stop.listening(), ExitStack() as stack:
        reports, their_end = os.pipe()
        stack.callback(os.close, reports)
        server = subprocess.Popen(
            [sys.executable, "-m", "mmtrain.sweep.forkserver", str(their_end), *LIBRARIES],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[their_end],
            env=environment,
            # One group holds every run, rank and loader worker, and the terminal's Ctrl-C reaches only us.
            start_new_session=True,
        )
        os.close(their_end)
        stack.enter_context(server)
        stack.callback(_kill_group, server.pid)
        try:
            yield Pool(server, reports, stop, size, gpus)
        finally:
            os.kill(server.pid, signal.SIGTERM)
            if stop.signum:
                logger.info("Stopping: each run finishes its step and saves. Ctrl-C again ends them at once.")
            while os.read(reports, 1 << 16):  # until the server has ended
                pass
    stop.stop_deferring()


def _kill_group(leader: int) -> None:
    """The leader has not been waited for, so its id cannot have gone to another process."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
