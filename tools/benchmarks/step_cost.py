"""The cost of one training step of a tiny MLP: mmtrain, Lightning as usually written, mmengine, a bare loop.

All four use the same model, data, loader and optimizer, on one thread. Both progress bars are drawn, to a
terminal that shows nothing. Each clock runs from the 100th step to the last, and the best repeat counts.
"""

import argparse
import contextlib
import io
import logging
import os
import tempfile
import time
import warnings

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

from mmtrain import Runner
from mmtrain.registry import DATASETS, HOOKS, MODELS

BATCH, WARM_UP = 32, 100


@MODELS.register_module()
def tiny_mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 1))


@DATASETS.register_module()
class Noise(Dataset):
    """It does not say that it is deterministic, so mmtrain pays for seeding each batch."""

    def __init__(self, steps: int) -> None:
        self.x, self.y = torch.randn(steps * BATCH, 16), torch.randn(steps * BATCH, 1)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self.x[index], self.y[index]


class Terminal(io.StringIO):
    def isatty(self) -> bool:
        return True


@HOOKS.register_module()
class Clock(lightning.Callback):
    ticks: list[float] = []  # noqa: RUF012

    def on_train_batch_start(self, *args: object, **kwargs: object) -> None:
        Clock.ticks.append(time.process_time())


def bare(steps: int, folder: str) -> None:
    model = tiny_mlp()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for x, y in DataLoader(Noise(steps), BATCH, shuffle=True):
        Clock().on_train_batch_start()
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()


def with_mmengine(steps: int, folder: str) -> None:
    from mmengine.hooks import Hook
    from mmengine.model import BaseModel
    from mmengine.runner import Runner

    class Model(BaseModel):
        def __init__(self) -> None:
            super().__init__()
            self.net = tiny_mlp()

        def forward(self, x: torch.Tensor, y: torch.Tensor, mode: str) -> dict[str, torch.Tensor]:
            return {"loss": nn.functional.mse_loss(self.net(x), y)}

    class Ticks(Hook):
        before_train_iter = Clock.on_train_batch_start

    Runner(
        model=Model(),
        work_dir=folder,
        train_dataloader=DataLoader(Noise(steps), BATCH, shuffle=True),
        train_cfg=dict(by_epoch=True, max_epochs=1),
        optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.01)),
        custom_hooks=[Ticks()],
    ).train()


def with_lightning(steps: int, folder: str) -> None:
    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.net = tiny_mlp()

        def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
            loss = nn.functional.mse_loss(self.net(batch[0]), batch[1])
            self.log("loss", loss, prog_bar=True)
            return loss

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.SGD(self.parameters(), lr=0.01)

    trainer = lightning.Trainer(
        max_epochs=1,
        accelerator="cpu",
        default_root_dir=folder,
        logger=lightning.pytorch.loggers.CSVLogger(folder),
        callbacks=[Clock(), lightning.pytorch.callbacks.TQDMProgressBar()],
    )
    trainer.fit(Module(), DataLoader(Noise(steps), BATCH, shuffle=True))


def with_mmtrain(steps: int, folder: str) -> None:
    config = dict(
        model=dict(type="tiny_mlp"),
        trainer=dict(type="SupervisedTrainer", loss=dict(type="MSELoss")),
        train_dataloader=dict(dataset=dict(type="Noise", steps=steps), batch_size=BATCH),
        optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.01)),
        train_cfg=dict(max_epochs=1),
        custom_hooks=[dict(type="Clock")],
        lightning=dict(accelerator="cpu"),
        work_dir=folder,
    )
    Runner.from_cfg(config).train()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)

    loops = {
        "bare loop": bare,
        "mmengine": with_mmengine,
        "Lightning": with_lightning,
        "mmtrain": with_mmtrain,
    }
    best = dict.fromkeys(loops, float("inf"))
    for _ in range(args.repeats):
        for name, loop in loops.items():
            Clock.ticks.clear()
            with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(Terminal()):
                loop(args.steps, folder)
            ticks = Clock.ticks[WARM_UP:]
            best[name] = min(best[name], (ticks[-1] - ticks[0]) / (len(ticks) - 1))
    print(f"{'':10} {'µs a step':>10} {'× bare':>8} {'× Lightning':>12}")
    for name, cost in best.items():
        print(f"{name:10} {cost * 1e6:10.0f} {cost / best['bare loop']:8.2f} {cost / best['Lightning']:12.2f}")


if __name__ == "__main__":
    main()
