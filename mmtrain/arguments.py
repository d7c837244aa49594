"""Which arguments a class or function takes, so that a wrong one is named before the call."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache
from inspect import Parameter
from typing import Any

from mmtrain.errors import Mistake, nearest, suggest


@dataclass(frozen=True)
class Arguments:
    """Named parameters. `open` means that other names are taken too, by a `**kwargs` we cannot follow."""

    parameters: dict[str, Parameter]
    open: bool


@dataclass
class _Kwargs:
    """What a constructor does with its `**kwargs`."""

    picked: list[str] = field(default_factory=list)  # the names that it takes out
    super_call: ast.Call | None = None  # where it hands the rest on


@cache
def arguments_of(target: Callable[..., Any]) -> Arguments:
    """The arguments of `target`, with those of its base classes where it hands `**kwargs` on to them."""
    found: dict[str, Parameter] = {}
    filled: set[str] = set()
    positional = 0
    for function in _constructors(target):
        parameters = _parameters(function)
        if parameters is None:
            return Arguments(found, open=True)
        named = [item for item in parameters[inspect.isclass(target) :] if "VAR" not in item.kind.name]
        filled.update(item.name for item in named[:positional] if item.kind is not item.KEYWORD_ONLY)
        found = found | {item.name: item for item in named if item.name not in filled | found.keys()}
        rest = next((item.name for item in parameters if item.kind is item.VAR_KEYWORD), None)
        if rest is None:
            break
        use = _follow(function, rest)
        if use is None:
            return Arguments(found, open=True)
        for name in use.picked:
            found.setdefault(name, Parameter(name, Parameter.KEYWORD_ONLY, default=None))
        if use.super_call is None:
            break
        # What a subclass fills in for its base is not the user's to give.
        given = use.super_call.args
        positional = max(positional - len(named), 0) + sum(not isinstance(arg, ast.Starred) for arg in given)
        filled.update(keyword.arg for keyword in use.super_call.keywords if keyword.arg)
    return Arguments(found, open=False)


def argument_mistakes(
    target: Callable[..., Any], given: Collection[str], supplied: Collection[str] = (), title: str = ""
) -> list[Mistake]:
    """Unknown and missing arguments. `supplied` names those that the caller adds to the `given` ones."""
    arguments = arguments_of(target)
    title = title or getattr(target, "__name__", str(target))
    choices = [name for name in arguments.parameters if name not in supplied]
    unknown = [] if arguments.open else [name for name in given if name not in arguments.parameters]
    mistakes = [Mistake(f"{title} has no argument {name!r}.{suggest(name, choices)}", name) for name in unknown]
    meant = {nearest(name, choices) for name in unknown}
    for name in choices:
        if arguments.parameters[name].default is Parameter.empty and name not in given and name not in meant:
            mistakes.append(Mistake(f"{title} needs the argument {name!r}."))
    return mistakes


def syntax_of(code: Any) -> list[ast.AST]:
    """Every node of a class's or function's source, or none if it has no source."""
    try:
        return list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(code)))))
    except (OSError, TypeError, SyntaxError):
        return []


def _constructors(target: Callable[..., Any]) -> list[Callable[..., Any]]:
    if not inspect.isclass(target):
        return [target]
    if inspect.isfunction(vars(target).get("__new__") and target.__new__):
        return [target.__new__]
    bases = [base for base in target.__mro__[:-1] if base.__module__ != "torch.nn.modules.module"]
    return [vars(base)["__init__"] for base in bases if "__init__" in vars(base)]


def _parameters(function: Callable[..., Any]) -> list[Parameter] | None:
    for evaluate in (True, False):
        try:
            return list(inspect.signature(function, eval_str=evaluate).parameters.values())
        except (TypeError, ValueError, NameError, AttributeError, SyntaxError):
            continue
    return None


def _follow(function: Callable[..., Any], kwargs: str) -> _Kwargs | None:
    """How `function` uses `kwargs`, or None if any name might be welcome."""
    nodes = syntax_of(function)
    uses = {node for node in nodes if isinstance(node, ast.Name) and node.id == kwargs}
    owner = getattr(function, "__qualname__", "").split(".")[-2:][0]
    supers = ("super().__init__", f"super({owner}, self).__init__")
    use, explained, ends = _Kwargs(), set[ast.AST](), 0
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(name, "pop"), [ast.Constant(str(key)), *_]) if name in uses:
                use.picked.append(key)
                explained.add(name)
            case ast.If(name, [*_, ast.Raise()]) if name in uses:
                explained.update(ast.walk(node))
                ends += 1
            case ast.Call(called, _, [*_, ast.keyword(None, name)]) if name in uses:
                if ast.unparse(called) in supers:
                    use.super_call = node
                    explained.add(name)
                    ends += 1
    return use if ends == 1 and uses <= explained else None
