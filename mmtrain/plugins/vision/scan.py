"""Finding the images of a folder, and their classes, among whatever else lies there."""

import os
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from mmtrain.console import logger, progress
from mmtrain.errors import ConfigError, DataError, suggest
from mmtrain.plugins.vision.reader import image_problem

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".pgm", ".ppm", ".tif", ".tiff", ".webp")
_UNREADABLE_SUFFIXES = (".heic", ".heif", ".avif", ".jxl")
_SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


class FolderScan(NamedTuple):
    """`paths[i]` has the class `classes[targets[i]]`."""

    paths: list[str]
    targets: list[int]
    classes: list[str]


def find_images(folder: str | Path) -> list[str]:
    """The image files at any depth, in one order on every system. Hidden and system files are left out."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise DataError(f"{folder}: there is no such folder.")
    files = list(_walk(str(folder), frozenset()))
    if unreadable := [path for path in files if path.lower().endswith(_UNREADABLE_SUFFIXES)]:
        logger.warning(f"{len(unreadable)} files, such as {unreadable[0]}, are left out. Convert them to JPEG or PNG.")
    if images := [path for path in files if path.lower().endswith(SUFFIXES)]:
        return images
    raise DataError(f"{folder}: the folder holds no images ({', '.join(SUFFIXES)}).")


def scan_folder(root: str | Path, *, classes: Sequence[str] | None = None, skip_damaged: bool = False) -> FolderScan:
    """List `root/<class>/**/<image>`. A folder with images and no class folders is one class.

    Args:
        classes: The class names by index. By default, the sorted names of the folders in `root`.
        skip_damaged: Decode every file now, and leave out with a warning those that cannot be read.
    """
    root = Path(root).expanduser()
    paths = find_images(root)
    start = len(os.path.join(root, ""))  # noqa: PTH118 - a Path for each of a million files is slow
    parts = [path[start:].partition(os.sep) for path in paths]
    labelled = {path: _name(folder) for path, (folder, inside, _) in zip(paths, parts, strict=True) if inside}
    if labelled:
        # An empty folder keeps its index, so that the other classes agree between train and val.
        found = sorted({_name(entry.name) for entry in _entries(str(root)) if entry.is_dir()})
        if empty := sorted(set(found) - set(labelled.values())):
            logger.warning(f"{root}: these class folders hold no images: {', '.join(empty)}.")
        if loose := len(paths) - len(labelled):
            logger.warning(f"{root}: {loose} images lie in no class folder, and are left out.")
    else:
        found = [_name(root.resolve().name)]
        labelled = dict.fromkeys(paths, found[0])
        logger.warning(f"{root} has no class folders, so its images are all of one class.")

    names = found if classes is None else [_name(str(name)) for name in classes]
    index = {name: position for position, name in enumerate(names)}
    if len(index) < len(names):
        raise ConfigError("classes holds the same name twice.")
    if unknown := sorted(set(labelled.values()) - set(index)):
        raise DataError(f"{root}: the folder {unknown[0]!r} is not in classes.{suggest(unknown[0], names)}")

    if skip_damaged:
        for path, problem in find_problems(list(labelled)).items():
            logger.warning(f"Skipped {path}: {problem}")
            del labelled[path]
        if not labelled:
            raise DataError(f"{root}: none of the images can be read.")
    return FolderScan(list(labelled), [index[name] for name in labelled.values()], names)


def find_problems(paths: Sequence[str]) -> dict[str, str]:
    """Decode the files, and say for each that cannot be read why not."""
    problems: dict[str, str | None] = {}
    # The threads change the warning filters as they go; the outer block puts them back.
    with (
        warnings.catch_warnings(action="ignore"),
        ThreadPoolExecutor() as pool,
        progress(total=len(paths), desc="Checking images") as bar,
    ):
        for start in range(0, len(paths), 256):  # in parts, so that Ctrl-C need not wait for them all
            part = paths[start : start + 256]
            problems.update(zip(part, pool.map(image_problem, part), strict=True))
            bar.update(len(part))
    return {path: problem for path, problem in problems.items() if problem}


def _name(text: str) -> str:
    """macOS stores 'é' as two characters, and other systems as one."""
    return unicodedata.normalize("NFC", text)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            shown = [item for item in entries if item.name[0] != "." and item.name not in _SYSTEM_FOLDERS]
    except OSError as error:
        raise DataError(f"{folder}: the folder cannot be listed ({error.strerror}).") from error
    return sorted(shown, key=lambda entry: _name(entry.name))


def _walk(folder: str, above: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above:  # a link back to a folder that holds it
        return
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _walk(entry.path, above | {real})
        elif entry.is_file() or entry.is_symlink():  # a broken link is reported when it is read
            yield entry.path
