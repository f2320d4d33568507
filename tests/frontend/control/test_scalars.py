import cmath
import math
import operator

import numpy as np
import pytest
from as_python import check, integers, normal

import nnvm

X = normal(40)
WHOLE = integers(41, 40) - 20


@pytest.mark.parametrize(
    "op",
    [
        operator.add,
        operator.sub,
        operator.mul,
        operator.truediv,
        operator.floordiv,
        operator.mod,
        operator.lt,
        operator.eq,
        min,
        max,
    ],
)
@pytest.mark.parametrize("first", ["int", "float", "np.int32", "np.float32"])
@pytest.mark.parametrize("second", ["int", "float", "np.int8", "np.float64"])
def test_operators_on_each_kind_of_number(op, first, second):
    first, second = (eval(f"lambda x: {name}(x)") for name in (first, second))

    def apply(a, b):
        out = np.zeros(a.size)
        for i in range(a.size):
            last = op(first(a[i]), second(b[i]))
            out[i] = last
        return out, last

    check(apply, (X * 9, np.where(WHOLE == 0, 3, WHOLE)))


def test_bits_of_python_ints():
    def crc(data):
        value = 0xFFFFFFFF
        for byte in data:
            value ^= int(byte)
            for _ in range(8):
                value = (value >> 1) ^ 0xEDB88320 if value & 1 else value >> 1
        return ~value & 0xFFFFFFFF

    check(crc, (integers(256, 300).astype(np.uint8),))


def test_a_hash_that_masks_its_products():
    def fnv(data):
        value = 2166136261
        for byte in data:
            value = ((value ^ int(byte)) * 16777619) & 0xFFFFFFFF
        return value

    check(fnv, (integers(256, 300).astype(np.uint8),))


def test_a_generator_with_a_modulus():
    def draw(seed, n):
        total = 0.0
        for _ in range(n):
            seed = (1103515245 * seed + 12345) % 2**31
            total += seed / 2**31
        return seed, total

    check(draw, (1, 1000), (2**31 - 1, 77))


def test_numpys_integers_wrap():
    def mix(state, n):
        for _ in range(n):
            state = state * np.uint64(6364136223846793005) + np.uint64(1)
            state ^= state >> np.uint64(33)
        return state

    check(mix, (np.uint64(7), 100))


def test_python_ints_never_wrap():
    def factorial(n):
        result = 1
        for i in range(2, n + 1):
            result *= i
        return result

    compiled = check(factorial, (20,))
    with pytest.raises(OverflowError, match=r"result \*= i"):
        compiled(21)


def test_collatz():
    def longest(limit):
        best = start = 0
        for n in range(1, limit):
            value, steps = n, 0
            while value != 1:
                value = value // 2 if value % 2 == 0 else 3 * value + 1
                steps += 1
            if steps > best:
                best, start = steps, n
        return best, start

    check(longest, (1000,), (1,))


@pytest.mark.parametrize("function", [math.floor, math.ceil, math.trunc, round, int, abs, bool])
def test_conversions(function):
    def convert(x):
        out = np.zeros(x.size)
        for i in range(x.size):
            last = function(float(x[i]))
            out[i] = last
        return out, last

    check(convert, (np.append(X * 5, [0.5, 1.5, -2.5, -0.0]),))


def test_functions_of_math():
    def curve(x):
        total = 0.0
        for v in x:
            total += math.sqrt(abs(v)) * math.sin(v) + math.exp(-v * v) + math.atan2(v, 2) + v**2
            total += math.log(1 + abs(v)) + math.erf(v) + math.hypot(v, 1) + math.copysign(1, v)
        return total

    check(curve, (X,), tolerance=1e-14)


def test_complex_numbers():
    def escape(re, im):
        counts = np.zeros((re.size, im.size), int)
        for i, a in enumerate(re):
            for j, b in enumerate(im):
                c, z = complex(a, b), 0j
                while abs(z) <= 2 and counts[i, j] < 30:
                    z = z * z + c
                    counts[i, j] += 1
        return counts, z.real, z.conjugate()

    check(escape, (X[:12], X[12:30] / 2), tolerance=1e-12)


def test_cmath():
    def spin(x):
        z = 1 + 0j
        for v in x:
            z = z * cmath.exp(1j * v) / (1 + 0.1j)
        return z

    check(spin, (X,), tolerance=1e-13)


def test_tuples_are_carried():
    def fibonacci(n):
        pair = (0, 1)
        for _ in range(n):
            pair = (pair[1], (pair[0] + pair[1]) % 1000003)
        return pair, divmod(pair[0], 7)

    check(fibonacci, (0,), (500,))


def test_a_count_of_truths():
    def count(x):
        n = 0
        for v in x:
            n += v > 0
        return n

    assert nnvm.jit(count, strict=True)(X) == count(X)
