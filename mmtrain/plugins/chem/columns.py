"""Reading a table of molecules, and finding its SMILES column."""

from collections.abc import Sequence
from pathlib import Path

from mmtrain.console import logger
from mmtrain.data.tables import Table, read_table
from mmtrain.data.tables.numbers import is_missing
from mmtrain.data.tables.table import plain_name
from mmtrain.errors import DataError
from mmtrain.plugins.chem.smiles import is_smiles

USUAL_NAMES = ("smiles", "canonical smiles", "isomeric smiles")
SAMPLE = 30  # cells of a column that are tried


def read_molecule_table(path: str | Path, names: Sequence[str | None], **options: str | None) -> Table:
    """`read_table`, knowing that the table holds SMILES and probably the columns `names`."""
    return read_table(path, expected=[*filter(None, names), *USUAL_NAMES], is_value=is_smiles, **options)


def find_smiles(table: Table, name: str | None = None) -> int:
    """The position of the column `name`, else of "smiles", else of the only one that holds SMILES."""
    names = [plain_name(column) for column in table.columns]
    if name is not None or "smiles" in names:
        return table.index(name or "smiles")
    sample = table.select(range(0, len(table), max(1, len(table) // (10 * SAMPLE))))
    cells = [[cell for cell in column if not is_missing(cell)][:SAMPLE] for column in zip(*sample.rows(), strict=True)]
    valid = [[cell for cell in column if is_smiles(cell)] for column in cells]
    named = [i for i, plain in enumerate(names) if "smiles" in plain]
    holding = [i for i, column in enumerate(cells) if valid[i] and len(valid[i]) >= len(column) / 2]
    found = (
        [i for i in named if valid[i]]
        # A column of grades or flags, such as B, C or N, parses too.
        or [i for i in holding if max(map(len, valid[i])) > 2]
        or holding
        or named
        or [i for i, column in enumerate(valid) if column or len(names) == 1]
    )
    if len(found) == 1:
        if len(names) > 1 and table.header_line is not None:
            logger.info(f"{table.source}: reading SMILES from the column {table.columns[found[0]]!r}.")
        return found[0]
    place = table.place(table.header_line or table.lines[0])
    if found:
        choices = " and ".join(repr(table.columns[i]) for i in found)
        raise DataError(f"{place}: the columns {choices} all hold SMILES. Choose one with `smiles_column`.")
    raise DataError(
        f"{place}: no column holds a valid molecule as a SMILES, and none is called 'smiles'. "
        f"The columns are {table.listing()}."
    )
