"""Random array programs give NumPy's bits, in any layout and on any number of threads.

Their values are small whole numbers, so that sums are exact in every order.
"""

import math
import random

import numpy as np
import pytest
from loop_checks import assert_same_bits, compiled, interpreted, plain
from sample_arrays import LAYOUTS
from thread_counts import threads

EXTENTS = [1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33, 64, 100, 129, 300, 1025, 2500, 20011]
DTYPES = "?bBhHiIlLffddddFDg"

# Each takes two arrays whose shapes broadcast. `axis` and `axes` are among those of `a`.
STEPS = [
    "a + b",
    "a * b",
    "a.real.astype('l') - b.real.astype('l')",
    "np.maximum(a.real, b.real)",
    "np.where(a.real > b.real, a, b)",
    "np.where(a == 1, b, 2)",
    "(a.real < 2) & (b != 0)",
    "(a.real > 1) ^ (b.real > 2)",
    "a.real.astype('i') // b.real.astype('h')",
    "a.real.astype('l') % 3",
    "a.real.astype('l').astype('B') >> 1",
    "(a.real.astype('l') % 5).astype('{dtype}')",
    "np.fmod(a.real, 3)",
    "np.rint(np.tan(np.minimum(abs(a.real.astype('d')), 1)))",
    "np.flip(a, {axis}) + b",
    "np.roll(a, 1, {axis})",
    "np.take(a, [0], {axis}) + b",
    "np.take(a, np.arange(a.shape[{axis}]) // 2, {axis})",
    "a + np.indices(a.shape, sparse=True)[{axis}] % 4",
    "a.sum({axes}, keepdims=True)",
    "a.sum({axes}, keepdims=True, dtype=a.dtype.type) + b",
    "(a * b).sum({axis}, keepdims=True)",
    "a.real.max({axes}, keepdims=True)",
    "a + a.real.min({axis}, keepdims=True)",
    "(a != 0).all({axes}, keepdims=True)",
    "(a == 3).any({axes}, keepdims=True) | (b == 1)",
    "np.where(a == 1, -1, 1).prod({axes}, keepdims=True)",
    "a.real.argmax({axis}, keepdims=True)",
    "np.cumsum(a, {axis})",
    "np.broadcast_to(a, np.broadcast_shapes(a.shape, b.shape)).sum({axes}, keepdims=True)",
]
ENDINGS = [
    *["{a}"] * 4,
    "{a}.sum({axes})",
    "{a}.real.min({axes})",
    "{a}.T.copy()",
    "{a}[..., ::2] + 1",
    "np.stack([{a}, {a} + {a}, {a} * {a}], -1)",
    "np.stack([{a}, {a} + {a}], {axis})",
    "np.concatenate([{a}, {a} * {a}], {axis})",
]


def random_argument(rng, shape):
    shape = [1 if rng.random() < 0.2 else extent for extent in shape]
    x = np.random.default_rng(rng.getrandbits(32)).integers(0, 5, shape).astype(rng.choice(DTYPES))
    x = x + 1j * np.flip(x) if x.dtype.kind == "c" else x
    if rng.random() < 0.2:
        order = rng.sample(range(x.ndim), x.ndim)
        x = x.transpose(order).copy().transpose(np.argsort(order))
    return rng.choice(list(LAYOUTS.values()))(x) if rng.random() < 0.4 else x


def is_exact(value):
    """Whether no sum of these items, or of their products with others, can round."""
    value = np.asarray(value)
    limit = 2**23 if value.dtype.char in "fF" else 2**50
    return value.dtype != np.float16 and np.abs(value.astype("D")).sum() < limit


def random_program(seed, most_points):
    """The source of a function, and its arguments."""
    rng = random.Random(seed)
    while math.prod(shape := rng.choices(EXTENTS, k=rng.randint(1, 4))) > most_points:
        pass
    arguments = [random_argument(rng, shape) for _ in range(rng.randint(1, 4))]
    values = {f"v{number}": x for number, x in enumerate(arguments)}
    lines = [f"def program({', '.join(values)}):"]

    def fill(template, **names):
        axes = tuple(rng.sample(range(len(shape)), rng.randint(1, len(shape))))
        return template.format(axis=axes[0], axes=axes, dtype=rng.choice(DTYPES), **names)

    for _ in range(rng.randint(1, 12)):
        step, (a, b) = fill(rng.choice(STEPS)), rng.choices(list(values)[-5:], k=2)
        value = plain(eval, step, {"np": np, "a": values[a], "b": values[b]})
        if is_exact(value):
            lines.append(f"    a, b = {a}, {b}; v{len(values)} = {step}")
            values[f"v{len(values)}"] = value
    names = [list(values)[-1], *rng.choices(list(values), k=rng.randint(0, 3))]
    endings = [fill(rng.choice(ENDINGS), a=name) for name in names]
    return "\n".join([*lines, f"    return [{', '.join(endings)}]"]), arguments


def without_signed_zeros(results):
    return [x + 0 if x.dtype.kind in "fc" else x for x in results]


def check_program(seed, most_points):
    source, arguments = random_program(seed, most_points)
    scope = {"np": np}
    exec(source, scope)
    function = scope["program"]
    context = f"\n{source}\n{[(x.dtype.str, x.shape, x.strides) for x in arguments]}"
    expected = without_signed_zeros(plain(function, *arguments))
    for count, make in ((1, compiled), (3, compiled), (2, interpreted)):
        with threads(count):
            actual = make(function)(*arguments)
        assert_same_bits(without_signed_zeros(actual), expected, make.__name__ + context)


@pytest.mark.parametrize("seed", range(150))
def test_small_programs(seed):
    check_program(seed, 5000)


@pytest.mark.parametrize("seed", range(1000, 1030))
def test_programs_that_threads_share(seed):
    check_program(seed, 400_000)
