"""The table of a sweep: for the terminal, `results.md` and `results.csv`."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from termcolor import colored

from mmtrain.console import on_terminal
from mmtrain.data.tables import write_table
from mmtrain.files import write_text
from mmtrain.sweep.grid import Setting
from mmtrain.sweep.results import Contest, Result, Spread, contests

STAGES = ("val", "test")


def short_keys(keys: Sequence[str]) -> dict[str, str]:
    """The end of each dotted key that tells it from the others. `type` alone would say nothing."""

    def end(key: str, parts: int) -> str:
        return ".".join(key.split(".")[-parts:])

    short = {}
    for key in keys:
        parts = 2 if re.fullmatch(r"type|name|-?\d+", end(key, 1)) else 1
        while end(key, parts) != key and sum(end(other, parts) == end(key, parts) for other in keys) > 1:
            parts += 1
        short[key] = end(key, parts)
    return short


def labels_of(settings: Sequence[Setting]) -> list[str]:
    """A short name for each setting, from what differs between them."""
    several = len({setting.config_name for setting in settings}) > 1
    short = short_keys(list(settings[0].values))
    varying = [key for key in short if len({setting.values[key] for setting in settings}) > 1]
    labels = []
    for setting in settings:
        parts = [setting.config_name] * several + [f"{short[key]}={setting.values[key]}" for key in varying]
        labels.append(" ".join(parts) or setting.config_name)
    return labels


class Report:
    """One row for each setting, in the order of the grid."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.results = results
        self.contests = contests(results)
        self.winners = [best for contest in self.contests if (best := contest.best)]
        names = dict.fromkeys(name for result in results for stage in STAGES for name in result.names(stage))
        self.scores = [
            (stage, name)
            for name in dict.fromkeys([*(contest.score for contest in self.contests), *names])
            for stage in STAGES
            if any(name in result.names(stage) for result in results)
        ]

    def write(self, work_dir: Path) -> None:
        keys = list(self.results[0].setting.values)
        columns = [f"{stage}_{name}_{part}" for stage, name in self.scores for part in ("mean", "std")]
        rows = []
        for result in self.results:
            setting, spreads = result.setting, [result.spread(*score) for score in self.scores]
            counts = [len(result.summaries), len(setting.runs) - len(result.summaries)]
            numbers = [number for spread in spreads for number in (spread.mean, spread.std)]
            rows.append([setting.config_name, *setting.values.values(), *counts, result in self.winners, *numbers])
        write_table(work_dir / "results.csv", ["config", *keys, "runs", "failed", "best", *columns], rows)
        write_text(work_dir / "results.md", self.markdown())

    def markdown(self) -> str:
        header, *rows = ([_escaped(cell) for cell in row] for row in self._cells(self.scores))
        for row, result in zip(rows, self.results, strict=True):
            row[:] = [f"**{cell}**" if cell and result in self.winners else cell for cell in row]
        table = "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
        return table + "".join(f"\n{_escaped(note)}\n" for note in self._notes())

    def text(self, width: int) -> str:
        """The table in `width` characters if it can be, with the last scores left to the files."""
        deciding = {contest.score for contest in self.contests}
        names = list(dict.fromkeys(name for _, name in self.scores))
        while True:
            cells = self._cells([score for score in self.scores if score[1] in names])
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            if sum(widths) + 2 * len(widths) <= width or len(names) <= len(deciding):
                break
            names.pop()
        header, *rows = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        lines = [colored(f"  {header}", attrs=["bold"], no_color=not on_terminal())]
        for row, result in zip(rows, self.results, strict=True):
            best = colored(f"* {row}", "green", no_color=not on_terminal())
            lines.append(best if result in self.winners else f"  {row}")
        return "\n".join([*lines, "", *self._notes()])

    def _cells(self, scores: list[tuple[str, str]]) -> list[list[str]]:
        keys = short_keys(list(self.results[0].setting.values))
        named = not keys or len({result.setting.config_name for result in self.results}) > 1
        table = [["config"] * named + [*keys.values(), "runs", *map(" ".join, scores)]]
        for result in self.results:
            setting, done = result.setting, len(result.summaries)
            runs = str(done) if result.is_complete else f"{done} of {len(setting.runs)}"
            spreads = [format_spread(result.spread(*score)) for score in scores]
            table.append([setting.config_name] * named + [*setting.values.values(), runs, *spreads])
        return table

    def _notes(self) -> list[str]:
        seeded = any(len(result.summaries) > 1 for result in self.results)
        notes = ["Mean ± standard deviation over the seeds."] * seeded
        verdicts = [_verdict(contest) for contest in self.contests if len(contest.results) > 1]
        if len(self.contests) > 1 and not verdicts:
            verdicts = ["No best is named, as no two settings share their validation data and their score."]
        return notes + list(dict.fromkeys(verdicts))


def format_spread(spread: Spread) -> str:
    """Three or four significant digits of the mean, and as many decimals of the deviation."""
    if not math.isfinite(spread.mean):
        return ""
    size = math.floor(math.log10(abs(spread.mean) or 1))
    style = f".{max(0, 3 - size - (size < -1))}f" if -4 <= size < 7 else ".3e"
    return f"{spread.mean:{style}}" + f" ± {spread.std:{style}}" * math.isfinite(spread.std)


def _verdict(contest: Contest) -> str:
    if (best := contest.best) is None:
        if contest.rule is None and any(result.names("val") for result in contest.results):
            return f"No best is named: give save_best and rule, to say which way {contest.score} is better."
        return "No best is named, as there is no validation score to choose by."
    verdict = f"Best val {contest.score}: {best.label}."
    if len(best.summaries) < 2:
        return f"{verdict} One seed cannot tell a difference from noise."
    near = [result.label for result in contest.near(best)]
    more = f" and {len(near) - 8} more" * (len(near) > 8)
    return verdict + f" Within two standard errors of it: {', '.join(near[:8])}{more}." * bool(near)


def _escaped(text: str) -> str:
    """Text that Markdown shows as it is. An underscore inside a word means nothing there."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
