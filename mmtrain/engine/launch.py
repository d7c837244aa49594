"""Starting the other processes of a run, or joining those that torchrun or SLURM started."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import SLURMEnvironment

from mmtrain.engine.signals import Interrupted, held_back
from mmtrain.errors import ConfigError, Mistake

_LEADER = "MMTRAIN_LEADER_PID"


def launcher_defaults() -> dict[str, int]:
    """`devices` and `num_nodes` as the launcher has set them. With no launcher, one device."""
    if "LOCAL_WORLD_SIZE" in os.environ:
        devices = int(os.environ["LOCAL_WORLD_SIZE"])
        return {"devices": devices, "num_nodes": int(os.environ["WORLD_SIZE"]) // devices}
    if SLURMEnvironment.detect():
        nodes = int(os.environ.get("SLURM_NNODES", 1))
        return {"devices": int(os.environ["SLURM_NTASKS"]) // nodes, "num_nodes": nodes}
    return {"devices": 1}


def connect(trainer: Trainer) -> None:
    """Form the process group now, so that the ranks can agree on a seed and a folder before they train."""
    launcher = trainer.strategy.launcher
    if launcher is None:
        return
    if getattr(trainer.strategy, "_start_method", "popen") != "popen":
        message = "A strategy that spawns or forks cannot be checked or resumed. Use 'ddp'."
        raise ConfigError(Mistake(message, "lightning.strategy"))
    os.environ.setdefault(_LEADER, str(os.getpid()))
    with held_back():
        launcher.launch(lambda: None, trainer=trainer)
    trainer.strategy.setup_environment()


@contextmanager
def following_the_leader(trainer: Trainer) -> Iterator[None]:
    """In a rank that rank 0 started: end when it ends, and leave it to report what all ranks know.

    Lightning kills rank 0 when another rank exits with a failure, perhaps before its checkpoint is whole.
    """
    leader = os.getppid()
    if trainer.local_rank == 0 or os.environ.get(_LEADER) != str(leader):
        yield
        return

    def watch() -> None:
        while os.getppid() == leader:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except BaseException as error:
        if isinstance(error, Interrupted) or getattr(error, "on_every_rank", False):
            raise SystemExit(0) from error
        raise
