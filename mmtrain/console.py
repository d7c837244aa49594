"""What the user sees: one logger, and progress bars that appear only on a terminal."""

import logging
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from termcolor import colored
from tqdm import tqdm

logger = logging.getLogger("mmtrain")
LINE_FORMAT = logging.Formatter("%(asctime)s - %(name)s - %(levelname)s - %(message)s", "%m/%d %H:%M:%S")
# Pass as `extra` with a line that a progress bar already shows: it goes to files and pipes only.
SHOWN_BY_BAR = {"shown_by_bar": True}
TIME_LEFT = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"


def on_terminal() -> bool:
    return sys.stdout.isatty()


def format_scores(scores: Mapping[str, float]) -> str:
    return "  ".join(f"{name}: {value:.4f}" for name, value in scores.items())


def progress(iterable: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """A tqdm bar, drawn only on a terminal and only by the process that speaks."""
    silent = not on_terminal() or not logger.isEnabledFor(logging.INFO)
    defaults = dict(file=sys.stdout, disable=silent, leave=False, dynamic_ncols=True, mininterval=0.2)
    return tqdm(iterable, **{**defaults, **options})


class _Console(logging.Handler):
    """Short coloured lines on a terminal, and OpenMMLab's full lines in a pipe."""

    def emit(self, record: logging.LogRecord) -> None:
        if not on_terminal():
            print(LINE_FORMAT.format(record), flush=True)
        elif record.levelno >= logging.WARNING:
            tqdm.write(f"{colored('warning:', 'yellow', attrs=['bold'])} {record.getMessage()}")
        elif not getattr(record, "shown_by_bar", False):
            tqdm.write(record.getMessage())


console_handler = _Console()
logger.addHandler(console_handler)
logger.setLevel(logging.INFO)
