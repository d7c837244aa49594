"""SIGTERM and Ctrl-C. While training, a handler only takes a note, and the loop stops where it is safe."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_HAS_MASKS = hasattr(signal, "pthread_sigmask")


class Interrupted(SystemExit):
    """The run was told to stop. The exit status is the shell's: 130 for Ctrl-C, 143 for SIGTERM."""

    def __init__(self, signum: int) -> None:
        super().__init__(128 + signum)


class StopRequest:
    """Catches the stop signals. `signum` is 0 until one comes."""

    def __init__(self) -> None:
        self.signum = 0
        self.deferring = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Inside the block a signal is only noted, until `stop_deferring`. A second Ctrl-C raises at once."""
        self.deferring = True
        with handling(STOP_SIGNALS, self._handle):
            if _HAS_MASKS:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            yield

    def stop_deferring(self) -> None:
        """There is nothing more to save: from now on a signal raises, and so does one that is waiting."""
        self.deferring = False
        if self.signum:
            raise Interrupted(self.signum)

    def _handle(self, signum: int, frame: FrameType | None) -> None:
        second_ctrl_c = signum == self.signum == signal.SIGINT
        if second_ctrl_c or not self.deferring:
            raise Interrupted(signum)
        self.signum = signum


@contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """Make SIGTERM unwind this process, as Ctrl-C does, so that no half-written file stays behind."""
    process = os.getpid()

    def handle(signum: int, frame: FrameType | None) -> None:
        if os.getpid() != process:  # a forked worker, which its pool expects to end at once
            os._exit(128 + signum)
        raise Interrupted(signum)

    with handling({signal.SIGTERM}, handle):
        yield


@contextmanager
def handling(signums: Iterable[int], handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Send these signals to `handler` inside the block. Only the main thread can, so others change nothing."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {signum: signal.signal(signum, handler) for signum in signums if on_main_thread}
    try:
        yield
    finally:
        for signum, before in previous.items():
            signal.signal(signum, before or signal.SIG_DFL)


@contextmanager
def held_back() -> Iterator[None]:
    """Processes started inside are born with the stop signals blocked, so none dies while it starts up."""
    if not _HAS_MASKS:
        yield
        return
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def obey_parent_only() -> None:
    """Keep a loader's worker alive through a signal to the whole job, until its parent has saved."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if not hasattr(signal, "sigwaitinfo"):
        if _HAS_MASKS:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        return

    def wait() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != os.getppid():
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=wait, daemon=True).start()
