"""The hooks that store samples: a grid at each validation, and a folder in testing and prediction."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from mmtrain.console import logger
from mmtrain.engine import ranks
from mmtrain.errors import ConfigError
from mmtrain.files import atomic_path
from mmtrain.plugins.generative.datamodule import GenerativeDataModule
from mmtrain.plugins.generative.noise import RandomNDataset
from mmtrain.plugins.generative.pixels import to_picture
from mmtrain.plugins.generative.sample_files import ARCHIVE, SampleFolder

GAP = 2


def tile(images: Tensor, columns: int) -> Tensor:
    """uint8 `(N, C, H, W)` as one picture `(C, rows·(H + GAP), columns·(W + GAP))` on white."""
    padded = F.pad(images, (*[GAP // 2] * 4, 0, 0, 0, -len(images) % columns), value=255)
    return torch.cat([torch.cat(list(row), dim=2) for row in padded.split(columns)], dim=1)


class SampleGrid(Callback):
    """Writes the first `size` samples of each validation as `samples/step_N.png` in the run folder."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._kept: list[tuple[str, int, Tensor]] = []

    def on_validation_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, *args: Any, **kwargs: Any
    ) -> None:
        if isinstance(outputs, tuple) and len(self._kept) < self.size:
            self._kept += zip(batch[2], batch[1].tolist(), outputs[0].cpu(), strict=True)

    def on_validation_epoch_end(self, trainer: Any, module: LightningModule) -> None:
        gathered, self._kept = ranks.gather_objects(self._kept), []
        first = sorted((sample for part in gathered for sample in part), key=lambda sample: sample[0])
        if not first or not trainer.is_global_zero:
            return
        _, labels, images = zip(*first[: self.size], strict=True)
        # The classes take turns, so with few of them each column can show one.
        classes = len(set(labels))
        columns = classes * max(1, 10 // classes) if classes <= 16 else 10
        grid = tile(torch.stack(images), min(columns, len(images)))
        with atomic_path(trainer.run.path / "samples" / f"step_{trainer.step:07d}.png") as partial:
            to_picture(grid).save(partial, format="PNG")


class PredictionWriter(Callback):
    """Each rank writes its own samples under `out`, and then rank 0 packs them all."""

    folder: SampleFolder

    def __init__(self, out: Path) -> None:
        self.out = out

    def on_predict_start(self, trainer: Trainer, module: LightningModule) -> None:
        noise = getattr(trainer.predict_dataloaders, "dataset", None)
        with ranks.failing_together():
            if not isinstance(noise, RandomNDataset):
                raise ConfigError("Samples are drawn from a RandomNDataset. Make it the prediction data.")
            self.folder = SampleFolder(self.out, noise)

    def on_predict_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, *args: Any, **kwargs: Any
    ) -> None:
        self.folder.write(outputs, batch[2])

    def on_predict_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        _finish(self.folder)


class TestWriter(Callback):
    """Writes the samples of a test under the data module's `test_gen_root`, if it has one."""

    folder: SampleFolder | None = None

    def on_test_start(self, trainer: Any, module: LightningModule) -> None:
        if isinstance(trainer.datamodule, GenerativeDataModule):
            self.folder = trainer.datamodule.test_folder()

    def on_test_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, *args: Any, **kwargs: Any
    ) -> None:
        if self.folder is not None:
            images, real = outputs
            if not real:
                self.folder.write(images, batch[2])

    def on_test_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.folder is not None:
            _finish(self.folder)


def _finish(folder: SampleFolder) -> None:
    ranks.barrier()
    with ranks.failing_together():
        if ranks.rank() == 0:
            folder.pack()
    logger.info(f"Wrote {len(folder.names):,} samples to {folder.path}, as PNG files and as {ARCHIVE}.")
