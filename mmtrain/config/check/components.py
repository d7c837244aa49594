"""The check of a `dict(type=...)`, and of those nested in it at any depth."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from torch import nn

from mmtrain import registry as ours
from mmtrain.arguments import arguments_of
from mmtrain.config.check.search import builds, candidates, known_names, mentions
from mmtrain.config.check.values import annotation_parts, call_mistakes, raised, under
from mmtrain.config.openmmlab import in_scope
from mmtrain.config.tree import children, join
from mmtrain.errors import ConfigError, Mistake, nearest, suggest
from mmtrain.registry import Registry

# An argument's name says which registry its config is for. A `test_dataset` is a `dataset`.
_ROLES = {
    "dataset": ours.DATASETS,
    "datasets": ours.DATASETS,
    "clients": ours.DATASETS,
    "split": ours.SPLITS,
    "partition": ours.PARTITIONS,
    "aggregator": ours.AGGREGATORS,
    "loss": ours.LOSSES,
    "pipeline": ours.TRANSFORMS,
}
# Constructors that do nothing but check and keep their arguments.
_CHEAP = ("mmtrain.hooks.", "mmtrain.data.splits")
# Arguments such as norm_cfg=dict(type="BN", requires_grad=True), which a library's helper completes.
_COMPLETED = ("_cfg", "_layer", "sampler", "optimizer")


@dataclass(frozen=True)
class Components:
    """Checks components. Our own classes build nested configs as they are written, so those are held to the
    letter. Another class may complete or read its nested configs in any way, so what its source mentions
    is let through: a false alarm would stop a good run, and a real mistake still shows when it is built.

    Attributes:
        files: Whether data files must exist.
        parents: The classes that the config is nested in, outermost first.
    """

    files: bool = True
    parents: tuple[Any, ...] = ()

    def check(self, cfg: Any, registry: Registry, supplied: Collection[str] = ()) -> list[Mistake]:
        """The mistakes in a config for `registry`. `supplied` are the arguments that its builder adds."""
        if not isinstance(cfg, dict):
            if isinstance(cfg, str | int | float | list | tuple):
                written = repr(cfg) if isinstance(cfg, str) else "..."
                return [Mistake(f"Expected dict(type={written}), but got {cfg!r}.")]
            return []
        if "type" not in cfg:
            return [_no_type(cfg, registry)]
        with in_scope(cfg.get("_scope_")):
            try:
                target = registry.resolve(cfg["type"])
            except ConfigError as error:
                # Whatever it is, its data set or its loss can still be checked.
                return error.mistakes + self._inside(None).nested(cfg)
            return self.arguments(target, cfg, supplied)

    def arguments(
        self, target: Any, cfg: dict[str, Any], supplied: Collection[str] = (), title: str = ""
    ) -> list[Mistake]:
        """The mistakes in the arguments of `target`, and in the configs among them."""
        args = _arguments(cfg)
        mistakes = call_mistakes(target, args, supplied, title, self.files)
        if own_check := getattr(target, "check_arguments", None):
            mistakes += own_check(args)
        if not mistakes and getattr(target, "__module__", "").startswith(_CHEAP):
            mistakes = _refusal(target, args)
        wrong = {mistake.key for mistake in mistakes}
        return mistakes + self._inside(target).nested({k: v for k, v in args.items() if k not in wrong})

    def nested(self, args: dict[str, Any]) -> list[Mistake]:
        mistakes = []
        for name, value in args.items():
            for key, cfg in _typed(value, str(name)):
                mistakes += under(key, self._nested(cfg, key))
        return mistakes

    def _inside(self, parent: Any) -> "Components":
        return Components(self.files, (*self.parents, parent))

    def _nested(self, cfg: dict[str, Any], key: str) -> list[Mistake]:
        parent, argument = self.parents[-1], key.partition(".")[0]
        role = next((part for part in reversed(key.split(".")) if not part.isdigit()), "")
        registry = _pinned(parent, argument)
        trusted = registry is not None or getattr(parent, "__module__", "").startswith("mmtrain.")
        registry = registry or _ROLES.get(role.rpartition("_")[2])
        if trusted and registry is not None:
            return self.check(cfg, registry)
        if argument.endswith("transforms") and trusted:
            return []  # they may be torchvision's, and are left to the data set's `check_arguments`
        with in_scope(cfg.get("_scope_")):
            try:
                return self._guess(cfg, registry or ours.MODELS, role, trusted)
            except ConfigError as error:
                return error.mistakes

    def _guess(self, cfg: dict[str, Any], likely: Registry, role: str, trusted: bool) -> list[Mistake]:
        """Check a config whose registry is not known. It is right if it suits any type of its name."""
        kind = cfg["type"]
        fewest = None
        for target in [kind] if callable(kind) else candidates(str(kind), likely, trusted):
            # A class with no constructor is not built in the usual way.
            unusual = getattr(target, "__init__", None) is object.__init__
            if not trusted and (unusual or any(part in role for part in _COMPLETED)):
                return []
            mistakes = self.arguments(target, cfg)
            if mistakes and not trusted:
                mistakes = self._not_handled(target, cfg)
            if not mistakes:
                return []
            fewest = min(fewest or mistakes, mistakes, key=len)
        if fewest is not None:
            return fewest
        names = known_names(trusted)
        if not trusted and self._read_by_hand(kind, names):
            return self._inside(None).nested(cfg)
        advice = suggest(kind, names) or " If it is your own, name its module in custom_imports."
        return [Mistake(f"No registry has a type {kind!r}.{advice}", "type"), *self._inside(None).nested(cfg)]

    def _read_by_hand(self, kind: Any, names: set[str]) -> bool:
        """Whether a type that no registry has is likely a word that a parent reads for itself."""
        if not isinstance(kind, str) or kind in self._mentioned() or hasattr(nn, kind):
            return True
        if nearest(kind, names | self._mentioned(), cutoff=0.75):
            return False
        # Lower-case words, as in dict(type="linear"), are not names of classes.
        return kind.islower() or not any(parent is None or builds(parent) for parent in self.parents)

    def _not_handled(self, target: Any, cfg: dict[str, Any]) -> list[Mistake]:
        """The mistakes that remain if the parents add, or take out, the arguments that they mention."""
        known = arguments_of(target).parameters
        # An unknown parent may add anything.
        mentioned = self._mentioned() | (known.keys() if None in self.parents else set())
        given = {name: value for name, value in cfg.items() if name in known or name not in mentioned}
        return self.arguments(target, given, supplied=mentioned - given.keys())

    def _mentioned(self) -> set[str]:
        return {word for parent in self.parents if parent is not None for word in mentions(parent)}


def resolved(registry: Registry, cfg: Any) -> Any:
    """The class or function of a config, or None if it has none that is known."""
    with suppress(ConfigError):
        return registry.resolve(cfg["type"]) if isinstance(cfg, dict) and "type" in cfg else None
    return None


def _refusal(target: Any, args: dict[str, Any]) -> list[Mistake]:
    try:
        return raised(lambda: target(**args))
    except (TypeError, ValueError, AttributeError) as error:
        return [Mistake(f"{target.__name__} cannot take these values ({error}).")]


def _arguments(cfg: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in cfg.items() if name not in ("type", "_scope_")}


def _no_type(cfg: dict[str, Any], registry: Registry) -> Mistake:
    if slip := nearest("type", cfg, cutoff=0.7):
        return Mistake(f"There is no key 'type', but there is {slip!r}. Did you mean 'type'?", slip)
    return Mistake(f"This needs a 'type' from {registry.name}. `mmtrain list {registry.name}` shows them.")


def _typed(value: Any, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The outermost dicts with a `type` in `value`."""
    if isinstance(value, dict) and "type" in value:
        yield key, value
    else:
        for name, item in children(value):
            yield from _typed(item, join(key, name))


def _pinned(parent: Any, argument: str) -> Registry | None:
    """The registry that `parent` names for an argument, as `Annotated[dict, LOSSES]`."""
    parameter = None if parent is None else arguments_of(parent).parameters.get(argument)
    notes = [] if parameter is None else annotation_parts(parameter.annotation)[1]
    return next((note for note in notes if isinstance(note, Registry)), None)
