"""The registries, which turn `dict(type="Name", ...)` into an object.

@HOOKS.register_module()
class MyHook(Callback): ...

hook = HOOKS.build(dict(type="MyHook"))
"""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import mmengine
from mmengine import registry as roots
from mmengine.registry import DefaultScope

from mmtrain.arguments import argument_mistakes
from mmtrain.discovery import load_entry_points, plugin_types, scope_types
from mmtrain.errors import ConfigError, Mistake, suggest
from mmtrain.extras import require

REGISTRIES: dict[str, "Registry"] = {}


class Registry(mmengine.Registry):
    """mmengine's registry, with plugins that load on demand and errors that name the fix.

    Args:
        name: The name that `mmtrain list` and a `plugin.toml` use.
        modules: Imported at the first look-up, to register the built-in types.
        root: mmengine's registry of the same kind. With one, a name is looked up in the default scope,
            then here, then in `root`. It is no parent, since a child never falls back to its siblings.
    """

    def __init__(self, name: str, *modules: str, root: mmengine.Registry | None = None) -> None:
        super().__init__(name, scope="mmtrain")
        self.modules = modules
        self.mmengine_root = root
        REGISTRIES[name] = self

    def get(self, key: str) -> Any:
        """The class or function registered as `key` or `scope.key`, or None."""
        for module in self.modules:
            import_module(module)
        scope, _, name = key.rpartition(".")
        root = self.mmengine_root
        if scope not in ("", "mmtrain"):
            return self.module_dict.get(key) or (None if root is None else scope_types(root, scope).get(name))
        if not scope and (found := self._scope_types().get(name)):
            return found
        plugin, known = plugin_types(self.name).get(name), self.module_dict.get(name)
        # Another type, which needs fewer packages, may have loaded the plugin already.
        if plugin and (known is None or getattr(known, "__module__", "").startswith(plugin.module)):
            for package in plugin.packages:
                require(package, name)
            import_module(plugin.module)
        if name not in self.module_dict:
            load_entry_points()
        return self.module_dict.get(name) or (None if root is None else root.module_dict.get(name))

    def names(self) -> list[str]:
        """Every name that `get` knows, those of plugins not yet loaded too."""
        for module in self.modules:
            import_module(module)
        load_entry_points()
        inherited = {} if self.mmengine_root is None else self.mmengine_root.module_dict
        return sorted({*self.module_dict, *plugin_types(self.name), *self._scope_types(), *inherited})

    def resolve(self, kind: Any) -> Callable[..., Any]:
        """The class or function that a config's `type` stands for. An unknown one is a `ConfigError`."""
        found = self.get(kind) if isinstance(kind, str) else kind
        if callable(found):
            return found
        message = f"{self.name} has no type {kind!r}."
        message += suggest(kind, self.names()) or " If it is your own, name its module in custom_imports."
        raise ConfigError(Mistake(" ".join([message, *load_entry_points()]), "type"))

    def build(self, cfg: Mapping[str, Any], default_args: Mapping[str, Any] | None = None) -> Any:
        """Call the config's `type` with its other keys, and with the `default_args` that it lacks."""
        args = {**(default_args or {}), **_copied(dict(cfg))} if isinstance(cfg, Mapping) else {}
        if "type" not in args:
            raise ConfigError(f"Expected dict(type=..., ...) with a type from {self.name}, but got {cfg!r}.")
        with DefaultScope.overwrite_default_scope(args.pop("_scope_", None)):
            target = self.resolve(args.pop("type"))
            if mistakes := argument_mistakes(target, args):
                raise ConfigError(*mistakes)
            return target(**args)

    def _scope_types(self) -> dict[str, type]:
        current = DefaultScope.get_current_instance()
        if self.mmengine_root is None or current is None or current.scope_name in ("mmtrain", "mmengine"):
            return {}
        return scope_types(self.mmengine_root, current.scope_name)


def _copied(value: Any) -> Any:
    """New dicts and lists around the same objects. Many constructors edit the configs that they are given."""
    if type(value) in (dict, mmengine.ConfigDict):
        return type(value)({name: _copied(item) for name, item in value.items()})
    return type(value)(map(_copied, value)) if type(value) in (list, tuple) else value


# mmengine's hooks, loops and losses are not Lightning's, so these stand alone.
HOOKS = Registry("HOOKS", "mmtrain.hooks")
TRAINERS = Registry("TRAINERS", "mmtrain.trainers")
LOSSES = Registry("LOSSES", "mmtrain.losses")
DATAMODULES = Registry("DATAMODULES", "mmtrain.data.modules")
SPLITS = Registry("SPLITS", "mmtrain.data.splits")
LOGGERS = Registry("LOGGERS", "mmtrain.engine.loggers")
PARTITIONS = Registry("PARTITIONS", "mmtrain.federation")
AGGREGATORS = Registry("AGGREGATORS", "mmtrain.federation")

MODELS = Registry("MODELS", "mmtrain.models", "mmengine.model", root=roots.MODELS)
METRICS = Registry("METRICS", "mmtrain.metrics", "mmengine.evaluator", root=roots.METRICS)
DATASETS = Registry("DATASETS", "mmtrain.data.datasets", "mmengine.dataset", root=roots.DATASETS)
TRANSFORMS = Registry("TRANSFORMS", root=roots.TRANSFORMS)
DATA_SAMPLERS = Registry("DATA_SAMPLERS", "mmengine.dataset", root=roots.DATA_SAMPLERS)
FUNCTIONS = Registry("FUNCTIONS", "mmengine.dataset", root=roots.FUNCTIONS)
OPTIMIZERS = Registry("OPTIMIZERS", "mmengine.optim", root=roots.OPTIMIZERS)
OPTIM_WRAPPER_CONSTRUCTORS = Registry(
    "OPTIM_WRAPPER_CONSTRUCTORS", "mmengine.optim", root=roots.OPTIM_WRAPPER_CONSTRUCTORS
)
PARAM_SCHEDULERS = Registry("PARAM_SCHEDULERS", "mmengine.optim", root=roots.PARAM_SCHEDULERS)
