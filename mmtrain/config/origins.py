"""Which line of which file, or which override, set each value."""

import ast

from mmtrain.config.tree import is_within, join


class Origins(dict[str, str]):
    """Places by dotted key. A key with no entry of its own has that of its longest known prefix."""

    def of(self, key: str) -> str:
        while key and key not in self:
            key = key.rpartition(".")[0]
        return self.get(key, "")

    def forget(self, key: str) -> None:
        for known in [known for known in self if is_within(known, key)]:
            del self[known]

    def take(self, key: str, source: "Origins", source_key: str) -> None:
        """Note that the value at `key` is now the one that `source` knows as `source_key`."""
        taken = {key: source.of(source_key)}
        for known, place in source.items():
            if is_within(known, source_key):
                taken[key + known.removeprefix(source_key)] = place
        self.forget(key)
        self.update(taken)

    def note_statement(self, statement: ast.stmt, file: str) -> None:
        """Note what a statement that has just run in `file` has set. A base's keys start with `_base_.`."""
        match statement:
            case ast.Assign(targets, value):
                for target in targets:
                    self._note_target(target, value, file)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._note_target(target, value, file)
            case ast.AugAssign(target) if key := dotted(target):
                self[key] = f"{file}:{statement.lineno}"
            case ast.Expr(ast.Call(ast.Attribute(target, "update" | "merge")) as call) if key := dotted(target):
                self._note_update(key, call, file)

    def _note_target(self, target: ast.expr, value: ast.expr, file: str) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            for item in target.elts:
                self._note_target(item, ast.Constant(None), file)
        elif key := dotted(target):
            self._note_value(key, value, target.lineno, file)

    def _note_value(self, key: str, value: ast.expr, line: int, file: str) -> None:
        # The parts of a dict that was made under another name were written there.
        if (variable := dotted(value)) in self:
            self.take(key, self, variable)
        else:
            self.forget(key)
        self[key] = f"{file}:{line}"
        for name, item, item_line in written_items(value):
            self._note_value(join(key, name), item, item_line, file)

    def _note_update(self, key: str, call: ast.expr, file: str) -> None:
        for name, item, line in written_items(call, any_call=True):
            if isinstance(item, ast.Dict | ast.Call) and written_items(item) and join(key, name) in self:
                self._note_update(join(key, name), item, file)
            else:
                self._note_value(join(key, name), item, line, file)


def dotted(node: ast.expr) -> str:
    """`a.b[0]["c"]` as `a.b.0.c`, or "" for any other kind of expression."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(parent, part) | ast.Subscript(parent, ast.Constant(part)) if dotted(parent):
            return join(dotted(parent), part)
    return ""


def written_items(node: ast.expr, any_call: bool = False) -> list[tuple[object, ast.expr, int]]:
    """(name, value, line) of the items that a dict, list or tuple spells out."""
    match node:
        case ast.Call(function, args, keywords) if any_call or dotted(function) in ("dict", "ConfigDict"):
            named = [(keyword.arg, keyword.value, keyword.lineno) for keyword in keywords if keyword.arg]
            return [*(item for arg in args for item in written_items(arg)), *named]
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return [(key.value, value, key.lineno) for key, value in pairs if isinstance(key, ast.Constant)]
        case ast.List(items) | ast.Tuple(items) if not any(isinstance(item, ast.Starred) for item in items):
            return [(index, item, item.lineno) for index, item in enumerate(items)]
    return []
