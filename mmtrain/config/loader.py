"""Reading a config file and its bases.

The language is mmengine's, in both its styles. Its own loader keeps no line numbers, refuses bases with a
shared ancestor, and needs `pkg_resources` for `package::path`, so the files are run here.
"""

import ast
import builtins
import json
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import yaml

from mmtrain.config.imports import searching
from mmtrain.config.layer import Layer
from mmtrain.config.origins import Origins, dotted
from mmtrain.config.paths import find_config, package_folder, shown
from mmtrain.config.source import Instrument, names_defined, names_read, read_source
from mmtrain.config.tree import children, editable, rebuild
from mmtrain.errors import ConfigError, Mistake, suggest

BASE = "_base_"
# These import cv2, which fails on many servers, and `translate` needs only their classes' names.
_NEVER_IMPORTED = ("mmengine.hooks", "mmengine.runner", "mmengine.visualization")


def load(path: Path, heirs: tuple[Path, ...] = ()) -> Layer:
    """The values of `path` on top of its bases. `heirs` are the files that are waiting for it."""
    if path.resolve() in heirs:
        raise ConfigError(f"{shown(path)} inherits from itself. Remove one step of the circle.")
    file = _File(path, (*heirs, path.resolve()))
    with _located(path):
        layer = file.run() if path.suffix == ".py" else file.parse()
    layer.values.pop("_deprecation_", None)
    layer.lineage[path.resolve()] = layer
    return layer


class _File:
    def __init__(self, path: Path, heirs: tuple[Path, ...]) -> None:
        self.path, self.name, self.heirs = path, shown(path), heirs
        self.text = read_source(path)
        self.layer = Layer()
        self.origins = Origins()
        self.namespace: dict[str, Any] = {}

    def parse(self) -> Layer:
        """Read JSON or YAML."""
        values = json.loads(self.text) if self.path.suffix == ".json" else yaml.safe_load(self.text)
        if not isinstance(values, dict):
            raise ConfigError("A config must be a mapping of keys to values.")
        self._load_bases(values.pop(BASE, []), self.name)
        self.layer.overlay(values, Origins(dict.fromkeys(values, self.name)))
        return self.layer

    def run(self) -> Layer:
        """Run Python."""
        tree = ast.parse(self.text, str(self.path))
        for statement in list(tree.body):
            if isinstance(statement, ast.Assign) and dotted(statement.targets[0]) == BASE:
                tree.body.remove(statement)
                names = eval(compile(ast.Expression(statement.value), self.path, "eval"), {})
                self._load_bases(names, f"{self.name}:{statement.lineno}")
        self.layer.read |= names_read(tree)
        base = editable(self.layer.values)
        self.origins.update({f"{BASE}.{key}": place for key, place in self.layer.origins.items()})
        instrument = Instrument()
        tree = ast.fix_missing_locations(instrument.visit(tree))
        self.namespace |= {
            BASE: base,
            "__builtins__": vars(builtins) | {"__import__": _import},
            "__file__": str(self.path),
            "__name__": "__config__",
            "__copy__": editable,
            "__inherit__": lambda index: self._inherit(instrument.statements[index]),
            "__note__": lambda index: self.origins.note_statement(instrument.statements[index], self.name),
        }
        with searching([self.path.parent, Path.cwd()]):
            exec(compile(tree, self.path, "exec"), self.namespace)
        return self._collect(base, names_defined(tree) | self.layer.helpers.keys())

    def _collect(self, base: Any, tools: set[str]) -> Layer:
        """Lay the file's variables over its bases, which `_base_.x = ...` may have changed."""
        layer, values = self.layer, {}
        for name, value in self.namespace.items():
            if name.startswith("__") or name == BASE:
                continue
            is_data = isinstance(value, dict | list | tuple | int | float | str | None)
            # What no assignment has set came from an import, a `def` or a `with`.
            is_tool = name not in self.origins and (not is_data or (name in tools and isinstance(value, str)))
            if is_tool or isinstance(value, FunctionType | ModuleType):
                layer.helpers[name] = value
            else:
                values[name] = value
            self.origins.setdefault(name, self.name)
        layer.values = rebuild(base)
        inherited = {key: place for key, place in self.origins.items() if key.startswith(f"{BASE}.")}
        layer.origins = Origins({key.removeprefix(f"{BASE}."): place for key, place in inherited.items()})
        layer.overlay(values, self.origins)
        return layer

    def _load_bases(self, names: Any, place: str) -> None:
        mistakes = []
        for name in names if isinstance(names, list | tuple) else [names]:
            try:
                if not isinstance(name, str):
                    raise ConfigError(f"Expected a path or a list of paths, but got {name!r}.")
                base = load(find_config(name, self.path.parent), self.heirs)
            except ConfigError as error:
                mistakes += [item if item.origin else Mistake(item.message, BASE, place) for item in error.mistakes]
                continue
            package, separator, _ = name.partition("::")
            if separator and package != "mmtrain":
                base = replace(base, values=rebuild(base.values))
                _mark_scope(list(base.values.values()), package)
            mistakes += self.layer.add_base(base)
        if mistakes:
            raise ConfigError(*mistakes)

    def _inherit(self, statement: ast.stmt) -> None:
        """Do one `from ..folder.file import names` under `read_base()`."""
        if not isinstance(statement, ast.ImportFrom) or not statement.module:
            raise ConfigError("Only `from .some_config import ...` may stand under read_base().")
        parts = statement.module.split(".")
        folder = self.path.parents[statement.level - 1] if statement.level else package_folder(parts.pop(0))
        base = load(find_config("/".join(parts) + ".py", folder), self.heirs)
        offered = base.helpers | base.values
        for alias in statement.names:
            if alias.name != "*" and alias.name not in offered:
                raise ConfigError(f"{statement.module} has no {alias.name!r}.{suggest(alias.name, offered)}")
            for name in offered if alias.name == "*" else [alias.name]:
                own_name = alias.asname or name
                self.namespace[own_name] = editable(offered[name])
                if name in base.values:
                    self.origins.take(own_name, base.origins, name)
                else:
                    self.layer.helpers[own_name] = offered[name]
        self.layer.read |= base.read
        self.layer.lineage |= base.lineage


def _import(name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0) -> Any:
    if level:
        raise ConfigError("A relative import must stand under `with read_base():`.")
    if names and name.startswith(_NEVER_IMPORTED) and not {"*", "Hook"} & set(names):
        return SimpleNamespace(**{item: item for item in names})
    return builtins.__import__(name, scope, local, names, level)


def _mark_scope(value: Any, package: str) -> None:
    """Have the outermost types of another package's config looked up in that package."""
    if isinstance(value, dict) and "type" in value:
        value.setdefault("_scope_", package)
    else:
        for _, item in children(value):
            _mark_scope(item, package)


@contextmanager
def _located(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in a config into a ConfigError with its file and line."""
    try:
        yield
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = frames[-1].lineno if frames else getattr(error, "lineno", None)
        place = f"{shown(path)}:{line}" if line else shown(path)
        if isinstance(error, ConfigError):
            mistakes = [replace(mistake, origin=mistake.origin or place) for mistake in error.mistakes]
            raise ConfigError(*mistakes) from error
        reason = error.msg if isinstance(error, SyntaxError) and not frames else error
        raise ConfigError(Mistake(f"{type(error).__name__}: {reason}", origin=place)) from error
