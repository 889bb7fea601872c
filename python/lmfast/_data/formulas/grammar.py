"""Reads a formula into variables and terms. formulaic parses it; what its grammar would silently
take for something else is refused here."""

import ast
import keyword
import re
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

from lmfast._core.types import Data, Names
from lmfast._data.formulas.references import resolve
from lmfast._data.frames import require_columns
from lmfast._data.recipe import Block, Effect, Term, Variable, sources_of

_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`([^`]*)`""")
_STAND_IN = re.compile(r"_quoted\d+_")
_CALL_STAND_IN = re.compile(r"_call\d+_")
_CALL_START = re.compile(r"[^\W\d][\w.]*[(\[]|\{")
_CALL_GOES_ON = re.compile(r"(\.[^\W\d]\w*)*([(\[])?")
_BRACKET = re.compile(_QUOTED.pattern + r"|[][(){}]")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_ODD = "a column with no usable name"


class Formula(NamedTuple):
    response: tuple[Variable, ...]
    variables: tuple[Variable, ...]
    terms: tuple[Term, ...]  # each as one block, in which nothing is reduced yet
    intercept: bool
    factor_options: dict[Hashable, Variable]  # for each C(), by name, what gives its FactorOptions
    effects: tuple[Effect, ...]
    effect_variables: tuple[Variable, ...]


@lru_cache(64)  # It takes longer than a small fit.
def parse(text: str, columns: Names, reserved: tuple[str, ...]) -> Formula:
    """ "." stands for the columns that are neither in the response nor `reserved`."""
    from formulaic.errors import FormulaicError

    try:
        return _Parser(text, columns).formula(reserved)
    except (FormulaicError, SyntaxError) as error:
        cause = _CALL_STAND_IN.sub("…", _STAND_IN.sub("`…`", _COLOUR.sub("", str(error))))
        hint = "\nFor arithmetic, write I(…) around it." * ("`**`" in cause)
        raise ValueError(f"the formula cannot be read: {cause}{hint}") from None


class _Parser:
    def __init__(self, text: str, columns: Names) -> None:
        self._given, self._columns = text, columns
        self._stand_ins: dict[str, str] = {}
        self._calls: list[str] = []
        self._text, *self._absorbed = self._without_calls(_QUOTED.sub(self._stand_in, text)).split(
            "|"
        )
        self._quoted = {stand_in: name for name, stand_in in self._stand_ins.items()}
        self._context: dict[str, Data] = {}
        self._options: dict[Hashable, Variable] = {}

    def _stand_in(self, match: re.Match[str]) -> str:
        """An identifier for a name in backticks. formulaic's own would merge `a %` with `a $`."""
        if (name := match[1]) is None:
            return match[0]
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            return f" {name} "
        return self._stand_ins.setdefault(name, f"_quoted{len(self._stand_ins)}_")

    def _without_calls(self, text: str) -> str:
        """With an identifier for each piece of Python. formulaic would end `a.b().c()` early."""
        parts, end = [], 0
        while (found := _CALL_START.search(text, end)) is not None:
            parts.append(text[end : found.start()])
            end = _closed(text, found.end() - 1)
            code = text[found.start() + 1 : end - 1]
            if found[0] != "{":
                while (rest := _CALL_GOES_ON.match(text, end)) is not None and rest[0]:
                    end = _closed(text, rest.end() - 1) if rest[2] else rest.end()
                code = text[found.start() : end]
            code = ast.unparse(ast.parse(code.strip(), mode="eval"))
            self._calls += [code] * (code not in self._calls)
            parts.append(f" _call{self._calls.index(code)}_ ")
        return "".join([*parts, text[end:]])

    def formula(self, reserved: tuple[str, ...]) -> Formula:
        from formulaic.parser import DefaultFormulaParser

        if len(self._absorbed) > 1 or any(
            bar.count(")") > bar.count("(") for bar in self._absorbed
        ):
            raise self._misshapen()
        tree: Data = DefaultFormulaParser().get_ast(self._text, context=self._context)
        two_sided = _symbol(tree) == "~" and len(tree.args) == 2
        if not two_sided:
            raise self._misshapen()
        left, right = tree.args
        self._context["__formulaic_variables_used_lhs__"] = []
        outcomes = (
            [] if any(_symbol(node) != "+" for node in _operations(left)) else self._terms(left)
        )
        if not outcomes or any(term.degree != 1 for term in outcomes):
            raise ValueError(
                f"the response of {self._given!r} must be one or more variables, joined by +; for "
                "arithmetic, write I(…) around it"
            )
        response = tuple(self._variable(term.factors[0].expr) for term in outcomes)

        effects, effect_variables = self._effects()
        taken = {*reserved, *sources_of(response + effect_variables)}
        rest = [name for name in self._columns if name not in taken]
        # formulaic would take the name "1" for the intercept.
        odd = [name for name in rest if not isinstance(name, str) or name == "1"]
        self._context["__formulaic_variables_available__"] = [
            _ODD if name in odd else self._stand_ins.get(str(name), name) for name in rest
        ]
        products = sorted(self._terms(right), key=lambda term: term.degree)
        if lone := [str(term) for term in products if not term.degree and str(term) != "1"]:
            raise ValueError(f"{lone[0]} cannot be a term; for arithmetic, write I(…) around it")
        for operation in _operations(right):
            self._require_effect(operation)
        factors = {f.expr: f for term in products for f in term.factors if not _is_literal(f)}
        if _ODD in factors:
            raise ValueError(f"the '.' of a formula cannot take the column {odd[0]!r}; rename it")
        variables = tuple(map(self._variable, factors))
        require_columns(sources_of(response + variables + effect_variables), self._columns)
        places = {code: place for place, code in enumerate(factors)}
        terms = tuple(_term(term, places, variables) for term in products if term.degree)
        intercept = len(terms) < len(products)
        return Formula(
            response, variables, terms, intercept, self._options, effects, effect_variables
        )

    def _misshapen(self) -> ValueError:
        return ValueError(
            "a formula must have the form 'response ~ terms' or 'response ~ terms | factors', not "
            f"{self._given!r}"
        )

    def _effects(self) -> tuple[tuple[Effect, ...], tuple[Variable, ...]]:
        """The factors after the bar. Both `a:b` and fixest's `a^b` have a level for each pair."""
        products = [
            tuple(dict.fromkeys(map(str.strip, re.split("[:^]", product))))
            for bar in self._absorbed
            for product in bar.split("+")
        ]
        codes = list(dict.fromkeys(code for product in products for code in product))
        if not all(part.isidentifier() for code in codes for part in code.split(".")):
            raise ValueError(
                f"after the | of {self._given!r} must come factors, joined by + or crossed by :; "
                "for arithmetic, write I(…) around it"
            )
        variables = tuple(self._variable(self._as_call(code)) for code in codes)
        places = {frozenset(own): tuple(map(codes.index, own)) for own in reversed(products)}
        ordered = dict.fromkeys(places[frozenset(own)] for own in products)
        names = (":".join(str(variables[j].name) for j in own) for own in ordered)
        return tuple(map(Effect, names, ordered, strict=True)), variables

    def _as_call(self, code: str) -> str:
        """A dotted name that is no column, such as `date.dt.year`, is Python."""
        if "." not in code or code in self._columns:
            return code
        self._calls.append(code)
        return f"_call{len(self._calls) - 1}_"

    def _terms(self, node: Data) -> list[Data]:
        return list(node.to_terms(context=self._context))

    def _require_effect(self, operation: Data) -> None:
        """Between terms, x**2 is just x, 1/x is x, and x − z is x."""
        symbol = _symbol(operation)
        if symbol in ("+", "."):
            return
        *first, last = map(self._terms, operation.args)
        sides = [*first, last]
        numbers = [side for side in sides if any(term.degree == 0 for term in side)]
        if symbol in ("**", "^"):
            idle = len(first[0]) < 2 or len(numbers) > 1
        elif symbol == "-":
            had = set(first[0] if first else ())
            absent = [term for term in last if str(term) != "1" and term not in had]
            idle = bool(absent)
            if any(_symbol(node) == "." for node in _operations(operation)):
                lone = [self._variable(f.expr) for term in absent for f in term.factors]
                require_columns(sources_of(tuple(lone)), self._columns)
                idle = False
        else:
            scaling = symbol == ":" and all(
                len(side) > 1 or str(side[0]) != "1" for side in numbers
            )
            idle = (len(last) == 1 and first == [last]) or (bool(numbers) and not scaling)
        if idle:
            shown = f" {symbol} ".join(" + ".join(map(self._written, side)) for side in sides)
            raise ValueError(
                f"in a formula, {symbol} works on terms and not on their values, so it would be "
                f"ignored in {shown.removeprefix('1 + ')}; for arithmetic, write I(…) around it, "
                "as in I(x**2) or I(x - z)"
            )

    def _written(self, code: object) -> str:
        text = _CALL_STAND_IN.sub(lambda match: self._calls[int(match[0][5:-1])], str(code))
        return _STAND_IN.sub(lambda match: f"`{self._quoted[match[0]]}`", text)

    def _variable(self, expression: str) -> Variable:
        if not _CALL_STAND_IN.fullmatch(expression):
            name = self._quoted.get(expression, expression)
            return Variable(name, (name,))
        name, code = self._written(expression), self._calls[int(expression[5:-1])]
        call = ast.parse(code, mode="eval").body
        function = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
        if function in ("C", "hashed") and isinstance(call, ast.Call) and call.args:
            maker = ast.Name(f"_{function}_options", ast.Load())
            options = ast.parse(
                ast.unparse(ast.Call(maker, call.args[1:], call.keywords)), mode="eval"
            )
            self._options[name] = Variable(
                name, *resolve(options.body, self._columns, self._quoted)
            )
            call = call.args[0] if function == "C" else call
        return Variable(name, *resolve(call, self._columns, self._quoted))


def _closed(text: str, start: int) -> int:
    """Where the bracket that opens at `start` has ended."""
    depth = 0
    for token in _BRACKET.finditer(text, start):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if not depth:
            return token.end()
    raise SyntaxError(f"the bracket in {text[start:]!r} is never closed")


def _symbol(node: Data) -> str:
    return str(node.operator.symbol) if hasattr(node, "operator") else ""


def _operations(tree: Data) -> Iterator[Data]:
    """A loop, since a sum of a thousand terms is too deep to recurse into."""
    waiting = [tree]
    while waiting:
        if _symbol(node := waiting.pop()):
            yield node
            waiting += node.args


def _is_literal(factor: Data) -> bool:
    return bool(factor.eval_method.value == "literal")


def _term(product: Data, places: dict[str, int], variables: tuple[Variable, ...]) -> Term:
    own, scale = [], 1.0
    for factor in product.factors:
        if _is_literal(factor):
            scale *= float(factor.expr)
        else:
            own.append(places[factor.expr])
    name = ":".join(str(variables[place].name) for place in own)
    return Term(name, tuple(own), (Block(tuple((place, False) for place in own), scale),))
