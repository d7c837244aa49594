"""The look that all pictures share, and how they are saved."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmtrain.files import atomic_path

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = (".png", ".pdf", ".svg")
# Paul Tol's vibrant and muted schemes, which colour-blind readers can tell apart.
COLOURS = (
    *("#0077bb", "#ee7733", "#009988", "#cc3311", "#33bbee"),
    *("#ee3377", "#332288", "#999933", "#882255", "#777777"),
)
BLUE, ORANGE, TEAL = COLOURS[:3]
GREY = "#666666"
_DASHES = ("-", "--", ":", "-.")
_STYLE: Any = {
    "text.parse_math": False,  # a `$` in a user's name is a dollar
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 6),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#aaaaaa",
    "axes.labelcolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "axes.titley": 1.0,
    "grid.color": "#ebebeb",
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


@contextmanager
def canvas(path: str | Path, width: float, height: float) -> Iterator["Figure"]:
    """A figure of this size in inches, which is saved at the end of the block in the format of `path`."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), layout=ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.09))
        yield figure
        with atomic_path(path) as partial:
            figure.savefig(partial, format=Path(path).suffix[1:].lower(), dpi=110)


def grid_shape(count: int) -> tuple[int, int]:
    """The rows and columns for `count` panels."""
    columns = 2 if count == 4 else min(count, 3 if count <= 9 else 4)
    return -(-count // columns), columns


def line_style(index: int) -> dict[str, Any]:
    """The colour of the line `index`, and dashes once the colours have run out."""
    turn, place = divmod(index, len(COLOURS))
    return {"color": COLOURS[place], "linestyle": _DASHES[turn % len(_DASHES)]}


def legend_below(figure: "Figure", lines: dict[str, Any]) -> None:
    """One legend for all panels. The figure grows to hold it."""
    if not lines:
        return
    width, height = figure.get_size_inches()
    labels = [shortened(label, int(12 * width)) for label in lines]
    widths = [0.6 + 0.07 * len(label) for label in labels]
    columns = len(labels) if sum(widths) < width else max(1, int(width / max(widths)))
    figure.set_size_inches(width, height + 0.1 + 0.2 * -(-len(labels) // columns))
    figure.legend(list(lines.values()), labels, loc="outside lower center", ncols=columns, columnspacing=1.5)


def log_scale(axes: "Axes") -> None:
    """Use a log scale if the lines would else lie flat on the floor. Its ticks are plain numbers."""
    from matplotlib.ticker import LogLocator, NullLocator

    low, high = axes.dataLim.intervaly
    if 0 < 30 * low < high:
        axes.set_yscale("log")
        steps = (1, 3) if high < 1e3 * low else (1,)
        axes.yaxis.set_major_locator(LogLocator(subs=steps, numticks=10))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter("{x:g}")


def plain_ticks(axes: "Axes") -> None:
    """Write very large or small values in full. A shared factor above the axis would run into the title."""
    size = max(map(abs, axes.get_ylim()))
    if not 1e-3 <= size < 1e5:
        axes.yaxis.set_major_formatter(lambda value, _: f"{value if abs(value) > 1e-9 * size else 0:g}")


def shortened(text: str, most: int = 40) -> str:
    """`text` on one line, with its middle left out if it has more than `most` characters."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
