"""`custom_imports`, and the classes and functions that a stored config names as `module:name`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmtrain.config.tree import entries, listed, rebuild, same
from mmtrain.console import logger
from mmtrain.errors import ConfigError, Mistake, suggest
from mmtrain.registry import REGISTRIES

if TYPE_CHECKING:
    from mmtrain.config.config import Config

_KEYS = ("imports", "allow_failed_imports", "folders")
# Where the bases of models, data sets, metrics and so on are defined.
_PARTS = (
    *("torch.nn.", "torch._C._nn", "torch.optim.", "torch.utils.data.", "torchvision.transforms."),
    *("lightning.pytorch.callbacks.", "lightning.pytorch.core.", "lightning.pytorch.loggers."),
    *("mmengine.dataset.", "mmengine.evaluator.", "mmengine.model.", "mmengine.optim.", "mmcv.transforms."),
)


def import_custom(cfg: "Config") -> None:
    """Import the modules of `custom_imports`, which may lie beside a config file or in the current folder.

    A `module:name` text that `Config.to_plain` wrote for one of them becomes the object again.
    """
    settings = cfg.get("custom_imports") or {}
    if not isinstance(settings, dict):
        message = 'Expected dict(imports=["my_module", ...]).'
        raise ConfigError(*cfg.locate([Mistake(message, "custom_imports")]))
    mistakes = [
        Mistake(f"There is no setting {name!r}.{suggest(name, _KEYS)}", f"custom_imports.{name}")
        for name in settings
        if name not in _KEYS
    ]
    modules = []
    with searching([*cfg.folders, Path.cwd(), *listed(settings.get("folders"))]):
        for key, name in entries(settings.get("imports"), "custom_imports.imports"):
            try:
                modules.append(import_module(str(name)).__name__)
            except (ImportError, SyntaxError) as error:
                message = f"{name!r} cannot be imported ({error})."
                if getattr(error, "name", None) == str(name).partition(".")[0]:
                    message += " Put it beside the config or in the current folder, or install it."
                if settings.get("allow_failed_imports"):
                    logger.warning(message)
                else:
                    mistakes.append(Mistake(message, key))
    if mistakes:
        raise ConfigError(*cfg.locate(mistakes))
    for name, value in list(cfg.items()) if modules else ():
        if not same(revived := rebuild(value, lambda item: _revive(item, modules, bool(cfg.filename))), value):
            cfg[name] = revived


@contextmanager
def searching(folders: Iterable[str | Path]) -> Iterator[None]:
    """Let imports find modules in `folders` too.

    A folder that gave a module stays on the path, since spawned workers must import it again.
    """
    added = [folder for folder in dict.fromkeys(map(str, folders)) if folder not in sys.path]
    before = set(sys.modules)
    sys.path.extend(added)
    invalidate_caches()
    try:
        yield
    finally:
        used = {folder_of(name) for name in sys.modules.keys() - before}
        for folder in added:
            if folder not in used:
                sys.path.remove(folder)


def folder_of(module: str) -> str | None:
    """The entry of the import path that an imported module came from."""
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    if not isinstance(file, str):
        return None
    depth = module.count(".") + (Path(file).stem == "__init__")
    return str(Path(file).parents[depth]) if depth < len(Path(file).parents) else None


def _revive(value: Any, modules: list[str], trusted: bool) -> Any:
    module, _, name = value.partition(":") if isinstance(value, str) else ("", "", "")
    found = vars(sys.modules[module]).get(name) if module in modules else None
    return found if found is not None and importable_name(found) == value and (trusted or _is_part(found)) else value


def _is_part(target: Any) -> bool:
    """Whether a checkpoint, which may be a stranger's, may name `target`. It must not reach `os:system`."""
    if not callable(target) or registered_name(target):
        return True
    if any(base.__module__.startswith(_PARTS) for base in getattr(target, "__mro__", [target])):
        return True
    file = Path(getattr(sys.modules[target.__module__], "__file__", None) or "site-packages")
    installed = {"site-packages", "dist-packages"} & set(file.parts)
    return not installed and target.__module__.partition(".")[0] not in {*sys.stdlib_module_names, "mmtrain"}


def registered_name(target: Any) -> str | None:
    tables = (registry.module_dict for registry in REGISTRIES.values())
    return next((name for table in tables for name, found in table.items() if found is target), None)


def importable_name(value: Any) -> str | None:
    """`module:name` for a class, function or torch dtype that can be imported again, else None."""
    if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
        return str(value).replace(".", ":")
    module, name = getattr(value, "__module__", ""), getattr(value, "__name__", "")
    found = module != "__main__" and getattr(sys.modules.get(module), name, None)
    return f"{module}:{name}" if callable(value) and found is value else None
