"""Several runs in one picture."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmtrain.engine.run_folder import RunFolder
from mmtrain.errors import UserError, suggest
from mmtrain.plots.canvas import canvas, grid_shape, legend_below, line_style, log_scale
from mmtrain.plots.curves import MOST_PANELS, PANEL_HEIGHT, PANEL_WIDTH, draw_line, label_panel, panel_order
from mmtrain.plots.history import History, mean_curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LINES = 40
_SEED_FOLDER = re.compile(r"(^|[.,])seed=")


def draw_runs(paths: Sequence[str | Path], out: str | Path, keys: Sequence[str] = ()) -> None:
    """Lay runs, work dirs or sweeps over one another. `keys` are the values to draw; the default is all."""
    groups = _groups(paths)
    histories = [history for group in groups.values() for history in group]
    panels = _panels(histories, keys)
    kinds = {history.federated for history in histories}
    # A federation's step is a whole round, so only epochs compare it with other runs.
    unit = "epoch or round" if len(kinds) > 1 else "round" if True in kinds else "step"
    rows, columns = grid_shape(len(panels))
    scale = 1.6 if len(panels) == 1 else 1
    with canvas(out, PANEL_WIDTH * columns * scale, PANEL_HEIGHT * rows * scale) as figure:
        legend: dict[str, Any] = {}
        for index, (stage, name) in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, index)
            legend |= _draw_panel(axes, groups, stage, name, by_epoch=len(kinds) > 1)
            label_panel(axes, name if name == "lr" else f"{stage} {name}", unit)
        legend_below(figure, legend)


def short_names(paths: Sequence[Path]) -> list[str]:
    """The paths without the folders that all share at the start and at the end."""
    parts = [path.parts for path in paths]
    start = min(len(os.path.commonprefix(parts)), min(map(len, parts)) - 1)  # noqa: RUF071
    parts = [own[start:] for own in parts]
    end = min(len(os.path.commonprefix([own[::-1] for own in parts])), min(map(len, parts)) - 1)  # noqa: RUF071
    return ["/".join(own[: len(own) - end]) for own in parts]


def _groups(paths: Sequence[str | Path]) -> dict[str, list[History]]:
    """The runs by label. Those of a sweep that differ only in their seed share one."""
    runs: dict[Path, dict[Path, RunFolder]] = defaultdict(dict)
    for path in map(Path, paths):
        for folder in _work_dirs(path):
            run = RunFolder.open(folder)
            place = folder.absolute().parent if folder.name == "latest" else folder.absolute()
            runs[place.parent if _SEED_FOLDER.search(place.name) else place][run.path.resolve()] = run
    if len(runs) > MOST_LINES:
        raise UserError(f"{len(runs)} lines cannot be told apart. Name at most {MOST_LINES} runs or settings.")
    return {
        name + f" (mean of {len(group)})" * (len(group) > 1): list(map(_history, group.values()))
        for name, group in zip(short_names(list(runs)), runs.values(), strict=True)
    }


def _work_dirs(path: Path) -> list[Path]:
    """`path` itself, or the work dirs below it if it holds no run of its own."""
    if (path / "config.py").is_file() or RunFolder.latest(path):
        return [path]
    return sorted({found.parent.parent for found in path.rglob("[0-9]*_[0-9]*/summary.json")}) or [path]


def _history(run: RunFolder) -> History:
    try:
        return History(run)
    except (ValueError, AttributeError) as error:
        raise UserError(f"{run.path / 'metrics.jsonl'} is damaged ({error}). Leave this run out.") from error


def _panels(histories: list[History], keys: Sequence[str]) -> list[tuple[str, str]]:
    names = {
        stage: list(dict.fromkeys(name for history in histories for name in history.names(stage)))
        for stage in ("train", "val")
    }
    known = [*names["train"], *names["val"]]
    if not known:
        raise UserError("There is nothing to draw: these runs have no training or validation records.")
    for key in keys:
        if key not in known:
            raise UserError(f"--keys: no run has recorded {key!r}.{suggest(key, set(known))}")
    scores = [name for history in histories for name in history.distinct_names("val")]
    wanted = dict.fromkeys(keys or panel_order(names["train"], scores))
    panels = [(stage, name) for name in wanted for stage in names if name in names[stage]]
    return panels if keys else panels[:MOST_PANELS]


def _draw_panel(
    axes: "Axes", groups: dict[str, list[History]], stage: str, name: str, by_epoch: bool
) -> dict[str, Any]:
    lines = {}
    noisy = stage == "train" and name != "lr"
    for index, (label, group) in enumerate(groups.items()):
        curves = [curve for history in group if (curve := history.curve(stage, name, by_epoch))]
        if not curves:
            continue
        style = line_style(index)
        curve = mean_curve(curves)
        lines[label] = draw_line(axes, curve.smoothed() if noisy else curve, smooth=False, **style)
        for own in curves if len(curves) > 1 else ():
            own = own.smoothed() if noisy else own
            axes.plot(own.x, own.y, color=style["color"], alpha=0.25, linewidth=0.7, zorder=1.5)
    if noisy:
        log_scale(axes)
    return lines
