"""Flower's processes on this machine. They listen on loopback alone, and all end with the `with` block."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import tomli_w

from mmtrain.errors import RunError
from mmtrain.files import tail

HOST = "127.0.0.1"
CONNECTION = "loopback"
NO_CALLS_OUT = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
}
_INSECURE = ("--insecure",)
_PR_SET_PDEATHSIG = 1


class Cluster:
    """A SuperLink and its SuperNodes, with `home` as Flower's folder. They run in the current folder."""

    def __init__(self, home: Path, **variables: str) -> None:
        self.home = home
        self._ports: set[int] = set()
        self.port = self._free_port()
        self._started: list[psutil.Popen] = []
        self._adopted: list[psutil.Process] = []
        self.environment = {
            # Sites share the cores, and waiting threads would spin on them.
            "OMP_WAIT_POLICY": "PASSIVE",
            # Some of Flower's variables open further ports.
            **{name: value for name, value in os.environ.items() if not name.startswith("FLWR_")},
            **NO_CALLS_OUT,
            "FLWR_HOME": str(home),
            "NO_PROXY": HOST,
            "no_proxy": HOST,
            # Flower starts its helpers by name, and this environment may not be the active one.
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]),
            **variables,
        }
        self.connect({"insecure": True})

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *error: Any) -> None:
        for started in self._started:
            kill_tree(started)
            # The helpers of a SuperNode that has died are still in its group. Once reaped, its id is not ours.
            if started.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(started.pid, signal.SIGKILL)
            started.wait()
        for process in self._adopted:
            kill_tree(process)

    def connect(self, security: dict[str, Any]) -> None:
        """Say how the `flwr` command reaches the SuperLink."""
        links = {"default": CONNECTION, CONNECTION: {"address": f"{HOST}:{self.port}", **security}}
        (self.home / "config.toml").write_text(tomli_w.dumps({"superlink": links}), encoding="utf-8")

    def start_link(self, security: Sequence[str] = _INSECURE) -> psutil.Popen:
        address = ["--host", HOST, "--port", str(self.port)]
        command = ["flower-superlink", *security, *address, "--disable-runtime-dependency-installation"]
        return self.start(command, self.home / "superlink.log")

    def start_node(self, node_config: str, log: Path, security: Sequence[str] = _INSECURE) -> psutil.Popen:
        address = ["--superlink", f"{HOST}:{self.port}", "--host", HOST, "--port", str(self._free_port())]
        return self.start(["flower-supernode", *security, *address, "--node-config", node_config], log)

    def start(self, command: Sequence[str], log: Path) -> psutil.Popen:
        """In a session of its own, so that a Ctrl-C reaches only the process that must tidy up."""
        with log.open("ab") as output:
            process = psutil.Popen(
                command,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=_dying_with_parent(),
            )
        self._started.append(process)
        return process

    def listening(self, link: psutil.Popen) -> bool:
        if link.poll() is not None:
            raise RunError(f"The SuperLink has ended:\n{tail(self.home / 'superlink.log')}")
        with suppress(OSError), socket.create_connection((HOST, self.port), timeout=1):
            return True
        return False

    def adopt(self, *processes: psutil.Process) -> None:
        """End these too, whoever their parent is by then."""
        self._adopted += processes

    def _free_port(self) -> int:
        while True:
            with socket.create_server((HOST, 0)) as probe:
                port = probe.getsockname()[1]
            if port not in self._ports:
                self._ports.add(port)
                return port


def alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def descendants(process: psutil.Process, program: str = "") -> list[psutil.Process]:
    """Its children and theirs, or only those that run `program`."""
    with suppress(psutil.Error):
        return [child for child in process.children(recursive=True) if program in _program(child)]
    return []


def kill_tree(process: psutil.Process) -> None:
    """Flower's helpers leave their process group. A parent is frozen first, so that it starts no more."""
    with suppress(psutil.NoSuchProcess):
        process.suspend()
        for child in process.children():
            kill_tree(child)
        process.kill()
    deadline = time.monotonic() + 30
    while alive(process) and time.monotonic() < deadline:
        time.sleep(0.01)


def _program(process: psutil.Process) -> str:
    with suppress(psutil.Error):  # Flower leaves its finished helpers as zombies
        return " ".join(process.cmdline()[:2])
    return ""


def _dying_with_parent() -> Callable[[], Any] | None:
    """On Linux, a child ends even if we are killed outright. Flower's helpers then follow their parents."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
