"""Ends a run whose validation score has stopped improving."""

import math
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from mmtrain.console import logger
from mmtrain.hooks.monitor import read_score, scores_of, validated_in_fit
from mmtrain.limits import require_count
from mmtrain.registry import HOOKS
from mmtrain.scores import gain, rule_for


@HOOKS.register_module()
class EarlyStoppingHook(Callback):
    """Stops after `patience` validations in a row without a gain. The arguments and defaults are mmengine's.

    Args:
        monitor: The name of a validation score.
        rule: "less" or "greater". The default follows from the name.
        min_delta: The least change that counts as a gain. Note that the default is 0.1.
        strict: Kept for mmengine's configs. A score that no metric gives is an error either way.
        check_finite: Stop when the score is NaN or infinite.
        patience: The validations to wait.
        stopping_threshold: Stop as soon as the score is better than this.
    """

    priority = "LOWEST"

    def __init__(
        self,
        monitor: str,
        rule: str | None = None,
        min_delta: float = 0.1,
        strict: bool = False,
        check_finite: bool = True,
        patience: int = 5,
        stopping_threshold: float | None = None,
    ) -> None:
        self.monitor = monitor
        self.rule = rule_for(monitor, rule)
        self.min_delta = min_delta
        self.check_finite = check_finite
        self.patience = require_count("patience", patience, least=0)
        self.stopping_threshold = stopping_threshold
        self.best = -math.inf if self.rule == "greater" else math.inf
        self.waited = 0

    @property
    def state_key(self) -> str:
        return f"EarlyStoppingHook({self.monitor})"

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if validated_in_fit(trainer) and (reason := self._judge(read_score(scores_of(trainer), self.monitor, self))):
            logger.info(f"Stopping early: {self.monitor} {reason}.")
            trainer.should_stop = True

    def _judge(self, score: float) -> str | None:
        if self.check_finite and not math.isfinite(score):
            return f"is {score}"
        if self.stopping_threshold is not None and gain(score, self.stopping_threshold, self.rule) > 0:
            return f"has passed {self.stopping_threshold}"
        if gain(score, self.best, self.rule) >= self.min_delta:
            self.best, self.waited = score, 0
            return None
        self.waited += 1
        if self.waited < self.patience:
            return None
        return f"has not improved on {self.best:.4f} by {self.min_delta} in {self.waited} validations"

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "waited": self.waited}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best, self.waited = state_dict["best"], state_dict["waited"]
