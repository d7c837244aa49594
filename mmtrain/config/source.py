"""The text of a config file, made ready to run."""

import ast
import os
import re
from pathlib import Path

from mmtrain.config.origins import dotted, written_items
from mmtrain.config.paths import shown
from mmtrain.config.tree import join
from mmtrain.errors import ConfigError, Mistake

_ENVIRONMENT = re.compile(r"""\{\{['"]?\s*\$(\w+)\s*:\s*(\S*?)\s*['"]?\}\}""")


def read_source(path: Path) -> str:
    """The file's text, with mmengine's `{{fileDirname}}` and `{{$VARIABLE:default}}` filled in."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ConfigError(Mistake("This is not UTF-8 text. Save it as UTF-8.", origin=shown(path))) from error
    except OSError as error:
        raise ConfigError(Mistake(f"It cannot be read: {error.strerror}.", origin=shown(path))) from error
    names = dict(
        fileDirname=path.parent.as_posix(),
        fileBasename=path.name,
        fileBasenameNoExtension=path.stem,
        fileExtname=path.suffix,
    )
    text = re.sub(r"\{\{\s*(file\w+)\s*\}\}", lambda match: names.get(match[1], match[0]), text)

    def from_environment(match: re.Match[str]) -> str:
        if value := os.environ.get(match[1], match[2]):
            return value
        line = text.count("\n", 0, match.start()) + 1
        message = f"The environment variable {match[1]} is not set. Set it, or give a default after the colon."
        raise ConfigError(Mistake(message, origin=f"{shown(path)}:{line}"))

    return _ENVIRONMENT.sub(from_environment, text)


class Instrument(ast.NodeTransformer):
    """Rewrites a config's syntax tree to call back into its loader.

    `{{_base_.x}}` becomes `__copy__(_base_.x)`, an import under `read_base()` becomes `__inherit__(n)`, and
    `__note__(n)` follows each statement that may set a value. `n` is an index into `statements`.
    """

    def __init__(self) -> None:
        self.statements: list[ast.stmt] = []

    def visit_Set(self, node: ast.Set) -> ast.AST:
        match node.elts:
            case [ast.Set([inner])] if dotted(inner).startswith("_base_."):
                return ast.copy_location(ast.Call(ast.Name("__copy__", ast.Load()), [inner], []), node)
        return self.generic_visit(node)

    def visit_With(self, node: ast.With) -> ast.AST | list[ast.stmt]:
        if not ast.unparse(node.items[0].context_expr).endswith("read_base()"):
            return self.generic_visit(node)
        return [self._call("__inherit__", statement) for statement in node.body]

    def visit_Assign(self, node: ast.stmt) -> list[ast.AST]:
        return [self.generic_visit(node), self._call("__note__", node)]

    visit_AnnAssign = visit_AugAssign = visit_Expr = visit_Assign

    def visit_FunctionDef(self, node: ast.stmt) -> ast.AST:
        return node

    visit_ClassDef = visit_FunctionDef

    def _call(self, function: str, statement: ast.stmt) -> ast.stmt:
        self.statements.append(statement)
        call = ast.Call(ast.Name(function, ast.Load()), [ast.Constant(len(self.statements) - 1)], [])
        return ast.copy_location(ast.Expr(call), statement)


def names_read(tree: ast.Module) -> set[tuple[str, str]]:
    """The variables that a file reads, its bases' too, each with "" and with the keys that it is put at."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Load):
            names.add((_variable(node), ""))
    pending = [(dotted(item.targets[0]), item.value) for item in tree.body if isinstance(item, ast.Assign)]
    while pending:
        key, value = pending.pop()
        pending += [(join(key, name), item) for name, item, _ in written_items(value)]
        if dotted(value):
            names.add((_variable(value), key))
    return names


def _variable(node: ast.expr) -> str:
    return dotted(node).removeprefix("_base_.").partition(".")[0]


def names_defined(tree: ast.AST) -> set[str]:
    """The names that a file binds with `import`, `def`, `class` or `with`: tools, not settings."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.withitem) and node.optional_vars:
            names.add(dotted(node.optional_vars))
    return names
