"""Decides when a checkpoint is written, and which are kept."""

import math
from collections.abc import Sequence
from typing import Any

from lightning.pytorch import Callback, LightningModule

from mmtrain.console import SHOWN_BY_BAR, logger
from mmtrain.engine.engine import Engine
from mmtrain.errors import ConfigError, Mistake
from mmtrain.hooks.monitor import read_score, validated_in_fit
from mmtrain.limits import require_count
from mmtrain.registry import HOOKS
from mmtrain.scores import gain, rule_for


@HOOKS.register_module()
class CheckpointHook(Callback):
    """Writes `epoch_N.ckpt` or `iter_N.ckpt`, and `best.ckpt`. `last.ckpt` follows each, and the run's end.

    Args:
        interval: Epochs or iterations between numbered checkpoints; -1 for none. The default is every epoch,
            or every `val_interval` in a run by iteration. The last epoch or iteration gets one too.
        by_epoch: Whether `interval` counts epochs. The default is the run's own unit.
        max_keep_ckpts: How many numbered checkpoints to keep; -1 for all.
        save_best: The validation score that picks `best.ckpt`, or "auto" for the first one. Each further
            name of a list picks a `best_<name>.ckpt`.
        rule: "less" or "greater", or a list with one for each name. The default follows from the name.
        save_begin: The epoch or iteration before which no numbered checkpoint is written.
    """

    priority = "VERY_LOW"

    def __init__(
        self,
        interval: int | None = None,
        by_epoch: bool | None = None,
        max_keep_ckpts: int = -1,
        save_best: str | Sequence[str] | None = None,
        rule: str | Sequence[str] | None = None,
        save_begin: int = 0,
    ) -> None:
        self.interval = None if interval is None else require_count("interval", interval, least=-1)
        self.by_epoch = by_epoch
        self.max_keep_ckpts = require_count("max_keep_ckpts", max_keep_ckpts, least=-1)
        self.save_begin = require_count("save_begin", save_begin, least=0)
        names = [save_best] if isinstance(save_best, str) else list(save_best or ())
        rules = [rule] * len(names) if rule is None or isinstance(rule, str) else list(rule)
        if len(rules) != len(names):
            raise ConfigError(Mistake("Give one rule, or one for each name in save_best.", "rule"))
        self.rules = {n: r if n == "auto" else rule_for(n, r) for n, r in zip(names, rules, strict=True)}
        self.best: dict[str, float] = {}
        self._improved: list[str] = []

    def on_validation_end(self, trainer: Engine, module: LightningModule) -> None:
        for index, (name, rule) in enumerate(self.rules.items() if validated_in_fit(trainer) else ()):
            name = next(iter(trainer.scores), name) if name == "auto" else name
            score = read_score(trainer.scores, name, self)
            if not math.isnan(score) and (
                name not in self.best or gain(score, self.best[name], rule_for(name, rule)) > 0
            ):
                self.best[name] = score
                self._improved.append("best.ckpt" if index == 0 else f"best_{name.replace('/', '_')}.ckpt")
                logger.info(f"The best {name} so far is {score:.4f}", extra=SHOWN_BY_BAR)

    def on_step_settled(self, trainer: Engine, module: LightningModule) -> None:
        by_epoch = trainer.schedule.by_epoch if self.by_epoch is None else self.by_epoch
        unit, count = ("epoch", trainer.epoch) if by_epoch else ("iter", trainer.step)
        interval = self.interval
        if interval is None:
            interval = 1 if by_epoch else 1000 if trainer.schedule.by_epoch else trainer.schedule.val_interval
        whole = not by_epoch or trainer.current_epoch == trainer.epoch
        finished = trainer.finished
        since = count - self.save_begin
        numbered = interval > 0 and whole and since >= 0 and (since % interval == 0 or finished)
        if numbered or finished or self._improved:
            names, self._improved = self._improved + [f"{unit}_{count}.ckpt"] * numbered, []
            trainer.save(*names)
            if trainer.is_global_zero and self.max_keep_ckpts > 0:
                paths = trainer.run.checkpoints.glob(f"{unit}_*.ckpt")
                numbers = sorted(int(n) for path in paths if (n := path.stem.partition("_")[2]).isdigit())
                for number in [n for n in numbers if n <= count][: -self.max_keep_ckpts]:
                    (trainer.run.checkpoints / f"{unit}_{number}.ckpt").unlink()

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"]
