"""Nested dicts and lists, addressed by dotted keys such as `custom_hooks.0.type`."""

from collections.abc import Callable, Iterator
from typing import Any

from mmengine import ConfigDict

ABSENT: Any = object()
DELETE = "_delete_"


def join(prefix: str, name: Any) -> str:
    return f"{prefix}.{name}" if prefix and name != "" else f"{prefix}{name}"


def is_within(key: str, prefix: str) -> bool:
    return key == prefix or key.startswith(f"{prefix}.")


def children(value: Any) -> list[tuple[Any, Any]]:
    """The (name, item) pairs of a dict, list or tuple. Anything else has none."""
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list | tuple) else []


def walk(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Everything inside `value` with its key, parents first."""
    for name, item in children(value):
        yield join(key, name), item
        yield from walk(item, join(key, name))


def rebuild(value: Any, leaf: Callable[[Any], Any] = lambda item: item) -> Any:
    """A copy made of plain dicts, lists and tuples, with `leaf` applied to everything else."""
    if isinstance(value, dict):
        return {name: rebuild(item, leaf) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(rebuild(item, leaf) for item in value)
    return leaf(value)


def editable(value: Any) -> Any:
    """A copy whose dicts can be read and written as attributes."""
    return ConfigDict(value=rebuild(value))["value"]


def lookup(value: Any, key: str, default: Any = None) -> Any:
    for part in key.split("."):
        value = {str(name): item for name, item in children(value)}.get(part, ABSENT)
    return default if value is ABSENT else value


def entries(value: Any, key: str) -> list[tuple[str, Any]]:
    """The (key, item) pairs of a setting that may be None, one item or a list of them."""
    if isinstance(value, list | tuple):
        return [(join(key, index), item) for index, item in enumerate(value)]
    return [] if value is None else [(key, value)]


def listed(value: Any) -> list[Any]:
    return [item for _, item in entries(value, "")]


def same(first: Any, second: Any) -> bool:
    """Equality that takes a list for the tuple of the same items, and NaN for itself."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same(first[name], second[name]) for name in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    # An array's `==` gives no bool.
    return (first == second) is True or repr(first) == repr(second)


def differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """(key, old, new) for each smallest part that differs. A part that one side lacks is ABSENT there."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from differences(old.get(name, ABSENT), new.get(name, ABSENT), join(key, name))
    elif _lists_of_dicts(old, new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, join(key, index))
    elif not same(old, new):
        yield key, old, new


def _lists_of_dicts(old: Any, new: Any) -> bool:
    if not (isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new)):
        return False
    return any(isinstance(item, dict) for item in old)
