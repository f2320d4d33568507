"""A traced array acts as an array does, or raises an error with the user's line and a remedy."""

import pickle
from collections.abc import Iterable, Sized

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nnvm
from nnvm.errors import IndexingError, ShapeError, TraceError

X = np.array([1.0, -2.0, 3.0])


def test_type_checks_take_the_usual_branch():
    def f(x):
        kinds = [isinstance(x, kind) for kind in (np.ndarray, float, Iterable, Sized)]
        return kinds, np.isscalar(x), np.ndim(x), np.iterable(x)

    fast = nnvm.jit(f)
    for x in (X, np.array(1.0), np.float64(1), np.float32(1), 1.0, 1):
        assert fast(x) == f(x)


@pytest.mark.parametrize("name", ["__len__", "__iter__", "shape"])
def test_duck_typing_tells_numbers_from_arrays(name):
    def f(x):
        return hasattr(x, name), hasattr(x * 2, name), hasattr(np.sum(x), name)

    fast = nnvm.jit(f)
    for x in (X, np.array(1.0), np.float64(1), 1.0):
        assert fast(x) == f(x)


def test_traced_count_repeats_a_list_and_is_a_key():
    def f(x):
        count = (x > 0).sum()
        return [1, 2] * count, count * (3,), {1: "one", 2: "two"}[count]

    fast = nnvm.jit(f)
    for x in (X, -X):
        assert fast(x) == f(x)


def test_index_with_an_ellipsis_gives_an_array():
    def f(x):
        return np.isscalar(x[0]), np.isscalar(x[0, ...])

    assert nnvm.jit(f)(X) == f(X)


def test_update_in_place_is_seen_by_every_name_and_by_no_copy():
    def f(x):
        y = x.astype("float32")
        same, copy, first = y, y.copy(), y[0]
        y += x
        first += 1
        return same, copy, first

    for found, expected in zip(nnvm.jit(f)(X), f(X), strict=True):
        assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("f", "kind", "remedy"),
    [
        (lambda x: x + np.ones(4), ShapeError, "3.*4"),
        (lambda x: x[3], IndexingError, "3"),
        (lambda x: 1 if x > 0 else 0, ShapeError, r"np\.where"),
        (lambda x: np.array2string(x), TraceError, "array2string.*strict"),
        (lambda x: x.tobytes(), TraceError, "tobytes.*strict"),
        (lambda x: pickle.dumps(x), TraceError, "dumps.*strict"),
        (lambda x: print(x), TraceError, "print.*strict"),
    ],
)
def test_error_quotes_the_users_line(f, kind, remedy):
    with pytest.raises(kind, match=remedy) as error:
        nnvm.jit(f, strict=True)(X)
    text = str(error.value)
    assert f"{__file__}:{f.__code__.co_firstlineno}\n    (lambda x:" in text
    assert text.count(__file__) == 1


@pytest.mark.parametrize("risky", [np.array2string, pickle.dumps, lambda x: hasattr(x, "ctypes")])
def test_catching_a_refusal_does_not_select_the_fallback(risky):
    def f(x):
        try:
            return x if risky(x) else -x
        except TypeError:
            return -x

    with pytest.raises(TraceError):
        nnvm.jit(f, strict=True)(X)


def test_failed_trace_leaves_the_function_usable():
    @nnvm.jit
    def f(x):
        if x.sum() < 0:
            raise ValueError(f"negative total {x.sum():.1f}")
        return x * 2

    for _ in range(2):
        with pytest.raises(ValueError, match=r"negative total -2\.0"):
            f(-X)
        assert_array_equal(f(X), X * 2)


def test_tracer_that_escapes_is_refused():
    def f(x):
        raise LookupError(x)

    with pytest.raises(LookupError) as error:
        nnvm.jit(f, strict=True)(X)
    with pytest.raises(TraceError, match="after its function has returned"):
        error.value.args[0] + 1
