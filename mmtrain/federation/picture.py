"""A picture of who holds what."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmtrain.data.fields import attribute, per_sample
from mmtrain.plots.canvas import BLUE, COLOURS, canvas, legend_below, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_CLIENTS = 40


def draw_partition(datasets: Sequence[Any], names: Sequence[str], path: Path) -> None:
    """Draw the clients' sizes and, where the data sets list their `targets`, how the first target differs."""
    shown = datasets[:MAX_CLIENTS]
    rows = range(len(shown))
    targets = [_first_target(dataset) for dataset in shown]
    labelled = any(len(values) for values in targets)
    with canvas(path, 8, 1.2 + 0.25 * len(shown)) as figure:
        left, *right = figure.subplots(1, 1 + labelled, sharey=True, squeeze=False)[0]
        left.bar_label(left.barh(rows, list(map(len, shown)), color=BLUE), padding=3)
        if labelled:
            _draw_targets(figure, right[0], targets, shown[0])
        left.set_yticks(rows, [shortened(names[row], 24) for row in rows])
        left.set(xlabel="training samples", ylabel="client", ylim=(len(shown) - 0.4, -0.6), xmargin=0.1)
        if len(shown) < len(datasets):
            figure.suptitle(f"The first {len(shown)} of {len(datasets)} clients")


def _first_target(dataset: Any) -> np.ndarray:
    """The known values of the first target. No sample is read for them."""
    try:
        values = np.array(per_sample(dataset, "targets") or [], dtype=float).reshape(len(dataset), -1)
    except (TypeError, ValueError):  # not numbers, or not one row a sample
        return np.empty(0)
    return values[:, :1][np.isfinite(values[:, :1])]


def _draw_targets(figure: "Figure", axes: "Axes", targets: list[np.ndarray], dataset: Any) -> None:
    """Each label's share if there are few, and else a box plot."""
    rows = range(len(targets))
    title = shortened(next(iter(attribute(dataset, "target_names") or ()), "label"), 50)
    labels = np.unique(np.concatenate(targets))
    if len(labels) > len(COLOURS) or (labels != labels.round()).any():
        axes.boxplot(targets, positions=rows, orientation="horizontal", widths=0.6, sym=".")
        axes.set_xlabel(title)
        return
    classes = dict(enumerate(attribute(dataset, "classes") or ()))
    start = np.zeros(len(targets))
    bars = {}
    for label, colour in zip(map(int, labels), COLOURS, strict=False):
        share = np.array([(values == label).sum() / max(len(values), 1) for values in targets])
        bars[str(classes.get(label, label))] = axes.barh(rows, share, left=start, color=colour)
        start = start + share
    axes.set_xlabel(f"{title}: share of the client's samples")
    legend_below(figure, bars)
