"""The built objects that every command needs."""

import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback

from mmtrain import rng
from mmtrain.config import Config
from mmtrain.console import logger
from mmtrain.engine import ranks
from mmtrain.engine.base_trainer import BaseTrainer
from mmtrain.engine.build import build_datamodule, build_hooks, build_module
from mmtrain.engine.checkpoint import is_ours
from mmtrain.engine.engine import Engine
from mmtrain.engine.evaluation import Evaluation, Evaluator
from mmtrain.engine.lifecycle import Lifecycle
from mmtrain.engine.loop import Position
from mmtrain.engine.run_data import RunData, describe, require_same_labels
from mmtrain.engine.weights import load_matching, load_whole


def choose_seed(cfg: Config) -> int:
    seed = (cfg.get("randomness") or {}).get("seed")
    return secrets.randbelow(2**31) if seed is None else seed


class Setup:
    """The trainer, its data, and the evaluators of `stages`. `attach` hands them to Lightning."""

    def __init__(self, cfg: Config, trainer: Engine, seed: int, stages: tuple[str, ...]) -> None:
        self.cfg, self.trainer, self.seed = cfg, trainer, seed
        rng.set_run_seed(seed)
        rng.seed_all(seed)
        torch.manual_seed(seed)
        self.module = build_module(cfg)
        with rng.seeded(seed, "data"):
            self.data = RunData(build_datamodule(cfg, self.module), self.module, trainer)
            self.evaluation = Evaluation({stage: self.evaluator(stage) for stage in stages})
            if isinstance(self.module, BaseTrainer):
                self.module.check_data(self.data.datamodule)
        self.hooks: list[Callback] = []

    def evaluator(self, stage: str) -> Evaluator:
        """The config's, else the data module's `default_val_evaluator` or `default_test_evaluator`."""
        key = f"{stage}_evaluator"
        return Evaluator(self.cfg.get(key) or getattr(self.data.datamodule, f"default_{key}", None), key)

    def describe_data(self, *datasets: Any) -> None:
        """Fill the trainer's `data_info` from the first of these that says anything. All must agree with it."""
        if isinstance(self.module, BaseTrainer):
            described = [info for info in map(describe, datasets) if info]
            self.module.data_info = {**next(iter(described), {}), **self.module.data_info}
            for info in described:
                require_same_labels(self.module.data_info.get("classes", []), info.get("classes", []))

    def load_trained(self, content: dict[str, Any], source: str | Path) -> None:
        """Take the weights to test or to predict with, from a checkpoint of ours or from any other."""
        if not is_ours(content):
            load_matching(self.module, content, source)
            return
        load_whole(self.module, content, source)
        if not self.trainer.step:  # so that the records name the checkpoint's epoch and step
            self.trainer.fit_loop.start_at(Position(**content["position"]))
        if _split_differs(content["config"], self.cfg.to_plain(), self.seed):
            logger.warning(
                f"{source} was trained on another split of this data set, so it may have seen the test samples. "
                "Use the config.py of its run."
            )

    def attach(self, *extra_hooks: Callback) -> None:
        module, trainer = self.module, self.trainer
        hooks = self.hooks or build_hooks(self.cfg, module)
        lifecycle = [Lifecycle()] if isinstance(module, BaseTrainer) else []
        engine_hooks = [trainer.losses, self.evaluation, *self.training_hooks(), *lifecycle]
        # Lightning has made callbacks of its own for arguments such as `max_time`.
        trainer.callbacks = [*engine_hooks, *trainer.callbacks, *hooks, *extra_hooks]
        if options := self.cfg.get("compile"):
            options = {} if options is True else {key: value for key, value in options.items() if key != "target"}
            getattr(module, "model", module).compile(**options)
        if (self.cfg.get("randomness") or {}).get("diff_rank_seed") and ranks.rank():
            rng.seed_all(self.seed + ranks.rank(), trainer.strategy.root_device)

    def training_hooks(self) -> list[Callback]:
        return []

    def test(self) -> dict[str, float]:
        with rng.seeded(self.seed, "test", ranks.rank(), device=self.trainer.strategy.root_device):
            self.trainer.test(self.module, datamodule=self.data.datamodule, verbose=False)
        return self.evaluation.scores.get("test", {})


def _split_differs(stored: Mapping[str, Any], current: Mapping[str, Any], seed: int) -> bool:
    then, now = (config.get("datamodule") or {} for config in (stored, current))
    if "dataset" not in then or then["dataset"] != now.get("dataset") or now.get("test_dataset"):
        return False
    follows_the_run = (now.get("split") or {}).get("seed", 0) is None
    return then.get("split") != now.get("split") or (follows_the_run and stored["randomness"]["seed"] != seed)
