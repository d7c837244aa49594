"""Checkpoint files: written whole or not at all, and read without running code."""

import pickle
import shutil
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import torch

from mmtrain.errors import DataError, RunError
from mmtrain.files import atomic_path

FORMAT_VERSION = 1
_PLAIN = (type(None), bool, int, float, complex, str, bytes, torch.Size, torch.dtype, torch.device, Counter)


class DamagedCheckpoint(DataError):
    """The file is not what was written."""


class UnsafeCheckpoint(DamagedCheckpoint):
    """The file holds more than tensors and plain data."""


def write_checkpoint(checkpoint: Mapping[str, Any], first: Path, *copies: Path) -> None:
    """Write the same checkpoint under one or more names. A failure leaves each older file as it was."""
    plain = _plain(checkpoint, "checkpoint")
    target = first
    try:
        with atomic_path(first) as partial, partial.open("wb") as file:
            torch.save(plain, file)
        for target in copies:
            with atomic_path(target) as partial:
                shutil.copyfile(first, partial)
    except (OSError, RuntimeError) as error:
        # torch hides a failed write behind an error of its own.
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise RunError(
            f"{target} could not be written ({cause}). The checkpoints before it are whole: "
            "make room, then go on with --resume."
        ) from error


def read_tensors(path: Path) -> Any:
    """What `torch.save` wrote, if it is sound and holds nothing but tensors and plain data."""
    if not path.is_file():
        raise DataError(f"{path}: there is no such checkpoint.")
    try:
        # torch does not look at the checksums that it writes.
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if member := archive.testzip():
                    raise zipfile.BadZipFile(f"wrong checksum for {member}")
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file can fail in any way
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise UnsafeCheckpoint(
                f"{path} holds Python objects, which could run code, so it is not loaded."
            ) from error
        raise DamagedCheckpoint(f"{path} is damaged, or is no checkpoint.") from error
    if is_ours(content) and content["format_version"] > FORMAT_VERSION:
        found = content["format_version"]
        raise DataError(f"{path} has format {found}, and this mmtrain reads up to {FORMAT_VERSION}. Upgrade mmtrain.")
    return content


def is_ours(content: Any) -> bool:
    return isinstance(content, dict) and "format_version" in content and "config" in content


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """A checkpoint that mmtrain wrote."""
    checkpoint = read_tensors(Path(path).expanduser())
    if not is_ours(checkpoint):
        raise DamagedCheckpoint(f"{path} was not written by mmtrain. To start from its weights, use load_from.")
    return checkpoint


def _plain(value: Any, where: str) -> Any:
    """`value` made of what `torch.load(weights_only=True)` reads, so that a bad state fails on saving."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, torch.Tensor):
        return value.cpu()  # so that the file also loads on a machine with no GPU
    if isinstance(value, Mapping):
        items = {_plain(key, where): _plain(item, f"{where}[{key!r}]") for key, item in value.items()}
        if not hasattr(type(value), "__getattr__") and hasattr(value, "_metadata"):
            items = OrderedDict(items)
            items._metadata = value._metadata  # type: ignore[attr-defined]  # the versions of a state dict's modules
        return items
    if isinstance(value, list | tuple | set):
        kind = next(kind for kind in (list, tuple, set) if isinstance(value, kind))
        return kind(item if type(item) in _PLAIN else _plain(item, where) for item in value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return torch.from_numpy(value.astype(np.int64) if value.dtype == np.uint32 else value.copy())
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | PurePath):
        return str(getattr(value, "value", value))
    raise RunError(
        f"{where} is a {type(value).__name__}, which a checkpoint cannot hold without running code when "
        "it is loaded. Store tensors, numbers, text, lists and dicts."
    )
