"""Finding a config file: on disk, or as `package::path` inside an installed package."""

import os
from importlib.util import find_spec
from pathlib import Path

from mmtrain.errors import ConfigError, nearest

SUFFIXES = (".py", ".json", ".yaml", ".yml")


def package_folder(package: str) -> Path:
    """Where `package` is installed. It is not imported."""
    spec = find_spec(package) if package.isidentifier() else None
    if spec is None or not spec.submodule_search_locations:
        raise ConfigError(f"The package {package!r} is not installed. Install it, or correct its name.")
    return Path(next(iter(spec.submodule_search_locations)))


def configs_of(package: str) -> Path:
    """A package's configs: where OpenMMLab's wheels put them, where ours does, or in its checkout."""
    home = package_folder(package)
    folders = [home / ".mim" / "configs", home / "configs", home.parent / "configs"]
    return next((folder for folder in folders if folder.is_dir()), folders[1])


def find_config(name: str | Path, folder: Path) -> Path:
    """The file that `name` stands for. A relative path starts at `folder`."""
    package, separator, inner = str(name).partition("::")
    if separator:
        folder = configs_of(package)
    path = Path(os.path.abspath(folder / Path(inner or name).expanduser()))  # noqa: PTH100 - links stay links
    if path.is_file():
        if path.suffix not in SUFFIXES:
            raise ConfigError(f"{name} is not a config: the name must end in {', '.join(SUFFIXES)}.")
        return path
    if path.is_dir():
        raise ConfigError(f"{name} is a folder. Name a config file.")
    if separator:
        others = [f"{package}::{file.relative_to(folder).as_posix()}" for file in folder.rglob("*.py")]
    else:
        others = [str(Path(name).with_name(file.name)) for file in path.parent.glob("*.*")]
        others = [other for other in others if other.endswith(SUFFIXES)]
    match = nearest(str(name), others, cutoff=0.75)
    advice = f"Did you mean {match!r}?" if match else f"It should be at {path}."
    raise ConfigError(f"The config {name} does not exist. {advice}")


def shown(path: Path) -> str:
    """A short name of a config file, for messages."""
    if path.is_relative_to(Path.cwd()) and "site-packages" not in path.parts:
        return str(path.relative_to(Path.cwd()))
    if path.is_relative_to(built_in := configs_of("mmtrain")):
        return f"mmtrain::{path.relative_to(built_in).as_posix()}"
    return str(path)
