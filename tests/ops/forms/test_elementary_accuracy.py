"""The elementary functions keep their ULP bounds and C99's special values."""

import functools
import math
import os

import mpmath
import numpy as np
import pytest
from loop_checks import all_pairs, assert_same_bits, compiled, special_values
from scipy import special

ULP_BOUNDS = {"d": 2, "f": 3}
UNARY = [
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan"),
    *("arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "erf"),
]
BINARY = ["power", "arctan2", "hypot"]
# Raise this, and pass -s, to measure the worst errors.
SAMPLES = int(os.environ.get("NNVM_TEST_SAMPLES", 20_000))

every_function = pytest.mark.parametrize("name", UNARY + BINARY)
both_floats = pytest.mark.parametrize("char", "fd")


def apply(name, *inputs):
    return compiled(special.erf if name == "erf" else getattr(np, name))(*inputs)


def spread(rng, low, high):
    """Numbers of both signs, whose base-2 logarithms are uniform."""
    return rng.choice([-1, 1], SAMPLES) * np.exp2(rng.uniform(low, high, SAMPLES))


def unary_arguments(rng, name, info):
    lowest = info.minexp - info.nmant
    yield spread(rng, lowest, info.maxexp)
    yield spread(rng, -info.nmant - 4, 0)
    yield spread(rng, -7, 6)
    yield rng.uniform(-2, 2, SAMPLES)
    if name == "exp2":
        yield rng.uniform(lowest - 3, info.maxexp + 1, SAMPLES)
    elif name in ("arcsin", "arccos"):
        yield np.sign(spread(rng, 0, 1)) * (1 - abs(spread(rng, -info.nmant, 0)))
    elif name in ("exp", "expm1", "sinh", "cosh"):
        yield rng.uniform(lowest - 3, info.maxexp + 1, SAMPLES) * math.log(2)
    elif name.startswith("log"):
        yield (-1 if name == "log1p" else 1) + spread(rng, -info.nmant, 0)
        yield (0 if name == "log1p" else 1) + rng.uniform(-0.1, 0.1, SAMPLES)
    elif name in ("sin", "cos", "tan"):
        yield spread(rng, 0, 45)
        quarter_turns = np.rint(spread(rng, 0, info.nmant * 0.8)) * (np.pi / 2)
        yield quarter_turns
        yield quarter_turns + spread(rng, -info.nmant, 0)


def binary_arguments(rng, name, info):
    lowest = info.minexp - info.nmant
    anywhere = spread(rng, lowest, info.maxexp)
    yield anywhere, spread(rng, lowest, info.maxexp)
    yield spread(rng, -3, 3), spread(rng, -3, 3)
    if name != "power":
        yield anywhere, anywhere * spread(rng, -2, 2)
        return
    yield spread(rng, -3, 3), np.rint(spread(rng, -1, 7))
    yield -1 + spread(rng, -info.nmant, 4 - info.nmant), spread(rng, info.nmant - 2, info.nmant + 3)
    # Exponents that take each base anywhere in the range of results.
    for base in (abs(anywhere), 1 + spread(rng, -info.nmant, -1), rng.uniform(0.9, 1.1, SAMPLES)):
        yield base, rng.uniform(lowest - 3, info.maxexp + 1, SAMPLES) / np.log2(base)


def precise(name, inputs):
    """The function in a type that is wider than that of its inputs."""
    if name == "erf" and inputs[0].dtype == np.float32:
        return np.vectorize(math.erf)(inputs[0].astype("d"))
    if name == "erf":
        with mpmath.workprec(80):
            values = [mpmath.erf(x) for x in inputs[0].tolist()]
            return np.array([mpmath.nstr(value, 24) for value in values], np.longdouble)
    wide = "d" if inputs[0].dtype == np.float32 else "g"
    return getattr(np, name)(*(x.astype(wide) for x in inputs))


@functools.lru_cache(maxsize=1)
def accuracy_case(name, char):
    rng = np.random.default_rng(9)
    with np.errstate(all="ignore"):
        if name in UNARY:
            columns = [list(unary_arguments(rng, name, np.finfo(char)))]
        else:
            columns = zip(*binary_arguments(rng, name, np.finfo(char)), strict=True)
        inputs = [np.concatenate(column).astype(char) for column in columns]
        if (name, char) == ("erf", "d"):
            inputs = [inputs[0][::10].copy()]  # mpmath is slow
        return inputs, precise(name, inputs)


def ulp_errors(actual, exact):
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        nearest = exact.astype(actual.dtype)
        exponent = np.frexp(np.maximum(abs(exact), info.tiny))[1]
        errors = np.ldexp(abs(actual - exact), info.nmant + 1 - exponent)
    agree = (actual == nearest) | (np.isnan(actual) & np.isnan(nearest))
    return np.where(np.isfinite(nearest), errors, np.where(agree, 0, np.inf))


@both_floats
@every_function
def test_error_is_within_the_bound(char, name):
    if char == "d" and np.finfo("g").nmant < 63:
        pytest.skip("the reference needs a long double that is wider than double")
    inputs, exact = accuracy_case(name, char)
    errors = ulp_errors(apply(name, *inputs), exact)
    worst = errors.argmax()
    print(f"\n{name} {char}: {errors[worst]:.2f} ULP")
    assert errors[worst] <= ULP_BOUNDS[char], [x[worst] for x in inputs]


@both_floats
@every_function
def test_special_values(char, name):
    values = special_values(char)
    inputs = [values] if name in UNARY else all_pairs(values)
    with np.errstate(all="ignore"):
        exact = np.vectorize(math.erf)(values) if name == "erf" else precise(name, inputs)
        expected = exact.astype(char)
    actual = apply(name, *inputs)
    is_special = ~np.isfinite(expected) | np.isin(expected, [-1, 0, 1])
    assert_same_bits(actual[is_special], expected[is_special])
    assert ulp_errors(actual, exact).max() <= ULP_BOUNDS[char]


@both_floats
def test_bounded_functions_reach_one_and_never_pass_it(char):
    offsets = np.append(0, spread(np.random.default_rng(10), -30, -8))
    assert apply("sin", np.array([np.pi / 2], char)) == 1
    for name, x in [
        ("sin", np.pi / 2 + offsets),
        ("cos", np.pi + offsets),
        ("tanh", np.linspace(-25, 25, SAMPLES)),
        ("erf", np.linspace(-7, 7, SAMPLES)),
    ]:
        assert abs(apply(name, x.astype(char))).max() == 1


@both_floats
def test_powers_of_the_base_are_exact(char):
    twos = np.arange(
        np.finfo(char).minexp - np.finfo(char).nmant, np.finfo(char).maxexp, dtype=char
    )
    tens = np.arange(23 if char == "d" else 11, dtype=char)
    assert_same_bits(compiled(np.exp2)(twos), np.ldexp(np.ones_like(twos), twos.astype(int)))
    assert_same_bits(compiled(np.log2)(np.ldexp(np.ones_like(twos), twos.astype(int))), twos)
    assert_same_bits(compiled(np.log10)(np.array([10 ** int(k) for k in tens], char)), tens)


def test_the_logarithm_of_a_power_of_e_is_whole():
    exponents = np.arange(-700.0, 700.0)
    powers = np.array([float(mpmath.exp(k)) for k in exponents])
    assert_same_bits(apply("log", powers), exponents)


@both_floats
def test_powers_that_a_float_holds_are_exact(char):
    limit = 2 ** (np.finfo(char).nmant + 1)
    cases = [(b, e, b**e) for b in range(2, 15_000) for e in range(1, 53) if b**e < limit]
    bases, exponents, powers = (np.array(column, char) for column in zip(*cases, strict=True))
    assert_same_bits(apply("power", bases, exponents), powers)
    is_square = exponents == 2
    assert_same_bits(apply("power", powers[is_square], 1 / exponents[is_square]), bases[is_square])


@both_floats
def test_logaddexp_is_as_accurate_as_its_larger_term(char):
    rng = np.random.default_rng(11)
    x, y = (spread(rng, -10, 9).astype(char) for _ in range(2))
    exact = np.logaddexp(x.astype("g"), y.astype("g"))
    scale = np.maximum(abs(np.maximum(x, y)), abs(exact - np.maximum(x, y)))
    assert (abs(compiled(np.logaddexp)(x, y) - exact) <= 4 * np.finfo(char).eps * scale).all()
    x, y = all_pairs(np.array([np.inf, -np.inf, np.nan, 1000], char))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(np.logaddexp)(x, y), np.logaddexp(x, y), 1e-6)
