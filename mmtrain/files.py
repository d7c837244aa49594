"""Where data lives, writing a file so that it is never half there, and reading the end of a log."""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

MUST_EXIST = "must exist"
# An argument with this annotation is looked for on disk by `mmtrain check`.
ExistingPath = Annotated[str | Path, MUST_EXIST]


def cache_root() -> Path:
    """Where derived files go: `$MMTRAIN_CACHE`, else the user's cache folder."""
    if folder := os.environ.get("MMTRAIN_CACHE"):
        return Path(folder).expanduser()
    usual = {"darwin": "~/Library/Caches", "win32": "~/AppData/Local"}.get(sys.platform, "~/.cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or usual).expanduser() / "mmtrain"


def data_root() -> Path:
    """Where built-in data sets live: `$MMTRAIN_DATA`, else the cache folder."""
    return Path(os.environ.get("MMTRAIN_DATA") or cache_root()).expanduser()


@contextmanager
def atomic_path(target: str | Path) -> Iterator[Path]:
    """Give a path to write, which takes the place of `target` only if the block ends well.

    It lies beside the target, since a move across file systems can be cut short.
    """
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_text(target: str | Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(target) as partial:
        partial.write_text(text, encoding="utf-8")


def tail(path: Path, size: int = 3000) -> str:
    """The last `size` bytes of a file, or nothing if there is no such file."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - size))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""
