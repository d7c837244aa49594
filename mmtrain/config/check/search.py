"""Clues about a nested config whose registry is not known: who has its type, and what its parent does."""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import mmengine

from mmtrain.arguments import syntax_of
from mmtrain.errors import ConfigError
from mmtrain.registry import REGISTRIES, Registry

_LIBRARIES = ("builtins", "abc", "typing", "torch", "lightning", "lightning_fabric")


def candidates(name: str, likely: Registry, only_ours: bool) -> Iterator[Any]:
    """Everything that is registered as `name`, likeliest first."""
    if found := likely.get(name):
        yield found
    for registry in list(REGISTRIES.values()):
        with suppress(ConfigError):
            if registry is not likely and (found := registry.get(name)):
                yield found
    for other in [] if only_ours else _all_registries(len(sys.modules)):
        if found := other.module_dict.get(name.rpartition(".")[2]):
            yield found


def known_names(only_ours: bool) -> set[str]:
    names = {name for registry in list(REGISTRIES.values()) for name in registry.names()}
    others = [] if only_ours else _all_registries(len(sys.modules))
    return names.union(*(registry.module_dict for registry in others))


@cache
def mentions(target: Any) -> frozenset[str]:
    """The keywords, texts and assigned attributes in the source of a class and its bases, or of a function."""
    words = set()
    for node in _own_syntax(target):
        match node:
            case ast.keyword(str(word)) | ast.Constant(str(word)) | ast.Attribute(_, word, ast.Store()):
                words.add(word)
    return frozenset(words)


def builds(target: Any) -> bool:
    """Whether it calls something like `MODELS.build` or `build_norm_layer`."""
    return any(isinstance(node, ast.Call) and "build" in ast.unparse(node.func) for node in _own_syntax(target))


def _own_syntax(target: Any) -> Iterator[ast.AST]:
    for base in getattr(target, "__mro__", [target]):
        if getattr(base, "__module__", "").partition(".")[0] not in _LIBRARIES:
            yield from syntax_of(base)


@cache
def _all_registries(modules: int) -> list[mmengine.Registry]:
    """Also those that a package keeps to itself, of which there is no list.

    The search is slow, so it is repeated only when the count of imported `modules` changes.
    """
    kinds = set(map(id, (mmengine.Registry, *mmengine.Registry.__subclasses__())))
    spaces = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    values = (value for space in spaces for value in list(space.values()))
    return list({id(value): value for value in values if id(type(value)) in kinds}.values())
