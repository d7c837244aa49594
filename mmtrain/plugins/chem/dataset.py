"""A table of SMILES and labels as a data set."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from mmtrain.console import logger
from mmtrain.data.prediction_input import PredictionInput
from mmtrain.data.tables import Table
from mmtrain.data.tables.numbers import is_missing
from mmtrain.data.tables.table import plain_name, quoted
from mmtrain.errors import ConfigError, DataError, Mistake, suggest
from mmtrain.files import ExistingPath
from mmtrain.plugins.chem.cache import cached_molecules
from mmtrain.plugins.chem.columns import find_smiles, read_molecule_table
from mmtrain.plugins.chem.graph import Graph
from mmtrain.registry import DATASETS

LISTED = 20  # rejected rows that a warning shows


class TableOfMolecules(Dataset):
    """The rows of a table that hold a molecule. An item is `(Graph, target)`, or `(Graph,)` with no targets.

    Attributes:
        rejected: Why each of the other rows was left out, by its line in the file.
        scaffolds: Each sample's Bemis-Murcko scaffold. For the rest, see `mmtrain.data.fields`.
    """

    deterministic = True

    def __init__(
        self,
        table: Table,
        smiles_column: int,
        target_names: Sequence[str],
        classes: Sequence[str] | None = None,
        report: bool = True,
    ) -> None:
        self.target_names = list(target_names)
        self.classes = None if classes is None else [str(name) for name in classes]
        labels = [table.index(name) for name in target_names]  # a wrong name fails before the slow part
        molecules = cached_molecules(table.texts(smiles_column), table.source)
        problems = molecules.problems
        if self.classes is not None:  # a whole number has no NaN to mark a gap, so such a row must go
            known = {name.casefold() for name in self.classes}
            gaps = [is_missing(text) and text.casefold() not in known for text in table.texts(labels[0])]
            problems = [problem or "no class" * gap for problem, gap in zip(problems, gaps, strict=True)]
        kept = [row for row, problem in enumerate(problems) if not problem]
        self.rejected = {line: problem for line, problem in zip(table.lines, problems, strict=True) if problem}
        self.sample_keys = [molecules.keys[row] for row in kept]
        self.scaffolds = [molecules.scaffolds[row] for row in kept]
        self._table = table.select(kept)
        self._atoms, self._bonds = molecules.atoms, molecules.bonds
        ends = molecules.sizes.cumsum(axis=0)
        self._spans = np.hstack([ends - molecules.sizes, ends])[kept]
        if report and self.rejected:
            self._report_rejected(table, smiles_column)
        self.targets = None
        if target_names:
            self.targets = self._numbers() if self.classes is None else self._class_indices(self.classes)

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        first_atom, first_bond, end_atom, end_bond = self._spans[index].tolist()
        graph = Graph(self._atoms[first_atom:end_atom], self._bonds[first_bond:end_bond])
        if self.targets is None:
            return (graph,)
        target = self.targets[index]
        return graph, int(target) if self.classes else torch.from_numpy(target.copy())

    def column(self, name: str) -> list[str]:
        """Each sample's cell in a column of the table."""
        return self._table.texts(name)

    @classmethod
    def read_input(
        cls, path: str | Path, /, smiles_column: str | None = None, encoding: str | None = None, **training: Any
    ) -> PredictionInput:
        """Read molecules to predict. The `smiles_column` of training is used if this table has it."""
        table = read_molecule_table(path, [smiles_column], encoding=encoding)
        has_it = smiles_column is not None and plain_name(smiles_column) in map(plain_name, table.columns)
        dataset = TableOfMolecules(table, find_smiles(table, smiles_column if has_it else None), (), report=False)
        problems = {row: dataset.rejected[n] for row, n in enumerate(table.lines) if n in dataset.rejected}
        return PredictionInput(dataset, table.columns, list(table.rows()), problems)

    def _report_rejected(self, table: Table, smiles_column: int) -> None:
        smiles = dict(zip(table.lines, table.texts(smiles_column), strict=True))
        listing = [f"\n  line {line}: {quoted(smiles[line])}: {why}" for line, why in self.rejected.items()]
        if len(self) == 0:
            column = table.columns[smiles_column]
            raise DataError(f"{table.source}: no row has a valid molecule in column {column!r}." + "".join(listing[:3]))
        if rest := list(self.rejected)[LISTED:]:
            listing[LISTED:] = [f"\n  and lines {', '.join(map(str, rest[:200]))}{', ...' * (len(rest) > 200)}"]
        logger.warning(f"{table.source}: left out {len(self.rejected):,} of {len(table):,} rows." + "".join(listing))

    def _numbers(self) -> np.ndarray:
        """`(samples, targets)` float32, with NaN for a gap."""
        columns = [self._table.numbers(name) for name in self.target_names]
        targets = np.stack(columns, axis=1).astype(np.float32)
        gaps, source = np.isnan(targets), self._table.source
        empty = ", ".join(map(repr, compress(self.target_names, map(all, gaps.T))))
        if gaps.all():
            raise DataError(f"{source}: no molecule has a label in {empty}. Fill some in, or name other columns.")
        if empty:
            logger.warning(f"{source}: no molecule has a label in {empty}.")
        if gaps.any():
            logger.info(f"{source}: {gaps.sum():,} of {gaps.size:,} labels are missing, and are not trained on.")
        return targets

    def _class_indices(self, classes: list[str]) -> np.ndarray:
        """`(samples,)` int64."""
        (name,) = self.target_names
        indices = {label.casefold(): index for index, label in enumerate(classes)}
        texts = self._table.texts(name)
        found = [indices.get(text.casefold(), indices.get(text.removesuffix(".0"), -1)) for text in texts]
        if -1 in found:
            row = found.index(-1)
            place = f"{self._table.place(self._table.lines[row])}, column {name!r}"
            raise DataError(f"{place}: {quoted(texts[row])} is not in `classes`.{suggest(texts[row], classes)}")
        return np.array(found, dtype=np.int64)


@DATASETS.register_module()
class MoleculeDataset(TableOfMolecules):
    """Your own table of molecules, featurised by RDKit.

    Args:
        path: A CSV, TSV, SMILES or workbook file, which may be gzipped.
        target_columns: The columns to predict: numbers, or 0 and 1, with gaps if need be. May be empty.
        smiles_column: Needed only if several columns hold SMILES.
        classes: The values of a single target column that holds classes, such as "low", "medium", "high".
        sheet, decimal, encoding: As in `read_table`, for the rare file that does not show them.
    """

    def __init__(
        self,
        path: ExistingPath,
        target_columns: Sequence[str] | str,
        smiles_column: str | None = None,
        classes: Sequence[str] | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> None:
        given = target_columns if isinstance(target_columns, list | tuple) else [target_columns]
        names = [str(name) for name in given]
        if len(set(names)) < len(names):
            raise ConfigError(Mistake("A column is named twice.", "target_columns"))
        if classes is not None and (len(names) != 1 or isinstance(classes, str) or len(classes) < 2):
            raise ConfigError(Mistake("Give a list of two or more classes, and one target column.", "classes"))
        table = read_molecule_table(path, [*names, smiles_column], sheet=sheet, decimal=decimal, encoding=encoding)
        super().__init__(table, find_smiles(table, smiles_column), names, classes)
