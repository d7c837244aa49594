"""A table that has been read: its columns by name, as text or as numbers."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from mmtrain.data.tables.numbers import Marks, marks_shown, readings
from mmtrain.errors import DataError, nearest

JOINT = "\0"  # no cell holds it


def plain_name(name: str) -> str:
    """A column's name without what people vary: case, spaces, underscores and hyphens."""
    name = unicodedata.normalize("NFKC", name).casefold().lstrip("#")
    return "".join(name.replace("_", " ").replace("-", " ").split())


def quoted(text: str) -> str:
    """A cell for a message: on one line, and short."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


@dataclass
class Table:
    """What `read_table` returns. Cells are text with no space around it.

    Attributes:
        source: The file, and its sheet, as messages name them.
        columns: The names in the header; `column_1` and so on if there is none.
        lines: The line of the file (or row of the sheet) on which each row starts.
        header_line: The line of the header, or None.
        records: Each row's cells, joined. A list of cells would take twenty times the memory.
        delimiter: What divides the cells in the file; None in a workbook.
        decimal: The decimal mark, if the user has named it.
        stored_numbers: Cells such as 1.234 that a workbook holds as numbers, so that they are not in doubt.
    """

    source: str
    columns: list[str]
    lines: list[int]
    header_line: int | None
    records: list[str]
    delimiter: str | None = ","
    decimal: str | None = None
    stored_numbers: set[str] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.records)

    def rows(self) -> Iterator[list[str]]:
        return (record.split(JOINT) for record in self.records)

    def select(self, rows: Sequence[int]) -> "Table":
        """The table of these rows alone."""
        return replace(self, lines=[self.lines[i] for i in rows], records=[self.records[i] for i in rows])

    def place(self, line: int | None) -> str:
        """The start of a message about a line."""
        unit = "row" if self.delimiter is None else "line"
        return self.source if line is None else f"{self.source}, {unit} {line}"

    def index(self, name: str) -> int:
        """The position of the column called `name`: exactly, or else but for case and spaces."""
        found = [i for i, column in enumerate(self.columns) if column == name]
        found = found or [i for i, column in enumerate(self.columns) if plain_name(column) == plain_name(name)]
        if found and all(self.texts(other) == self.texts(found[0]) for other in found[1:]):
            return found[0]
        place = self.place(self.header_line)
        if found:
            numbers = " and ".join(str(i + 1) for i in found)
            raise DataError(f"{place}: columns {numbers} are both called {name!r}. Rename one.")
        if self.header_line is None:
            raise DataError(
                f"{self.place(self.lines[0])}: the table has no header, so no column is called {name!r}. "
                "Add a first line that names the columns."
            )
        match = nearest(name, self.columns)
        hint = f"Did you mean {match!r}?" if match else f"The columns are {self.listing()}."
        raise DataError(f"{place}: there is no column {name!r}. {hint}")

    def listing(self) -> str:
        """The first columns' names, for a message."""
        return ", ".join(map(quoted, self.columns[:20])) + ", ..." * (len(self.columns) > 20)

    def texts(self, column: str | int) -> list[str]:
        """The cells of a column, given by name or position."""
        index = self.index(column) if isinstance(column, str) else column
        return [record.split(JOINT, index + 1)[index] for record in self.records]

    def numbers(self, name: str) -> np.ndarray:
        """A column as float64 `(rows,)`, with NaN for a missing value. Other text is a `DataError`."""
        index = self.index(name)
        texts = self.texts(index)
        options = {text: readings(text) for text in dict.fromkeys(texts)}
        for text in options.keys() & self.stored_numbers:
            options[text] = {".": float(text)}
        # In a CSV file, "1,2" in another column is more likely a list than a number.
        sample = () if self.delimiter == "," else islice(self.rows(), 100)
        marks = Marks(
            named=self.decimal,
            in_column=marks_shown(options.values()),
            elsewhere=marks_shown(readings(cell) for row in sample for cell in row),
            semicolons=self.delimiter == ";",
        )
        values = {}
        for text, by_mark in options.items():
            try:
                values[text] = marks.settle(text, by_mark)
            except ValueError as error:
                place = f"{self.place(self.lines[texts.index(text)])}, column {self.columns[index]!r}"
                raise DataError(f"{place}: {quoted(text)} {error}") from None
        return np.array([values[text] for text in texts], dtype=np.float64)
