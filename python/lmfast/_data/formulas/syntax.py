"""Splits the expression of a variable into operations, and tells from the syntax alone which rows
each of them depends on."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lmfast._core.types import Data
from lmfast._data.formulas.functions import ELEMENTWISE, namespace
from lmfast._data.formulas.transforms import TRANSFORMS
from lmfast._data.recipe import Variable


class Kind(Enum):
    # These use each row alone.
    COLUMN = auto()
    CATEGORIES = auto()  # a column whose order of levels matters
    ARITHMETIC = auto()  # NaN passes through it
    BY_ROW = auto()  # it is kept from rows with a missing operand, which stay missing
    FILLING = auto()  # it is there to look at missing values
    CHOICE = auto()  # it picks among operands, so only its condition is needed in every row
    # These use other rows.
    TRANSFORM = auto()
    SUMMARY = auto()  # one value for all the rows
    SEQUENTIAL = auto()
    OTHER = auto()


ACROSS_ROWS = frozenset([Kind.TRANSFORM, Kind.SUMMARY, Kind.SEQUENTIAL, Kind.OTHER])


class Node(NamedTuple):
    kind: Kind
    code: str
    name: str  # of its operator, function or last method
    function: Callable[..., Data]  # of the values of its operands
    operands: tuple[Node, ...] = ()
    is_method: bool = False  # of its first operand
    has_transform: bool = False  # in itself or in any operand
    moves_transform: bool = False  # Some row needs a transform's value in another row.
    matches: type | None = None  # float or str, if it looks for literal values of that type
    keeps_levels: bool = False  # Its result has the labels of its first operand, declared or not.
    as_stored: bool = False  # It sees a column in its own dtype, where a float32 0.1 equals 0.1.
    to_text: bool = False
    to_array: bool = False  # Its result is indexed by position, and not by a Series' index.
    bitwise: bool = False
    counts_rows: bool = False  # missing ones too

    def walk(self) -> Iterator[Node]:
        yield self
        for operand in self.operands:
            yield from operand.walk()


def _kinds(**names: str) -> dict[str, Kind]:
    return {name: Kind[kind] for kind, listed in names.items() for name in listed.split()}


_REDUCTIONS = "mean median std var min max sum prod any all quantile"
_CUMULATIVE = "cumsum cumprod diff"
_METHODS = _kinds(
    ARITHMETIC="abs add sub mul div truediv floordiv mod pow radd rsub rmul rdiv round",
    BY_ROW="astype between clip eq ne lt le gt ge isin map replace to_numpy values copy",
    FILLING="isna isnull notna notnull fillna combine_first",
    CHOICE="where mask",
    SUMMARY=f"{_REDUCTIONS} count nunique mode sem skew kurt size shape",
    SEQUENTIAL=f"{_CUMULATIVE} cummax cummin cumcount shift pct_change ffill bfill interpolate",
)
_NUMPY = _kinds(
    ARITHMETIC="clip round around sinc float32 float64",
    BY_ROW="isin digitize interp polyval searchsorted isclose column_stack asarray array int64",
    FILLING="isnan isnat isfinite fmax fmin nan_to_num",
    CHOICE="where",
    SUMMARY=f"{_REDUCTIONS} percentile ptp average amin amax nanmean nanmedian nanstd nanvar "
    "nanmin nanmax nansum nanquantile nanpercentile",
    SEQUENTIAL=f"{_CUMULATIVE} nancumsum",
)
_FUNCTIONS = _kinds(
    ARITHMETIC=" ".join(ELEMENTWISE),
    BY_ROW="C hashed",
    TRANSFORM=" ".join(TRANSFORMS),
    SUMMARY="len min max sum",
    SEQUENTIAL="lag",
)
_OPERATORS = _kinds(
    ARITHMETIC="Add Sub Mult Div FloorDiv Mod Pow UAdd USub",
    BY_ROW="BitXor Invert Eq NotEq Lt LtE Gt GtE",
    FILLING="BitAnd BitOr",  # False and missing is False, and True or missing is True.
)

# They search all their arguments but the one at this position, so only that may be a column.
_LOOKUPS = {
    "isin": 0,
    "map": 0,
    "replace": 0,
    "digitize": 0,
    "interp": 0,
    "polyval": 1,
    "searchsorted": 1,
}

_MATCHING = frozenset(["Eq", "NotEq", "eq", "ne", "isin", "map"])
_ORDERING = frozenset(["Lt", "LtE", "Gt", "GtE", "lt", "le", "gt", "ge", "between"])
_BITWISE = frozenset(["BitAnd", "BitOr"])
_AS_STORED = _MATCHING | _ORDERING | _BITWISE | {"replace"}
_KEEP_LEVELS = frozenset(["lag", "shift", "ffill", "bfill", "fillna", "where", "mask", "I", "copy"])
_TO_ARRAY = frozenset(["values", "to_numpy", "asarray", "array"])
_TO_TEXT = re.compile(r"\.astype\((str|'str'|'string')\)$")

# What these return is no column, so they belong to the operation that follows them.
_ACCESSORS = frozenset(["dt", "str", "cat", "iloc", "loc"])
_WINDOWS = frozenset(["rolling", "expanding", "ewm"])
_UNFINISHED = _WINDOWS | {"groupby", "isocalendar", "split", "rsplit", "partition", "findall"}

_REORDERING = frozenset(["sort_values", "sort_index", "sample", "dropna"])

_SOURCE = re.compile(r"_\d+")
_CONTAINERS = (ast.List, ast.Tuple, ast.Dict, ast.Set, ast.Starred, ast.Slice, ast.keyword)
SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def _is_source(expression: ast.AST) -> bool:
    return isinstance(expression, ast.Name) and _SOURCE.fullmatch(expression.id) is not None


def _uses_sources(expression: ast.AST) -> bool:
    return any(map(_is_source, ast.walk(expression)))


def _is_unfinished(receiver: ast.expr) -> bool:
    """Whether this belongs to the operation that is chained onto it."""
    if isinstance(receiver, ast.Attribute) and receiver.attr in _ACCESSORS:
        return True
    inner = receiver.func if isinstance(receiver, ast.Call) else receiver
    if not isinstance(inner, (ast.Attribute, ast.Subscript)):
        return False
    return getattr(inner, "attr", "") in _UNFINISHED or _reorders(receiver)


def _reorders(chain: ast.expr) -> bool:
    """What follows a sort or a slice must see the rows in that order."""
    inner = chain.func if isinstance(chain, ast.Call) else chain
    if not isinstance(inner, (ast.Attribute, ast.Subscript)):
        return False
    sliced = isinstance(inner, ast.Subscript) and isinstance(inner.slice, ast.Slice)
    if sliced and getattr(inner.value, "attr", "") != "str":
        return True
    return getattr(inner, "attr", "") in _REORDERING or _reorders(inner.value)


def _chain(expression: ast.expr) -> tuple[ast.expr, list[str]]:
    """What a chain such as `x.dt.month` or `np.log(…)` starts from, and the names along it."""
    names: list[str] = []
    while True:
        inner = expression.func if isinstance(expression, ast.Call) else expression
        if not isinstance(inner, (ast.Attribute, ast.Subscript)):
            return inner, names
        names.insert(0, getattr(inner, "attr", "[]"))
        expression = inner.value
        if _uses_sources(expression) and not _is_unfinished(expression):
            return expression, names


class _Operands(ast.NodeTransformer):
    """Cuts the operands out of one operation, and leaves parameters in their places."""

    def __init__(self) -> None:
        self.found: list[ast.expr] = []
        self.in_a_scope = False  # A lambda or a comprehension uses a column.
        self._depth = 0

    def open(self, node: ast.AST) -> Data:
        """Keeps this node in the operation, with the chain that leads up to it."""
        link = node.func if isinstance(node, ast.Call) else node
        if not isinstance(link, (ast.Attribute, ast.Subscript)):
            return self.generic_visit(node)
        link.value = self.open(link.value) if _is_unfinished(link.value) else self.visit(link.value)
        if isinstance(link, ast.Subscript):
            link.slice = self.visit(link.slice)
        if isinstance(node, ast.Call):
            node.args = list(map(self.visit, node.args))
            node.keywords = list(map(self.visit, node.keywords))
        return node

    def visit(self, node: ast.AST) -> Data:
        if not _uses_sources(node):
            return node
        if isinstance(node, SCOPES):
            self.in_a_scope, self._depth = True, self._depth + 1
            self.generic_visit(node)
            self._depth -= 1
            return node
        passed = self._depth or isinstance(node, _CONTAINERS)
        if (passed and not _is_source(node)) or not isinstance(node, ast.expr):
            return self.open(node)
        self.found.append(node)
        return ast.Name(f"_operand{len(self.found) - 1}", ast.Load())


@lru_cache(1024)
def split(code: str) -> Node:
    """The operations of code in which _0, _1, … stand for columns."""
    return _node(ast.parse(code, mode="eval").body, code, namespace(code))


def _node(expression: ast.expr, whole: str, names: dict[str, object]) -> Node:
    code = ast.get_source_segment(whole, expression) or ""
    if _is_source(expression):
        return Node(Kind.COLUMN, code, code, int)
    kind, name, is_method = _classify(expression)
    matches = _type_of_literals(expression) if name in _MATCHING else None
    cutter = _Operands()
    shell = cutter.open(expression)
    operands = [_node(found, whole, names) for found in cutter.found]
    parameters = ", ".join(f"_operand{k}" for k in range(len(operands)))
    function = eval(f"lambda {parameters}: ({ast.unparse(shell)})", names)

    by_row = [operand for operand in operands if operand.kind is not Kind.SUMMARY]
    if cutter.in_a_scope or not operands or _searches_rows(shell, name, is_method, operands):
        kind = Kind.OTHER
    elif not by_row:  # unless it could be as long as the rows, as np.arange(len(x)) is
        summary = kind is not Kind.OTHER or is_method or name in ("float", "int")
        kind = Kind.SUMMARY if summary else Kind.OTHER
    elif is_method and kind in (Kind.ARITHMETIC, Kind.BY_ROW) and _mentions_missing(shell):
        kind = Kind.FILLING
    if name in _ORDERING or name == "cat":
        if name == "cat" and operands[0].kind is not Kind.COLUMN:
            kind = Kind.OTHER
        operands = [_with_categories(operand, name) for operand in operands]
    learns = kind is Kind.TRANSFORM or any(operand.has_transform for operand in operands)
    moves = learns and kind in (Kind.SEQUENTIAL, Kind.OTHER)
    to_text = _TO_TEXT.search(code) is not None and name == "astype"
    return Node(
        kind,
        code,
        name,
        function,
        tuple(operands),
        is_method,
        has_transform=learns,
        moves_transform=moves or any(operand.moves_transform for operand in operands),
        matches=matches,
        keeps_levels=name in _KEEP_LEVELS,
        as_stored=to_text or name in _AS_STORED,
        to_text=to_text,
        to_array=name in _TO_ARRAY,
        bitwise=name in _BITWISE,
        counts_rows=name in ("len", "size", "shape"),
    )


def _searches_rows(shell: ast.expr, name: str, is_method: bool, operands: list[Node]) -> bool:
    """Whether a lookup has a column anywhere but in the place of the values to be looked up."""
    if name not in _LOOKUPS:
        return False
    if is_method:
        sought = ["_operand0"]
    else:
        sought = list(map(ast.unparse, getattr(shell, "args", [])[_LOOKUPS[name] :][:1]))
        keywords = getattr(shell, "keywords", [])
        sought += [ast.unparse(k.value) for k in keywords if k.arg in ("x", "v", "element")]
    by_row = (k for k, operand in enumerate(operands) if operand.kind is not Kind.SUMMARY)
    return any(f"_operand{k}" not in sought for k in by_row)


def _with_categories(operand: Node, use: str) -> Node:
    if operand.kind is not Kind.COLUMN:
        return operand
    name = "cat" if use == "cat" else "order"
    return Node(Kind.CATEGORIES, f"{name} of {operand.code}", name, int, (operand,))


def _mentions_missing(shell: ast.AST) -> bool:
    return any(
        getattr(part, "attr", "") in ("nan", "isnan", "nan_to_num")
        or getattr(part, "arg", "") in ("na", "fill_value")
        or (isinstance(part, ast.Constant) and part.value is None)
        for part in ast.walk(shell)
    )


def _classify(expression: ast.expr) -> tuple[Kind, str, bool]:
    """The kind and the name of the outermost operation, and whether it is a method of a column."""
    if isinstance(expression, (ast.BinOp, ast.UnaryOp)):
        name = type(expression.op).__name__
        return _OPERATORS.get(name, Kind.OTHER), name, False
    if isinstance(expression, ast.Compare) and len(expression.ops) == 1:
        name = type(expression.ops[0]).__name__
        return _OPERATORS.get(name, Kind.OTHER), name, False
    root, names = _chain(expression)
    if names and _uses_sources(root):
        return _classify_method(expression, names), "cat" if names[0] == "cat" else names[-1], True
    function = root.id if isinstance(root, ast.Name) else ""
    if function == "np" and names:
        return _classify_numpy(expression, names), names[0], False
    if function == "sum" and _is_stacked(expression):
        return Kind.ARITHMETIC, function, False
    return Kind.OTHER if names else _FUNCTIONS.get(function, Kind.OTHER), function, False


def _is_stacked(call: ast.expr) -> bool:
    """Whether its first argument is a list of columns."""
    return any(isinstance(first, (ast.List, ast.Tuple)) for first in getattr(call, "args", [])[:1])


def _type_of_literals(expression: ast.expr) -> type | None:
    """Of the values that a comparison or a lookup tests a column against, if they have one."""
    if isinstance(expression, ast.Compare):
        given = [expression.left, *expression.comparators]
    else:
        given = getattr(expression, "args", [])
    types = set()
    for part in given:
        for item in getattr(part, "keys", None) or getattr(part, "elts", [part]):
            with suppress(ValueError):  # It is no literal.
                types.add(type(ast.literal_eval(item)))
    return float if types and types <= {int, float} else str if types == {str} else None


def _classify_method(expression: ast.expr, names: list[str]) -> Kind:
    arguments = getattr(expression, "args", [])
    keywords = {keyword.arg for keyword in getattr(expression, "keywords", [])}
    kind = _METHODS.get(names[-1], Kind.OTHER)
    if _reorders(expression):
        return Kind.OTHER
    if _WINDOWS.intersection(names) or (names[-1] == "fillna" and "method" in keywords):
        return Kind.SEQUENTIAL
    if names[0] == "groupby":
        return kind if kind is Kind.SEQUENTIAL else Kind.OTHER
    if names[0] in ("dt", "str", "cat"):
        joins_rows = names[1:] == ["cat"] and not (arguments or "others" in keywords)
        return Kind.OTHER if joins_rows or names[-1] == "get_dummies" else Kind.BY_ROW
    if names == ["apply"] and arguments and not isinstance(arguments[0], ast.Constant):
        return Kind.BY_ROW
    if names == ["[]"] and re.match(
        r"\(?:,", ast.unparse(getattr(expression, "slice", ast.Tuple([])))
    ):
        return Kind.BY_ROW  # some columns of a matrix
    by_axis = "axis" in keywords or (arguments and kind is Kind.SUMMARY and names != ["quantile"])
    return kind if len(names) == 1 and not by_axis else Kind.OTHER


def _classify_numpy(expression: ast.expr, names: list[str]) -> Kind:
    if names == ["c_", "[]"]:
        return Kind.BY_ROW
    if len(names) > 1 or not isinstance(expression, ast.Call):
        return Kind.OTHER
    kind, function = _NUMPY.get(names[0]), getattr(np, names[0], None)
    if kind is None and isinstance(function, np.ufunc) and function.signature is None:
        return Kind.ARITHMETIC if any("->d" in types for types in function.types) else Kind.BY_ROW
    if kind is not Kind.SUMMARY:
        return kind or Kind.OTHER
    axis = [ast.unparse(keyword.value) for keyword in expression.keywords if keyword.arg == "axis"]
    if not names[0].endswith("tile"):
        axis += map(ast.unparse, expression.args[1:2])
    stacked = _is_stacked(expression)
    if axis == ["0" if stacked else "1"]:  # across columns, as in np.max([a, b], axis=0)
        return Kind.FILLING if names[0].startswith("nan") else Kind.BY_ROW
    extra = len(expression.args) > 1 + names[0].endswith("tile")
    return Kind.OTHER if axis or stacked or extra else kind


def require_row_by_row(variable: Variable, *, fitted: bool) -> None:
    """Refuses a variable of which each chunk would have its own version.

    One that is `fitted` has what it needs of the other rows, unless it follows their order.
    """
    refused = {Kind.SEQUENTIAL} if fitted else ACROSS_ROWS
    nodes = split(variable.code).walk() if variable.code else ()
    if any(node.kind in refused and node.operands for node in nodes):
        raise ValueError(
            f"the term {variable.name} depends on other rows, or may do so, and cannot be computed "
            "chunk by chunk; add it to the data as a column"
        )
