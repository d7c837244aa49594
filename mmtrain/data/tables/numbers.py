"""Numbers and missing values, as people type them."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

LARGEST = 3.4e38  # of float32

MISSING = {
    *("", "-", "--", "---", "–", "—", "−", ".", "?", "\\n", "<na>", "(blank)", "(null)"),
    *("na", "n/a", "n.a.", "nan", "-nan", "null", "none", "nil", "missing", "unknown"),
    *("nd", "n/d", "n.d.", "nt", "n.t.", "not available", "not determined", "not tested"),
    *("#n/a", "#na", "#nv", "#div/0!", "#null!", "#num!", "#value!"),
}
TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_PLAIN_CHARACTERS = {
    **{code + 0xFEE0: code for code in range(0x21, 0x7F)},  # full-width forms
    **str.maketrans("−–\u00a0\u202f\u2009’", "--   '"),
}
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+|(?=[{mark}]\d))([{mark}]\d*)?([eE][+-]?\d+)?", re.ASCII
    )
    for mark, group in (".,", ",.")
}


def is_missing(text: str) -> bool:
    return text.lower() in MISSING


def readings(text: str) -> dict[str, float]:
    """The value of `text` under each decimal mark that can read it. A missing value is NaN.

    `1.5` gives `{".": 1.5}`, `1,234` gives `{".": 1234.0, ",": 1.234}`, and `<0.5` gives `{}`.
    """
    if is_missing(text) or text.lower() in TRUTH:
        return dict.fromkeys(_SPELLINGS, TRUTH.get(text.lower(), math.nan))
    if not text.isascii():
        text = text.translate(_PLAIN_CHARACTERS)
    # Spreadsheets keep a number as text in these two ways.
    text = text[2:-1] if text.startswith('="') and text.endswith('"') else text.removeprefix("'")
    digits = text.replace(" ", "").replace("'", "")
    return {
        mark: float(digits.replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(text)
    }


def is_number(text: str) -> bool:
    return any(map(str.isdigit, text)) and bool(readings(text))


def marks_shown(cells: Iterable[dict[str, float]]) -> set[str]:
    """The decimal marks of those cells, given by their `readings`, that can be read in only one way."""
    return {mark for by_mark in cells if len(by_mark) == 1 for mark in by_mark}


@dataclass(frozen=True)
class Marks:
    """What is known of a column's decimal mark. It matters only for cells such as 1.234 and 1,234."""

    named: str | None
    in_column: set[str]
    elsewhere: set[str]
    semicolons: bool

    def settle(self, text: str, by_mark: dict[str, float]) -> float:
        """The value of a cell with these `readings`. A `ValueError` holds the rest of a sentence about it."""
        if not by_mark:
            fix = "Replace the bound by a value" if text.startswith(tuple("<>≤≥")) else "Correct it"
            raise ValueError(f"is not a number. {fix}, or leave the cell empty.")
        value, *others = sorted(by_mark.values(), key=abs)
        if others and abs(others[0]) > abs(value):
            mark = self._choose("." if by_mark["."] == value else ",")
            if mark is None:
                raise ValueError(f'may be {value:g} or {others[0]:g}. Set decimal="." or decimal=",".')
            value = by_mark[mark]
        if abs(value) > LARGEST:
            raise ValueError("is too large to train on.")
        return value

    def _choose(self, separator: str) -> str | None:
        """Only the user or the column itself can make the cell's `separator` one of thousands."""
        if self.named:
            return self.named
        if self.in_column:
            return next(iter(self.in_column)) if len(self.in_column) == 1 else None
        usual = separator == "." or self.semicolons
        return separator if separator in self.elsewhere or (usual and not self.elsewhere) else None
