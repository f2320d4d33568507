"""A model's weights and state, and the four flags."""

import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nnvm
from nnvm import symbol as sym
from nnvm.errors import ArgumentError, InvalidValueError, ShapeError, TraceError
from nnvm.variables import Variable, VariableSpace

X = np.array([1.0, -2.0, 3.0])


def scaling(**flags):
    weight = Variable(X.copy(), **flags)
    return nnvm.compile(sym.Variable("x") * sym.Variable("w"), {"w": weight})


def counter(space):
    total = sym.Variable("total")
    return nnvm.compile(sym.assign(total, total + sym.Variable("x")), space)


@pytest.mark.parametrize("wrap", [lambda model: model, lambda m: nnvm.jit(lambda x: m(x=x))])
@pytest.mark.parametrize("replace", [False, True])
def test_training_loop_sees_each_weight_and_plans_twice(wrap, replace):
    model = scaling()
    call = wrap(model)
    for step in range(1, 6):
        assert_array_equal(call(x=X), X * X * step)
        model.variables["w"] = Variable(X * (step + 1)) if replace else X * (step + 1)
    assert call.plan_count == 2
    model.variables["w"].array = np.ones((2, 1), "float32")
    assert_array_equal(call(x=X), [X, X])
    del model.variables["w"]
    with pytest.raises(ArgumentError, match="needs w="):
        call(x=X)


@pytest.mark.parametrize("wrap", [lambda model: model, lambda m: nnvm.jit(lambda x: m(x=x))])
def test_plans_share_a_large_weight_and_let_go_of_an_old_one(wrap):
    weight = np.random.default_rng(0).random((512, 1024))
    model = nnvm.compile(sym.Variable("w") @ sym.Variable("x"), {"w": weight})
    call, old = wrap(model), weakref.ref(model.variables["w"].storage)
    tracemalloc.start()
    found = call(x=np.ones(1024))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weight.nbytes / 2
    assert_allclose(found, weight.sum(1))
    model.variables["w"].array = -weight
    assert_allclose(call(x=np.ones(1024)), -found)
    gc.collect()
    assert old() is None


@pytest.mark.parametrize("order", "CF")
def test_large_weight_is_read_inside_a_loop(order):
    weight = np.asarray(np.random.default_rng(0).random((64, 64)) / 32, order=order)
    model = nnvm.compile(sym.Variable("w") @ sym.Variable("x"), {"w": weight})
    found, _ = nnvm.scan(lambda x, _: (model(x=x), None), np.ones(64), length=3)
    assert_allclose(found, weight @ weight @ weight.sum(1))


def test_only_owned_weights_are_constants():
    def constants(model):
        graph = nnvm.jit(lambda x: model(x=x)).graph(X)
        values = [node.attrs["value"].value for node in graph.index.nodes if "value" in node.attrs]
        return [np.shares_memory(value, model.variables["w"].storage) for value in values]

    assert constants(scaling()) == [True]
    assert constants(scaling(external=True)) != [True]


def test_external_weight_follows_its_memory():
    model = scaling(external=True)
    for step in range(3):
        model.variables["w"].array[:] = step
        assert_array_equal(model(x=X), X * step)
    assert model.plan_count == 1


def test_weights_given_by_name_can_be_differentiated():
    model = scaling()
    slope = nnvm.grad(lambda weights: np.sum(model(x=X, **weights) ** 2))
    assert_allclose(slope(model.variables.arrays())["w"], 2 * X**3)


def test_compiled_function_sees_changes_to_a_space_that_it_reads():
    space = VariableSpace({"a": X})
    total = nnvm.jit(lambda x: x + sum(space.arrays().values()))
    assert_array_equal(total(X), 2 * X)
    space["a"].array = 2 * X
    assert_array_equal(total(X), 3 * X)
    space["a"] = Variable(3 * X)
    assert_array_equal(total(X), 4 * X)
    space["b"] = X
    assert_array_equal(total(X), 5 * X)
    with pytest.raises(TraceError, match="cannot assign to variable 'a'"):
        nnvm.jit(lambda x: space.update(a=x), strict=True)(X)


def test_number_takes_the_declared_dtype():
    y = sym.Variable("x") * sym.Variable("k", dtype="float32")
    assert nnvm.compile(y, {"k": 0.5})(x=X.astype("float32")).dtype == "float32"


@pytest.mark.parametrize("external", [False, True])
def test_state_is_updated_and_seen_by_a_model_that_shares_it(external):
    memory = np.zeros(3)
    space = VariableSpace({"total": Variable(memory, external=external)})
    read, add = nnvm.compile(2 * sym.Variable("total"), space), counter(space)
    for step in range(3):
        assert_array_equal(read(), 2 * step * X)
        assert_array_equal(add(x=X), (step + 1) * X)
    assert add.plan_count == 1
    assert_array_equal(memory, 3 * X * external)
    space["total"] = Variable(X)
    assert_array_equal(read(), 2 * X)
    add(x=X)
    assert_array_equal(read(), 4 * X)


def test_calls_in_one_function_see_each_others_writes():
    add = counter({"total": np.zeros(3)})
    twice = nnvm.jit(lambda x: (add(x=x), add(x=x))[1])
    assert_array_equal(twice(X), 2 * X)
    assert_array_equal(twice(X), 4 * X)
    assert_array_equal(pickle.loads(pickle.dumps(add))(x=X), 5 * X)


def test_state_given_in_the_call_is_written_instead():
    add, mine = counter({"total": np.zeros(3)}), np.ones(3)
    add(x=X, total=mine)
    assert_array_equal(mine, 1 + X)
    assert_array_equal(add.variables["total"].array, 0)


def test_scalar_states_swap_and_a_failed_call_changes_nothing():
    a, b = sym.Variable("a"), sym.Variable("b")
    old_a, picked = a + 0, sym.Variable("x")[sym.Variable("i")]
    steps = sym.Group([sym.assign(a, b + 0), sym.assign(b, old_a + picked)])
    model = nnvm.compile(steps, {"a": 1.0, "b": 2.0})
    assert model(x=X, i=np.array(2)) == (2, 4)
    with pytest.raises(IndexError):
        model(x=X, i=np.array(3))
    assert model.variables.arrays() == {"a": 2, "b": 4}


def test_write_to_a_read_only_variable_is_refused():
    with pytest.raises(InvalidValueError, match="'total', which is read-only"):
        counter({"total": Variable(X, read_only=True)})
    add = counter({"total": X})
    add(x=X)
    add.variables["total"].read_only = True
    with pytest.raises(InvalidValueError, match="read-only"):
        add(x=X)
    assert_array_equal(add.variables["total"].array, 2 * X)


def test_placeholder_must_be_fed_with_its_shape():
    model = scaling(shape=(3,))
    model(x=X)
    model.variables["w"].placeholder = True
    with pytest.raises(ArgumentError, match="needs w="):
        model(x=X)
    with pytest.raises(ShapeError, match=r"'w' is declared as \[3\]"):
        model(x=X, w=X[:1])
    assert_array_equal(model(x=X, w=-X), -X * X)


def test_intermediate_is_kept_while_it_is_not_removable():
    y = np.sum(sym.exp(sym.Variable("x"), name="grown"))
    kept = Variable(removable=False)
    model = nnvm.compile(y, {"grown_output": kept})
    for x in (X, -X, X[:2]):
        assert_allclose(model(x=x), np.exp(x).sum())
        assert_allclose(kept.array, np.exp(x))
    assert model.plan_count == 2
    with pytest.raises(TraceError, match="cannot be kept"):
        nnvm.vmap(lambda x: model(x=x))(np.ones((2, 3)))
    kept.removable = True
    model(x=X)
    assert kept.array.shape == (2,)
    with pytest.raises(ArgumentError, match="did you mean 'grown_output'"):
        nnvm.compile(y, {"grown_ouput": Variable(removable=False)})


def test_intermediate_is_kept_in_external_memory():
    y, memory = np.sum(sym.negative(sym.Variable("x"), name="minus")), np.zeros(3)
    model = nnvm.compile(y, {"minus_output": Variable(memory, external=True, removable=False)})
    model(x=X)
    assert_array_equal(memory, -X)
    with pytest.raises(ShapeError, match="external memory"):
        model(x=X[:1])
