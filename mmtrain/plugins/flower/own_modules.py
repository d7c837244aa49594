"""The user's own Python files that a config needs: its `custom_imports`, and whatever those import."""

import ast
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

from mmtrain.config import Config


def own_modules(cfg: Config) -> dict[str, Path]:
    """Each file by its path in the app. Installed packages are not among them."""
    settings = cfg.to_plain().get("custom_imports") or {}
    waiting = list(settings.get("imports", ()))
    found: dict[str, Path] = {}
    while waiting:
        module = waiting.pop()
        if not module or module.partition(".")[0] == "mmtrain":
            continue
        waiting.append(module.rpartition(".")[0])
        stem = module.replace(".", "/")
        for folder in settings.get("folders", ()):
            for name in (f"{stem}/__init__.py", f"{stem}.py"):
                if name not in found and (file := Path(folder, name)).is_file():
                    found[name] = file
                    waiting += _imported_by(file, package=".".join(name.split("/")[:-1]))
    return found


def _imported_by(file: Path, package: str) -> Iterator[str]:
    """The names that may be modules, also of imports inside functions."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".")) * bool(package):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)
