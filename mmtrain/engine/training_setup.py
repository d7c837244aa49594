"""The built objects of a training run, and the checks on them."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback
from torch.utils.data import DataLoader

from mmtrain import rng
from mmtrain.config import Config
from mmtrain.console import logger
from mmtrain.data.exact_loader import exact
from mmtrain.engine.base_trainer import BaseTrainer
from mmtrain.engine.build import build_hooks, build_optimization, hook_configs
from mmtrain.engine.checkpoint import DamagedCheckpoint, read_checkpoint
from mmtrain.engine.engine import Engine
from mmtrain.engine.evaluation import Evaluator
from mmtrain.engine.monitors import monitor_mistakes
from mmtrain.engine.rehearsal import Rehearsal
from mmtrain.engine.run_data import fingerprint, report_leaks
from mmtrain.engine.setup import Setup
from mmtrain.engine.weights import load_matching, load_whole, read_weights
from mmtrain.errors import ConfigError, Mistake, at_key
from mmtrain.federation.holdout import HoldoutValidation


class TrainingSetup(Setup):
    """Adds the optimizer and the federation. Unless it is `resuming`, it sets the first weights and checks.

    Attributes:
        failure: An error in the rehearsal that is no proof of a mistake.
    """

    def __init__(
        self, cfg: Config, trainer: Engine, seed: int, federation_class: Callable[..., Any], resuming: bool = False
    ) -> None:
        super().__init__(cfg, trainer, seed, ("val", "test"))
        module, data = self.module, self.data
        self.optimization = build_optimization(cfg, module, trainer.schedule)
        self.federation: Any = None
        self.holdout: HoldoutValidation | None = None
        self.failure: Exception | None = None
        if isinstance(module, BaseTrainer) and not resuming:
            module.init_weights()
        if cfg.get("load_from") and not resuming:
            load_matching(module, read_weights(cfg.load_from), cfg.load_from)

        self.train_loader = data.loader("train")
        train_sets = self._federate(federation_class) if cfg.get("federation") else self._pool(resuming)
        held_out = {"validation": data.dataset("val"), "test": data.dataset("test")}
        self.validates = (data.has("val") or self.holdout is not None) and trainer.limit_val_batches != 0
        self.describe_data(*train_sets, *held_out.values())
        self._scale_lr()
        if not resuming:
            self._check()
        trainer.data_fingerprint = [fingerprint(dataset) for dataset in train_sets]
        report_leaks(train_sets, held_out)

    def training_hooks(self) -> list[Callback]:
        return [hook for hook in (self.optimization, self.federation, self.holdout) if hook is not None]

    def attach(self, *extra_hooks: Callback) -> None:
        super().attach(*extra_hooks)
        module, trainer = self.module, self.trainer
        if not self.validates:
            trainer.limit_val_batches = 0
        elif not self.data.has("val"):  # the clients validate, and Lightning's loop is there for its hooks
            self.data.replace_loader("val", DataLoader([]))  # type: ignore[arg-type]
            self.evaluation.evaluators = {**self.evaluation.evaluators, "val": Evaluator(None, "")}
        if self.optimization is not None:
            self.optimization.attach(module)
        if self.federation is not None:
            module.federation, module.automatic_optimization = self.federation, False
            self.data.replace_loader("train", range(1))
            trainer.strategy.configure_ddp = lambda: None  # type: ignore[attr-defined]  # clients share no gradients
        elif self.optimization is not None:
            trainer.accumulate_grad_batches = self.optimization.settings.accumulate

    def load_best(self) -> dict[str, Any]:
        """Put the best weights, else the last, into the module. Returns their part of the summary."""
        path: Path = self.trainer.run.checkpoints / "last.ckpt"
        val, holdout = self.evaluation.scores.get("val", {}), self.holdout and self.holdout.latest
        if (best := path.with_name("best.ckpt")).exists():
            try:
                checkpoint = read_checkpoint(best)
                load_whole(self.module, checkpoint, best)
                path, val, holdout = best, checkpoint["val_scores"], checkpoint.get("holdout")
            except DamagedCheckpoint as error:
                logger.warning(f"{error} The last weights are used in its place.")
        name = f"checkpoints/{path.name}" if path.exists() else None
        return {"checkpoint": name, "val": val, **({"holdout": holdout} if holdout else {})}

    def _pool(self, resuming: bool) -> list[Any]:
        """Prepare to train on one data set, and return it in a list."""
        if self.train_loader is None or _length(self.train_loader) == 0:
            message = "There is no training batch. Give training data, of one batch at least if drop_last is set."
            raise ConfigError(Mistake(message, "datamodule" if self.cfg.get("datamodule") else "train_dataloader"))
        dataset = getattr(self.train_loader, "dataset", None)
        if isinstance(self.module, BaseTrainer) and not resuming:
            with rng.seeded(self.seed, "statistics"):
                self.module.use_statistics(self.module.data_statistics(dataset))
        return [dataset]

    def _federate(self, federation_class: Callable[..., Any]) -> list[Any]:
        """Make the clients, and return the data sets of those that are in this process."""
        if not isinstance(self.module, BaseTrainer) or self.optimization is None:
            raise ConfigError(Mistake("A federation needs a BaseTrainer and an optim_wrapper.", "federation"))
        settings, dataset = self.data.train_settings(), getattr(self.train_loader, "dataset", None)
        with at_key("federation"), rng.seeded(self.seed, "federation"):
            self.federation = federation_class(**self.cfg.federation)
            self.federation.bind(
                self.module, loader_settings=settings, dataset=dataset, optim=self.optimization.settings, seed=self.seed
            )
        if self.federation.holdout:
            prefix = "holdout/" if self.data.has("val") else ""
            self.holdout = HoldoutValidation(self.federation, self.evaluator("val"), prefix)
        datasets = list(self.federation.datasets)
        if self.train_loader is None and datasets:  # for the rehearsal
            largest = max(datasets, key=len)
            self.train_loader = DataLoader(largest, settings.get("batch_size", 1), collate_fn=settings["collate_fn"])
        return datasets

    def _scale_lr(self) -> None:
        settings = self.cfg.get("auto_scale_lr") or {}
        if not settings.get("enable") or self.optimization is None:
            return
        if self.federation:
            size = self.data.train_settings().get("batch_size", 1)
        else:
            size = self.train_loader.batch_size or self.train_loader.batch_sampler.batch_size
            size *= self.trainer.world_size
        self.optimization.scale_lr(settings, size)

    def _check(self) -> None:
        cfg, module = self.cfg, self.module
        mistakes = []
        try:
            self.hooks = build_hooks(cfg, module)
        except ConfigError as error:
            mistakes += error.mistakes
        if self.optimization is not None:
            unmatched = self.optimization.settings.unmatched_keys(getattr(module, "model", module))
            mistakes += [Mistake(item.message, f"optim_wrapper.{item.key}") for item in unmatched]
            try:
                self.optimization.build(module, 1 if self.federation else _length(self.train_loader))
            except ConfigError as error:
                mistakes += error.mistakes

        if cfg.get("param_scheduler") and "default_hooks.param_scheduler" not in hook_configs(cfg):
            logger.warning("default_hooks.param_scheduler is None, so only a hook of yours can step param_scheduler.")

        rehearsal = self._rehearse()
        self.failure = rehearsal.failure
        unmet = monitor_mistakes(cfg, rehearsal, self.validates, [module, *self.hooks])
        if self.trainer.limit_val_batches == 0:
            for mistake in unmet:
                logger.warning(f"Validation is off, so {mistake.key} has no effect.")
            unmet = []
        if mistakes := mistakes + rehearsal.mistakes + unmet:
            raise ConfigError(*mistakes)

    def _rehearse(self) -> Rehearsal:
        val_loader = self.data.loader("val") if self.validates else None
        if self.validates and val_loader is None:
            val_loader = self.train_loader  # the clients' held-out rows are like their others
        rehearsal = Rehearsal(self.module, self.trainer, self.data.datamodule)
        rehearsal.run(self.train_loader, val_loader, self.evaluation.evaluators["val"])
        if self.holdout and val_loader is None:
            rehearsal.val_names = self.federation.score_names
        if self.holdout and self.holdout.prefix and rehearsal.val_names:
            rehearsal.val_names += [self.holdout.prefix + name for name in rehearsal.val_names]
        return rehearsal


def _length(loader: Any) -> float:
    with suppress(TypeError):
        return len(exact(loader, train=True))
    return float("inf")
