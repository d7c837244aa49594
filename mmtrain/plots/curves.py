"""`curves.png`: a run's loss, its validation scores and its learning rate."""

from typing import TYPE_CHECKING, Any

from mmtrain.engine.run_folder import RunFolder
from mmtrain.plots.canvas import BLUE, ORANGE, TEAL, canvas, grid_shape, legend_below, log_scale, plain_ticks, shortened
from mmtrain.plots.history import Curve, History

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PANELS = 12
PANEL_WIDTH, PANEL_HEIGHT = 3.5, 2.6
_MOST_CLIENTS = 30


def draw_curves(run: RunFolder) -> None:
    """Draw a panel for each recorded value. A run with no records gets no picture."""
    history = History(run)
    names = panel_order(history.names("train"), history.distinct_names("val"))
    if not names:
        return
    chosen = history.step_with(run.summary().get("val") or {})
    rows, columns = grid_shape(len(names))
    with canvas(run.path / "curves.png", PANEL_WIDTH * max(columns, 1.3), PANEL_HEIGHT * rows) as figure:
        legend: dict[str, Any] = {}
        for index, name in enumerate(names, 1):
            axes = figure.add_subplot(rows, columns, index)
            legend |= _draw_panel(axes, history, name, chosen)
            label_panel(axes, name, "round" if history.federated else "step")
        legend_below(figure, legend)


def panel_order(trained: list[str], validated: list[str]) -> list[str]:
    """The loss, the scores, the other training values and the rate, as far as there is room."""
    names = list(dict.fromkeys([*["loss"] * ("loss" in trained), *validated, *trained]))
    if "lr" in names:
        names.remove("lr")
        names.insert(MOST_PANELS - 1, "lr")
    return names[:MOST_PANELS]


def label_panel(axes: "Axes", title: str, unit: str) -> None:
    from matplotlib.ticker import MaxNLocator

    axes.set_title("learning rate" if title == "lr" else shortened(title, 30), loc="left")
    axes.set_xlabel(unit)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    if title == "lr":
        axes.set_ylim(0, 1.05 * axes.dataLim.y1 or None)
    if axes.get_yscale() == "linear":
        axes.locator_params("y", nbins=5)
        plain_ticks(axes)


def draw_line(axes: "Axes", curve: Curve, smooth: bool, **style: Any) -> Any:
    """A noisy curve is drawn faintly, behind its local means."""
    line = curve.smoothed() if smooth else curve
    if line is not curve:
        axes.plot(curve.x, curve.y, color=style["color"], alpha=0.2, linewidth=0.8)
    return axes.plot(line.x, line.y, marker="." if len(line.x) <= 20 else "", **style)[0]


def _draw_panel(axes: "Axes", history: History, name: str, chosen: int | None) -> dict[str, Any]:
    """Returns the lines that the legend should name."""
    train, val, test = (history.curve(stage, name) for stage in ("train", "val", "test"))
    lines = {}
    if train is not None:
        lines["training"] = draw_line(axes, train, smooth=name != "lr", color=BLUE)
    if name == "loss" and len(history.clients) > 1:
        for client in map(Curve.smoothed, history.clients[:_MOST_CLIENTS]):
            (lines["each client"],) = axes.plot(client.x, client.y, color="#b5b5b5", linewidth=0.7, zorder=1.5)
    if val is not None:
        lines["validation"] = draw_line(axes, val, smooth=False, color=ORANGE)
        notes = [f"val {val.y[-1]:.4g}"]
        if chosen is not None and chosen in val.x:
            score = val.y[val.x == chosen][0]
            notes = [f"val {score:.4g}"]
            (lines["chosen checkpoint"],) = axes.plot(chosen, score, "o", color=ORANGE, mec="black")
            if test is not None:
                (lines["its test score"],) = axes.plot(chosen, test.y[-1], "D", color=TEAL, markersize=5)
                notes.append(f"test {test.y[-1]:.4g}")
        if len(name) <= 14:
            axes.set_title("   ".join(notes), loc="right", fontsize=9)
        else:
            axes.text(0.98, 0.5, "\n".join(notes), ha="right", va="center", transform=axes.transAxes)
    if name != "lr" and train is not None:
        log_scale(axes)
    return lines
