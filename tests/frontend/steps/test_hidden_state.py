"""No write is lost in a library's object, a shared buffer, a cache or a global setting."""

import array
import collections
import decimal
import functools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.linalg import onenormest
from twins import X, check

import nnvm
from nnvm.errors import FallbackWarning


def assign_data(matrix, x):
    matrix.data = x * 2


def assign_item(matrix, x):
    matrix[0, 0] = x[0]


def scale(matrix, x):
    matrix *= x[0]


def set_diagonal(matrix, x):
    matrix.setdiag(x + matrix.diagonal())


@pytest.mark.parametrize("change", [assign_data, assign_item, scale, set_diagonal])
@pytest.mark.parametrize("is_captured", [False, True])
@pytest.mark.filterwarnings("ignore::nnvm.errors.FallbackWarning")
def test_traced_data_go_into_a_sparse_matrix(change, is_captured):
    def make():
        captured = sparse.csr_array(np.eye(8))

        def function(x):
            matrix = captured if is_captured else sparse.csr_array(np.eye(8))
            before = matrix @ x
            change(matrix, x)
            return before, matrix @ x, matrix.diagonal()

        return function, captured.toarray

    check(make, warns="runs in Python")


def test_a_sparse_matrix_is_multiplied_item_by_item():
    matrix = sparse.coo_array(np.eye(8))
    check(lambda: lambda x: matrix.multiply(x) @ x)


def test_a_step_shuffles_a_deque():
    def function(x):
        items = collections.deque(range(5))
        np.random.default_rng(0).shuffle(items)
        return x * items[0], list(items)

    check(lambda: function, warns="may change a deque")


def test_an_array_shares_a_buffer():
    def function(x):
        buffer = array.array("d", [0] * 8)
        np.asarray(buffer)[:] = x
        return buffer[0]

    check(lambda: function, warns="that of another object")


def test_scipy_draws_from_the_global_generator_without_saying_so():
    matrix = np.random.default_rng(0).normal(size=(30, 30))

    def make():
        np.random.seed(0)
        return lambda x: x * onenormest(matrix), np.random.rand

    check(make, warns="global generator")


def test_a_cache_keeps_its_draws_and_its_arrays():
    def make():
        generator = np.random.default_rng(0)

        @functools.cache
        def weights(size):
            return generator.normal(size=size)

        def function(x):
            weights(8)[0] += 1
            return weights(8) * x

        return function, lambda: generator

    check(make, strict=True)


def test_a_cached_effect_after_another_runs_once():
    def make():
        generator = np.random.default_rng(0)

        @functools.cache
        def weights(size):
            return generator.normal(size=size)

        def function(x):
            print("called")
            return weights(8) * x

        return function

    check(make, warns="depends on its cache")


def test_decimals_follow_their_context():
    def make():
        decimal.getcontext().prec = 28

        def function(x):
            decimal.getcontext().prec -= 3
            return str(decimal.Decimal(1) / 3)

        return function

    with decimal.localcontext():
        check(make, warns="runs in Python")


def test_an_object_is_finalised_on_each_call():
    class Noisy:
        def __del__(self):
            print("gone")

    check(lambda: lambda x: x * bool(Noisy()), warns="`__del__`")


@pytest.mark.parametrize("kind", [list, lambda items: dict(enumerate(items))])
@pytest.mark.parametrize("writes_to_argument", [False, True])
def test_an_argument_is_a_captured_container_too(kind, writes_to_argument):
    captured = kind([1.0])

    def function(given):
        written, read = (given, captured) if writes_to_argument else (captured, given)
        written[0] += 1
        return read[0]

    compiled = nnvm.jit(function)
    compiled(kind([5.0]))
    expected = captured[0] + 1
    with pytest.warns(FallbackWarning, match="both gets and has captured"):
        assert compiled(captured) == expected == captured[0]


@pytest.mark.parametrize("wrap", [np.ma.array, functools.partial(pd.Series, copy=False)])
def test_a_later_call_gets_a_table_on_an_array_that_it_writes_to(wrap):
    @nnvm.jit
    def function(table, x):
        x *= 2
        return table.sum()

    x = np.ones(4)
    assert function(wrap(np.ones(4)), np.ones(4)) == 4
    with pytest.warns(FallbackWarning, match="can reach an array"):
        assert function(wrap(x), x) == 8


def move_to_end(items, x):
    first = next(iter(items))
    items[first] = items.pop(first)
    return x * next(iter(items.values()))


def test_a_key_that_comes_back_goes_to_the_end():
    def make():
        items = {"a": 1.0, "b": 2.0, "c": 3.0}
        return functools.partial(move_to_end, items), lambda: items

    check(make, strict=True)
    check(lambda: move_to_end, [({"a": 1.0, "b": 2.0}, X)] * 3, strict=True)
