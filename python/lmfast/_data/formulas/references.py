"""Finds the columns that the Python code of a variable refers to."""

import ast
import builtins
import re
import unicodedata
from collections.abc import Hashable, Mapping

import numpy as np

from lmfast._core.types import Data, Names
from lmfast._data.formulas.functions import CONTRASTS, FUNCTIONS
from lmfast._data.formulas.syntax import SCOPES
from lmfast._data.frames import require_columns


class _Resolver(ast.NodeTransformer):
    """Writes _0, _1, … for columns, and spells out the shorthands I(), Q() and np.select()."""

    def __init__(self, columns: Names, quoted: Mapping[str, str]) -> None:
        # Python's parser normalises identifiers, so that the micro sign becomes mu.
        normal = {unicodedata.normalize("NFKC", n): n for n in columns if isinstance(n, str)}
        self._columns = normal | {name: name for name in normal.values()} | dict(quoted)
        self._bound: frozenset[str] = frozenset()
        self.sources: list[Hashable] = []

    def _source(self, name: Hashable) -> ast.Name:
        if name not in self.sources:
            self.sources.append(name)
        return ast.Name(f"_{self.sources.index(name)}", ast.Load())

    def visit(self, node: ast.AST) -> Data:
        if not isinstance(node, SCOPES):
            return super().visit(node)
        outer = self._bound
        for part in ast.walk(node):
            if isinstance(part, ast.arg):
                self._bound |= {part.arg}
            elif isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                self._bound |= {part.id}
        self.generic_visit(node)
        self._bound = outer
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        known = node.id in FUNCTIONS or node.id in CONTRASTS or hasattr(builtins, node.id)
        if node.id in self._bound or (known and node.id not in self._columns):
            return node
        return self._source(self._columns.get(node.id, node.id))

    def visit_Attribute(self, node: ast.Attribute) -> Data:
        dotted = ast.unparse(node)
        if dotted in self._columns:
            return self._source(self._columns[dotted])
        of_numpy = dotted == f"np.{node.attr}" and hasattr(np, node.attr)
        return node if of_numpy else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Data:
        called = ast.unparse(node.func)
        if called == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._source(node.args[0].value)
        if called == "I" and len(node.args) == 1 and not node.keywords:
            return self.visit(node.args[0])
        if called == "np.select" and (nested := _as_nested_where(node)) is not None:
            return self.visit(nested)
        raw = [*node.args[2:], *(word.value for word in node.keywords if word.arg == "raw")]
        if called == "poly" and any(getattr(flag, "value", False) is True for flag in raw):
            node.func = ast.Name("_powers", ast.Load())
        if isinstance(node.func, ast.Attribute):
            if not re.fullmatch(r"np(\.\w+)+", called):
                node.func.value = self.visit(node.func.value)
        elif not isinstance(node.func, ast.Name):
            node.func = self.visit(node.func)
        node.args, node.keywords = [*map(self.visit, node.args)], [*map(self.visit, node.keywords)]
        return node


def _as_nested_where(select: ast.Call) -> ast.expr | None:
    """In that form a row needs only the conditions up to the one that it meets."""
    arguments = [*select.args, *(word.value for word in select.keywords if word.arg == "default")]
    lists = [argument.elts for argument in arguments[:2] if isinstance(argument, ast.List)]
    if len(lists) != 2 or len(lists[0]) != len(lists[1]):
        return None
    result = arguments[2] if arguments[2:] else ast.Constant(0)
    for condition, choice in reversed(list(zip(*lists, strict=True))):
        where = ast.Attribute(ast.Name("np", ast.Load()), "where", ast.Load())
        result = ast.Call(where, [condition, choice, result], [])
    return result


def resolve(
    expression: ast.expr, columns: Names, quoted: Mapping[str, str]
) -> tuple[Names, str | None]:
    """The sources of an expression, and its code unless it is a bare column.

    `quoted` has the column for each identifier that stands in for a name in backticks.
    """
    resolver = _Resolver(columns, quoted)
    code = ast.unparse(resolver.visit(expression))
    try:
        require_columns(resolver.sources, columns)
    except ValueError as error:
        raise ValueError(
            f"the formula cannot be evaluated: {error} (a term sees only the frame's columns)"
        ) from None
    return tuple(resolver.sources), None if code == "_0" else code
