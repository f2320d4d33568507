"""Formulas for complex numbers `a + b i` and `c + d i`."""

import functools
import math

import numpy as np

from nnvm._core.loops.callouts import Library
from nnvm._core.loops.forms import Value
from nnvm._core.loops.ir import Opcode
from nnvm.ops.forms.floats import fma, larger, smaller


@functools.cache
def _numpy_fuses_products() -> bool:
    """NumPy's loop rounds one product less where the CPU has FMA. Here only that leaves a rest."""
    z = np.full(8, complex(1 + 2.0**-30, 1 + 2.0**-30))
    return bool((z * z.copy())[0].real)


def multiply(a: Value, b: Value, c: Value, d: Value) -> tuple[Value, Value]:
    if _numpy_fuses_products():
        return fma(a, c, -(b * d)), fma(a, d, b * c)
    return a * c - b * d, a * d + b * c


def divide(a: Value, b: Value, c: Value, d: Value) -> tuple[Value, Value]:
    """Smith's method, which scales by the larger part of the divisor."""
    real_leads = abs(c) >= abs(d)
    large, small = real_leads.select(c, d), real_leads.select(d, c)
    is_zero = c.equals(0) & d.equals(0)
    ratio = small / large
    scale = 1 / is_zero.select(0, large + small * ratio)
    real = real_leads.select(a + b * ratio, a * ratio + b)
    imaginary = real_leads.select(b - a * ratio, b * ratio - a)
    return is_zero.select(a, real) * scale, is_zero.select(b, imaginary) * scale


def absolute(a: Value, b: Value) -> Value:
    """As NumPy computes it, from the ratio of the parts."""
    large, small = larger(abs(a), abs(b)), smaller(abs(b), abs(a))  # each keeps one part's NaN
    ratio = large.equals(0).select(small, small / large)
    square = fma(ratio, ratio, 1) if _numpy_fuses_products() else ratio * ratio + 1
    result = square.apply(Opcode.SQRT) * large
    is_covered = abs(a).differs(math.inf) & abs(b).differs(math.inf)
    return result.unless(is_covered, Library.HYPOT, a, b)
