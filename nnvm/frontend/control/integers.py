"""Python's ints, as int64. One that does not fit is an error, once more than its low bits matter.

So `(x * 2654435761) & 0xFFFFFFFF` is exact, and a sum that cannot overflow needs no check.
"""

import numpy as np

from nnvm._core.graph.node import Entry, Op
from nnvm._core.graph.source import Source, user_source
from nnvm.errors import DivisionError, InvalidValueError, RangeError
from nnvm.frontend.control.facts import HIGHEST, LOWEST, product_interval
from nnvm.frontend.control.kinds import INT, Number, Overflow
from nnvm.frontend.control.recorder import Recorder
from nnvm.frontend.integer_errors import OVERFLOW, is_far_from
from nnvm.ir.regions.affine import Affine
from nnvm.ops import ufuncs
from nnvm.ops.gather import INDEX
from nnvm.ops.region import TRUE, ZERO, integer, wrapped
from nnvm.ops.ufunc_family import UFUNC_OPERATORS

AND, OR, XOR, INVERT, LEFT_SHIFT, RIGHT_SHIFT = (
    UFUNC_OPERATORS[each]
    for each in (
        np.bitwise_and,
        np.bitwise_or,
        np.bitwise_xor,
        np.invert,
        np.left_shift,
        np.right_shift,
    )
)
# The low bits of their results depend on no higher bits of their operands.
_RING = (ufuncs.add, ufuncs.subtract, ufuncs.multiply, AND, OR, XOR, INVERT)


class Integers:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._facts = recorder, recorder.facts
        self.checks = 0  # for overflow, so far

    def exact(self, number: Number) -> Number:
        if number.overflow is None:
            return number
        (flag, _, source), entry = number.overflow, number.entry
        if flag is TRUE:
            self._recorder.refuse("an int in it needs more than 64 bits")
        self._recorder.once(flag, lambda: self._check_overflow(flag, entry, source))
        return number._replace(overflow=None)

    def _check_overflow(self, flag: Entry, entry: Entry, source: Source | None) -> bool:
        self._recorder.check(ufuncs.logical_not(flag), lambda _: RangeError(OVERFLOW), ZERO, source)
        self.checks += 1
        if self._recorder.excuse is None:
            self._facts.note_exact(entry)
        return True

    def apply(self, op: Op, operands: list[Number]) -> Number:
        operands = [_within_range(x) for x in operands]
        if op is ufuncs.square:
            op, operands = ufuncs.multiply, operands * 2
        elif op is ufuncs.negative:
            op, operands = ufuncs.subtract, [Number(0, (INT,)), *operands]
        elif op is ufuncs.remainder and _is_power_of_two(divisor := operands[1].value):
            op, operands = AND, [operands[0], Number(int(divisor) - 1, (INT,))]  # type: ignore[arg-type]
        if op in (LEFT_SHIFT, RIGHT_SHIFT):
            return self._shift(op, operands[0], self.exact(operands[1]))
        if op not in _RING:
            operands = [self.exact(x) for x in operands]
        entries = [x.to(INDEX) for x in operands]
        if op in (ufuncs.floor_divide, ufuncs.remainder):
            self._check_divisor(entries[1])
        result = op(*entries)
        overflow = _joined([x.overflow for x in operands])
        if op is AND and overflow and self._is_masked(operands, overflow.bits):
            overflow = None
        elif flag := self._wraps(op, result, *entries):
            overflow = _joined([overflow, Overflow(flag, 64, user_source())])
        return Number(result, (INT,), None, overflow)

    def _is_masked(self, operands: list[Number], bits: int) -> bool:
        masks = (self._facts.bounds(x.to(INDEX)) for x in operands if x.overflow is None)
        return any(low >= 0 and high.bit_length() <= bits for low, high in masks)

    def _check_divisor(self, divisor: Entry) -> None:
        value = self._facts.affine(divisor)
        if not (self._facts.proves(value - 1, asks=True) or self._facts.proves(-1 - value)):
            message = "integer division or modulo by zero"
            self._recorder.check(ufuncs.not_equal(divisor, ZERO), lambda _: DivisionError(message))

    def _shift(self, op: Op, x: Number, count: Number) -> Number:
        places = count.to(INDEX)
        if not self._facts.proves(self._facts.affine(places)):
            holds = ufuncs.greater_equal(places, ZERO)
            self._recorder.check(holds, lambda _: InvalidValueError("negative shift count"))
        most = self._facts.bounds(places)[1]
        if op is RIGHT_SHIFT and x.overflow and most < x.overflow.bits:
            overflow = x.overflow._replace(bits=x.overflow.bits - most)
            return Number(op(x.entry, places), (INT,), None, overflow)
        if op is RIGHT_SHIFT:
            return Number(op(self.exact(x).to(INDEX), places), (INT,))
        entry = x.to(INDEX)
        result, (low, high) = op(entry, places), self._facts.bounds(entry)
        if most < 64 and low << most >= LOWEST and high << most <= HIGHEST:
            return Number(result, (INT,), None, x.overflow)
        flag = ufuncs.not_equal(RIGHT_SHIFT(result, places), entry)
        return Number(
            result, (INT,), None, _joined([x.overflow, Overflow(flag, 64, user_source())])
        )

    def _wraps(self, op: Op, result: Entry, *operands: Entry) -> Entry | None:
        """Where the result is not Python's, or None if that is nowhere."""
        facts, a, b = self._facts, operands[0], operands[-1]
        if op is ufuncs.add or op is ufuncs.subtract:
            if result not in facts.affine(result).terms:
                return None
            if not (amount := facts.affine(b)).terms:
                return _leaves_range(a, amount.constant * (1 if op is ufuncs.add else -1))
            signs = XOR(result, b) if op is ufuncs.add else XOR(a, b)
            return ufuncs.less(AND(XOR(result, a), signs), ZERO)
        if op is ufuncs.multiply:
            return self._product_wraps(result, a, b)
        if op in (ufuncs.absolute, ufuncs.floor_divide) and facts.bounds(a)[0] == LOWEST:
            is_lowest = ufuncs.equal(a, integer(LOWEST))
            if op is ufuncs.absolute:
                return is_lowest
            if not facts.proves(facts.affine(b)):
                return ufuncs.logical_and(is_lowest, ufuncs.equal(b, integer(-1)))
        return None

    def _product_wraps(self, result: Entry, a: Entry, b: Entry) -> Entry | None:
        facts = self._facts
        low, high = product_interval(facts.bounds(a), facts.bounds(b))
        if (low >= LOWEST and high <= HIGHEST) or result not in facts.affine(result).terms:
            return None
        for x, factor in ((a, facts.affine(b)), (b, facts.affine(a))):
            if not factor.terms and factor.constant > 0:
                least, most = -(-LOWEST // factor.constant), HIGHEST // factor.constant
                return ufuncs.logical_not(is_below(x - integer(least), most - least + 1))
        return is_far_from(ufuncs.multiply)(result, a, b)

    def power(self, base: Number, exponent: Number) -> Number:
        """For an exponent that is not negative."""
        if type(exponent.value) is int and exponent.value <= 64:
            result = Number(1, (INT,))
            for _ in range(exponent.value):
                result = self.apply(ufuncs.multiply, [result, base])
            return result
        if type(base.value) is int and base.value == 2:
            return self._shift(LEFT_SHIFT, Number(1, (INT,)), self.exact(exponent))
        x, y = (self.exact(each).to(INDEX) for each in (base, exponent))
        if type(base.value) is int and base.value == -1:
            return Number(integer(1) - AND(y, integer(1)) * integer(2), (INT,))
        power = ufuncs.power(x, y)
        return Number(
            power, (INT,), None, Overflow(is_far_from(ufuncs.power)(power, x, y), 64, user_source())
        )

    def check_within(self, entry: Entry, dtype: np.dtype[np.integer]) -> None:
        """As NumPy does when a Python int meets a narrower one."""
        limits, facts = np.iinfo(dtype), self._facts
        low, high, value = int(limits.min), min(int(limits.max), HIGHEST), facts.affine(entry)
        if not (facts.proves(value - low) and facts.proves(Affine(high) - value)):
            self._recorder.check(
                is_below(entry - integer(low), high - low + 1),
                lambda number: RangeError(f"Python integer {number} out of bounds for {dtype}"),
                entry,
            )


def is_below(entry: Entry, limit: int | Entry) -> Entry:
    """Whether it is from 0 up to the limit, in one comparison."""
    unsigned = np.dtype(np.uint64)
    bound = Number(limit, (INT,)).to(unsigned)
    return ufuncs.less(Number(entry, (INT,)).to(unsigned), bound)


def _leaves_range(x: Entry, amount: int) -> Entry:
    if amount > 0:
        return ufuncs.greater(x, integer(HIGHEST - amount))
    return ufuncs.less(x, integer(LOWEST - amount))


def _is_power_of_two(value: object) -> bool:
    return type(value) is int and value > 0 and value.bit_count() == 1


def _within_range(number: Number) -> Number:
    if type(number.value) is not int or LOWEST <= number.value <= HIGHEST:
        return number
    return Number(integer(wrapped(number.value)), (INT,), None, Overflow(TRUE, 64))


def _joined(overflows: list[Overflow | None]) -> Overflow | None:
    joined = None
    for each in filter(None, overflows):
        if joined is None or each == joined:
            joined = each
            continue
        is_sure = TRUE in (each.flag, joined.flag)
        flag = TRUE if is_sure else ufuncs.logical_or(joined.flag, each.flag)
        joined = Overflow(flag, min(joined.bits, each.bits), each.source)
    return joined
