"""From a file to a `Table`."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path

from mmtrain.data.tables import workbook
from mmtrain.data.tables.delimited import SPACE, DelimitedText
from mmtrain.data.tables.header import HEAD, Clues, Row
from mmtrain.data.tables.table import JOINT, Table, plain_name
from mmtrain.errors import ConfigError, DataError, Mistake

MAX_BYTES = 1 << 30


def read_table(
    path: str | Path,
    *,
    expected: Iterable[str] = (),
    is_value: Callable[[str], bool] = lambda cell: False,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a CSV, TSV, SMILES or workbook file, which may be gzipped.

    Args:
        path: The file. Its content tells the format.
        expected: Names that the header may hold. They help to find it, the delimiter and the sheet.
        is_value: Recognises a cell of data, such as a SMILES, so that it is not taken for a column's name.
        sheet: The sheet of a workbook.
        decimal: "." or ",", for a file in which the numbers do not show it.
        encoding: The encoding of text that is not Unicode. The default is Windows-1252.
    """
    if decimal not in (None, ".", ","):
        raise ConfigError(Mistake(f'The decimal mark is "." or ",", not {decimal!r}.', "decimal"))
    path = Path(path).expanduser()
    clues = Clues({plain_name(name) for name in expected}, cache(is_value))
    data = _read_bytes(path)
    is_workbook = data.startswith(workbook.MAGIC)
    file = workbook.Sheet(path, data, clues, sheet) if is_workbook else DelimitedText(path, data, clues, encoding)
    del data
    rows = iter(file)
    head = list(islice(rows, HEAD))
    if not head:
        raise DataError(f"{file.source}: the table is empty.")
    table = Table(file.source, [], [], None, [], file.delimiter, decimal)
    if isinstance(file, workbook.Sheet):
        table.stored_numbers = file.stored_numbers
    body = _take_header(table, head, clues, file.is_smi)
    _take_rows(table, chain(body, rows), clues)
    if not table.records:
        raise DataError(f"{table.place(table.header_line)}: there are no rows below the header.")
    return table


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_BYTES
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            data = b"" if too_large else stream.read(MAX_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path}: the gzip file is damaged ({error}). Get a new copy.") from None
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if too_large or _unpacked_size(data) > MAX_BYTES:
        raise DataError(f"{path}: the table is larger than the limit of {MAX_BYTES:,} bytes. Split it.")
    return data


def _unpacked_size(data: bytes) -> int:
    if data.startswith(workbook.MAGIC):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(data)) as archive:
            return sum(member.file_size for member in archive.infolist())
    return len(data)


def _take_header(table: Table, head: list[Row], clues: Clues, is_smi: bool) -> list[Row]:
    """Name the table's columns. Returns the rows of `head` that hold data."""
    top = clues.top(head)
    first, below = head[top], head[top + 1 :]
    if not (clues.matches(first) if is_smi else clues.is_header(first, below)):
        width = max(len(row.cells) for row in head[top:] if row is first or not row.marked)
        names = [f"column_{number}" for number in range(1, width + 1)]
        if is_smi:
            names = ["smiles", "name", *([] if table.delimiter == SPACE else names[2:])][: max(width, 2)]
        table.columns = names
        return head[top:]
    for title in head[:top]:
        if title.extent >= first.extent and clues.share_values(title, below):
            raise DataError(
                f"{table.place(title.line)}: there is data above the header, which is on line {first.line}. "
                "Move the header to the top."
            )
    table.header_line, table.columns = first.line, first.cells
    # R writes no name above its row numbers.
    numbered = all(row.cells[0] == str(number) for number, row in enumerate(below, 1))
    if below and numbered and all(row.extent == len(first.cells) + 1 for row in below):
        table.columns = ["", *first.cells]
    return below


def _take_rows(table: Table, rows: Iterator[Row], clues: Clues) -> None:
    """Add the rows, at the header's width, leaving out comments and repeats of the header."""
    width = len(table.columns)
    for row in rows:
        cells = row.cells
        if (row.marked and _is_comment(row, table)) or cells == table.columns or (width > 1 and cells == [""]):
            continue
        if len(cells) > width and row.extent > width:
            if table.delimiter != SPACE and clues.has_data(row):
                raise DataError(
                    f"{table.place(row.line)}: the row has {row.extent} cells, but the table has "
                    f"{width} columns. Name every column, and put a cell that holds {table.delimiter!r} "
                    "in quotation marks."
                )
            # A name of several words, or a footnote.
            cells = [*cells[: width - 1], (table.delimiter or SPACE).join(cells[width - 1 :])]
        table.lines.append(row.line)
        table.records.append(JOINT.join(cells[:width]) + JOINT * (width - len(cells)))


def _is_comment(row: Row, table: Table) -> bool:
    """Whether a row that starts with # is no data. One that starts with an id such as #12 is."""
    if len(row.cells) == 1 or table.delimiter == SPACE:
        return True
    return row.cells[0].startswith("# ") and (len(row.cells) != len(table.columns) or row.extent == 1)
