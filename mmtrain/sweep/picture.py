"""`results.png`: every seed's score, and each setting's mean and deviation."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmtrain.plots.canvas import BLUE, ORANGE, canvas, legend_below, shortened
from mmtrain.sweep.results import Contest, Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 40
MOST_CONTESTS = 12


def draw_results(contests: Sequence[Contest], path: Path) -> None:
    """A row of panels, validation and test, for each set of settings that can be compared."""
    contests = contests[:MOST_CONTESTS]
    if not contests:
        path.unlink(missing_ok=True)
        return
    shown = [_rows(contest) for contest in contests]
    stages = [stage for stage in ("val", "test") if any(row.names(stage) for rows in shown for row in rows)]
    label_width = 0.07 * max(len(shortened(row.label, 60)) for rows in shown for row in rows)
    height = sum(0.7 + 0.28 * len(rows) for rows in shown)
    with canvas(path, label_width + 0.6 + 3 * len(stages), height) as figure:
        ratios = [len(rows) + 0.4 for rows in shown]
        grid = figure.subplots(len(shown), len(stages), sharey="row", squeeze=False, height_ratios=ratios)
        legend: dict[str, Any] = {}
        for contest, rows, panels in zip(contests, shown, grid, strict=True):
            for stage, axes in zip(stages, panels, strict=True):
                legend |= _draw_panel(axes, contest, rows, stage)
            panels[0].set_yticks(range(len(rows)), [shortened(row.label, 60) for row in rows])
            panels[0].set_ylim(len(rows) - 0.3, -0.7)
        legend_below(figure, dict(sorted(legend.items(), reverse=True)))


def _rows(contest: Contest) -> list[Result]:
    """All settings in the grid's order, or else the best that fit."""
    if len(contest.results) <= MOST_ROWS:
        return contest.results
    sign = -1 if contest.rule == "greater" else 1
    means = [sign * result.spread("val", contest.score).mean for result in contest.results]
    order = sorted(range(len(means)), key=lambda index: (math.isnan(means[index]), means[index]))
    return [contest.results[index] for index in order[:MOST_ROWS]]


def _draw_panel(axes: "Axes", contest: Contest, rows: list[Result], stage: str) -> dict[str, Any]:
    marks: dict[str, Any] = {}
    best = contest.best
    for place, result in enumerate(rows):
        spread = result.spread(stage, contest.score)
        colour, name = (ORANGE, "best on validation") if result is best else (BLUE, "mean")
        if len(spread.values) > 1:
            places = [place] * len(spread.values)
            (marks["one seed"],) = axes.plot(spread.values, places, "|", color="#444444", markersize=7, zorder=3)
            ends = [spread.mean - spread.std, spread.mean + spread.std]
            band: Any = dict(color=colour, alpha=0.3, linewidth=7, solid_capstyle="butt")
            (bar,) = axes.plot(ends, [place] * 2, **band)
            marks.setdefault("± standard deviation", bar)
        (marks[name],) = axes.plot(spread.mean, place, "o", color=colour, zorder=4)
    way = {"less": "  (lower is better)", "greater": "  (higher is better)"}.get(contest.rule or "", "")
    part = f", the best {len(rows)} of {len(contest.results)}" * (len(rows) < len(contest.results))
    axes.set_title(f"{stage} {shortened(contest.score, 20)}{(part or way) * (stage == 'val')}", loc="left")
    axes.locator_params("x", nbins=5)
    return marks
