"""A progress bar on a terminal, OpenMMLab's lines elsewhere, and the training records."""

import math
import time
from datetime import timedelta
from typing import Any

from lightning.pytorch import Callback, LightningModule
from termcolor import colored
from tqdm import tqdm

from mmtrain.console import SHOWN_BY_BAR, TIME_LEFT, format_scores, logger, progress
from mmtrain.engine.engine import Engine
from mmtrain.limits import require_count
from mmtrain.registry import HOOKS


@HOOKS.register_module()
class LoggerHook(Callback):
    """Records the learning rate and the mean losses every `interval` steps, and at the run's last step.

    The default interval is 10 steps, or every round of a federation.
    """

    priority = "BELOW_NORMAL"

    def __init__(self, interval: int | None = None) -> None:
        self.interval = None if interval is None else require_count("interval", interval)
        self._bar = self._eval_bar = progress(disable=True)
        self._notes = {"loss": "", "val": ""}
        self._rates: dict[str, float] = {}
        self._start = self._last_line = (0.0, 0)

    def on_train_start(self, trainer: Engine, module: LightningModule) -> None:
        self._start = self._last_line = (time.monotonic(), trainer.step)
        model = type(getattr(module, "model", module)).__name__
        size = sum(p.numel() for p in module.parameters() if p.requires_grad)
        devices = f"{trainer.world_size} × " * (trainer.world_size > 1) + module.device.type
        length = f"{trainer.schedule.length:,} {_unit(trainer, module)}" + "s" * (trainer.schedule.length > 1)
        logger.info(f"Training {model} ({size:,} parameters) with {type(module).__name__} on {devices}, for {length}")
        self._bar = _bar(trainer.total_steps, initial=trainer.step, leave=True)

    def on_train_batch_start(self, trainer: Engine, module: LightningModule, *args: Any) -> None:
        if trainer.optimizers:
            self._rates = {"lr": float(trainer.optimizers[0].param_groups[0]["lr"])}

    def on_train_batch_end(self, trainer: Engine, module: LightningModule, *args: Any) -> None:
        unit = _unit(trainer, module)
        if trainer.step % (self.interval or (1 if unit == "round" else 10)) == 0:
            self._record(trainer)
        elif trainer.step == trainer.total_steps:
            self._say(trainer, trainer.losses.means())
        if not self._bar.disable:
            done = trainer.epoch if trainer.schedule.by_epoch else trainer.step
            self._bar.set_description_str(colored(f"{unit} {done}/{trainer.schedule.length}", "cyan"), refresh=False)
            _advance(self._bar, module, *self._notes.values())

    def on_train_end(self, trainer: Engine, module: LightningModule) -> None:
        # After the last checkpoint, so that a run that is made longer does not keep this short record.
        self._record(trainer)
        self._bar.close()

    def on_exception(self, trainer: Engine, module: LightningModule, exception: BaseException) -> None:
        self._eval_bar.close()
        self._bar.close()

    def _eval_start(self, trainer: Engine, module: LightningModule) -> None:
        stage = _stage(trainer)
        self._eval_bar = _bar(sum(getattr(trainer, f"num_{stage}_batches")), desc=colored(stage, "cyan"), delay=0.5)

    def _eval_batch_end(self, trainer: Engine, module: LightningModule, *args: Any, **kwargs: Any) -> None:
        _advance(self._eval_bar, module)

    def _eval_end(self, trainer: Engine, module: LightningModule) -> None:
        self._eval_bar.close()
        if trainer.predicting or trainer.sanity_checking or not trainer.scores:
            return
        self._notes["val"] = f"val {_first(trainer.scores)}"
        unit, count = ("Epoch", trainer.epoch) if trainer.schedule.by_epoch else ("Iter", trainer.step)
        logger.info(f"{unit}({_stage(trainer)}) [{count}]  {format_scores(trainer.scores)}", extra=SHOWN_BY_BAR)

    on_validation_start = on_test_start = on_predict_start = _eval_start  # type: ignore[assignment]
    on_validation_batch_end = on_test_batch_end = on_predict_batch_end = _eval_batch_end  # type: ignore[assignment]
    on_validation_end = on_test_end = on_predict_end = _eval_end  # type: ignore[assignment]

    def state_dict(self) -> dict[str, Any]:
        return {"rates": self._rates}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._rates = state_dict["rates"]

    def _record(self, trainer: Engine) -> None:
        if losses := trainer.losses.means():
            trainer.losses.clear()
            trainer.record("train", {**self._rates, **losses})
            self._say(trainer, losses)

    def _say(self, trainer: Engine, losses: dict[str, float]) -> None:
        now, step = time.monotonic(), trainer.step
        if step == self._last_line[1]:
            return
        pace, mean_pace = ((now - then) / (step - done) for then, done in (self._last_line, self._start))
        self._last_line = (now, step)
        self._notes["loss"] = _first(losses)
        if trainer.schedule.by_epoch:
            place = f"Epoch(train) [{trainer.epoch}][{trainer.fit_loop.batch_idx + 1}/{trainer.num_training_batches}]"
        else:
            place = f"Iter(train) [{step}/{trainer.total_steps}]"
        rate = "".join(f"lr: {value:.4e}  " for value in self._rates.values())
        left = mean_pace * (trainer.total_steps - step)
        eta = f"eta: {timedelta(seconds=round(left))}  " if math.isfinite(left) else ""
        logger.info(f"{place}  {rate}{eta}time: {pace:.4f}  {format_scores(losses)}", extra=SHOWN_BY_BAR)


def _unit(trainer: Engine, module: LightningModule) -> str:
    if getattr(module, "federation", None) is not None:
        return "round"
    return "epoch" if trainer.schedule.by_epoch else "iteration"


def _stage(trainer: Engine) -> str:
    return "test" if trainer.testing else "predict" if trainer.predicting else "val"


def _first(scores: dict[str, float]) -> str:
    return format_scores(dict(list(scores.items())[:1]))


def _bar(total: float, **options: Any) -> tqdm:
    if math.isinf(total):
        return progress(**options)
    return progress(total=total, bar_format=TIME_LEFT, **options)


def _advance(bar: tqdm, module: LightningModule, *notes: str) -> None:
    """tqdm redraws by the clock, so this is cheap."""
    bar.set_postfix_str("  ".join(filter(None, [*notes, getattr(module, "progress_note", "")])), refresh=False)
    bar.update()
