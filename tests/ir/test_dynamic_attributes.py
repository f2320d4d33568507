"""Sizes, bounds and axes that the graph computes."""

import pickle

import numpy as np
import pytest

import nnvm
from nnvm import graph
from nnvm import symbol as sym
from nnvm.errors import ArgumentError, DTypeError, ShapeError

X = np.arange(24.0).reshape(2, 3, 4)


def inferred(y):
    """The shape, on which the three ways to ask agree."""
    refiner = nnvm.ShapeRefiner()
    refiner.add_graph(y)
    g = graph.create(y).apply("InferShape")
    assert g.attrs["shape"][g.index.entry_id(g.outputs[0])] == y.shape
    assert refiner.get_context(y.node).output_shapes == [y.shape]
    return str(y.shape)


def integers(shape=(), name="k"):
    return sym.Variable(name, shape, "int64")


def sizes_of(shape):
    return sym.shape(sym.Variable("source", shape))


def copies(y):
    g = graph.create(y)
    return [g, pickle.loads(pickle.dumps(g)), graph.load_json(g.json())]


# Each takes `sym` or `np`, an array of shape [batch,3,4] and its shape vector.
PROGRAMS = [
    ("[batch,12]", lambda xp, x, s: xp.reshape(x, (s[0], -1))),
    ("[batch,12]", lambda xp, x, s: np.reshape(x, np.stack([s[0], s[1] * s[2]]))),
    ("[4,3,batch]", lambda xp, x, s: x.reshape(s[::-1].astype("int32"))),
    ("[3*batch,4]", lambda xp, x, s: x.reshape(np.concatenate([np.array([-1]), s[2:]]))),
    ("[12*batch]", lambda xp, x, s: x.reshape(s.prod())),
    ("[batch+1,batch,3,4]", lambda xp, x, s: xp.broadcast_to(x, (s[0] + 1, s[0], 3, 4))),
    ("[2*batch,6,8]", lambda xp, x, s: xp.zeros(s * 2) + x.sum()),
    ("[3,4]", lambda xp, x, s: xp.ones(s[1:]) * x[0]),
    ("[batch]", lambda xp, x, s: xp.arange(s[0]) * x[:, 0, 0]),
    ("[2*batch]", lambda xp, x, s: xp.arange(1, s[0] * 4, 2) * x.sum()),
    ("[batch,2,1,2]", lambda xp, x, s: x[:, : s[1] - 1, None, s[2] // 2 :]),
    ("[batch,3,?]", lambda xp, x, s: x[..., : s[0]]),
    ("[batch,3]", lambda xp, x, s: xp.sum(x, axis=s[1] - 1)),
    ("[batch,3,4]", lambda xp, x, s: x / xp.size(x)),
]


@pytest.mark.parametrize(("shape", "program"), PROGRAMS)
def test_computed_sizes_are_inferred_run_saved_and_differentiated(shape, program):
    x = sym.Variable("x", ("batch", 3, 4), "float64")
    y = program(sym, x, sym.shape(x))
    assert inferred(y) == shape

    def with_numpy(array):
        return program(np, array, np.array(array.shape))

    # The programs are linear, so unit arrays give the gradient.
    units = np.eye(X.size).reshape(-1, *X.shape)
    slope = np.reshape([with_numpy(unit).sum() for unit in units], X.shape)
    for g in copies(sym.Group([y, sym.gradients(y, x)[0]])):
        assert str(g.symbol[0].shape) == shape
        value, gradient = nnvm.compile(g)(x=X)
        np.testing.assert_allclose(value, with_numpy(X), strict=True)
        np.testing.assert_allclose(gradient, slope)
    np.testing.assert_allclose(nnvm.compile(y)(x=X[:1]), with_numpy(X[:1]), strict=True)


@pytest.mark.parametrize("declared", [None, (2, 3, 4)])
def test_a_shape_may_be_an_input(declared):
    x = sym.Variable("x", declared, "float64")
    y = sym.reshape(x, integers((2,)))[0] ** 2
    assert inferred(y) == "[?]"
    for g in copies(sym.Group([y, sym.gradients(y, x)[0]])):
        model = nnvm.compile(g)
        for shape, count in [((4, 6), 6), ((-1, 8), 8), ((4, 6), 6)]:
            value, gradient = model(x=X, k=np.array(shape))
            np.testing.assert_array_equal(value, X.ravel()[:count] ** 2)
            np.testing.assert_array_equal(gradient, np.where(count > X, 2 * X, 0))
        with pytest.raises(ShapeError, match="cannot reshape"):
            model(x=X, k=np.array([5, 5]))


PARTIAL = (1, None, 3, None, 5)


@pytest.mark.parametrize(
    ("shape", "vector"),
    [
        ("[]", lambda: integers((0,))),
        ("[?,?,?]", lambda: integers((3,))),
        ("?", lambda: integers((None,))),
        ("[1,?,3,?,5]", lambda: sizes_of(PARTIAL)),
        ("?", lambda: sizes_of(None)),
        ("[10,20,?,40]", lambda: sym.stack(10, 20, integers(), 40)),
        ("[10,?]", lambda: sym.stack(np.int32(10), integers().astype("int32"))),
        ("[1,?,n,7]", lambda: sym.concatenate(sizes_of((1, None, "n")), np.array([7]))),
        ("?", lambda: sym.concatenate(sizes_of(None), np.array([7]))),
        ("[3,?,5]", lambda: sizes_of(PARTIAL)[2:5]),
        ("[5,?,3,?]", lambda: sizes_of(PARTIAL)[10:0:-1]),
        ("[1,?,3,?,5]", lambda: sizes_of(PARTIAL)[:]),
        ("[1,?,3,?,5]", lambda: sizes_of(PARTIAL)[...]),
        ("[3,?]", lambda: sizes_of(PARTIAL)[None][0, 2:4]),
        ("[?,?]", lambda: sizes_of(("n", 3)).astype("int8")),
        ("[?,?]", lambda: sizes_of(("n", 3)).astype("float32").astype("int64")),
    ],
)
def test_a_partly_known_vector_reads_as_a_shape(shape, vector):
    assert inferred(sym.zeros(vector())) == shape
    assert inferred(sym.reshape(sym.Variable("x"), vector())) == shape


def test_minus_one_is_unknown_until_the_total_is_known():
    assert inferred(sym.Variable("x").reshape(sym.stack(10, -1, integers()))) == "[10,?,?]"


def test_a_formula_that_may_come_to_minus_one_is_not_taken_for_a_size():
    y = sym.reshape(sym.ones(6), sizes_of(("n",)) - 1)
    assert nnvm.compile(y)(source=np.ones(0)).shape == (6,)
    assert inferred(y) == "[?]"


@pytest.mark.parametrize(
    "build", [sym.zeros, sym.Variable("x").reshape, lambda s: sym.broadcast_to(1.0, s)]
)
@pytest.mark.parametrize(
    ("error", "vector"),
    [
        (ShapeError, lambda: sym.stack(integers((2,)), integers((2,), "other"))),
        (ShapeError, lambda: sym.stack(integers(), -2)),
        (ShapeError, lambda: (integers((2,)), 3)),
        (ArgumentError, lambda: (integers(), None)),
        (DTypeError, lambda: sizes_of((2, 3)) / 1),
    ],
)
def test_what_is_no_shape_is_refused(build, error, vector):
    with pytest.raises(error):
        inferred(build(vector()))


def test_a_computed_axis_tells_as_much_as_its_value():
    x = sym.Variable("x", (3, 2), "float64")
    assert inferred(sym.sum(x, axis=integers())) == "[?]"
    assert inferred(sym.sum(x, axis=sym.constant(1))) == "[3]"
    assert inferred(sym.sum(x, axis=sym.constant(0))) == "[2]"
    assert inferred(sym.sum(x, axis=integers((2,)))) == "[]"
    assert inferred(sym.sum(x, axis=integers((None,)))) == "?"
    model = nnvm.compile(sym.sum(x, axis=integers()))
    assert [model(x=np.ones((3, 2)), k=axis).tolist() for axis in (0, -1)] == [[3, 3], [2, 2, 2]]


def test_an_axis_that_could_not_be_used_does_not_fail_the_others():
    y = sym.max(sym.Variable("x", (0, 2), "float64"), axis=integers())
    assert inferred(y) == "[0]"
    assert nnvm.compile(y)(x=np.ones((0, 2)), k=1).shape == (0,)


def test_a_computed_index_beside_a_computed_bound_drops_its_axis():
    x = sym.Variable("x", X.shape, "float64")
    y = x[: integers(), integers(name="row")]
    assert inferred(y) == "[?,4]"
    np.testing.assert_array_equal(nnvm.compile(y)(x=X, k=1, row=2), X[:1, 2], strict=True)
