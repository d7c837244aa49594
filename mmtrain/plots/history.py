"""A run's records as curves."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mmtrain.engine.run_folder import RunFolder

_PLACE = ("stage", "epoch", "step")
_MOST_POINTS = 100


@dataclass(frozen=True)
class Curve:
    """Values `y` at the places `x`, both `(points,)`."""

    x: np.ndarray
    y: np.ndarray

    def smoothed(self) -> "Curve":
        """Means over neighbouring points if there are too many to read, else the curve itself."""
        if len(self.x) <= _MOST_POINTS:
            return self
        # The first stretches are short, since a loss falls fastest there.
        bins = (np.linspace(0, 1, len(self.x), endpoint=False) ** 0.7 * _MOST_POINTS / 2).astype(int)
        return Curve(_means(bins, self.x), _means(bins, self.y))


class History:
    """The numbers in a run's `metrics.jsonl`.

    Attributes:
        federated: Whether a step of this run is a round.
        clients: Each client's loss.
    """

    def __init__(self, run: RunFolder) -> None:
        self._points: dict[tuple[str, str], list[tuple[int, int, float]]] = defaultdict(list)
        losses = defaultdict(list)
        for record in run.records():
            stage = record.get("stage")
            if stage == "client" and _is_number(record.get("loss")):
                losses[record["client"]].append((record["step"], record["loss"]))
            elif stage in ("train", "val", "test") and "step" in record:
                for name, value in record.items():
                    if name not in _PLACE and _is_number(value):
                        self._points[stage, name].append((record["step"], record.get("epoch", 0), value))
        self.clients = [Curve(*np.array(points).T) for points in losses.values()]
        self.federated = bool(losses)

    def names(self, stage: str) -> list[str]:
        return [name for its_stage, name in self._points if its_stage == stage]

    def distinct_names(self, stage: str) -> list[str]:
        """Without those that repeat a value under a longer name, as `asr_best` does with one target seed."""
        return [
            name
            for name in self.names(stage)
            if self._points[stage, name] != self._points.get((stage, name.rpartition("_")[0]))
        ]

    def curve(self, stage: str, name: str, by_epoch: bool = False) -> Curve | None:
        if (stage, name) not in self._points:
            return None
        steps, epochs, values = np.array(self._points[stage, name]).T
        if by_epoch:
            return Curve(np.unique(epochs), _means(epochs.astype(int), values))
        return Curve(steps, values)

    def step_with(self, scores: dict[str, float | None]) -> int | None:
        """The step of the first validation that gave these scores."""
        steps = [
            {step for step, _, value in self._points.get(("val", name), ()) if value == score}
            for name, score in scores.items()
            if score is not None
        ]
        return min(set.intersection(*steps), default=None) if steps else None


def mean_curve(curves: list[Curve]) -> Curve:
    """The mean at the places that all curves have."""
    shared = sorted(set.intersection(*(set(curve.x) for curve in curves)))
    return Curve(np.array(shared), np.mean([np.interp(shared, c.x, c.y) for c in curves], axis=0))


def _means(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    counts = np.bincount(groups)
    return np.bincount(groups, values)[counts > 0] / counts[counts > 0]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
