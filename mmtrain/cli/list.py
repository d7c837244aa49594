"""List the registered types, or show one type's arguments and docstring."""

import inspect
import re
import shutil
import textwrap
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from termcolor import colored

from mmtrain.errors import ConfigError, suggest

if TYPE_CHECKING:
    from mmtrain.registry import Registry


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="a registry such as HOOKS, or a type such as EMAHook")
    parser.add_argument("--config", help="include the types that this config imports, and those of its scope")


def run(args: Namespace) -> None:
    from mmtrain.config import Config
    from mmtrain.config.openmmlab import in_scope

    with in_scope(Config.fromfile(args.config).get("default_scope") if args.config else None):
        registries = _registries()
        if args.name is None:
            parts = [_overview(registry) for registry in registries.values() if registry.names()]
            parts.append("`mmtrain list NAME` describes a registry's types, or one type's arguments.")
        elif args.name.upper() in registries:
            parts = [_summaries(registries[args.name.upper()])]
        else:
            parts = _descriptions(args.name, registries)
    print("\n\n".join(parts))


def _registries() -> dict[str, "Registry"]:
    from mmtrain.discovery import load_plugins
    from mmtrain.registry import REGISTRIES

    # A plugin may bring registries of its own.
    load_plugins()
    return dict(REGISTRIES)


def _overview(registry: "Registry") -> str:
    names = textwrap.fill(", ".join(registry.names()), _width(), initial_indent="  ", subsequent_indent="  ")
    return f"{_bold(registry.name)}\n{names}"


def _summaries(registry: "Registry") -> str:
    names = registry.names()
    column = max(map(len, names), default=0)
    lines = [_bold(registry.name)]
    for name in names:
        try:
            summary = " ".join(_docstring(registry.resolve(name)).partition("\n\n")[0].split())
        except ConfigError as error:
            summary = str(error)
        summary = textwrap.shorten(summary, max(_width() - column - 4, 40), placeholder=" ...")
        lines.append(f"  {name:<{column}}  {summary}".rstrip())
    return "\n".join(lines)


def _descriptions(name: str, registries: dict[str, "Registry"]) -> list[str]:
    found = [_description(name, registry) for registry in registries.values() if registry.get(name)]
    if not found:
        names = [*registries, *(known for registry in registries.values() for known in registry.names())]
        advice = suggest(name, names) or " `mmtrain list` shows them all."
        raise ConfigError(f"There is no registry or type {name!r}.{advice}")
    return found


def _description(name: str, registry: "Registry") -> str:
    from mmtrain.arguments import arguments_of

    target = registry.resolve(name)
    arguments = arguments_of(target)
    lines = [f"{_bold(name)}  (in {registry.name}, from {target.__module__})", "", f"{name}("]
    lines += [f"    {_plain(parameter)}," for parameter in arguments.parameters.values()]
    lines += ["    **kwargs,"] * arguments.open + [")", "", _docstring(target)]
    return "\n".join(lines).rstrip()


def _plain(parameter: inspect.Parameter) -> str:
    """A parameter with a short annotation: no modules' names, and no notes."""
    text = parameter.name
    if parameter.annotation is not parameter.empty:
        annotation = re.sub(r"\b([a-z_]\w*\.)+", "", inspect.formatannotation(parameter.annotation))
        text += ": " + re.sub(r"Annotated\[([^\[\]]*), [^\[\]]*\]", r"\1", annotation)
    return text if parameter.default is parameter.empty else f"{text} = {parameter.default!r}"


def _docstring(target: Any) -> str:
    """Its own docstring. An inherited one, such as nn.Module's, would mislead."""
    return inspect.cleandoc(target.__doc__ or "")


def _bold(text: str) -> str:
    return colored(text, attrs=["bold"])


def _width() -> int:
    return min(shutil.get_terminal_size((110, 0)).columns, 140)
