"""Evaluates one variable on all the rows as given, keeping track of which are missing."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from lmfast._core.types import Array, Data, Mask
from lmfast._data.ambiguity import require_distinct_labels, require_no_numbers_as_text
from lmfast._data.arrays import require_finite
from lmfast._data.columns import Column, Factor, Numbers, union
from lmfast._data.formulas.syntax import Kind, Node, split
from lmfast._data.formulas.transforms import TRANSFORMS
from lmfast._data.formulas.values import (
    COLUMNS,
    as_column,
    as_operand,
    as_text,
    digest,
    is_one_value,
    restored,
    storable,
    widened,
)
from lmfast._data.labels import Tally, as_factor, codes_among, in_order_of
from lmfast._data.reader import as_numeric, at_codes, recode
from lmfast._data.recipe import State, Variable, plain_levels

_FITTED_ROWS = "the rows of the fit"


class Evaluation:
    """A variable whose `state` is None learns one."""

    def __init__(
        self, variable: Variable, columns: Mapping[Hashable, Numbers | Factor], rows: int
    ) -> None:
        self._term, self._name = variable.name, f"column {variable.name!r}"
        self._root, self._rows = split(variable.code or "_0"), rows
        self._sources = [columns[name] for name in variable.sources]
        self._learning = variable.state is None
        self.state: State = variable.state or {}
        self._live: Mask | None = None
        self._known: dict[str, Data] = {}
        self._transformed_values: dict[str, tuple[Node, Array]] = {}

    @property
    def has_transform(self) -> bool:
        return self._root.has_transform

    def missing_whatever_is_learned(self) -> Mask | None:
        """Transforms learn from the rows that are kept, so these must be known first."""
        return self._gaps(self._root)

    def value(self, live: Mask | None = None) -> Data:
        """`live` are the rows that count, or None for all."""
        self._live = None if self._root.moves_transform else live
        return self._value(self._root)

    def column(self, live: Mask | None = None) -> Column:
        if not isinstance(value := self.value(live), COLUMNS):
            raise ValueError(f"the term {self._term} must have one value for each row")
        return value if value.name is self._name else value._replace(name=self._name)

    def require_in_domain(self, gone: Mask | None) -> None:
        """Refuses a value that a transform does not cover, unless its row is `gone` anyway."""
        gone = None if self._root.moves_transform else gone
        for code, (node, values) in self._transformed_values.items():
            if (check := TRANSFORMS[node.name].check) is not None:
                try:
                    check(values, self.state[code], gone)
                except ValueError as error:
                    raise self._failure(error) from None

    def _gaps(self, node: Node) -> Mask | None:
        if node.kind is Kind.SUMMARY:
            return None
        if not node.has_transform:
            value = self._known[node.code] = self._value(node)
        elif node.kind is Kind.TRANSFORM:
            return self._gaps(node.operands[0])
        elif node.kind in (Kind.ARITHMETIC, Kind.BY_ROW):
            return union(map(self._gaps, node.operands))
        else:
            value = self._value(node)
        return _missing([value])

    def _value(self, node: Node) -> Data:
        kind = node.kind
        if kind is Kind.COLUMN:
            column = self._sources[int(node.code[1:])]
            return widened(column, booleans=False) if isinstance(column, Numbers) else column
        if node.code in self._known:
            return self._known[node.code]
        if kind is Kind.TRANSFORM:
            return self._transformed(node)
        if kind is Kind.CATEGORIES:
            return self._with_categories(node)
        if kind in (Kind.SUMMARY, Kind.OTHER):
            return self._across_rows(node)

        operands = list(map(self._stored if node.as_stored else self._value, node.operands))
        if (
            node.to_text
            and isinstance(operands[0], Numbers)
            and operands[0].values.dtype.kind in "iuf"
        ):
            return as_text(operands[0])
        if kind is Kind.ARITHMETIC and not node.is_method and all(map(_is_float64, operands)):
            arrays = [operand.values for operand in operands]
            return as_column(self._run(node, arrays, operands), self._rows, self._name)
        if kind is Kind.ARITHMETIC:
            operands = [_for_arithmetic(node, operand) for operand in operands]
        elif node.matches:
            operands = [_for_matching(node, operand) for operand in operands]
        if kind is Kind.SEQUENTIAL:
            result = self._column_from(node, operands, series=True)
        elif kind in (Kind.FILLING, Kind.CHOICE) and _missing(operands) is not None:
            result = self._with_missing(node, operands)
        elif kind is Kind.ARITHMETIC and not any(isinstance(v, Factor) for v in operands):
            result = self._column_from(node, operands)
        else:
            result = self._row_by_row(node, operands)
        first = operands[0]
        declared = node.keeps_levels and isinstance(first, Factor) and first.declared
        return in_order_of(as_factor(result), first) if declared else result

    def _stored(self, node: Node) -> Data:
        """The value, but a bare column of numbers is not widened."""
        bare = node.operands[0] if node.kind is Kind.CATEGORIES else node
        if bare.kind is Kind.COLUMN and node.code not in self.state:
            column = self._sources[int(bare.code[1:])]
            if isinstance(column, Numbers):
                return column
        return self._value(node)

    def _call(self, node: Node, operands: list[Data], *, series: bool = False) -> Data:
        series = series or node.is_method or node.name == "C"
        arguments = [
            as_operand(
                value,
                series=series and not (node.name == "[]" and operand.to_array),
                categorical=_has_order(operand, value),
            )
            for operand, value in zip(node.operands, operands, strict=True)
        ]
        return self._run(node, arguments, operands)

    def _run(self, node: Node, arguments: list[Data], operands: list[Data]) -> Data:
        try:
            return node.function(*arguments)
        except Exception as error:
            for value in operands:
                _require_no_numbers_as_text(value)
            hint = "; for a power, write **" if node.name == "BitXor" else ""
            raise self._failure(f"{error}{hint}") from error

    def _failure(self, cause: object) -> ValueError:
        return ValueError(f"the formula cannot be evaluated at {self._term}: {cause}")

    def _column_from(self, node: Node, operands: list[Data], *, series: bool = False) -> Data:
        return as_column(self._call(node, operands, series=series), self._rows, self._name)

    def _with_missing(self, node: Node, given: list[Data]) -> Data:
        operands = list(given)
        # A column that is missing throughout has no type of its own, so it gets the one needed.
        for k, value in enumerate(operands):
            if isinstance(value, Numbers) and (gone := value.missing()) is not None and gone.all():
                if node.bitwise:
                    operands[k] = Numbers(value.name, ~gone, gone)
                elif node.is_method and k == 0:
                    operands[k] = Factor(value.name, np.full(len(gone), -1), np.empty(0, object))
        if node.kind is Kind.FILLING:
            return self._column_from(node, operands, series=node.bitwise)
        place = int(node.is_method)
        condition, unknown = operands[place], _missing(operands[place : place + 1])
        if unknown is not None and unknown.all():
            return Numbers(self._name, np.full(self._rows, np.nan))
        if isinstance(condition, Numbers):
            operands[place] = Numbers(condition.name, condition.values)
        result = self._column_from(node, operands)
        return result if unknown is None else result.without(unknown)

    def _row_by_row(self, node: Node, operands: list[Data]) -> Data:
        """Runs the operation on the complete rows, or on the levels if one factor is all it has."""
        columns = [value for value in operands if isinstance(value, COLUMNS)]
        if len(columns) == 1 and isinstance(factor := columns[0], Factor):
            occurs = np.bincount(factor.codes.astype(np.intp) + 1, minlength=len(factor.levels) + 1)
            used = occurs[1:] > 0
            codes = recode(factor.codes, np.cumsum(used) - 1)
            some = [v._replace(codes=np.flatnonzero(used)) if v is factor else v for v in operands]
        elif (missing := _missing(columns)) is not None:
            used = ~missing
            codes = np.where(used, np.cumsum(used) - 1, -1)
            some = [v.take(used) if isinstance(v, COLUMNS) else v for v in operands]
        else:
            return self._column_from(node, operands)
        if not used.any():
            return Numbers(self._name, np.full(self._rows, np.nan))
        result = as_column(self._call(node, some), int(used.sum()), self._name)
        if not isinstance(result, COLUMNS):
            raise ValueError(f"the term {self._term} must have one value for each row")
        if isinstance(result, Numbers):
            return at_codes(result, codes)
        return result.take(codes).without(codes < 0)

    def _with_categories(self, node: Node) -> Numbers | Factor:
        """A column in the order of levels that it had in the fit, whatever holds it now."""
        column: Numbers | Factor = self._value(node.operands[0])
        if node.name == "order" and isinstance(column, Factor) and column.holds_numbers:
            return as_numeric(column)  # Numbers have an order of their own.
        if self._learning and isinstance(column, Factor) and (column.ordered or node.name == "cat"):
            every = Tally(column.name, column.levels, np.ones(len(column.levels)), *column[3:])
            self.state[node.code] = tuple(plain_levels(every.in_order().levels))
        if (levels := self.state.get(node.code)) is None:
            return column._replace(ordered=False) if isinstance(column, Factor) else column
        codes = codes_among(as_factor(column), {level: k for k, level in enumerate(levels)})
        return Factor(column.name, codes, np.array(levels, object), declared=True, ordered=True)

    def _transformed(self, node: Node) -> Column:
        given = self._value(node.operands[0])
        if isinstance(given, Factor):
            _require_no_numbers_as_text(given)
            given = as_numeric(given)
        if isinstance(given, Numbers):
            if given.values.dtype.kind not in "biuf":
                as_numeric(given)  # which refuses dates
            given = widened(given, booleans=True)
        if self._learning:
            gone = union([given.missing(), None if self._live is None else ~self._live])
            sample = given if gone is None else given.take(~gone)
            if not sample.rows:
                return Numbers(self._name, np.full(self._rows, np.nan))
            if not np.isfinite(sample.values).all():
                counted = given.values if gone is None else np.where(gone, 0, given.values.T).T
                require_finite(counted, f"the argument of {node.name} in {self._term}")
            settings = [self._value(operand) for operand in node.operands[1:]]
            self.state[node.code] = self._call(node, [sample, *settings])
        self._transformed_values[node.code] = node, given.values
        try:
            return TRANSFORMS[node.name].apply(given.values, self.state[node.code])
        except ValueError as error:
            raise self._failure(error) from None

    def _across_rows(self, node: Node) -> Data:
        """The fit's value of a summary. Anything else has a value only on the fit's own rows."""
        if not self._learning:
            if node.code in self.state:
                return restored(self.state[node.code])
            if self.state.get(_FITTED_ROWS) != digest(self._sources, self._rows):
                raise ValueError(
                    f"the term {self._term} depends on all the rows of the fit, so it has no value "
                    "for other rows; add it to the data as a column, and fit on that"
                )
        if node.kind is Kind.SUMMARY:
            result = self._summary(node)
        else:
            result = self._column_from(node, list(map(self._value, node.operands)), series=True)
        if node.kind is Kind.SUMMARY or is_one_value(result):
            self.state[node.code] = storable(result, self._term)
            result = restored(self.state[node.code])
        elif self._learning:
            self.state[_FITTED_ROWS] = digest(self._sources, self._rows)
        return result

    def _summary(self, node: Node) -> Data:
        """Missing values are skipped, as pandas does, and as NumPy alone would not."""
        operands = [
            self._summary(operand) if operand.kind is Kind.SUMMARY else self._value(operand)
            for operand in node.operands
        ]
        if not node.counts_rows and (gone := _missing(operands)) is not None:
            operands = [v.take(~gone) if isinstance(v, COLUMNS) else v for v in operands]
        return self._call(node, operands)


def _missing(values: Sequence[object]) -> Mask | None:
    return union(value.missing() for value in values if isinstance(value, COLUMNS))


def _is_float64(value: object) -> bool:
    return type(value) is Numbers and value.values.dtype.char == "d"


def _has_order(operand: Node, value: object) -> bool:
    return operand.kind is Kind.CATEGORIES and isinstance(value, Factor) and value.ordered


def _is_text(column: Factor) -> bool:
    return all(isinstance(level, str) for level in column.levels)


def _occurring(column: Factor) -> Tally:
    return Tally.of(column.take(column.codes >= 0)).occurring()


def _require_no_numbers_as_text(value: object) -> None:
    if isinstance(value, Factor) and _is_text(value):
        tally = _occurring(value)
        require_no_numbers_as_text(tally.name, tally.levels, tally.counts)


def _for_matching(node: Node, value: object) -> object:
    """No text equals a number, and a label would miss its other spellings."""
    if not isinstance(value, Factor):
        return value
    if node.matches is float:
        return _for_arithmetic(node, value) if _is_text(value) else value
    if not value.declared:
        used = _occurring(value)
        require_distinct_labels(used.name, used.levels)
    return value


def _for_arithmetic(node: Node, value: object) -> object:
    """Python would repeat text that is multiplied."""
    if isinstance(value, Factor) and _is_text(value):
        _require_no_numbers_as_text(value)
        return value if node.name == "Add" else as_numeric(value)
    if isinstance(value, Factor) and value.holds_numbers:
        value = as_numeric(value)
    return widened(value, booleans=True) if isinstance(value, Numbers) else value
