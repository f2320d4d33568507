"""Quotients and roots round correctly, even next to a tie and at the ends of the range."""

import itertools

import numpy as np
import pytest
from loop_checks import assert_numpys_bits, assert_same_bits, compiled, plain, random_bits


def near_ties(ufunc, rng):
    """Operands whose exact float64 result misses a tie between two floats by about 2**-50 ULP."""
    found = []
    while len(found) < 4096:
        miss = 8 * int(rng.integers(-40, 40)) + 1
        if ufunc is np.divide:
            divisor = int(rng.integers(2**52, 2**53)) | 1
            tie = miss * pow(divisor, -1, 2**54) % 2**54
            operands = (tie * divisor - miss) >> 54, divisor
        else:
            miss += 8 * int(rng.integers(1000))
            tie = 1
            for bit in range(3, 55):  # solve tie**2 = miss modulo 2**55, a bit at a time
                tie += ((tie * tie - miss) >> bit & 1) << (bit - 1)
            operands = (tie * tie - miss,)
        if tie >= 2**53:
            found.append(operands)
    return list(np.array(found, "d").T.copy())


@pytest.mark.parametrize("ufunc", [np.divide, np.sqrt], ids=["divide", "sqrt"])
def test_results_next_to_a_tie_round_correctly(ufunc):
    assert_numpys_bits(ufunc, *near_ties(ufunc, np.random.default_rng(11)))


@pytest.mark.parametrize("char", "efd")
@pytest.mark.parametrize(
    "ufunc", [np.divide, np.remainder, np.reciprocal, np.sqrt], ids=lambda f: f.__name__
)
def test_quotients_and_roots_at_every_scale(ufunc, char):
    rng, fast, info = np.random.default_rng(12), compiled(ufunc), np.finfo(char)
    exponents = np.linspace(info.minexp - info.nmant, info.maxexp - 2, 12).astype(int).tolist()
    for scales in itertools.product([*exponents, 0, 1, info.nmant], repeat=ufunc.nin):
        inputs = [np.ldexp(rng.uniform(-2, 2, 256), scale).astype(char) for scale in scales]
        assert_same_bits(fast(*inputs), plain(ufunc, *inputs), scales)


@pytest.mark.parametrize("char", "efd")
def test_remainders_beside_a_multiple(char):
    rng = np.random.default_rng(13)
    y = rng.uniform(-3, 3, 20_000).astype(char)
    counts = np.rint(np.exp2(rng.uniform(0, np.finfo(char).nmant + 3, len(y))))
    x = (y * counts * rng.choice([-1, 1], len(y))).astype(char)
    for near in (x, np.nextafter(x, 0), np.nextafter(x, np.inf)):
        assert_numpys_bits(np.remainder, near, y)


@pytest.mark.parametrize("char", "bBhHiIlL")
def test_integer_quotients_of_every_size(char):
    rng, bits = np.random.default_rng(14), np.iinfo(char).bits
    x, y = (random_bits(rng, char, 5000) >> rng.integers(0, bits, 5000).astype(char) for _ in "xy")
    x = np.append(x, [x * y, x * y - 1])
    assert_numpys_bits(divmod, x, np.tile(y, 3))
    fast = compiled(divmod)
    for divisor in y[:200]:
        assert_same_bits(fast(x, divisor), plain(divmod, x, divisor), divisor)
