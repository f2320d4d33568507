"""Symbols, groups and graphs run as functions of their variables."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nnvm
from nnvm import symbol as sym
from nnvm.errors import ArgumentError, DTypeError, ShapeError

X = np.arange(6.0).reshape(2, 3)
W = np.array([1.0, -2.0, 3.0])


@pytest.fixture
def affine():
    x = sym.Variable("x", shape=("batch", 3), dtype="float64")
    return x @ sym.Variable("weight", shape=(3,)) + sym.Variable("offset", shape=("batch",))


def test_named_dimension_takes_any_size(affine):
    model = nnvm.compile(affine)
    for batch in (2, 1, 0, 2):
        x = X[:batch]
        assert_array_equal(model(x=x, weight=W, offset=W[:batch]), x @ W + W[:batch])
    assert model.plan_count == 3


def test_undeclared_variables_follow_numpy():
    model = nnvm.compile(np.mean(sym.Variable("x") * sym.Variable("k"), axis=-1))
    for x, k in [(X, 2), (W.astype("float32"), 0.5), (np.arange(4), W[:1])]:
        assert_array_equal(model(x=x, k=k), np.mean(x * k, axis=-1), strict=True)


def test_group_gives_a_tuple_and_a_graph_an_array_for_one_output():
    x = sym.Variable("x")
    one, two = sym.Group([-x]), sym.Group([-x, x])
    for outputs, expected in [
        (one, (-W,)),
        (two, (-W, W)),
        (nnvm.graph.create(one), -W),
        (nnvm.graph.create(two), (-W, W)),
    ]:
        found = nnvm.compile(outputs)(x=W)
        assert type(found) is type(expected)
        assert_array_equal(found, expected)


def test_model_owns_a_copy_of_its_variables_and_a_call_may_override_them(affine):
    weight = W.copy()
    model = nnvm.compile(affine, variables={"weight": weight, "offset": np.ones(2)})
    weight[:] = 0
    assert_array_equal(model(x=X), X @ W + 1)
    assert_array_equal(model(x=X, weight=-W), 1 - X @ W)


def test_variables_of_one_name_are_one_input():
    assert_array_equal(nnvm.compile(sym.Variable("x") * sym.Variable("x"))(x=W), W * W)


def test_input_is_widened_to_its_declared_dtype():
    model = nnvm.compile(sym.Variable("x", dtype="float64") / 3)
    for x in (W.astype("float32"), np.arange(3), 2):
        assert_array_equal(model(x=x), np.float64(x) / 3, strict=True)


def test_mask_in_a_symbol():
    x = sym.Variable("x")
    model = nnvm.compile(x[x > 0] * 2)
    for value in (W, -W, W + 5, W):
        assert_array_equal(model(x=value), value[value > 0] * 2)


def test_model_can_be_differentiated(affine):
    model = nnvm.compile(affine, variables={"offset": np.ones(2)})
    gradient = nnvm.grad(lambda w: np.sum(model(x=X, weight=w) ** 2))
    assert_allclose(gradient(W), 2 * (X @ W + 1) @ X)


def test_model_pickles_with_its_variables(affine):
    model = nnvm.compile(affine, variables={"weight": W, "offset": np.ones(2)})
    assert_array_equal(pickle.loads(pickle.dumps(model))(x=X), X @ W + 1)


@pytest.mark.parametrize(
    ("change", "kind", "text"),
    [
        ({"x": X.T}, ShapeError, r"'x' is declared as \[batch,3\] and given \[3,2\]"),
        ({"x": W}, ShapeError, "'x' is declared"),
        ({"offset": W[:1]}, ShapeError, "batch is 2 in 'x'"),
        ({"x": X * 1j}, DTypeError, "'x' is declared as float64.*astype"),
        ({"x": np.ma.array(X)}, DTypeError, "filled"),
        ({"weight": [1.0, 2.0, 3.0]}, ArgumentError, r"np\.array"),
        ({"wieght": W}, ArgumentError, "did you mean 'weight'"),
    ],
)
def test_bad_input_is_refused(affine, change, kind, text):
    inputs = {"x": X, "weight": W, "offset": W[:2]}
    with pytest.raises(kind, match=text):
        nnvm.compile(affine)(**(inputs | change))


def test_missing_and_positional_inputs_are_refused(affine):
    model = nnvm.compile(affine, variables={"weight": W})
    with pytest.raises(ArgumentError, match=r"needs offset=\.\.\."):
        model(x=X)
    with pytest.raises(ArgumentError, match="by name"):
        model(X, W[:2])


def test_compile_refuses_unknown_variables_and_functions(affine):
    with pytest.raises(ArgumentError, match="no input 'bias'"):
        nnvm.compile(affine, variables={"bias": W})
    with pytest.raises(ArgumentError, match=r"nnvm\.jit"):
        nnvm.compile(np.sin)


def test_shape_error_quotes_the_line_that_composed_the_symbol():
    total = sym.Variable("a") + sym.Variable("b")
    with pytest.raises(ShapeError) as error:
        nnvm.compile(total)(a=W, b=W[:2])
    assert "total = sym.Variable" in error.value.location
