"""Awkward operands for compiled loops, and comparisons of their bits."""

import ctypes
import mmap
import os
import threading
from unittest import mock

import numpy as np
from comparison import as_tuple

import nnvm

INTEGERS = "bBhHiIlL"
# Every tail of every loop, but for those of the widest rounds of bytes.
LENGTHS = [*range(1, 71), 127, 128, 129, 200, 255, 257, 1031]


def compiled(function):
    """With plans of its own, which the settings at its first call decide."""
    return nnvm.jit(lambda *arguments: function(*arguments))


def interpreted(function):
    fast = compiled(function)

    def call(*arguments):
        # Threads share the environment, so the others may only run plans that exist.
        if threading.current_thread() is not threading.main_thread():
            return fast(*arguments)
        with mock.patch.dict(os.environ, NNVM_CODEGEN="0"):
            return fast(*arguments)

    return call


def plain(function, *arguments):
    with np.errstate(all="ignore"):
        return function(*arguments)


def assert_numpys_bits(function, *arguments):
    """From both the back end and the interpreter."""
    __tracebackhide__ = True
    expected = plain(function, *arguments)
    context = [f"{x.dtype}{x.shape}{x.strides}" for x in arguments]
    assert_same_bits(compiled(function)(*arguments), expected, f"compiled for {context}")
    assert_same_bits(interpreted(function)(*arguments), expected, f"interpreted for {context}")


def assert_same_bits(actual, expected, context=""):
    """Equal values and equal signs of zero. Any NaN matches any other."""
    __tracebackhide__ = True
    for number, pair in enumerate(zip(as_tuple(actual), as_tuple(expected), strict=True)):
        ours, theirs = map(np.asarray, pair)
        theirs = theirs.astype(theirs.dtype.newbyteorder("="))
        ours = ours.astype(ours.dtype.newbyteorder("="))
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), (number, context)
        if ours.tobytes() != theirs.tobytes():
            wrong = _differ(ours.real, theirs.real) | _differ(ours.imag, theirs.imag)
            assert not wrong.any(), (
                f"result {number} has {ours[wrong][:4]}, not {theirs[wrong][:4]}, "
                f"at {np.argwhere(wrong)[:4].tolist()} {context}"
            )


def _differ(ours, theirs):
    if ours.dtype.kind != "f":
        return ours != theirs
    with np.errstate(invalid="ignore"):
        are_equal = (ours == theirs) & (np.signbit(ours) == np.signbit(theirs))
        return ~(are_equal | (np.isnan(ours) & np.isnan(theirs)))


def random_bits(rng, char, n):
    """Items with uniformly random bytes: for floats, every magnitude and a few NaNs."""
    if char == "?":
        return rng.random(n) < 0.5
    if char in "gG":
        return (rng.normal(size=n) * (1 + 2j if char == "G" else 1)).astype(char) / 3
    return rng.integers(0, 256, n * np.dtype(char).itemsize, np.uint8).view(char)


def special_values(char):
    if char == "?":
        return np.array([False, True])
    if char in INTEGERS:
        info = np.iinfo(char)
        small = [0, 1, 2, 3, 7, -1, -2, -7, info.bits - 1, info.bits, 64, 65, 256]
        large = [info.min, info.min + 1, info.max, info.max // 2 + 1, info.max // 7]
        return np.array([x for x in small + large if info.min <= x <= info.max], char)
    if char in "FD":
        parts = [0.0, -0.0, 1.5, -3, np.inf, np.nan]
        return np.array([complex(real, imag) for real in parts for imag in parts], char)
    info = np.finfo(char)
    magnitudes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 2.5, 3, info.max, np.inf]
    return np.array([*magnitudes, *(-value for value in magnitudes), np.nan], char)


def all_pairs(values):
    return [np.repeat(values, values.size), np.tile(values, values.size)]


def awkward_operands(char, count=100):
    """Two arrays: all pairs of special values, then random bits, then ordinary numbers."""
    rng, operands = np.random.default_rng(1), []
    for special in all_pairs(special_values(char)):
        ordinary = rng.uniform(0 if char in "BHIL" else -100, 100, count)
        ordinary = ordinary + 1j * ordinary[::-1] if char in "FD" else ordinary
        operands.append(
            np.concatenate([special, random_bits(rng, char, count), ordinary.astype(char)])
        )
    return operands


def between_guard_pages(size):
    """At least `size` bytes. Touching the byte before or after them ends the process."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, (-(-size // page) + 2) * page), np.uint8)
    protect = ctypes.CDLL(None).mprotect
    for guard in (memory[:page], memory[-page:]):
        assert protect(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(page), 0) == 0
    return memory[page:-page]
