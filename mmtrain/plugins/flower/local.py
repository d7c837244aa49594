"""A whole run on real Flower processes, on this machine."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from mmtrain.config import Config
from mmtrain.console import logger
from mmtrain.engine.signals import STOP_SIGNALS, Interrupted, handling
from mmtrain.errors import RunError, UserError
from mmtrain.files import tail
from mmtrain.plugins.flower import relay
from mmtrain.plugins.flower.app import write_app
from mmtrain.plugins.flower.cluster import CONNECTION, HOST, Cluster, alive, descendants

_START_SECONDS = 300
_STOP_SECONDS = 30


def run_locally(cfg: Config, sites: int, options: dict[str, Any]) -> int:
    """Run a checked config with one SuperNode for each of its clients. Returns the exit status."""
    logs = Path(options["work-dir"], "site_logs")
    try:
        logs.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{logs} cannot be made ({error}). Give another --work-dir.") from error
    signals: list[int] = []
    # The handler never raises, so that no number of Ctrl-Cs can cut the tidying short.
    noting = handling(STOP_SIGNALS, lambda signum, _: signals.append(signum))
    with noting, TemporaryDirectory(prefix="mmtrain-flower-") as folder:
        home = Path(folder)
        write_app(cfg, home / "app", sites, options)
        reader = relay.Reader(home / "relay.jsonl")
        with Cluster(home, **{relay.VARIABLE: str(reader.path)}) as cluster:
            logger.info(f"Starting Flower on {HOST}:{cluster.port}. The logs of its {sites} sites go to {logs}")
            link = cluster.start_link()
            _await("The SuperLink", lambda: cluster.listening(link), signals)
            nodes = {n: cluster.start_node(f"client={n}", logs / f"{n}.log") for n in range(sites)}
            server = _submit(cluster, link, home / "app", signals)
            # If the SuperLink dies, these are no longer its children.
            cluster.adopt(server, *descendants(link))
            _follow(link, server, nodes, reader, signals)
    if reader.status is None:
        raise RunError("The server app died before it had finished. Go on with --resume.")
    if reader.status == 2:
        raise UserError(reader.text)
    sys.stderr.write(reader.text)
    return reader.status


def _submit(cluster: Cluster, link: psutil.Popen, app: Path, signals: list[int]) -> psutil.Process:
    """Hand the app to the SuperLink, and return the server app's process."""
    log = cluster.home / "run.log"
    command = cluster.start(["flwr", "run", str(app), CONNECTION], log)
    servers: list[psutil.Process] = []

    def started() -> bool:
        if command.poll():
            raise RunError(f"Flower did not take the app:\n{tail(log)}")
        servers.extend(descendants(link, "flwr-serverapp"))
        return bool(servers)

    _await("The server app", started, signals)
    return servers[0]


def _follow(
    link: psutil.Popen, server: psutil.Process, nodes: dict[int, Any], reader: relay.Reader, signals: list[int]
) -> None:
    """Show the server's log until it ends. It gets the first signal, and a second ends the wait."""
    deadline = None
    while reader.status is None:
        running = alive(server) and link.poll() is None
        reader.catch_up()
        for client in [client for client, node in nodes.items() if not alive(node)]:
            logger.warning(f"The SuperNode of site {client} has ended. Its log says why.")
            del nodes[client]
        if signals and deadline is None:
            deadline = time.monotonic() + _STOP_SECONDS
            with suppress(psutil.NoSuchProcess):
                server.send_signal(signals[0])
        if not running or (deadline and (len(signals) > 1 or time.monotonic() > deadline)):
            break
        time.sleep(0.25)
    if signals and reader.status is None:
        raise Interrupted(signals[0])


def _await(what: str, ready: Callable[[], bool], signals: list[int]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not ready():
        if signals:
            raise Interrupted(signals[0])
        if time.monotonic() > deadline:
            raise RunError(f"{what} did not start within {_START_SECONDS} s.")
        time.sleep(0.5)
