"""Every pair of dtypes converts as in NumPy."""

import numpy as np
import pytest
from loop_checks import (
    INTEGERS,
    assert_numpys_bits,
    assert_same_bits,
    awkward_operands,
    compiled,
    plain,
)

DTYPES = f"?{INTEGERS}efdFD"


def around_ties(char):
    """Numbers on and beside the ties of each narrower float."""
    if char in INTEGERS:
        info = np.iinfo(char)
        ties = [
            (2**bits + odd) << shift
            for bits in (11, 24, 53)
            for odd in (1, 3)
            for shift in (0, 4, 7, 10, 36, 39)
        ]
        near = [sign * (tie + miss) for tie in ties for miss in (-1, 0, 1) for sign in (1, -1)]
        return np.array([x for x in near if info.min <= x <= info.max], char)
    ties = [1 + odd * 2.0**-bits for bits in (11, 24) for odd in (1, 3)]
    ties += [
        65520,
        2.0**-25,
        3 * 2.0**-25,
        2.0**-150,
        *(2.0**bits for bits in (7, 8, 15, 16, 31, 32, 52, 63, 64)),
    ]
    x = np.array(ties).astype(char.lower())
    x = np.concatenate([x, np.nextafter(x, 0), np.nextafter(x, np.inf)])
    return np.append(x, -x).astype(char)


def convertible(source, target):
    """A float outside an integer's range has no defined result."""
    x = awkward_operands(source, 20)[1][-80:]
    x = x if source == "?" else np.append(x, around_ties(source))
    if target in INTEGERS and source in "efdFD":
        info = np.iinfo(target)
        return x[[info.min - 1 < value < info.max + 1 for value in x.real.tolist()]]
    return x


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("source", DTYPES)
def test_every_target(source):
    for target in DTYPES.replace(source, ""):

        def cast(x, target=target):
            return x.astype(target)

        x, fast = plain(convertible, source, target), compiled(cast)
        assert_numpys_bits(cast, x)
        assert_same_bits(np.array([fast(item) for item in x]), plain(cast, x), target)
        assert_same_bits(fast(x[-3:]), plain(cast, x[-3:]), target)


@pytest.mark.parametrize("source", DTYPES[:-2])
def test_all_targets_in_one_loop(source):
    x = np.random.default_rng(0).uniform(0, 127, 77).astype(source)
    assert_numpys_bits(lambda x: [x.astype(target) for target in DTYPES], x)


@pytest.mark.parametrize("middle", INTEGERS)
def test_a_narrowed_integer_forgets_its_old_range(middle):
    def chains(x):
        y = x.astype(middle)
        wide, counted = y.astype("l"), (np.arange(len(x)) * 77 - 300).astype(middle).astype("l")
        return (
            wide * wide,
            wide.astype("d"),
            wide >> 3,
            wide < 0,
            (y + y).astype("L") // 3,
            counted < 0,
            counted * x,
        )

    assert_numpys_bits(chains, awkward_operands("l", 20)[1][-70:])


def test_any_nonzero_byte_is_true():
    flags = np.resize(np.array([0, 1, 2, 0, 128, 255, 0], np.uint8), 70)

    def uses(flags):
        return np.where(flags, 1.5, 2), flags.astype("f"), flags.astype("l"), ~flags, flags.sum()

    assert_same_bits(compiled(uses)(flags.view(bool)), uses(flags != 0))


@pytest.mark.parametrize("char", "fd")
def test_floats_outside_uint32_convert_as_numpys_vectors_do(char):
    x = np.repeat([np.nan, -3e9, 5e9, 4e9, -5], 64).astype(char)
    expected = np.repeat([2**31, 2**31, 0, 4_000_000_000, 2**32 - 5], 64).astype(np.uint32)
    assert_same_bits(compiled(lambda x: x.astype(np.uint32))(x), expected)
