"""Success rates, and the sizes of the perturbations that succeed."""

import math
from statistics import fmean

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from mmtrain.plugins.attack.outputs import AttackOutputs, as_outputs, succeeds
from mmtrain.registry import METRICS

NORMS = {"l1": 1, "l2": 2, "linf": math.inf}
COLUMNS = ("seed", "asr", "asr_uint8", "infeasible", *NORMS)


@METRICS.register_module()
class AttackMetrics(Metric):
    """`asr`, `asr_uint8`, `l1`, `l2` and `linf`: means over the target seeds.

    Rates are fractions of all images. Norms are means over the successes, and NaN if there is none. Each
    also comes with `_best` and `_worst`, from the seeds with the highest and lowest `asr`; the smaller `l2`
    wins a tie. With the quadratic loss, `infeasible` is the fraction whose order the head cannot give.
    """

    full_state_update = False
    rows: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        # A row for each attack and not sums, so that the result is the same however ranks share the images.
        self.add_state("rows", default=[], dist_reduce_fx="cat")

    def update(
        self, outputs: AttackOutputs | Tensor, attack_targets: Tensor, labels: Tensor, perturbations: Tensor
    ) -> None:
        """Targets are `(N, K)` and perturbations `(N, C, H, W)`; with S seeds, all have an axis S after N."""
        outputs = as_outputs(outputs)
        success = succeeds(outputs.logits, attack_targets)
        unknown = torch.full_like(success, math.nan, dtype=torch.float32)
        seeds = torch.arange(success[0].numel(), device=success.device).expand_as(success)
        rounded = unknown if outputs.rounded_logits is None else succeeds(outputs.rounded_logits, attack_targets)
        infeasible = unknown if outputs.feasible is None else ~outputs.feasible
        flat = perturbations.detach().float().flatten(success.ndim)
        columns = [
            seeds,
            success,
            rounded,
            infeasible,
            *(flat.norm(order, dim=-1) for order in NORMS.values()),
        ]
        self.rows.append(torch.stack([column.flatten().float() for column in columns], 1))

    def compute(self) -> dict[str, float]:
        table = dim_zero_cat(self.rows).tolist() if len(self.rows) else []
        rows = [dict(zip(COLUMNS, row, strict=True)) for row in table]
        seeds = sorted({row["seed"] for row in rows}) or [0]
        runs = [_summary([row for row in rows if row["seed"] == seed]) for seed in seeds]
        runs.sort(key=lambda run: (-run["asr"], run["l2"]))
        result = {name: _mean([run[name] for run in runs]) for name in runs[0]}
        for name in ("asr_uint8", "infeasible"):  # a model that returns plain logits does not tell
            if math.isnan(result[name]):
                del result[name]
        names = [name for name in result if name != "infeasible"]
        for suffix, run in (("best", runs[0]), ("worst", runs[-1])):
            result.update({f"{name}_{suffix}": run[name] for name in names})
        return result


def _summary(rows: list[dict[str, float]]) -> dict[str, float]:
    rates = {name: _mean([row[name] for row in rows]) for name in ("asr", "asr_uint8", "infeasible")}
    return rates | {name: _mean([row[name] for row in rows if row["asr"]]) for name in NORMS}


def _mean(values: list[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return fmean(known) if known else math.nan
