"""mmengine's metrics behind torchmetrics' `update`, `compute` and `reset`."""

from itertools import chain, zip_longest
from typing import Any

from mmengine.evaluator import BaseMetric, Evaluator
from mmengine.evaluator.metric import _to_cpu
from torch import Tensor

from mmtrain.engine import ranks

_GAP = object()


def wrap_mmengine_metric(metric: Any) -> Any:
    """Adapt an mmengine `BaseMetric` or `Evaluator`. Any other metric comes back as it is."""
    if isinstance(metric, BaseMetric):
        metric = Evaluator(metric)
    return MMEngineMetric(metric) if isinstance(metric, Evaluator) else metric


class MMEngineMetric:
    """An `Evaluator` that counts each sample once.

    mmengine's own gathering assumes that the ranks were padded to one length, and drops samples otherwise.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator

    @property
    def dataset_meta(self) -> dict[str, Any] | None:
        return self.evaluator.dataset_meta

    @dataset_meta.setter
    def dataset_meta(self, meta: dict[str, Any]) -> None:
        self.evaluator.dataset_meta = meta

    def update(self, data_samples: Any, data_batch: Any = None) -> None:
        """Take a `BaseModel`'s outputs and its batch, or tensors `(N, ...)` of predictions and targets."""
        if isinstance(data_batch, Tensor):
            pairs = zip(data_samples, data_batch, strict=True)
            data_samples = [dict(pred_score=score, gt_label=label.reshape(-1)) for score, label in pairs]
        self.evaluator.process(data_samples=data_samples, data_batch=data_batch)

    def compute(self) -> dict[str, Any]:
        """The metrics over all ranks, named `prefix/name`. Every rank must call this."""
        metrics = self.evaluator.metrics
        if ranks.world_size() == 1:
            return self.evaluator.evaluate(max(len(metric.results) for metric in metrics))
        values: dict[str, Any] = {}
        for metric in metrics:
            # Rank r holds samples r, r + world, ..., so taking turns restores the data set's order.
            turns = zip_longest(*ranks.gather_objects(_to_cpu(metric.results)), fillvalue=_GAP)
            results = [result for result in chain.from_iterable(turns) if result is not _GAP]
            # A metric may write files, so only one rank computes.
            if ranks.rank() == 0:
                prefix = f"{metric.prefix}/" if metric.prefix else ""
                values |= {prefix + name: value for name, value in metric.compute_metrics(results).items()}
        return ranks.gather_objects(values)[0]

    def reset(self) -> None:
        for metric in self.evaluator.metrics:
            metric.results.clear()
