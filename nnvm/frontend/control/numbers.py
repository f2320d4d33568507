"""Arithmetic on numbers in a region, by Python's rules or by NumPy's as their kinds say."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Op, as_entry
from nnvm.errors import DivisionError, InvalidValueError, RangeError
from nnvm.frontend.control import complexes
from nnvm.frontend.control.integers import AND, OR, XOR, Integers
from nnvm.frontend.control.kinds import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    Kind,
    Kinds,
    Number,
    storage_for,
    united,
)
from nnvm.frontend.control.recorder import Recorder
from nnvm.frontend.integer_errors import OVERFLOW
from nnvm.ir.dtypes import DType
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import where
from nnvm.ops.gather import INDEX
from nnvm.ops.region import FLAG, ZERO, integer
from nnvm.ops.ufunc_family import loop_dtypes

# `(condition, if_true, if_false)`, where each side runs only if it is taken.
Choose = Callable[[Entry, Callable[[], Number], Callable[[], Number]], Number]

_DOUBLE = np.dtype(float)
_DIVISIONS = {
    ufuncs.divide: "division by zero",
    ufuncs.floor_divide: "float floor division by zero",
    ufuncs.remainder: "float modulo by zero",
}
_COMPARISONS = (
    ufuncs.less,
    ufuncs.less_equal,
    ufuncs.greater,
    ufuncs.greater_equal,
    ufuncs.equal,
    ufuncs.not_equal,
)


class _Loop(NamedTuple):
    """The dtypes that the operands are converted to, and the kinds that the result can have."""

    dtypes: tuple[DType, ...]
    kinds: Kinds


@functools.cache
def takes_numbers(op: Op) -> bool:
    if op is ufuncs.root_or_reciprocal:
        return True
    is_ufunc = op.fusion == Fusion.ELEMENTWISE and isinstance(op.reference, np.ufunc)
    return is_ufunc and op.num_outputs == 1 and not op.traits.follows_settings  # type: ignore[attr-defined]


@functools.cache
def _find_loop(op: Op, is_operator: bool, *operands: Kinds) -> _Loop | None:
    """None if the kinds of the operands decide how it is computed."""
    loops = [_loop_for(op, is_operator, kinds) for kinds in itertools.product(*operands)]
    kinds = united(*(loop.kinds for loop in loops))
    if any(loop.dtypes != loops[0].dtypes for loop in loops):
        return None
    has_own_rules = COMPLEX in kinds or (INT in kinds and op is ufuncs.power)
    return None if len(kinds) > 1 and has_own_rules else _Loop(loops[0].dtypes, kinds)


def _loop_for(op: Op, is_operator: bool, kinds: Sequence[Kind]) -> _Loop:
    is_python = is_operator and all(kind.is_python for kind in kinds)
    if is_python and op not in (AND, OR, XOR):
        kinds = [INT if kind == BOOL else kind for kind in kinds]
    *dtypes, result = loop_dtypes(op.reference, [kind.type for kind in kinds])
    if op in _COMPARISONS and INT in kinds and dtypes[0].kind in "iu":
        dtypes = [INDEX if kind == INT or kind.dtype != np.uint64 else kind.dtype for kind in kinds]
    return _Loop(tuple(dtypes), (Kind(result, is_python),))


class Numbers:
    def __init__(self, recorder: Recorder, choose: Choose) -> None:
        self.integers = Integers(recorder)
        self._recorder, self._choose = recorder, choose

    def apply(self, op: Op, operands: list[Number], is_operator: bool = True) -> Number:
        """For one of Python's operators, or else for a ufunc, which gives a NumPy scalar."""
        op = ufuncs.power if op is ufuncs.root_or_reciprocal else op
        if op in _COMPARISONS:
            operands = [_as_narrow(operands[0], operands[1]), _as_narrow(operands[1], operands[0])]
        loop = _find_loop(op, is_operator, *[x.kinds for x in operands])
        if loop is None:
            return self.by_kind(operands, lambda each: self.apply(op, each, is_operator))
        kinds = loop.kinds
        if kinds == (INT,):
            if op is ufuncs.power:
                return self._integer_power(*operands)
            return self.integers.apply(op, operands)
        if len(kinds) == 1:
            return Number(self._compute(op, operands, loop, is_operator), kinds)
        # Both kinds have the same value, unless Python raises.
        is_numpy = self._recorder.excuse = _is_any_numpy(operands)
        try:
            result = self._compute(op, operands, loop, is_operator)
        finally:
            self._recorder.excuse = None
        return Number(result, kinds, where(is_numpy, *(integer(kind.tag) for kind in kinds)))

    def _compute(self, op: Op, operands: list[Number], loop: _Loop, is_operator: bool) -> Entry:
        if INT in loop.kinds:
            return self.integers.exact(self.integers.apply(op, operands)).entry
        entries = [
            self._converted(x, dtype) for x, dtype in zip(operands, loop.dtypes, strict=True)
        ]
        if is_operator and loop.dtypes[0].kind == "c":
            return complexes.apply(self._recorder, op, entries, COMPLEX in loop.kinds)
        result = op(*entries)
        if FLOAT in loop.kinds:
            self._check_float(op, operands, result)
        if loop.dtypes[0] != loop.dtypes[-1]:
            return self._recorder.trace.to_primitives(result)
        return result

    def by_kind(self, operands: list[Number], compute: Callable[[list[Number]], Number]) -> Number:
        """Branches on the tag of the first operand that has one."""
        position = next(n for n, x in enumerate(operands) if len(x.kinds) > 1)
        mixed = operands[position]

        def with_operand(number: Number) -> Callable[[], Number]:
            return lambda: compute([*operands[:position], number, *operands[position + 1 :]])

        first, *others = mixed.kinds
        rest = mixed._replace(kinds=tuple(others)) if others[1:] else mixed.as_kind(others[0])
        is_first = ufuncs.equal(mixed.tag_entry, integer(first.tag))
        return self._choose(is_first, with_operand(mixed.as_kind(first)), with_operand(rest))

    def _converted(self, number: Number, dtype: DType) -> Entry:
        if INT in number.kinds:
            number = self.integers.exact(number)
            is_narrower = dtype.kind in "iu" and dtype != INDEX and number.dtype == INDEX
            if is_narrower and isinstance(number.value, Entry):
                self.integers.check_within(number.value, dtype)
        return number.to(dtype)

    def _integer_power(self, base: Number, exponent: Number) -> Number:
        def as_float() -> Number:
            return self.apply(ufuncs.power, [self.to_float(base), exponent])

        def as_int() -> Number:
            return self.integers.power(base, exponent)

        facts, entry = self._recorder.facts, self.integers.exact(exponent).to(INDEX)
        if facts.proves(facts.affine(entry), asks=True):
            return as_int()
        if facts.proves(-1 - facts.affine(entry)):
            return as_float()
        return self._choose(ufuncs.less(entry, ZERO), as_float, as_int)

    def _check_float(self, op: Op, operands: list[Number], result: Entry) -> None:
        """Python raises where NumPy gives an infinity or NaN."""

        def check(holds: Entry, error: type[Exception], message: str) -> None:
            self._recorder.check(holds, lambda _: error(message))

        x, y = operands[0], operands[-1]
        if op in _DIVISIONS and not self._is_nonzero(y):
            check(self.truth(y), DivisionError, _DIVISIONS[op])
        if op not in (ufuncs.power, ufuncs.square):
            return
        exponent = 2 if op is ufuncs.square else y.value
        base, power = x.to(_DOUBLE), Number(exponent, y.kinds).to(_DOUBLE)
        known = None if isinstance(exponent, Entry) else float(exponent)  # type: ignore[arg-type]
        if (known is None or known < 0) and not self._is_nonzero(x):
            holds = ufuncs.logical_or(
                self.truth(x), ufuncs.logical_not(ufuncs.less(power, _real(0)))
            )
            check(holds, DivisionError, "0.0 cannot be raised to a negative power")
        if y.dtype.kind == "f" and not (known is not None and known.is_integer()):
            is_root = ufuncs.less(ufuncs.floor(power), power)
            is_complex = ufuncs.logical_and(ufuncs.less(base, _real(0)), is_root)
            is_complex = ufuncs.logical_and(is_complex, is_finite(base))
            message = "this power is complex; in a compiled loop, make its base complex first"
            check(ufuncs.logical_not(is_complex), InvalidValueError, message)
        if known is None or not 0 <= known <= 1:
            is_in_range = stays_finite(result, [base] if known else [base, power])
            check(is_in_range, RangeError, "Numerical result out of range")

    def _is_nonzero(self, number: Number) -> bool:
        if not isinstance(number.value, Entry):
            return bool(number.value)
        facts = self._recorder.facts
        return number.dtype == INDEX and facts.proves(facts.affine(number.value) - 1)

    # Conversions.

    def truth(self, number: Number) -> Entry:
        return truth_of(self.integers.exact(number))

    def to_float(self, number: Number) -> Number:
        if number.dtype.kind == "c":
            self._recorder.refuse("a complex number in it becomes a float")
        return Number(self.integers.exact(number).to(_DOUBLE), (FLOAT,))

    def to_int(self, number: Number) -> Number:
        if number.kinds == (INT,):
            return number
        if number.dtype.kind in "fc":
            x = self.to_float(number).entry
            self._recorder.check(ufuncs.less(ufuncs.absolute(x), _real(2.0**63)), _not_an_int, x)
        elif number.dtype == np.uint64:
            holds = ufuncs.greater_equal(number.to(INDEX), ZERO)
            self._recorder.check(holds, lambda _: RangeError(OVERFLOW))
        return Number(number.to(INDEX), (INT,))

    def to_dtype(self, number: Number, dtype: DType, is_stored: bool) -> Entry:
        """As `np.int8(x)` does, or as an assignment to an item does if it `is_stored`."""
        if number.dtype.kind == "c" and dtype.kind not in "bc":
            self._recorder.refuse("a complex number in it becomes real")
        is_python = all(kind.is_python for kind in number.kinds)
        is_checked = dtype.kind in "iu" and (is_python or (is_stored and dtype.kind == "i"))
        if (
            not is_checked
            or not isinstance(number.value, Entry)
            or np.can_cast(number.dtype, dtype)
        ):
            return self.integers.exact(number).to(dtype)
        return self._converted(self.to_int(number), dtype)

    # Choices.

    def select(self, condition: Entry, if_true: Number, if_false: Number) -> Number:
        sides = [self.integers.exact(x) for x in (if_true, if_false)]
        dtype, kinds = storage_for(sides), united(if_true.kinds, if_false.kinds)
        tag = where(condition, *(x.tag_entry for x in sides)) if len(kinds) > 1 else None
        return Number(where(condition, *(x.to(dtype) for x in sides)), kinds, tag)

    def extreme(self, is_max: bool, numbers: Sequence[Number]) -> Number:
        """`max` and `min` keep the first of their arguments unless a later one beats it."""
        best = numbers[0]
        for number in numbers[1:]:
            beats = self.apply(ufuncs.greater if is_max else ufuncs.less, [number, best]).entry
            chosen = self.select(beats, number, best)
            if chosen.dtype.kind in "iu":
                op = ufuncs.maximum if is_max else ufuncs.minimum
                chosen = chosen._replace(value=op(best.to(chosen.dtype), number.to(chosen.dtype)))
            best = chosen
        return best


def _as_narrow(number: Number, other: Number) -> Number:
    """A constant that fits the integer which it is compared with need not widen that."""
    (kind, *others), value = other.kinds, number.value
    if type(value) is not int or others or kind.is_python or kind.dtype.kind not in "iu":
        return number
    return Number(kind.dtype.type(value), other.kinds) if number.fits(kind.dtype) else number


def truth_of(number: Number) -> Entry:
    entry = number.entry
    if entry.dtype == FLAG:
        return entry
    return ufuncs.not_equal(entry, Number(0, (INT,)).to(entry.dtype))


def _real(value: float) -> Entry:
    return Number(float(value), (FLOAT,)).entry


def is_finite(x: Entry) -> Entry:
    return ufuncs.less(ufuncs.absolute(x), _real(math.inf))


def stays_finite(result: Entry, operands: Sequence[Entry]) -> Entry:
    """Or has an operand that is not finite. Then `x - x` is NaN, so one comparison tells."""
    size = ufuncs.absolute(result)
    for operand in operands:
        size = ufuncs.add(size, ufuncs.subtract(operand, operand))
    return as_entry(ufuncs.not_equal(size, _real(math.inf)))


def _is_any_numpy(operands: Sequence[Number]) -> Entry:
    tags = functools.reduce(AND, [x.tag for x in operands if x.tag is not None])
    return as_entry(ufuncs.equal(AND(tags, integer(1)), ZERO))


def _not_an_int(value: float) -> Exception:
    if math.isnan(value):
        return InvalidValueError("cannot convert float NaN to integer")
    return RangeError("cannot convert float infinity to integer" if math.isinf(value) else OVERFLOW)
