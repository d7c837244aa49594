"""Reading an mmengine `.pth` file without running code from it."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from mmtrain.errors import DataError


class Skipped:
    """Stands in for each class and function that a file names, such as those of mmengine's log history."""

    def __init__(self, *args: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def read_pth(path: str | Path) -> dict[str, Any]:
    """The file's dict, on the CPU. Tensors and plain data are read, and other objects become `Skipped`.

    mmengine pickles objects beside the weights, which `weights_only=True` refuses. It stays on here:
    torch is told that each of their names means `Skipped`.
    """
    # What other libraries have declared safe would otherwise be built, or fail to be.
    declared = torch.serialization.get_safe_globals()
    torch.serialization.clear_safe_globals()
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
        # torch fills in the items of real dicts only.
        stand_ins: list[Any] = [(_empty if name.endswith(".defaultdict") else Skipped, name) for name in names]
        with torch.serialization.safe_globals(stand_ins):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from error
    except (pickle.UnpicklingError, RuntimeError, ValueError, EOFError, LookupError) as error:
        raise DataError(f"{path} is damaged, is no checkpoint, or cannot be read without running code.") from error
    finally:
        torch.serialization.add_safe_globals(declared)
    if not isinstance(content, dict):
        raise DataError(f"{path} holds a pickled object, not weights. Save the model's state_dict() instead.")
    return content


def _empty(*args: Any) -> dict[Any, Any]:
    return {}
