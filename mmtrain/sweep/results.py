"""The scores of each setting over its seeds, and the choice of the best, which sees no test score."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from mmtrain.errors import ConfigError
from mmtrain.scores import rule_for
from mmtrain.sweep.grid import Setting


@dataclass(frozen=True)
class Spread:
    """A score of each seed. The mean is NaN if any is not defined, and the deviation if there is only one."""

    values: list[float]

    @property
    def mean(self) -> float:
        return fmean(self.values) if self.values else math.nan

    @property
    def std(self) -> float:
        return stdev(self.values) if len(self.values) > 1 and math.isfinite(self.mean) else math.nan

    def is_near(self, other: "Spread") -> bool:
        """Whether the means are within two standard errors of their difference."""
        error = math.hypot(*(spread.std / math.sqrt(len(spread.values)) for spread in (self, other)))
        return abs(self.mean - other.mean) <= 2 * error


@dataclass(eq=False)
class Result:
    """A setting with the summaries of its finished runs.

    Attributes:
        facts: What the check found in its config: `save_best`, `rule` and `data`.
    """

    setting: Setting
    label: str
    summaries: list[dict[str, Any]]
    facts: Mapping[str, Any]

    def names(self, stage: str) -> list[str]:
        return list(dict.fromkeys(name for summary in self.summaries for name in summary.get(stage) or {}))

    def spread(self, stage: str, name: str) -> Spread:
        scores = [(summary.get(stage) or {}).get(name) for summary in self.summaries]
        return Spread([math.nan if score is None else score for score in scores])

    @property
    def is_complete(self) -> bool:
        return len(self.summaries) == len(self.setting.runs)


@dataclass
class Contest:
    """Settings that can be compared: they share their validation data and the score that decides."""

    score: str
    rule: str | None
    results: list[Result]

    @property
    def best(self) -> Result | None:
        """A setting that lacks some seeds may lack its worst, so it counts only if all settings do."""
        scored = [result for result in self.results if math.isfinite(self._val(result).mean)]
        if self.rule is None or len(self.results) < 2 or not scored:
            return None
        choose = max if self.rule == "greater" else min
        return choose([r for r in scored if r.is_complete] or scored, key=lambda result: self._val(result).mean)

    def near(self, best: Result) -> list[Result]:
        return [r for r in self.results if r is not best and self._val(r).is_near(self._val(best))]

    def _val(self, result: Result) -> Spread:
        return result.spread("val", self.score)


def contests(results: Sequence[Result]) -> list[Contest]:
    """The score is `save_best`'s, else validation's first. With no validation, the test's is only shown."""
    groups = defaultdict(list)
    for result in results:
        names = result.names("val") or result.names("test")
        if names:
            score = result.facts["save_best"] if result.facts.get("save_best") in names else names[0]
            groups[result.facts.get("data"), score].append(result)
    return [Contest(score, _rule(score, members), members) for (_, score), members in groups.items()]


def _rule(score: str, results: list[Result]) -> str | None:
    if given := next((r.facts["rule"] for r in results if r.facts.get("save_best") and r.facts["rule"]), None):
        return given
    try:
        return rule_for(score, None)
    except ConfigError:
        return None
