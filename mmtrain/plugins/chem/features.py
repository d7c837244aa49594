"""What the network is told about an atom and a bond. Trained weights depend on every line of it."""

import itertools
from typing import Any

import numpy as np

ELEMENTS = (1, 3, 5, 6, 7, 8, 9, 11, 12, 13, 14, 15, 16, 17, 19, 20, 26, 29, 30, 33, 34, 35, 50, 53, 78, 80)
# Each property is one-hot over these values, and one more column for any other value.
ATOM_PROPERTIES = {
    "element": ELEMENTS,
    "neighbours": (0, 1, 2, 3, 4),
    "hydrogens": (0, 1, 2),
    "charge": (-1, 0, 1),
    "hybridisation": (2, 3, 4),  # RDKit's numbers for sp, sp2 and sp3
    "aromatic": (False,),
    "stereocentre": (False,),
    "smallest ring": (0, 3, 4, 5, 6, 7),
}
BOND_PROPERTIES = {
    "order": (1, 2, 3, 12),  # 12 is RDKit's number for aromatic
    "conjugated": (False,),
    "in a ring": (False,),
    "geometry": ("", "Z"),  # the other is E
}
_GEOMETRY = {2: "Z", 3: "E", 4: "Z", 5: "E"}  # RDKit's Z, E, cis and trans


class _OneHot(dict):
    """The column of each value of one property, where the first is column `start`."""

    def __init__(self, values: tuple[Any, ...], start: int) -> None:
        super().__init__(zip(values, itertools.count(start)))
        self.other = start + len(values)

    def __missing__(self, value: Any) -> int:
        return self.other


def _encoders(properties: dict[str, Any]) -> list[_OneHot]:
    starts = itertools.accumulate((len(values) + 1 for values in properties.values()), initial=0)
    return list(map(_OneHot, properties.values(), starts))


_ATOM, _BOND = _encoders(ATOM_PROPERTIES), _encoders(BOND_PROPERTIES)
ATOM_WIDTH, BOND_WIDTH = _ATOM[-1].other + 1, _BOND[-1].other + 1
# There are so few different bonds that each has a number, its kind.
_KINDS = {columns: kind for kind, columns in enumerate(itertools.product(*([*e.values(), e.other] for e in _BOND)))}
BOND_FEATURES = np.eye(BOND_WIDTH, dtype=np.float32)[np.array(list(_KINDS))].sum(axis=1)  # (kinds, BOND_WIDTH)


def atom_columns(atom: Any, rings: Any) -> list[int]:
    """The columns that are 1 in the features of an RDKit atom, one for each of `ATOM_PROPERTIES`."""
    values = (
        atom.GetAtomicNum(),
        atom.GetDegree(),
        atom.GetTotalNumHs(),
        atom.GetFormalCharge(),
        atom.GetHybridization(),
        atom.GetIsAromatic(),
        # Only whether: clockwise or not depends on the order in which a SMILES lists the neighbours.
        atom.GetChiralTag() != 0,
        rings.MinAtomRingSize(atom.GetIdx()),
    )
    return list(map(_OneHot.__getitem__, _ATOM, values))


def bond_kind(bond: Any) -> int:
    """The row of `BOND_FEATURES` that describes an RDKit bond."""
    values = (bond.GetBondType(), bond.GetIsConjugated(), bond.IsInRing(), _GEOMETRY.get(bond.GetStereo(), ""))
    return _KINDS[tuple(map(_OneHot.__getitem__, _BOND, values))]
