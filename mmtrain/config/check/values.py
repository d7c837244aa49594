"""Checks of plain settings: their names, and their values against a signature's annotations."""

import types
import typing
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from mmtrain.arguments import argument_mistakes, arguments_of
from mmtrain.config.tree import entries, join
from mmtrain.errors import ConfigError, Mistake, nearest, suggest
from mmtrain.files import MUST_EXIST

# Elsewhere an annotation is often looser than the code, as with `size: int = "auto"`.
_TRUSTED = ("mmtrain.", "torch.", "lightning.", "mmengine.optim.")


def under(key: str, mistakes: Iterable[Mistake]) -> list[Mistake]:
    return [replace(mistake, key=join(key, mistake.key)) for mistake in mistakes]


def raised(call: Callable[[], Any]) -> list[Mistake]:
    """The mistakes that `call` raises."""
    try:
        call()
    except ConfigError as error:
        return error.mistakes
    return []


def unknown_settings(settings: Iterable[str], known: Collection[str], key: str) -> Iterator[Mistake]:
    for name in settings:
        if name not in known:
            yield Mistake(f"There is no setting {name!r}.{suggest(name, known)}", join(key, name))


def call_mistakes(
    target: Callable[..., Any],
    args: Mapping[str, Any],
    supplied: Collection[str] = (),
    title: str = "",
    files: bool = False,
) -> list[Mistake]:
    """What is wrong with `target(**args)`. With `files`, each `ExistingPath` argument must exist."""
    mistakes = argument_mistakes(target, args, supplied, title)
    parameters = arguments_of(target).parameters
    for name, value in args.items():
        if name in parameters and value is not None:
            kinds, notes = annotation_parts(parameters[name].annotation)
            if files and MUST_EXIST in notes:
                mistakes += missing_files(value, name)
            if problem := _wrong_choice(value, kinds):
                mistakes.append(Mistake(problem, name))
            if getattr(target, "__module__", "").startswith(_TRUSTED) and (problem := _wrong_kind(value, kinds)):
                mistakes.append(Mistake(problem, name))
    return mistakes


def annotation_parts(annotation: Any) -> tuple[list[Any], list[Any]]:
    """The types that an annotation allows apart from None, and the notes that `Annotated` adds."""
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        kinds, notes = annotation_parts(args[0])
        return kinds, [*notes, *args[1:]]
    if origin in (typing.Union, types.UnionType):
        parts = [annotation_parts(arg) for arg in args if arg is not type(None)]
        return [kind for kinds, _ in parts for kind in kinds], [note for _, notes in parts for note in notes]
    return [annotation], []


def missing_files(paths: Any, key: str) -> Iterator[Mistake]:
    for inner, name in entries(paths, key):
        if not isinstance(name, str | Path):
            yield Mistake(f"Expected a path, but got {name!r}.", inner)
        elif "://" not in str(name) and not (path := Path(name).expanduser()).exists():
            beside = [file.name for file, _ in zip(path.parent.glob("*"), range(2000), strict=False)]
            if match := nearest(path.name, beside, cutoff=0.75):
                advice = f" Did you mean {str(Path(name).with_name(match))!r}?"
            else:
                advice = "" if path.is_absolute() else f" A relative path starts at {Path.cwd()}."
            yield Mistake(f"{str(name)!r} does not exist.{advice}", inner)


def _wrong_choice(value: Any, kinds: list[Any]) -> str | None:
    choices = [choice for kind in kinds for choice in typing.get_args(kind)]
    if any(typing.get_origin(kind) is not Literal for kind in kinds) or value in choices:
        return None
    return f"{value!r} is not one of the choices.{suggest(str(value), choices)}"


def _wrong_kind(value: Any, kinds: list[Any]) -> str | None:
    names = {getattr(kind, "__name__", "") for kind in kinds}
    if not names <= {"int", "float", "bool", "Tensor"} or not isinstance(value, str | dict | list | tuple):
        return None
    return f"Expected {'True or False' if names == {'bool'} else 'a number'}, but got {value!r}."
