"""Each exact operation gives NumPy's bits, in scalars, whole vectors and narrow lanes."""

import numpy as np
import pytest
from loop_checks import (
    INTEGERS,
    assert_numpys_bits,
    assert_same_bits,
    awkward_operands,
    compiled,
    interpreted,
    plain,
    special_values,
)

COMMON = "add multiply equal not_equal absolute isnan isinf isfinite"
ORDERED = """less less_equal greater greater_equal maximum minimum floor ceil trunc
    logical_and logical_or logical_xor logical_not"""
SIGNED = "subtract negative positive square conjugate"
BITWISE = "bitwise_and bitwise_or bitwise_xor invert"
WHOLE = "sign floor_divide remainder left_shift right_shift"
NAMES = {
    "b": f"{COMMON} {ORDERED} {BITWISE}",
    "i": f"{COMMON} {ORDERED} {SIGNED} {BITWISE} {WHOLE}",
    "f": f"{COMMON} {ORDERED} {SIGNED} sign divide remainder reciprocal sqrt copysign signbit rint",
    "c": f"{COMMON} {SIGNED} divide",
}
every_dtype = pytest.mark.parametrize("char", f"?{INTEGERS}efdFD")


def all_operations(char):
    ufuncs = [getattr(np, name) for name in NAMES[np.dtype(char).kind.replace("u", "i")].split()]
    return lambda x, y: [f(*(x, y)[: f.nin]) for f in ufuncs] + [np.where(x == y, x + y, y)]


@every_dtype
def test_whole_vectors(char):
    assert_numpys_bits(all_operations(char), *awkward_operands(char))


@every_dtype
@pytest.mark.parametrize("length", [2, 7])
def test_short_vectors(char, length):
    function, (x, y) = all_operations(char), awkward_operands(char, 20)
    fast = compiled(function)
    for start in range(0, len(x) - length, 37):
        pair = x[start : start + length], y[start : start + length]
        assert_same_bits(fast(*pair), plain(function, *pair), pair)


@every_dtype
def test_scalars(char):
    function, (x, y) = all_operations(char), awkward_operands(char, 20)
    fast = compiled(function)
    results = [fast(x[k, ...], y[k, ...]) for k in range(len(x))]
    assert_same_bits([np.array(each) for each in zip(*results, strict=True)], plain(function, x, y))


@pytest.mark.parametrize("char", "?bBhHiIef")
def test_narrow_lanes_beside_wide_ones(char):
    function, (x, y) = all_operations(char), awkward_operands(char)

    def widened(x, y, wide):
        return [np.where(wide > 3, result, wide) for result in function(x, y)]

    assert_numpys_bits(widened, x, y, np.arange(len(x), dtype=float))


def by_one_number(x, y):
    if x.dtype.kind == "f":
        return x / y, x % y, np.maximum(x, y), np.minimum(y, x), x * y, y - x, x < y
    return x // y, x % y, x << y, x >> y, x * y, x - y, y // x, y >> x, x < y, np.maximum(x, y)


@pytest.mark.parametrize("char", f"{INTEGERS}efd")
def test_second_operands_known_at_run_time(char):
    x, fast = awkward_operands(char)[1][-241:], compiled(by_one_number)
    for y in special_values(char):
        assert_same_bits(fast(x, y), plain(by_one_number, x, y), y)


@pytest.mark.parametrize("char", f"{INTEGERS}fd")
@pytest.mark.parametrize("is_scalar", [False, True], ids=["vector", "scalar"])
def test_constant_second_operands(char, is_scalar):
    def by_constants(x):
        return [result for y in special_values(char) for result in by_one_number(x, y)]

    x = awkward_operands(char, 8)[1][-37:]
    fast = compiled(by_constants)
    actual = [np.array(each) for each in zip(*map(fast, x), strict=True)] if is_scalar else fast(x)
    assert_same_bits(actual, plain(by_constants, x))


@pytest.mark.parametrize("char", "efdFD")
def test_elementary_functions_have_the_interpreters_bits(char):
    def elementary(x, y):
        if char in "FD":
            return [np.exp(x)]
        unary = np.exp, np.expm1, np.log, np.log1p, np.sin, np.cos, np.arctan, np.tanh
        return [*(function(x) for function in unary), x**y, np.arctan2(x, y)]

    x, y = awkward_operands(char)
    expected, fast = interpreted(elementary)(x, y), compiled(elementary)
    assert_same_bits(fast(x, y), expected)
    for k in range(0, len(x), 11):
        assert_same_bits(fast(x[k], y[k]), [result[k] for result in expected], (x[k], y[k]))
    for k in range(0, len(x) - 3, 23):
        part = slice(k, k + 3)
        assert_same_bits(fast(x[part], y[part]), [result[part] for result in expected])
