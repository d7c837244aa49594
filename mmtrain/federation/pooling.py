"""One score for all clients' held-out rows, from what each may tell: its scores, and sums over its rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities.data import dim_zero_cat, dim_zero_sum

from mmtrain.engine.evaluation import Evaluator
from mmtrain.metrics import MAE, R2, RMSE

# Each task's score from its sums. Every term is NaN for a task with no label.
_FROM_SUMS = {
    RMSE: lambda sums: (sums["squared_error"] / sums["count"]).sqrt(),
    MAE: lambda sums: sums["absolute_error"] / sums["count"],
    R2: lambda sums: 1 - sums["squared_error"] / _spread(sums),
}


@dataclass(frozen=True)
class Report:
    """What a client tells of its `size` held-out rows. `sums` are named `<metric's index>.<sum>`."""

    client: int
    size: int
    scores: dict[str, float]
    sums: dict[str, Tensor]


def added(parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The clients' named sums, added in their order."""
    total: dict[str, Any] = {}
    for sums in parts:
        total |= {name: total.get(name, 0) + value for name, value in sums.items()}
    return total


def sums_of(evaluator: Evaluator) -> dict[str, Tensor]:
    """The sums of the metrics that can be computed from sums. No value of a single row is among them."""
    return {
        f"{index}.{name}": value.detach().to("cpu", copy=True)
        for index, metric in enumerate(evaluator.metrics)
        for name, value in _metric_sums(metric).items()
    }


def pooled_scores(evaluator: Evaluator, reports: Sequence[Report]) -> dict[str, float]:
    """Scores as on the pooled rows where sums allow it. The others, such as ROC AUC, are means by size."""
    names = dict.fromkeys(name for report in reports for name in report.scores)
    scores = {name: _weighted_mean(name, reports) for name in names}
    total = added(report.sums for report in reports)
    for index, metric in enumerate(evaluator.metrics):
        sums = {key.removeprefix(f"{index}."): value for key, value in total.items() if key.startswith(f"{index}.")}
        if type(metric) in _FROM_SUMS and sums:
            scores[metric.name] = float(_FROM_SUMS[type(metric)](sums).nanmean())
        elif sums:
            metric.reset()
            for name, value in sums.items():
                setattr(metric, name, value.to(metric.device))
            scores |= Evaluator(metric, evaluator.key).compute()
    return scores


def _metric_sums(metric: Any) -> Mapping[str, Any]:
    if type(metric) in _FROM_SUMS:
        predictions, targets = (dim_zero_cat(s).cpu().double() for s in (metric.predictions, metric.targets))
        errors = predictions - targets
        terms = dict(count=torch.ones_like(targets), squared_error=errors**2, absolute_error=errors.abs())
        if type(metric) is R2:
            terms.update(target=targets, squared_target=targets**2)
        return {name: term.where(~targets.isnan(), 0).sum(0) for name, term in terms.items()}
    if isinstance(metric, Metric) and all(how is dim_zero_sum for how in metric._reductions.values()):
        return metric.metric_state
    return {}


def _spread(sums: Mapping[str, Tensor]) -> Tensor:
    """The squares about the mean, or NaN where the targets differ by rounding alone."""
    spread = sums["squared_target"] - sums["target"] ** 2 / sums["count"]
    return spread.where(spread > 1e-14 * sums["squared_target"], torch.nan)


def _weighted_mean(name: str, reports: Sequence[Report]) -> float:
    """Over the clients at which the score is defined."""
    values = torch.tensor([report.scores.get(name, torch.nan) for report in reports], dtype=torch.float64)
    sizes = torch.tensor([report.size for report in reports]) * ~values.isnan()
    return float((values * sizes).nansum() / sizes.sum())
