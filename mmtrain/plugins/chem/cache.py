"""Featurised molecules on disk: one file for each table, replaced when its SMILES change."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from mmtrain.console import logger
from mmtrain.files import atomic_path, cache_root
from mmtrain.plugins.chem.molecules import Molecules, featurize

FORMAT = 1  # goes up with any change to the features, the limits or the arrays
CACHE_FROM = 200  # fewer molecules take no time
ARRAYS, TEXTS = ("atoms", "bonds", "sizes"), ("keys", "scaffolds", "problems")


def cached_molecules(smiles: Sequence[str], source: str) -> Molecules:
    """Featurise `smiles`, which come from the table `source`, unless the cache holds these very ones."""
    from rdkit import __version__ as rdkit_version

    if len(smiles) < CACHE_FROM:
        return featurize(smiles)
    path = cache_root() / "molecules" / f"{_digest([str(Path(source).absolute())])}.npz"
    stamp = f"format {FORMAT}, RDKit {rdkit_version}, {_digest(smiles)}"
    if molecules := _load(path, stamp):
        return molecules
    with ExitStack() as stack:
        # The lock only saves work: processes that start together wait for the first.
        with suppress(OSError, NotImplementedError):
            stack.enter_context(FileLock(path.with_suffix(".lock")))
        return _load(path, stamp) or _save(path, stamp, featurize(smiles))


def _digest(texts: Sequence[str]) -> str:
    return hashlib.blake2b("\0".join(texts).encode(errors="backslashreplace"), digest_size=16).hexdigest()


def _load(path: Path, stamp: str) -> Molecules | None:
    """None if the file is absent, stale or damaged. The archive's checksums reveal damage."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            if str(stored["stamp"]) != stamp:
                return None
            texts = {name: stored[name].tobytes().decode().split("\0") for name in TEXTS}
            return Molecules(**{name: stored[name] for name in ARRAYS}, **texts)
    except Exception:  # noqa: BLE001 - damage shows as many kinds of error, and all have one cure
        return None


def _save(path: Path, stamp: str, molecules: Molecules) -> Molecules:
    arrays = {name: getattr(molecules, name) for name in ARRAYS}
    for name in TEXTS:
        arrays[name] = np.frombuffer("\0".join(getattr(molecules, name)).encode(), dtype=np.uint8)
    try:
        with atomic_path(path) as partial, partial.open("wb") as file:
            np.savez(file, stamp=stamp, **arrays)
    except OSError as error:
        logger.warning(f"Molecules cannot be cached in {path.parent} ({error.strerror}). Set MMTRAIN_CACHE.")
    return molecules
