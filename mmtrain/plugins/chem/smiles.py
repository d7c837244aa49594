"""From a SMILES to RDKit's molecule, or to the reason why there is none."""

import re
from typing import Any

from mmtrain.data.tables.numbers import is_missing

MAX_CHARACTERS = 10_000
MAX_ATOMS = 1_000
# RDKit stops at a space or a foreign character, and returns the molecule so far.
_ALPHABET = re.compile(r"[!-~]+( \|[ -~]*\|)?")


class SmilesError(ValueError):
    """Why a text gives no molecule."""


def parse(smiles: str) -> Any:
    """The sanitised molecule, with its hydrogens implicit."""
    from rdkit import Chem, rdBase

    if is_missing(smiles):
        raise SmilesError("no SMILES")
    if len(smiles) > MAX_CHARACTERS:
        raise SmilesError(f"longer than the limit of {MAX_CHARACTERS:,} characters")
    if not _ALPHABET.fullmatch(smiles):
        raise SmilesError("not a SMILES: it holds a space or a foreign character")
    with rdBase.BlockLogs():
        # Finding rings is the slow part, so a molecule that may be too large is counted first.
        draft = Chem.MolFromSmiles(smiles, sanitize=False) if len(smiles) > MAX_ATOMS else None
        if draft is not None and draft.GetNumAtoms() > MAX_ATOMS:
            raise SmilesError(f"{draft.GetNumAtoms():,} atoms, over the limit of {MAX_ATOMS:,}")
        molecule = Chem.MolFromSmiles(smiles)
        if molecule is not None and molecule.GetNumAtoms():
            return molecule
        draft = Chem.MolFromSmiles(smiles, sanitize=False)
        problems = [] if draft is None else Chem.DetectChemistryProblems(draft)
    if problems:
        raise SmilesError(f"not a valid molecule: {' '.join(problems[0].Message().split())}")
    raise SmilesError("not a SMILES: RDKit cannot parse it")


def is_smiles(text: str) -> bool:
    try:
        parse(text)
    except SmilesError:
        return False
    return True
