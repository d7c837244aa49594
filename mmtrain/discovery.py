"""Finding the code behind a type's name: built-in plugins, entry points and OpenMMLab packages."""

import tomllib
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

import mmengine

from mmtrain.errors import ConfigError

ENTRY_POINT_GROUP = "mmtrain.plugins"


class PluginType(NamedTuple):
    module: str
    packages: list[str]


@cache
def plugin_types(registry: str) -> dict[str, PluginType]:
    """The types that built-in plugins offer to a registry, read from their `plugin.toml` with no import."""
    found = {}
    for manifest in _manifests():
        for name, packages in tomllib.loads(manifest.read_text("utf-8")).get(registry, {}).items():
            found[name] = PluginType(f"mmtrain.plugins.{manifest.parent.name}", packages)
    return found


def load_plugins() -> None:
    """Import every built-in plugin whose packages are installed, and every third party's."""
    for manifest in _manifests():
        with suppress(ImportError, ConfigError):
            import_module(f"mmtrain.plugins.{manifest.parent.name}")
    load_entry_points()


@cache
def load_entry_points() -> list[str]:
    """Import every installed third-party plugin. Returns a sentence for each that fails."""
    failures = []
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except Exception as error:  # noqa: BLE001 - one broken plugin must not stop runs that do not use it
            failures.append(f"The plugin {entry.name!r} failed to load ({type(error).__name__}: {error}).")
    return failures


def scope_types(root: mmengine.Registry, scope: str) -> dict[str, type]:
    """The types that an OpenMMLab package, such as mmpretrain, has registered under `root`."""
    if scope == "mmengine":
        return root.module_dict
    try:
        if root._search_child(scope) is None:
            import_module(f"{scope}.registry")
        child = root._search_child(scope)
        if child is None:
            return {}
        child.import_from_location()
    except ImportError as error:
        raise ConfigError(f"The scope {scope!r} cannot be imported ({error}). Install it.") from error
    return child.module_dict


def _manifests() -> list[Path]:
    return sorted(Path(__file__).parent.glob("plugins/*/plugin.toml"))
