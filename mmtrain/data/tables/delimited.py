"""The rows of a text file, whatever its encoding and delimiter."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from mmtrain.data.tables.header import HEAD, Clues, Row
from mmtrain.errors import ConfigError, DataError, Mistake

MAX_CELL = 100_000
SPACE = " "
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_EXCEL_HINT = re.compile(rb'"?sep=([,;|\t])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x1a]")
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+(?: \|[^|]*\|)?)')  # CXSMILES go on after a space, between bars


def clean(cell: str) -> str:
    return (cell if cell.isascii() else _INVISIBLE.sub("", cell)).strip("\0").strip()


class DelimitedText:
    """A CSV, TSV or SMILES file. Iterating gives the rows that are not blank."""

    def __init__(self, path: Path, data: bytes, clues: Clues, encoding: str | None) -> None:
        self.source = str(path)
        self.is_smi = Path(path.name.lower().removesuffix(".gz")).suffix in (".smi", ".smiles", ".cxsmiles")
        self.data = self._decode(data, encoding).lstrip("\ufeff").rstrip("\x1a\0").encode()
        if len(_CONTROL.findall(self.data[:2000])) > 10:
            raise DataError(f"{path}: this is not a text file. Save the table as CSV, TSV or .xlsx.")
        if hint := _EXCEL_HINT.match(self.data):
            self.data, self.delimiter = self.data[hint.end() :], hint[1].decode()
        else:
            # In a tie the first wins: commas also stand inside names and numbers.
            self.delimiter = max("\t;,| ", key=lambda delimiter: self._fit(delimiter, clues))

    def __iter__(self) -> Iterator[Row]:
        return self._rows(self.delimiter)

    def _decode(self, data: bytes, fallback: str | None) -> str:
        encoding = next((name for bom, name in _BOMS.items() if data.startswith(bom)), None)
        even, odd = data[:200:2].count(0), data[1:200:2].count(0)
        if encoding is None and abs(even - odd) > len(data[:200]) / 3:
            encoding = "utf-16-le" if odd > even else "utf-16-be"
        if encoding is None:
            with suppress(UnicodeDecodeError):
                return data.decode()
            # A letter that is misread here can stand in a name, but never in a SMILES or a number.
            encoding, data = fallback or "cp1252", data.removeprefix(codecs.BOM_UTF8)
        try:
            return data.decode(encoding, errors="replace")
        except LookupError:
            raise ConfigError(Mistake(f"There is no encoding {encoding!r}.", "encoding")) from None

    def _fit(self, delimiter: str, clues: Clues) -> tuple[float, ...]:
        """How well a delimiter explains the first rows; more is better."""
        head: list[Row] = []
        with suppress(DataError):  # if this is the delimiter, reading will say what is wrong
            head.extend(islice(self._rows(delimiter), HEAD))
        if not head:
            return (0, 0, 0, 0)
        head = head[clues.top(head) :]
        matches, widths = clues.matches(head[0]), [len(row.cells) for row in head]
        divides = (widths[0] > 1 or not matches) and sum(width > 1 for width in widths) > len(widths) / 2
        regular = widths.count(widths[0]) / len(widths)
        if delimiter == SPACE:
            # The last resort, since most tables have spaces inside their cells.
            is_list = self.is_smi or (divides and (matches or clues.is_value(head[0].cells[0])))
            return (0.5,) if is_list else (-1,)
        if not matches and delimiter in ("|;," if self.is_smi else "|"):
            return (-1,)
        return (divides, matches, regular, not divides and delimiter == ",")

    def _rows(self, delimiter: str) -> Iterator[Row]:
        for line, cells in self._words() if delimiter == SPACE else self._records(delimiter):
            cells = [clean(cell) for cell in cells]
            joined = "".join(cells)
            if len(joined) > MAX_CELL and max(map(len, cells)) > MAX_CELL:
                raise self._too_long(line)
            if "\0" in joined:
                raise DataError(f"{self.source}, line {line}: the text is damaged: it holds a NUL byte.")
            if joined or cells == [""]:  # "" is how an empty cell is written in a table of one column
                yield Row(line, cells)

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.data), encoding="utf-8", newline="")

    def _words(self) -> Iterator[tuple[int, list[str]]]:
        for line, text in enumerate(self._lines(), 1):
            yield line, [inside or bare for inside, bare in _WORD.findall(text)]

    def _records(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        taken: list[str] = []  # the lines of the record at hand

        def lines() -> Iterator[str]:
            for text in self._lines():
                taken.append(text)
                yield text

        line = 1
        try:
            for cells in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True):
                if len(taken) == 1 or _is_well_quoted(taken, delimiter):
                    yield line, cells if taken[0].strip() else []
                elif delimiter == "\t":  # many programs write TSV with no quoting at all
                    yield from enumerate((text.split("\t") if text.strip() else [] for text in taken), line)
                else:
                    raise DataError(
                        f"{self.source}, line {line}: a quotation mark opens a cell and never closes it. "
                        "Close it or take it out."
                    )
                line += len(taken)
                taken.clear()
        except csv.Error:
            raise self._too_long(line) from None

    def _too_long(self, line: int) -> DataError:
        return DataError(
            f"{self.source}, line {line}: a cell is longer than the limit of {MAX_CELL:,} characters. "
            "Shorten it, or close its quotation mark."
        )


def _is_well_quoted(lines: list[str], delimiter: str) -> bool:
    """Whether a record of several lines is meant as one. A stray quotation mark also swallows lines."""
    try:
        next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True
