"""Writing a table that is safe to open in a spreadsheet."""

import csv
import gzip
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mmtrain.errors import DataError
from mmtrain.files import atomic_path

FORMULA_STARTS = tuple("=+-@＝＋－＠")
# A signed number, with either decimal mark, or a dash that stands for no value.
HARMLESS = re.compile(r"[+-][\d.,]+([eE][+-]?\d+)?|-+", re.ASCII)


def write_table(path: str | Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write CSV, or TSV for `.tsv` and `.tab`, atomically and in UTF-8. A further `.gz` compresses it.

    None and NaN become empty cells. Text that a spreadsheet would run as a formula gets a `'` in front.
    """
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods"):
        raise DataError(f"{path}: workbooks cannot be written. End the name in .csv or .tsv.")
    open_file: Any = gzip.open if name.endswith(".gz") else open
    try:
        with atomic_path(path) as partial, open_file(partial, "wt", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter="\t" if suffix in (".tsv", ".tab") else ",")
            writer.writerow(map(_cell, columns))
            writer.writerows(map(_cell, row) for row in rows)
    except (PermissionError, IsADirectoryError, NotADirectoryError, FileExistsError) as error:
        raise DataError(f"{path}: cannot be written ({error.strerror}). Choose another path.") from error


def _cell(value: Any) -> str:
    if isinstance(value, str):
        text = value
    elif value is None or (hasattr(value, "__float__") and math.isnan(value)):
        return ""
    else:
        text = str(value)
    runs = text.lstrip().startswith(FORMULA_STARTS) and not HARMLESS.fullmatch(text.strip())
    return f"'{text}" if runs else text
