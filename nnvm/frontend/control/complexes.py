"""Products and quotients of complex scalars, which round otherwise than NumPy's array loops."""

from nnvm._core.graph.node import Entry, Op
from nnvm.errors import DivisionError
from nnvm.frontend.control.kinds import INT, Number
from nnvm.frontend.control.recorder import Recorder
from nnvm.ir.sources import scalar_value
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import imag, real, where
from nnvm.ops.region import from_parts

_LARGEST_MULTIPLIED_POWER = 100  # in Python and in NumPy


def apply(recorder: Recorder, op: Op, operands: list[Entry], is_python: bool) -> Entry:
    x, y = operands[0], operands[-1]
    if op is ufuncs.multiply:
        return _product(x, y)
    if op is ufuncs.divide and is_python:
        is_nonzero = ufuncs.not_equal(y, Number(0, (INT,)).to(y.dtype))
        recorder.check(is_nonzero, lambda _: DivisionError("complex division by zero"))
        return _quotient(x, y)
    exponent = 2 if op is ufuncs.square else scalar_value(y) if op is ufuncs.power else None
    if exponent is not None and exponent in range(1, _LARGEST_MULTIPLIED_POWER):
        return _power(x, int(exponent.real))
    if op is ufuncs.power and is_python:
        recorder.refuse("it raises one of Python's complex numbers to a power that is not whole")
    return op(*operands)


def _product(x: Entry, y: Entry) -> Entry:
    a, b, c, d = real(x), imag(x), real(y), imag(y)
    return from_parts(a * c - b * d, a * d + b * c)


def _quotient(x: Entry, y: Entry) -> Entry:
    """Smith's method, with divisions where NumPy multiplies by a reciprocal."""
    a, b, c, d = real(x), imag(x), real(y), imag(y)
    leads = ufuncs.greater_equal(ufuncs.absolute(c), ufuncs.absolute(d))
    large, small = where(leads, c, d), where(leads, d, c)
    ratio = small / large
    divisor = large + small * ratio
    real_part = where(leads, a + b * ratio, a * ratio + b)
    imaginary_part = where(leads, b - a * ratio, b * ratio - a)
    return from_parts(real_part / divisor, imaginary_part / divisor)


def _power(x: Entry, exponent: int) -> Entry:
    """By repeated squaring, from the lowest bit."""
    result: Entry | None = None
    while True:
        if exponent & 1:
            result = x if result is None else _product(result, x)
        exponent >>= 1
        if result is not None and not exponent:
            return result
        x = _product(x, x)
