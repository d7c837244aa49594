"""Hooks for the runs of a sweep."""

import os
from pathlib import Path

import numpy as np
from lightning.pytorch import Callback

from mmtrain.plots import hook
from mmtrain.registry import HOOKS
from tests.sweep.processes import note, wait_until


@HOOKS.register_module()
class WaitForSignal(Callback):
    """At step 8 of seed 1, if `$PIDS` names a file: writes its process ids there and waits to be stopped."""

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        if "PIDS" in os.environ and (trainer.step, trainer.stored_config["randomness"]["seed"]) == (8, 1):
            note(Path(os.environ["PIDS"]), [os.getppid(), os.getpid()])
            wait_until(lambda: trainer.stop_request.signum)


@HOOKS.register_module()
class KeepParity(Callback):
    """Saves the arrays of the parity plot in its place."""

    def on_test_start(self, trainer, module):
        hook.draw_parity = lambda *arguments: np.save(trainer.run.path / "parity.npy", arguments[:2])
