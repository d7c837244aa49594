"""Feeds the config's evaluators, and records the scores of each validation and test."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torchmetrics import Metric

from mmtrain.data.exact_loader import IndexedLoader
from mmtrain.data.fields import attribute
from mmtrain.engine import ranks
from mmtrain.engine.base_trainer import BaseTrainer
from mmtrain.engine.engine import Engine
from mmtrain.errors import ConfigError, Mistake, at_key
from mmtrain.metrics.mmengine_adapter import wrap_mmengine_metric
from mmtrain.registry import METRICS


class Evaluator:
    """The metrics of one stage, from one config or a list. Their scores are over all ranks."""

    def __init__(self, cfg: Any, key: str) -> None:
        self.key = key
        self.metrics = []
        many = isinstance(cfg, list | tuple)
        for index, item in enumerate(cfg if many else [cfg] if cfg else []):
            with at_key(f"{key}.{index}" if many else key):
                metric = METRICS.build(item) if isinstance(item, Mapping) else item
            if isinstance(metric, Metric):
                metric.dist_sync_fn = _gather_filled
            self.metrics.append(wrap_mmengine_metric(metric))

    def start(self, dataset: Any, device: torch.device) -> None:
        told = {"dataset_meta": attribute(dataset, "metainfo"), "target_names": attribute(dataset, "target_names")}
        for metric in self.metrics:
            if isinstance(metric, torch.nn.Module):
                metric.to(device)
            metric.reset()
            for name, value in told.items():
                if value is not None and hasattr(metric, name):
                    setattr(metric, name, value)

    def update(self, outputs: Any) -> None:
        for metric in self.metrics:
            if isinstance(outputs, Mapping):
                metric.update(**outputs)
            else:
                metric.update(*(outputs if isinstance(outputs, tuple | list) else [outputs]))

    def compute(self) -> dict[str, float]:
        scores: dict[str, float] = {}
        for metric in self.metrics:
            result = metric.compute()
            for name, value in _scalars(result if isinstance(result, Mapping) else {_name(metric): result}):
                if name in scores:
                    raise ConfigError(Mistake(f"Two metrics report as {name!r}. Keep one of them.", self.key))
                scores[name] = value
        return scores


class Evaluation(Callback):
    """Runs before every other hook, so that they find the scores in `trainer.callback_metrics`.

    Attributes:
        scores: The latest scores of "val" and of "test".
    """

    def __init__(self, evaluators: Mapping[str, Evaluator]) -> None:
        self.evaluators = evaluators
        self.scores: dict[str, dict[str, float]] = {}
        self._stage = "val"
        self._loaders: list[Any] = []
        self._set_aside: dict[str, Any] = {}
        self._sums: Counter[str] = Counter()
        self._samples: Counter[str] = Counter()

    def _start(self, trainer: Engine, module: LightningModule) -> None:
        self._stage = "test" if trainer.testing else "val"
        loaders = trainer.test_dataloaders if trainer.testing else trainer.val_dataloaders
        self._loaders = list(loaders) if isinstance(loaders, list | tuple) else [loaders]
        self._sums, self._samples = Counter(), Counter()
        evaluator = self.evaluators[self._stage]
        evaluator.start(getattr(self._loaders[0], "dataset", None), module.device)
        if isinstance(module, BaseTrainer):
            module.has_evaluator = bool(evaluator.metrics)
        # Whatever is in there at the end was then logged by this evaluation.
        self._set_aside = dict(trainer.callback_metrics)
        trainer.callback_metrics.clear()

    def on_validation_epoch_start(self, trainer: Engine, module: LightningModule) -> None:
        # DDP would send its buffers in the first forward pass, which a rank with no batch never makes.
        if isinstance(ddp := trainer.model, DistributedDataParallel):
            ddp.require_forward_param_sync = True
            if ddp.will_sync_module_buffers():
                ddp._sync_buffers()
            ddp.require_forward_param_sync = False

    def _batch_end(
        self,
        trainer: Engine,
        module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        self.evaluators[self._stage].update(outputs)
        if isinstance(module, BaseTrainer):
            loader = self._loaders[dataloader_idx]
            size = len(loader.batches[batch_idx]) if isinstance(loader, IndexedLoader) else 1
            for name, value in module.step_values.items():
                self._sums[name] += float(value) * size  # type: ignore[assignment]
                self._samples[name] += size
            module.step_values = {}

    def _epoch_end(self, trainer: Engine, module: LightningModule) -> None:
        sums: Counter[str] = Counter()
        samples: Counter[str] = Counter()
        for rank_sums, rank_samples in ranks.gather_objects((self._sums, self._samples)):
            sums.update(rank_sums)
            samples.update(rank_samples)
        scores = self.evaluators[self._stage].compute()
        scores |= {name: sums[name] / count for name, count in samples.items() if name not in scores}
        trainer.callback_metrics.update({k: torch.tensor(v, dtype=torch.float64) for k, v in scores.items()})

    def _end(self, trainer: Engine, module: LightningModule) -> None:
        # Rank 0's, so that all ranks decide alike on what a module logged without `sync_dist`.
        scores = ranks.gather_objects(dict(_scalars(trainer.callback_metrics)))[0]
        trainer.callback_metrics.update({k: v for k, v in self._set_aside.items() if k not in scores})
        if isinstance(trainer.model, DistributedDataParallel):
            trainer.model.require_forward_param_sync = True
        if not trainer.sanity_checking:
            self.scores[self._stage] = trainer.scores = scores
            trainer.record(self._stage, scores)

    on_validation_start = on_test_start = _start  # type: ignore[assignment]
    on_validation_batch_end = on_test_batch_end = _batch_end  # type: ignore[assignment]
    on_validation_epoch_end = on_test_epoch_end = _epoch_end  # type: ignore[assignment]
    on_validation_end = on_test_end = _end  # type: ignore[assignment]

    def on_save_checkpoint(self, trainer: Any, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["val_scores"] = self.scores.get("val", {})

    def on_load_checkpoint(self, trainer: Any, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        self.scores["val"] = checkpoint["val_scores"]


def _name(metric: Any) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", type(metric).__name__)
    return getattr(metric, "name", None) or words.lower()


def _scalars(results: Mapping[str, Any]) -> Iterable[tuple[str, float]]:
    """Each number of a result. Those of a vector, such as scores by class, are `name_0`, `name_1`, ..."""
    for name, result in results.items():
        if isinstance(result, str):
            continue
        values = (result if isinstance(result, Tensor) else torch.tensor(result, dtype=torch.float64)).flatten()
        for index, value in enumerate(values.tolist()):
            yield (name if len(values) == 1 else f"{name}_{index}"), float(value)


def _gather_filled(tensor: Tensor, group: Any = None) -> list[Tensor]:
    """torchmetrics' own gathering needs one dtype and rank, which a process that saw no sample cannot know."""
    parts = ranks.gather_objects(tensor.cpu())
    return [part.to(tensor.device) for part in parts if part.numel()] or [tensor]
