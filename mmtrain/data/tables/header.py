"""Telling the header from the titles above it and the data below it."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mmtrain.data.tables.numbers import is_missing, is_number
from mmtrain.data.tables.table import plain_name

HEAD = 100  # the header is looked for in so many rows


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """The position of the last cell that is not empty, from 1."""
        return max((position for position, cell in enumerate(self.cells, 1) if cell), default=0)

    @property
    def marked(self) -> bool:
        """Whether it starts as a comment does."""
        return self.cells[0].startswith("#") and not is_missing(self.cells[0])


@dataclass(frozen=True)
class Clues:
    """What the caller knows: the plain names that a header may hold, and a test for a cell of data."""

    names: Collection[str]
    is_value: Callable[[str], bool]

    def matches(self, row: Row) -> int:
        return len({plain_name(cell) for cell in row.cells if cell}.intersection(self.names))

    def top(self, head: Sequence[Row]) -> int:
        """Where the table starts: the row with most known names, else the first as wide as the data."""
        data = next((i for i, row in enumerate(head) if self.share_values(row, head[i + 1 :])), 0)
        extents = Counter(row.extent for row in head[data:] if not row.marked)
        usual = max(extents, key=lambda extent: (extents[extent], extent), default=0)
        scores = [(self.matches(row), row.extent >= usual and not row.marked) for row in head]
        best = scores.index(max(scores))
        if scores[best][0]:  # a title may hold a known name too; the header is the nearer to the data
            return max((i for i in range(data) if scores[i] == scores[best]), default=best)
        return data if data < best and self.share_values(head[data], head[best:]) else best

    def has_data(self, row: Row) -> bool:
        return any(is_number(cell) or self.is_value(cell) for cell in row.cells)

    def is_header(self, row: Row, below: Sequence[Row]) -> bool:
        if self.matches(row):
            return True
        return not any(map(is_number, row.cells)) and not self.share_values(row, below or [row])

    def share_values(self, row: Row, others: Sequence[Row]) -> bool:
        """Whether `row` holds data in a column in which one of the next few rows does too."""
        pairs = (pair for other in others[:5] for pair in zip(row.cells, other.cells, strict=False))
        return any(self.is_value(ours) and self.is_value(theirs) for ours, theirs in pairs)
