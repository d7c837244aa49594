"""Faults that files in the current folder set off. The trials ship this module with their app."""

import time
from pathlib import Path

from lightning.pytorch import Callback

from mmtrain.plugins.flit import FLITPlusTrainer
from mmtrain.registry import HOOKS, TRAINERS


def obey(who, round):
    """`crash_<who>_<round>` raises. `hang_<who>_<round>` waits until it is gone, and says so in itself."""
    if Path(f"crash_{who}_{round}").exists():
        raise ZeroDivisionError(f"{who} was told to crash")
    if (hang := Path(f"hang_{who}_{round}")).exists():
        hang.write_text("hanging")
        while hang.exists():
            time.sleep(0.2)


@TRAINERS.register_module()
class FaultyTrainer(FLITPlusTrainer):
    def on_local_start(self, round, client):
        if not self.rehearsal:
            obey(client, round + 1)
        super().on_local_start(round, client)


@HOOKS.register_module()
class FaultyServer(Callback):
    def on_train_epoch_start(self, trainer, module):
        obey("server", trainer.epoch)
