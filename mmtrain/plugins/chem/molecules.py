"""Many featurised molecules, in a few flat arrays."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np

from mmtrain.console import logger, progress
from mmtrain.cores import usable_cores
from mmtrain.plugins.chem.features import ATOM_PROPERTIES, atom_columns, bond_kind
from mmtrain.plugins.chem.smiles import SmilesError, parse

CHUNK = 200
ANNOUNCE_FROM = 5_000  # a log file has no progress bar to explain the wait
# Workers pay from so many molecules on. Where they cannot be forked, each takes seconds to import torch.
START_METHOD, PARALLEL_FROM = ("fork", 800) if sys.platform == "linux" else ("spawn", 20_000)


@dataclass
class Molecules:
    """One entry for each SMILES. One that gives no molecule has no atoms, and a problem.

    Attributes:
        atoms: `(all atoms, properties)` uint8, as in `Graph`.
        bonds: `(all bonds, 3)` int16, as in `Graph`.
        sizes: `(entries, 2)`: how many atoms and bonds each has.
        keys: Canonical SMILES.
        scaffolds: The SMILES of the Bemis-Murcko scaffolds; "" for a molecule with no ring.
        problems: Why there is no molecule, or "".
    """

    atoms: np.ndarray
    bonds: np.ndarray
    sizes: np.ndarray
    keys: list[str]
    scaffolds: list[str]
    problems: list[str]


def featurize(smiles: Sequence[str]) -> Molecules:
    """Featurise on every core, with a progress bar."""
    chunks = [smiles[start : start + CHUNK] for start in range(0, len(smiles), CHUNK)]
    parts = []
    if len(smiles) >= ANNOUNCE_FROM:
        logger.info(f"Featurising {len(smiles):,} molecules.")
    with progress(total=len(smiles), desc="Featurising", unit=" molecules") as bar:
        for part in _in_workers(chunks) if len(smiles) >= PARALLEL_FROM else map(_featurize_chunk, chunks):
            parts.append(part)
            bar.update(len(part.keys))
    return Molecules(
        np.concatenate([part.atoms for part in parts]),
        np.concatenate([part.bonds for part in parts]),
        np.concatenate([part.sizes for part in parts]),
        [key for part in parts for key in part.keys],
        [scaffold for part in parts for scaffold in part.scaffolds],
        [problem for part in parts for problem in part.problems],
    )


def _featurize_chunk(chunk: Sequence[str]) -> Molecules:
    from rdkit import Chem, rdBase

    atoms: list[int] = []
    bonds: list[int] = []
    sizes, keys, scaffolds, problems = [], [], [], []
    for smiles in chunk:
        try:
            molecule, problem = parse(smiles), ""
        except SmilesError as error:
            molecule, problem = Chem.Mol(), str(error)
        rings = molecule.GetRingInfo()
        # By index, since RDKit's own iterators are written in Python and cost more than the features.
        for atom in map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms())):
            atoms += atom_columns(atom, rings)
        for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())):
            bonds += (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), bond_kind(bond))
        sizes.append((molecule.GetNumAtoms(), molecule.GetNumBonds()))
        problems.append(problem)
        with rdBase.BlockLogs():
            keys.append(Chem.MolToSmiles(molecule))
            has_ring = not problem and rings.NumRings()
            scaffolds.append(Chem.MolToSmiles(Chem.MurckoDecompose(molecule), False) if has_ring else "")
    return Molecules(
        np.array(atoms, dtype=np.uint8).reshape(-1, len(ATOM_PROPERTIES)),
        np.array(bonds, dtype=np.int16).reshape(-1, 3),
        np.array(sizes, dtype=np.int64),
        keys,
        scaffolds,
        problems,
    )


def _in_workers(chunks: list[Sequence[str]]) -> Iterator[Molecules]:
    cores = usable_cores()
    if cores == 1 or multiprocessing.current_process().daemon:  # a daemon may have no children
        yield from map(_featurize_chunk, chunks)
        return
    pool = ProcessPoolExecutor(min(cores, len(chunks)), multiprocessing.get_context(START_METHOD), _follow_parent)
    try:
        yield from pool.map(_featurize_chunk, chunks)
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=wait, daemon=True).start()
