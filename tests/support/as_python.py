"""Compares a compiled function with CPython running the same one."""

import copy

import numpy as np

import nnvm


def assert_same(got, want, tolerance=0.0):
    assert type(got) is type(want), (got, want)
    if isinstance(want, tuple | list):
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(want, dict):
        assert_same(list(got.items()), list(want.items()), tolerance)
    elif isinstance(want, np.ndarray | np.generic | float | complex):
        got, want = np.asarray(got), np.asarray(want)
        if tolerance and want.dtype.kind in "fc":
            np.testing.assert_allclose(got, want, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)
            if want.dtype.kind == "f":
                assert ((np.signbit(got) == np.signbit(want)) | np.isnan(want)).all()
    else:
        assert got == want


def check(function, *calls, tolerance=0.0, strict=True):
    """Each call is a tuple of arguments. Results and the arguments afterwards must agree."""
    compiled = nnvm.jit(function, strict=strict)
    for arguments in calls:
        theirs = copy.deepcopy(arguments)
        with np.errstate(all="ignore"):
            expected = function(*theirs)
        for _ in ("traced", "replayed"):
            ours = copy.deepcopy(arguments)
            assert_same(compiled(*ours), expected, tolerance)
            assert_same(ours, theirs, tolerance)
    return compiled


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def integers(high, *shape, seed=0):
    return np.random.default_rng(seed).integers(0, high, shape)


def loop_notes(function, *arguments):
    """What `explain` says of each loop, by its line within the function."""
    first, notes = function.__code__.co_firstlineno, {}
    for line in nnvm.jit(function, strict=True).explain(*arguments).splitlines():
        if line.strip().startswith("loop at "):
            place, note = line.split(": ", 1)
            notes[int(place.rpartition(":")[2]) - first] = note
    return notes
