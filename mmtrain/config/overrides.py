"""`--cfg-options key=value`."""

import ast
import re
from collections.abc import Iterable
from typing import Any

from mmtrain.config.layer import Layer
from mmtrain.config.origins import Origins
from mmtrain.config.tree import join
from mmtrain.errors import ConfigError, Mistake

PREFIX = "--cfg-options "
_WORDS = {"true": True, "false": False, "none": None}
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]*)(_000)*")
_FLOAT = re.compile(r"[+-]?(((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?|inf)")


def parse_value(text: str) -> Any:
    """A Python literal in which `dict(a=1)` works and text needs no quotes. `a,b` is a list.

    A number must be written as numbers are: `007` and `2024_01_01` stay text.
    """
    text = text.strip()
    if len(items := split_items(text)) > 1:
        return [parse_value(item) for item in items if item.strip()]
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _FLOAT.fullmatch(text) or _INTEGER.fullmatch(text):
        return int(text) if _INTEGER.fullmatch(text) else float(text)
    if text.startswith(("'", '"')):
        try:
            return ast.literal_eval(text)
        except (SyntaxError, ValueError) as error:
            raise ConfigError(f"The quotes in {text} do not match.") from error
    for start, end in (("[", "]"), ("(", ")"), ("dict(", ")"), ("{", "}")):
        if text.startswith(start) and text.endswith(end):
            items = [item for item in split_items(text[len(start) : -1]) if item.strip()]
            if start in "[(":
                return (list if start == "[" else tuple)(map(parse_value, items))
            return dict(_pair(item, ":" if start == "{" else "=") for item in items)
    if text.startswith("dict("):
        raise ConfigError(f"The brackets in {text} do not match. Put quotes round an override with spaces.")
    return text


def split_items(text: str, separator: str = ",") -> list[str]:
    """Split at each `separator` that is outside brackets and quotes."""
    items, depth, start = [], 0, 0
    for token in re.finditer(r"""(?<!\w)("(\\.|[^"\\])*"|'(\\.|[^'\\])*')|.""", text, re.DOTALL):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if token[0] == separator and depth == 0:
            items.append(text[start : token.start()])
            start = token.end()
    return [*items, text[start:]]


def apply_overrides(layer: Layer, texts: Iterable[str]) -> None:
    """Set each `key=value` in `layer`. A dict is merged into the one that is there, as in a config file."""
    mistakes = []
    for text in texts:
        key, separator, value = text.partition("=")
        key, origin = re.sub(r"\[(-?\d+)\]", r".\1", key.strip()), PREFIX + text
        try:
            if not separator or not all(key.split(".")):
                raise ConfigError("Write an override as key=value, such as train_cfg.max_epochs=3.")
            layer.values = _set(layer, layer.values, "", key.split("."), parse_value(value), origin)
        except ConfigError as error:
            mistakes += [Mistake(item.message, item.key, origin) for item in error.mistakes]
    if mistakes:
        raise ConfigError(*mistakes)


def _pair(text: str, separator: str) -> tuple[Any, Any]:
    name, *rest = split_items(text, separator)
    key = parse_value(name)
    if not rest or isinstance(key, list | dict | tuple):
        raise ConfigError(f"Expected name{separator}value inside a dict, but got {text.strip()!r}.")
    return key, parse_value(separator.join(rest))


def _set(layer: Layer, old: Any, key: str, parts: list[str], value: Any, origin: str) -> Any:
    """`old`, which stands at `key`, with `value` put at `parts` below it."""
    if not parts:
        return layer.merged(old, value, Origins({key: origin}), key)
    name, *rest = parts
    if isinstance(old, list | tuple):
        if not re.fullmatch(r"-?[0-9]+", name) or not -len(old) <= int(name) < len(old):
            choice = f"an index from 0 to {len(old) - 1}, not {name!r}" if old else "the whole list"
            raise ConfigError(Mistake(f"This is a list of {len(old)}. Give {choice}.", key))
        items, index = list(old), int(name) % len(old)
        items[index] = _set(layer, old[index], join(key, index), rest, value, origin)
        return type(old)(items)
    if old is None:
        old, layer.origins[key] = {}, origin
    if not isinstance(old, dict):
        raise ConfigError(Mistake(f"This is {old!r}, not a dict, so it has no {name!r}.", key))
    return old | {name: _set(layer, old.get(name), join(key, name), rest, value, origin)}
