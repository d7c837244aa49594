"""A config as plain data, and as Python source."""

import math
import os
from collections.abc import Callable
from enum import Enum
from keyword import iskeyword
from typing import Any

from mmtrain.config.imports import importable_name, registered_name
from mmtrain.config.tree import children, join, rebuild, walk

WIDTH = 100


def plain(value: Any, modules: list[str]) -> Any:
    """`value` as dicts, lists, tuples, numbers and text. The modules it names are added to `modules`."""

    def leaf(item: Any) -> Any:
        if item is None or type(item) in (bool, int, float, str, bytes):
            return item
        if name := importable_name(item):
            modules.append(name.partition(":")[0])
            return name
        if callable(item):
            return registered_name(item) or f"<{getattr(item, '__name__', type(item).__name__)}>"
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if isinstance(item, Enum):
            return plain(item.value, modules)
        if hasattr(item, "tolist"):
            return item.tolist()
        if isinstance(item, range | list | tuple | set | frozenset):
            return plain(sorted(item, key=str) if isinstance(item, set | frozenset) else list(item), modules)
        return str(item) if isinstance(item, str) else f"<{type(item).__name__}>"

    return rebuild(value, leaf)


def source(values: dict[str, Any], origin_of: Callable[[str], str] | None = None) -> str:
    """Plain `values` as assignments. With `origin_of`, a comment on each line says who set it."""
    lines: list[tuple[str, str]] = []

    def add(head: str, value: Any, tail: str, key: str, depth: int) -> None:
        pad, text = "    " * depth, literal(value)
        origins = {origin_of(inner) for inner, _ in walk(value, key)} if origin_of else set()
        if not children(value) or (len(pad + head + text) < WIDTH and len(origins) <= 1):
            lines.append((pad + head + text + tail, origins.pop() if origins else origin_of(key) if origin_of else ""))
            return
        start, end, heads = _layout(value)
        lines.append((pad + head + start, ""))
        for item_head, (name, item) in zip(heads, children(value), strict=True):
            add(item_head, item, ",", join(key, name), depth + 1)
        lines.append((pad + end + tail, ""))

    for name, value in values.items():
        if _is_name(name):
            add(f"{name} = ", value, "", name, 0)
    column = max((len(code) for code, origin in lines if origin and len(code) <= 70), default=0)
    return "".join(f"{code:<{column}}  # {_one_line(origin)}\n" if origin else f"{code}\n" for code, origin in lines)


def literal(value: Any) -> str:
    """Plain `value` as one line of Python."""
    if isinstance(value, dict | list | tuple):
        start, end, heads = _layout(value)
        items = [head + literal(item) for head, (_, item) in zip(heads, children(value), strict=True)]
        return start + ", ".join(items) + ("," if start == "(" and len(items) == 1 else "") + end
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, str):
        # The loader fills in `{{...}}` even inside text.
        text = repr(value).replace("{{", "{\\x7b")
        return text if '"' in value or "'" in value else f'"{text[1:-1]}"'
    return repr(value)


def _layout(value: Any) -> tuple[str, str, list[str]]:
    """A container's brackets, and what stands before each of its items."""
    if not isinstance(value, dict):
        start, end = "[]" if isinstance(value, list) else "()"
        return start, end, [""] * len(value)
    if all(map(_is_name, value)):
        return "dict(", ")", [f"{name}=" for name in value]
    return "{", "}", [f"{literal(name)}: " for name in value]


def _is_name(name: Any) -> bool:
    return isinstance(name, str) and name.isidentifier() and not iskeyword(name)


def _one_line(text: str) -> str:
    return " ".join(text.split())
