"""Predictions against the truth: parity plots, ROC curves and confusion matrices."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmtrain.plots.canvas import BLUE, GREY, canvas, grid_shape, legend_below, line_style, plain_ticks, shortened

MOST_CLASSES = 30


def draw_parity(predictions: np.ndarray, targets: np.ndarray, names: Sequence[str], path: Path, title: str) -> None:
    """A panel for each task that has labels. Both arrays are `(samples, tasks)`, with NaN for a gap."""
    tasks = _labelled(predictions, targets, names)
    if not tasks:
        return
    rows, columns = grid_shape(len(tasks))
    side = 4.4 if len(tasks) == 1 else 3.2
    with canvas(path, side * columns, side * rows + 0.3) as figure:
        figure.suptitle(title, fontsize=9, color=GREY)
        for index, (name, predicted, true) in enumerate(tasks, 1):
            axes = figure.add_subplot(rows, columns, index)
            low, high = min(true.min(), predicted.min()), max(true.max(), predicted.max())
            margin = 0.05 * (high - low) or 0.05 * abs(high) or 1
            limits = (low - margin, high + margin)
            axes.plot(limits, limits, color=GREY, linewidth=0.8)
            crowd = np.clip(np.log10(len(true)) - 2, 0, 3)  # 0 up to 100 points, and 3 from 100,000
            dots = dict(markersize=5 - 1.2 * crowd, alpha=0.7 - 0.2 * crowd, markeredgewidth=0)
            axes.plot(true, predicted, "o", color=BLUE, **dots)
            axes.text(0.04, 0.96, _fit(predicted, true), va="top", transform=axes.transAxes)
            axes.set(xlim=limits, ylim=limits, xlabel="true", ylabel="predicted", aspect="equal")
            axes.locator_params(nbins=5)
            plain_ticks(axes)
            axes.set_title(shortened(name, int(10 * side)), loc="left")


def draw_roc(scores: np.ndarray, labels: np.ndarray, names: Sequence[str], path: Path, title: str) -> None:
    """A curve for each task that has both classes. Both arrays are `(samples, tasks)`, with NaN for a gap."""
    tasks = [task for task in _labelled(scores, labels, names) if 0 < (task[2] > 0.5).mean() < 1]
    if not tasks:
        return
    with canvas(path, 4.4 if len(tasks) <= 4 else 7.4, 4.4 if len(tasks) <= 4 else 5.4) as figure:
        axes = figure.add_subplot()
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
        lines, areas = {}, []
        for index, (name, score, label) in enumerate(tasks):
            false, true = roc_curve(score, label > 0.5)
            areas.append(np.sum(np.diff(false) * (true[1:] + true[:-1]) / 2))
            text = f"{shortened(name, 30)}: {areas[-1]:.3f}"
            (lines[f"{text} ({index + 1})" if text in lines else text],) = axes.plot(false, true, **line_style(index))
        axes.set(xlabel="false positive rate", ylabel="true positive rate", aspect="equal", xmargin=0.01, ymargin=0.01)
        axes.set_title(f"{'mean ' * (len(tasks) > 1)}ROC AUC {np.mean(areas):.3f}", loc="left")
        left_out = len(names) - len(tasks)
        figure.suptitle(title + f"; {left_out} without both classes left out" * bool(left_out), fontsize=9, color=GREY)
        legend_below(figure, lines)


def draw_confusion(pairs: Mapping[tuple[int, int], int], classes: Sequence[str], path: Path) -> None:
    """`pairs` counts the samples of each (true, predicted) class. A row's shades are shares of that row."""
    if not pairs:
        return
    totals: Counter[int] = Counter()
    errors: Counter[int] = Counter()
    for (true, predicted), count in sorted(pairs.items()):
        totals[true] += count
        errors[true] += count * (true != predicted)
    present = sorted({*range(len(classes)), *(label for pair in pairs for label in pair)})
    shown = sorted(sorted(present, key=lambda label: -errors[label])[:MOST_CLASSES])
    counts = np.array([[pairs.get((true, predicted), 0) for predicted in shown] for true in shown])
    shares = counts / np.array([[max(totals[true], 1)] for true in shown])
    names = [shortened(classes[label], 22) if label < len(classes) else str(label) for label in shown]

    cell = 0.14 + 0.07 * max(len(str(counts.max())), 2)
    side = max(3.0, cell * len(shown)) + 1 + 0.06 * max(map(len, names))
    with canvas(path, side, side + 0.3) as figure:
        axes = figure.add_subplot()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in zip(*counts.nonzero(), strict=True):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, in_layout=False)
        slant: Any = dict(rotation=45, ha="right", rotation_mode="anchor") if max(map(len, names)) > 3 else {}
        axes.set_xticks(range(len(shown)), names, **slant)
        axes.set_yticks(range(len(shown)), names)
        axes.set(xlabel="predicted", ylabel="true", frame_on=False)
        axes.grid(False)
        axes.set_title(f"accuracy {1 - errors.total() / totals.total():.4f}", loc="left")
        part = f"; the {len(shown)} of {len(present):,} classes with the most errors" * (shown != present)
        figure.suptitle(f"{totals.total():,} test labels{part}", fontsize=9, color=GREY)


def roc_curve(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and the true positive rate at each threshold, from (0, 0) to (1, 1). Ties share a point."""
    order = np.argsort(-scores)
    ends = np.append(np.diff(scores[order]) != 0, True)
    false, true = (np.append(0, np.cumsum(hits[order])[ends]) for hits in (~positive, positive))
    return false / false[-1], true / true[-1]


def _labelled(
    predictions: np.ndarray, targets: np.ndarray, names: Sequence[str]
) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """The name, predictions and targets of each task, without its gaps."""
    known = np.isfinite(predictions) & np.isfinite(targets)
    return [
        (name, predicted[rows], true[rows])
        for name, predicted, true, rows in zip(names, predictions.T, targets.T, known.T, strict=True)
        if rows.any()
    ]


def _fit(predicted: np.ndarray, true: np.ndarray) -> str:
    error = np.mean((predicted - true) ** 2)
    explained = f"R² {1 - error / true.var():.3f}\n" if np.ptp(true) else ""
    return f"RMSE {error**0.5:.4g}\n{explained}n = {len(true):,}"
