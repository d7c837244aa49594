"""The rows of one sheet of a workbook."""

import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from mmtrain.console import logger
from mmtrain.data.tables.delimited import clean
from mmtrain.data.tables.header import HEAD, Clues, Row
from mmtrain.errors import DataError, suggest

MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods, and .xls


class Sheet:
    """The sheet that is named, else the visible one that fits the clues best. Iterating gives its rows."""

    delimiter = None
    is_smi = False

    def __init__(self, path: Path, data: bytes, clues: Clues, name: str | None) -> None:
        self.stored_numbers: set[str] = set()
        try:
            self.book = CalamineWorkbook.from_filelike(io.BytesIO(data))
            if name is not None and name not in self.book.sheet_names:
                raise DataError(f"{path}: there is no sheet {name!r}.{suggest(name, self.book.sheet_names)}")
            self.name = name or self._choose(path, clues)
            self.sheet = self.book.get_sheet_by_name(self.name)
        except CalamineError as error:
            raise DataError(
                f"{path}: this is no workbook that can be read ({error}). "
                "Unpack it if it is an archive, or save it again with no password."
            ) from None
        self.source = f"{path}, sheet {self.name!r}" if len(self.book.sheet_names) > 1 else str(path)

    def __iter__(self) -> Iterator[Row]:
        return self._rows(self.sheet)

    def _choose(self, path: Path, clues: Clues) -> str:
        names = [
            sheet.name
            for sheet in self.book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
        if len(names) < 2:
            return (names or self.book.sheet_names)[0]
        fits = {}
        for name in names:
            head = list(islice(self._rows(self.book.get_sheet_by_name(name)), HEAD))
            has_values = any(clues.is_value(cell) for row in head for cell in row.cells)
            is_table = len(head) > 1 and head[-1].extent > 1
            fits[name] = (has_values, max(map(clues.matches, head), default=0), is_table, bool(head))
        first, *others = (name for name in names if fits[name] == max(fits.values()))
        if others and any(fits[first]):
            logger.warning(f"{path}: reading the sheet {first!r}, not {others[0]!r}. Choose one with `sheet`.")
        return first

    def _rows(self, sheet: Any) -> Iterator[Row]:
        if sheet.start is None:
            return
        for line, values in enumerate(sheet.iter_rows(), 1):
            if any(cells := [self._text(value) for value in values]):
                yield Row(line, cells)

    def _text(self, value: Any) -> str:
        """A cell as a CSV file would hold it. Workbooks store whole numbers as floats."""
        if not isinstance(value, float):
            return clean(str(value).replace("\0", ""))
        text = repr(value).removesuffix(".0")
        if text[-4:-3] == ".":
            self.stored_numbers.add(text)
        return text
