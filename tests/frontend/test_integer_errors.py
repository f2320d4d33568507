import itertools
import math
import operator

import numpy as np
import pytest

import nnvm

LOWEST, HIGHEST = -(2**63), 2**63 - 1
EDGES = [0, 1, -1, 2, -2, 7, 2**31, 2**32, -(2**32), 3037000499, 3037000500, 2**62, -(2**62)]
EDGES += [HIGHEST, HIGHEST - 1, LOWEST, LOWEST + 1]
COUNTS = [0, 1, 2, 31, 39, 40, 62, 63, 64, 65, 2000]
CASES = {
    "add": (operator.add, EDGES),
    "subtract": (operator.sub, EDGES),
    "multiply": (operator.mul, EDGES),
    "floor_divide": (operator.floordiv, EDGES),
    "remainder": (operator.mod, EDGES),
    "divmod": (lambda x, y: divmod(x, y)[0], EDGES),
    "power": (operator.pow, COUNTS),
    "left_shift": (operator.lshift, [-1, *COUNTS]),
    "right_shift": (operator.rshift, [-1, *COUNTS]),
    "square": (lambda x, y: x**2, [0]),
    "negative": (lambda x, y: -x, [0]),
    "absolute": (lambda x, y: abs(x), [0]),
}


def in_a_loop(function):
    def step(carry, row):
        return carry, function(row[0].item(), row[1].item())

    return nnvm.jit(lambda rows: nnvm.scan(step, None, rows)[1])


def outcome(function, *arguments):
    try:
        result = int(function(*arguments))
    except (OverflowError, ZeroDivisionError, ValueError) as error:
        return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    return result if LOWEST <= result <= HIGHEST else OverflowError


@pytest.mark.parametrize("name", CASES)
def test_an_int_in_a_loop_is_exact_or_an_error(name):
    function, seconds = CASES[name]
    compiled = in_a_loop(function)
    for pair in itertools.product(EDGES, seconds):
        found = outcome(lambda *row: compiled(np.array([row] * 3))[-1], *pair)
        assert found == outcome(function, *pair), pair


def powers_of_three(start, steps):
    return nnvm.scan(lambda power, _: (power * 3, None), start, length=steps)[0]


def test_a_carried_int_that_outgrows_64_bits_names_the_line():
    assert powers_of_three(1, 39) == 3**39
    with pytest.raises(OverflowError, match=r"power \* 3"):
        powers_of_three(1, 40)


def test_a_numpy_integer_still_wraps():
    assert int(powers_of_three(np.uint64(1), 50)) == 3**50 % 2**64


def test_an_int_from_an_array_does_not_wrap():
    cube = nnvm.jit(lambda x: x[0].item() ** 3, strict=True)
    assert cube(np.array([2**20])) == 2**60
    with pytest.raises(OverflowError):
        cube(np.array([2**21]))


def test_a_branch_that_is_not_taken_does_not_raise():
    def share(n):
        return 12 // n if n != 0 else -1

    counts = np.array([3, 0, 5])
    guarded = in_a_loop(lambda n, _: nnvm.cond(n != 0, lambda: 12 // n, lambda: -1))
    assert guarded(np.stack([counts, counts], 1)).tolist() == [4, -1, 2]
    assert nnvm.jit(lambda x: np.vectorize(share)(x))(counts).tolist() == [4, -1, 2]


def test_a_vectorized_function_raises_on_the_path_that_is_taken():
    compiled = nnvm.jit(lambda x: np.vectorize(lambda n: 12 // n if n < 5 else -1)(x))
    with pytest.raises(ZeroDivisionError):
        compiled(np.array([3, 0, 5]))


@pytest.mark.parametrize("convert", [lambda x: int(x), round, math.floor, math.ceil])
@pytest.mark.parametrize(
    "value",
    [
        *np.array([-2.5, 2.0**63, -(2.0**63), -1e30, np.inf, np.nan]),
        *np.array([7.5, np.inf], np.float16),
        *np.array([5, 2**63], np.uint64),
        np.int8(-3),
    ],
)
def test_a_conversion_to_int_in_a_loop_is_exact_or_an_error(convert, value):
    def converted(x):
        return nnvm.scan(lambda carry, item: (carry, convert(item)), None, np.full(3, x))[1][-1]

    assert outcome(converted, value) == outcome(convert, value)


def test_without_strict_it_is_exact():
    cube = nnvm.jit(lambda x: x[0].item() ** 3)
    assert cube(np.array([2**20])) == 2**60
    with pytest.warns(nnvm.errors.FallbackWarning, match="64 bits"):
        assert cube(np.array([10**7])) == 10**21
