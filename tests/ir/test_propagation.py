"""Values that constants and shapes decide before a graph runs."""

import numpy as np
import pytest

import nnvm
from nnvm import symbol as sym
from nnvm.errors import ShapeError
from nnvm.ir import propagation
from nnvm.ir.environment import Environment

calls = []


def record(x):
    calls.append(x.size)
    return x


def shape_from_both(first, second, context):
    rows = context.value(0)
    columns = None if rows is None else context.value(1)
    return None if columns is None else (int(rows), int(columns)), "float64"


recorded = nnvm.register_op("test_propagation_recorded", record, shape_rule="elementwise")
impure = nnvm.register_op("test_propagation_impure", record, shape_rule="elementwise", pure=False)
failing = nnvm.register_op("test_propagation_failing", lambda x: 1 // 0, shape_rule="elementwise")
from_both = nnvm.register_op(
    "test_propagation_from_both", lambda a, b: np.zeros((a, b)), shape_rule=shape_from_both
)
small_and_large = nnvm.register_op(
    "test_propagation_small_and_large",
    lambda x: (x + 1, np.full(1000, x)),
    shape_rule=lambda x: [((), x.dtype), ((1000,), x.dtype)],
    num_outputs=2,
)


@pytest.fixture(autouse=True)
def forget_calls():
    calls.clear()


def context_of(symbol, refiner=None):
    refiner = refiner or nnvm.ShapeRefiner()
    refiner.add_graph(symbol)
    return refiner.get_context(symbol.node)


def value_of(symbol, refiner=None):
    value = context_of(sym.copy(symbol), refiner).input_values[0]
    return None if value is None else value.tolist()


def test_a_rule_may_ask_for_one_value_after_another():
    two = sym.constant(np.int64(2))
    assert context_of(from_both(two + 1, two * 2)).output_shapes == [(3, 4)]
    assert context_of(from_both(sym.Variable("n", (), "int64"), two)).output_shapes == [None]


@pytest.mark.parametrize("shape", [(3, 2), (4, 5, 6), (2, 4, 2**40)])
def test_measures_of_a_known_shape_are_values(shape):
    x = sym.copy(sym.Variable("x", shape, "float32"))
    assert value_of(sym.shape(x)) == list(shape)
    assert value_of(sym.shape(x)[1]) == shape[1]
    assert value_of(sym.copy(sym.size(x))) == np.prod(shape)
    assert value_of(sym.copy(sym.ndim(x))) == len(shape)


def test_measures_of_a_constant_and_of_a_partial_shape():
    measures = (sym.shape, sym.size, sym.ndim)
    assert [value_of(f(sym.constant(np.ones((3, 2))))) for f in measures] == [[3, 2], 6, 2]
    assert [value_of(f(sym.Variable("x", ("n", 2)))) for f in measures] == [None, None, 2]


def test_a_size_that_overflows_int32_wraps_as_in_a_run():
    size = 2**31 + 5
    with pytest.raises(ShapeError, match="negative"):
        context_of(sym.zeros(sym.shape(sym.Variable("x", (size,))).astype("int32")))
    partly = sym.shape(sym.Variable("x", ("n", 2**32 + 5))).astype("int32")
    assert sym.zeros(partly).shape == ("n", None)


def test_a_range_is_evaluated():
    assert value_of(sym.arange(1, 11, 3)) == [1, 4, 7, 10]


def test_variables_and_impure_operators_have_no_value():
    assert value_of(sym.Variable("x", (), "int64") + 1) is None
    assert value_of(impure(sym.constant(np.int64(2)))) is None
    assert calls == []


def test_an_operator_that_fails_has_no_value():
    assert value_of(failing(sym.constant(np.int64(2)))) is None


def test_a_node_is_evaluated_on_demand_and_once_however_it_is_reached():
    shared = recorded(sym.constant(np.int64(3)))
    y = (shared + shared) * (shared - 1)
    refiner = nnvm.ShapeRefiner()
    refiner.add_graph(y)
    assert calls == []
    assert value_of(y, refiner) == 12
    assert value_of(shared + 1, refiner) == 4
    assert calls == [1]


def test_large_values_are_used_but_not_kept():
    total = recorded(sym.arange(1000))
    refiner = nnvm.ShapeRefiner()
    assert [value_of(total[n], refiner) for n in (5, 7)] == [5, 7]
    assert calls == [1000, 1000]


def test_outputs_of_one_node_may_be_small_and_large():
    small, large = small_and_large(sym.constant(np.int64(2)))
    refiner = nnvm.ShapeRefiner()
    assert [value_of(y, refiner) for y in (small, large.sum(), small)] == [3, 2000, 3]


def test_huge_values_are_not_computed():
    assert value_of(sym.ones((2**40,)).sum()) is None


def test_a_long_chain_is_evaluated_with_a_bounded_cache():
    y = sym.constant(np.int64(0))
    for _ in range(propagation.MOST_CACHED):
        y = y + 1
    finder = Environment().values
    assert finder.find(y.node) == propagation.MOST_CACHED
    assert len(finder.cache) == propagation.MOST_CACHED


def test_a_value_cannot_be_changed_in_the_cache():
    value = context_of(sym.copy(sym.arange(3) + 1)).input_values[0]
    with pytest.raises(ValueError, match="read-only"):
        value[0] = 7


def test_disabling_propagation_keeps_constants_and_moved_sizes():
    sizes = sym.shape(sym.Variable("x", ("n", 3)))
    y = sym.zeros((sym.constant(np.int64(2)), sizes[0], sizes[1], sizes[1] * 2))
    refiner = nnvm.ShapeRefiner()
    assert context_of(y, refiner).output_shapes == [(2, "n", 3, 6)]
    refiner.disable_constant_propagation = True
    assert context_of(y, refiner).output_shapes == [(2, "n", 3, None)]
