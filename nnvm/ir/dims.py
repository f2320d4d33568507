"""Arithmetic on sizes that may be known (an int), named (a str) or unknown (None).

A named size is the one spelling of a polynomial with integer coefficients, such as `2*m+n-1`, so
equal polynomials are equal strings. Its factors are names, quotients and maxima. Text that is no
formula is a name, and stands in quotes inside a formula. Names are never negative.
"""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

Dim = int | str | None

# Each product of factors, in sorted order, with its coefficient.
_Terms = Mapping[tuple[str, ...], int]

# Longer formulas tell a reader nothing, and could double in length at each node.
_LONGEST_FORMULA = 200
_MOST_TERMS = 10_000


class _Operation(NamedTuple):
    symbol: str
    left: "_Formula"
    right: "_Formula"


_Formula = int | str | _Operation


def add_dims(dims: Iterable[Dim]) -> Dim:
    known = 0
    total: Counter[tuple[str, ...]] = Counter()
    for dim in dims:
        if dim is None:
            return None
        if isinstance(dim, int):
            known += dim
        else:
            total.update(_terms(dim))
    if not total:
        return known
    total[()] += known
    return _spell(total)


def subtract_dims(first: Dim, second: Dim) -> Dim:
    return add_dims([first, multiply_dims([-1, second])])


def multiply_dims(dims: Iterable[Dim]) -> Dim:
    product: Dim = 1
    for dim in dims:
        product = _multiply(product, dim)
    return product


def _multiply(first: Dim, second: Dim) -> Dim:
    if isinstance(first, int) and isinstance(second, int):
        return first * second
    if first is None or second is None:
        return 0 if 0 in (first, second) else None
    return _spell(_multiply_terms(_terms(first), _terms(second)))


def _multiply_terms(first: _Terms, second: _Terms) -> _Terms:
    product: Counter[tuple[str, ...]] = Counter()
    for left, a in first.items():
        for right, b in second.items():
            product[tuple(sorted(left + right))] += a * b
    return product


def floor_divide_dims(numerator: Dim, denominator: Dim) -> Dim:
    """The quotient, for all values of the names but those that make the denominator zero."""
    if numerator is None or denominator is None or denominator == 0:
        return None
    if isinstance(numerator, int) and isinstance(denominator, int):
        return numerator // denominator
    quotient, remainder = _divide(numerator, denominator)
    if remainder == 0 or remainder is None:
        return quotient
    if isinstance(remainder, int) and isinstance(denominator, int):
        return add_dims([quotient, remainder // denominator])
    rest = _spell(_quotient_term(_terms(remainder), _terms(denominator)))
    return add_dims([quotient, rest])


def _divide(numerator: int | str, denominator: int | str) -> tuple[Dim, Dim]:
    """A quotient and what is left, by long division on the leading term of the denominator."""
    factors, coefficient = min(_terms(denominator).items(), key=_term_order)
    quotient: Dim = 0
    remainder: Dim = numerator
    while remainder is not None:
        for product, value in sorted(_terms(remainder).items(), key=_term_order):
            if value % coefficient == 0 and Counter(factors) <= Counter(product):
                rest = tuple((Counter(product) - Counter(factors)).elements())
                step = _spell({rest: value // coefficient})
                break
        else:
            return quotient, remainder
        quotient = add_dims([quotient, step])
        remainder = subtract_dims(remainder, _multiply(step, denominator))
    return None, None


def larger_dim(first: Dim, second: Dim) -> Dim:
    if first is None or second is None:
        return None
    if is_never_negative(subtract_dims(first, second)):
        return first
    if is_never_negative(subtract_dims(second, first)):
        return second
    return _spell(_maximum_term(_terms(first), _terms(second)))


def is_never_negative(dim: Dim) -> bool:
    if isinstance(dim, str):
        return _has_no_negative_part(_parse(dim))
    return dim is not None and dim >= 0


def _has_no_negative_part(formula: _Formula) -> bool:
    if not isinstance(formula, _Operation):
        return True
    operands = map(_has_no_negative_part, (formula.left, formula.right))
    if formula.symbol == "max":
        return any(operands)
    return formula.symbol != "-" and all(operands)


def substitute(dim: Dim, value_of: Callable[[str], Dim]) -> Dim:
    """The size with `value_of(name)` for each of its names."""
    return _evaluate(_parse(dim), value_of) if isinstance(dim, str) else dim


def _evaluate(formula: _Formula, value_of: Callable[[str], Dim]) -> Dim:
    if isinstance(formula, _Operation):
        left, right = _evaluate(formula.left, value_of), _evaluate(formula.right, value_of)
        return _OPERATIONS[formula.symbol](left, right)
    return value_of(formula) if isinstance(formula, str) else formula


_OPERATIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "+": lambda first, second: add_dims([first, second]),
    "-": subtract_dims,
    "*": _multiply,
    "//": floor_divide_dims,
    "max": larger_dim,
}


def canonical(dim: Dim) -> Dim:
    return substitute(dim, lambda name: name)


def is_name(dim: Dim) -> bool:
    return isinstance(dim, str) and _parse(dim) == dim


def solve(dim: str, size: Dim) -> tuple[str, Dim] | None:
    """If `dim` is `a*name+b`, the name and the one whole value that could make it `size`."""
    unknown = {product: value for product, value in _terms(dim).items() if product}
    if len(unknown) != 1:
        return None
    ((product, coefficient),) = unknown.items()
    name = dim if is_name(dim) else _spell({product: 1})
    if not isinstance(name, str) or not is_name(name):
        return None
    rest = subtract_dims(size, _terms(dim).get((), 0))
    return name, floor_divide_dims(rest, coefficient)


# Spelling.


def _term_order(term: tuple[tuple[str, ...], int]) -> tuple[int, tuple[str, ...]]:
    return -len(term[0]), term[0]


def _spell(terms: _Terms) -> Dim:
    text = _spell_in_formula(terms)
    if len(text) > _LONGEST_FORMULA:
        return None
    formula = _parse(text)
    if isinstance(formula, str):  # a name on its own needs no quotes
        return formula
    is_number = not any(product and value for product, value in terms.items())
    return terms.get((), 0) if is_number else text


def _spell_in_formula(terms: _Terms) -> str:
    text = ""
    for product, value in sorted(terms.items(), key=_term_order):
        if value == 0:
            continue
        factors = list(product)
        if value != 1 or len(product) > 1:
            factors = [f"({each})" if _is_quotient(each) else each for each in factors]
        if abs(value) != 1 or not factors:
            factors.insert(0, str(abs(value)))
        text += ("-" if value < 0 else "+") + "*".join(factors)
    return text.removeprefix("+") or "0"


def _is_quotient(factor: str) -> bool:
    formula = _parse(factor)
    return isinstance(formula, _Operation) and formula.symbol == "//"


def _quotient_term(numerator: _Terms, denominator: _Terms) -> _Terms:
    operands = []
    for text in map(_spell_in_formula, (numerator, denominator)):
        formula = _parse(text)
        is_compound = isinstance(formula, _Operation) and formula.symbol != "max"
        operands.append(f"({text})" if is_compound else text)
    return {("//".join(operands),): 1}


def _maximum_term(first: _Terms, second: _Terms) -> _Terms:
    operands = sorted(map(_spell_in_formula, (first, second)))
    return {(f"max({operands[0]},{operands[1]})",): 1}


@functools.lru_cache(maxsize=4096)
def _terms(dim: int | str) -> _Terms:
    return _expand(_parse(dim) if isinstance(dim, str) else dim)


def _expand(formula: _Formula) -> _Terms:
    if isinstance(formula, int):
        return {(): formula} if formula else {}
    if isinstance(formula, str):
        quoted = "'" + formula.replace("'", "''") + "'"
        return {(formula if _PLAIN_NAME.fullmatch(formula) else quoted,): 1}
    left, right = _expand(formula.left), _expand(formula.right)
    match formula.symbol:
        case "*":
            return _multiply_terms(left, right)
        case "//":
            return _quotient_term(left, right)
        case "max":
            return _maximum_term(left, right)
    total = Counter(left)
    if formula.symbol == "+":
        total.update(right)
    else:
        total.subtract(right)
    return total


# Reading. Python's own parser would drop what follows a `#`, and respell some letters.

_PLAIN_NAME = re.compile(r"[^\W\d]\w*")
_NUMBER = re.compile(r"[0-9]+")
_QUOTED_NAME = re.compile(r"'(?:[^']|'')*'")
_TOKEN = re.compile(rf"{_PLAIN_NAME.pattern}|{_NUMBER.pattern}|{_QUOTED_NAME.pattern}|//|[^ ]")


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> _Formula:
    """The formula in `text`, or `text` itself if it is only a name."""
    if len(text) > _LONGEST_FORMULA:
        return text
    reader = _Reader(text)
    try:
        formula = reader.read_sum()
        reader.expect(_Reader.END)
    except ValueError:
        return text
    return formula if _most_terms(formula) <= _MOST_TERMS else text


def _most_terms(formula: _Formula) -> int:
    """A bound on the work of multiplying it out, which can double with each pair of brackets."""
    if not isinstance(formula, _Operation):
        return 1
    left, right = _most_terms(formula.left), _most_terms(formula.right)
    return left * right if formula.symbol == "*" else left + right


class _Reader:
    """Reads with Python's precedence, and raises ValueError at what is no formula."""

    END = ""

    def __init__(self, text: str) -> None:
        self._tokens: list[str] = [self.END, *reversed(_TOKEN.findall(text))]

    def expect(self, token: str) -> None:
        if self._tokens.pop() != token:
            raise ValueError(token)

    def read_sum(self) -> _Formula:
        formula = self._read_product()
        while self._tokens[-1] in ("+", "-"):
            formula = _Operation(self._tokens.pop(), formula, self._read_product())
        return formula

    def _read_product(self) -> _Formula:
        formula = self._read_factor()
        while self._tokens[-1] in ("*", "//"):
            formula = _Operation(self._tokens.pop(), formula, self._read_factor())
        return formula

    def _read_factor(self) -> _Formula:
        token = self._tokens.pop()
        if token == "-":
            return _Operation("-", 0, self._read_factor())
        if token == "(":
            return self._read_until(")")
        if token == "max" and self._tokens[-1] == "(":
            self.expect("(")
            return _Operation("max", self._read_until(","), self._read_until(")"))
        if _NUMBER.fullmatch(token):
            return int(token)
        if _PLAIN_NAME.fullmatch(token):
            return token
        name = token[1:-1].replace("''", "'")
        if _QUOTED_NAME.fullmatch(token) and is_name(name):
            return name
        raise ValueError(token)

    def _read_until(self, end: str) -> _Formula:
        formula = self.read_sum()
        self.expect(end)
        return formula


def smaller_dim(first: Dim, second: Dim) -> Dim:
    return subtract_dims(add_dims([first, second]), larger_dim(first, second))


def numpy_quotient(first: Dim, second: Dim) -> Dim:
    """NumPy divides by zero and gives 0, so `m*n // n` is not always `m`."""
    is_nonzero = isinstance(second, int) or is_never_negative(subtract_dims(second, 1))
    return floor_divide_dims(first, second) if is_nonzero else None


def numpy_remainder(first: Dim, second: Dim) -> Dim:
    quotient = numpy_quotient(first, second)
    if quotient is None:
        return None
    return subtract_dims(first, multiply_dims([quotient, second]))
