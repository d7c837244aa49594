"""The Config class."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import mmengine

from mmtrain.config import dump
from mmtrain.config.imports import folder_of, import_custom
from mmtrain.config.keys import KNOWN, meant_key
from mmtrain.config.layer import Layer
from mmtrain.config.loader import load
from mmtrain.config.origins import Origins
from mmtrain.config.overrides import PREFIX, apply_overrides
from mmtrain.config.paths import find_config, shown
from mmtrain.config.tree import is_within, listed, rebuild
from mmtrain.errors import Mistake


class Config(mmengine.Config):
    """mmengine's Config, which also knows where each value was set.

    Attributes:
        origins: The `file:line` or override of each dotted key.
        variables: The top-level names that the config's files read, and the keys that each went into.
        folders: The folders of those files, where custom modules may lie.
    """

    origins: Origins
    variables: dict[str, list[str]]
    folders: list[Path]

    def __init__(self, cfg_dict: Any = None, filename: str | Path | None = None) -> None:
        if isinstance(cfg_dict, mmengine.Config):
            cfg_dict, filename = dict(cfg_dict.items()), filename or cfg_dict.filename
        super().__init__()
        # mmengine's constructor would read the file again, and refuse a variable called `text`.
        self._cfg_dict.update(rebuild(cfg_dict or {}))
        folders = [Path(filename).absolute().parent] if filename else []
        self.__dict__.update(_filename=filename and str(filename), origins=Origins(), variables={}, folders=folders)

    @staticmethod
    def fromfile(filename: str | Path, overrides: Iterable[str] = ()) -> "Config":
        """Load a file or a `package::path`, apply "key=value" `overrides`, and import `custom_imports`."""
        path = find_config(filename, Path.cwd())
        layer = load(path)
        apply_overrides(layer, overrides)
        cfg = Config(layer.values, path)
        folders = list(dict.fromkeys(file.parent for file in (path, *reversed(layer.lineage))))
        cfg.__dict__.update(origins=layer.origins, folders=folders)
        for name, key in sorted(layer.read):
            cfg.variables.setdefault(name, []).append(key)
        import_custom(cfg)
        return cfg

    def overridden(self, overrides: Iterable[str]) -> "Config":
        """A copy with "key=value" `overrides` applied. Nothing is imported."""
        layer = self.layer()
        apply_overrides(layer, overrides)
        return self.changed(layer)

    def layer(self) -> Layer:
        """A copy of the values and their origins, to edit and hand to `changed`."""
        return Layer(rebuild(dict(self.items())), Origins(self.origins))

    def changed(self, layer: Layer) -> "Config":
        """A config from the same files, with the values and origins of `layer`."""
        other = Config(layer.values, self.filename)
        other.__dict__.update(origins=layer.origins, variables=self.variables, folders=self.folders)
        return other

    def locate(self, mistakes: Iterable[Mistake]) -> list[Mistake]:
        """The mistakes, each with the place that set its key, or else with the config's file."""
        file = shown(Path(self.filename).absolute()) if self.filename else ""
        return [replace(item, origin=item.origin or self._place(item.key) or file) for item in mistakes]

    def _place(self, key: str) -> str:
        """Where `key` was set. What is wrong with a dict may come from an override of a part of it."""
        inside = [place for known, place in self.origins.items() if is_within(known, key)]
        places = [self.origins.of(key), *(place for place in inside if place.startswith(PREFIX))]
        return ", ".join(dict.fromkeys(filter(None, places)))

    def to_plain(self) -> dict[str, Any]:
        """Plain data, from which `Config` and `import_custom` make this config again.

        A class or function becomes the text `module:name`, and its module joins `custom_imports`.
        """
        modules: list[str] = []
        values = {}
        for name, value in self.items():
            # With its reader gone, a variable that is spelt like a key would be taken for a slip.
            if not (name in self.variables and meant_key(name, value)):
                values[name] = dump.plain(value, modules if name in KNOWN else [])
        settings = values.get("custom_imports") or {}
        imports = list(dict.fromkeys(listed(settings.get("imports")) + modules))
        if imports:
            values["custom_imports"] = settings = settings | {"imports": imports}
            local = {str(folder) for folder in (*self.folders, Path.cwd())} & set(map(folder_of, imports))
            if local:
                settings["folders"] = sorted({*local, *listed(settings.get("folders"))})
        return values

    def to_source(self, origins: bool = False) -> str:
        """A config file that needs no bases. With `origins`, comments say who set each value."""
        return dump.source(self.to_plain(), self.origins.of if origins else None)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
