"""Eager arrays as arrays: memory, operators, writes and `invoke`."""

import copy
import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nnvm
from nnvm import autograd
from nnvm import ndarray as nd
from nnvm import symbol as sym
from nnvm.errors import ArgumentError, DTypeError, NaNError, RangeError, ShapeError, TraceError

M = np.arange(6.0).reshape(2, 3)


def same(found, expected):
    assert type(found) is nd.NDArray
    assert_array_equal(np.asarray(found), np.asarray(expected), strict=True)


def test_memory_is_shared_with_numpy_and_array_copies():
    memory = M.copy()
    shared, own = nd.asarray(memory), nd.array(memory)
    for view in (np.asarray(shared), np.from_dlpack(shared), nd.from_dlpack(memory), shared.T):
        view += 1
    same(shared, M + 4)
    assert_array_equal(memory, M + 4)
    same(own, M)


@pytest.mark.parametrize("dtype", ["f", "d", "b", "D", ">f8"])
def test_operators_promote_as_numpy_does_on_every_call(dtype):
    x = M.astype(dtype)
    functions = [
        *(lambda a, k=k: a * k for k in (2, 2.5, np.float64(2), np.array(2.0), M, 1j, True)),
        *(lambda a: 3 - a, lambda a: M / (a + 1), lambda a: a + [1, 2, 3], lambda a: a**2),  # noqa: RUF005
        *(lambda a: a > 2, lambda a: a @ a.T, lambda a: -a[:, ::-2], lambda a: a[0, 1] - a),
        *(lambda a: a.sum(), lambda a: a.astype("F"), lambda a: a[a.real > 1], np.copy),
    ]
    for function in functions * 2:
        found, expected = function(nd.asarray(x)), function(x)
        assert type(found) is nd.NDArray and found.dtype.char == expected.dtype.char
        assert_array_equal(found, expected)


def test_any_number_of_shapes_gives_no_warning():
    for size in range(300):
        same(-nd.asarray(np.ones(size)), -np.ones(size))


def test_large_arrays():
    x = np.random.default_rng(0).random((700, 700))
    assert_allclose(np.exp(nd.asarray(x)) + nd.asarray(x).T, np.exp(x) + x.T, rtol=1e-15)


def test_functions_without_a_graph_go_to_numpy():
    a = nd.array(M)
    assert np.allclose(a, M) and np.shape(a) == (2, 3)
    same(np.linalg.eigvals(a[:, :2]), np.linalg.eigvals(M[:, :2]))
    np.split(a, 2)[1][...] = 0
    same(a, M * [[1], [0]])


@pytest.mark.parametrize(
    "write",
    [
        lambda a: a[0].__setitem__(1, 9),
        lambda a: a.__setitem__(a > 2, -1),
        lambda a: a.__setitem__((slice(None), [0, 2]), a[:, :2]),
        lambda a: a.__iadd__(a[::-1]),
        lambda a: a.reshape(6).__imul__(2),
        lambda a: a.__ipow__(2),
        lambda a: np.negative(a, out=a, where=M > 2),
        lambda a: np.sum(a, axis=0, out=a[1]),
        lambda a: np.add.at(a, ([0, 0], [1, 1]), 1.0),
        lambda a: np.fill_diagonal(a, 7),
        lambda a: a[:, ::-1].sort(),
    ],
)
def test_writes_follow_numpy(write):
    a, expected = nd.array(M), M.copy()
    write(a)
    write(expected)
    same(a, expected)


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (lambda a: a.__iadd__(0.5), DTypeError),
        (lambda a: a.__iadd__(2**70), RangeError),
        (lambda a: a.__iadd__(np.ones(2, int)), ShapeError),
        (lambda a: a.__setitem__([0, 5], 7), IndexError),
        (lambda a: a.__setitem__(slice(None), [7, 7, 2**70]), RangeError),
        (lambda a: a.__setitem__(..., np.ma.array([7, 7, 7])), DTypeError),
        (lambda a: np.broadcast_to(a, (2, 3)).fill(7), ValueError),
        (lambda a: nd.invoke("exp", a, out=a), DTypeError),
        (lambda a: nd.invoke("sum", a, out=a), ShapeError),
        (lambda a: nd.invoke("divmod", a, 2, out=[a, nd.zeros(3)]), DTypeError),
        (lambda a: nnvm.jit(lambda x: x.fill(7))(a), TraceError),
    ],
)
def test_refused_write_changes_nothing(write, kind):
    a = nd.array([1, 2, 3])
    with pytest.raises(kind) as error:
        write(a)
    assert isinstance(error.value, nnvm.NNVMError)
    same(a, [1, 2, 3])


def test_python_values_and_copies():
    a = nd.array(M)
    assert (float(a[1, 1]), a[0].tolist(), len(a), a.size, bool(a[0, 0])) == (4, [0, 1, 2], 2, 6, 0)
    assert repr(a[0]) == "NDArray([0., 1., 2.], dtype=float64)"
    for twin in (copy.copy(a), copy.deepcopy(a), pickle.loads(pickle.dumps(a)), nd.array(list(a))):
        twin += 1
        same(twin, a + 1)
    with pytest.raises(ShapeError, match="not one number"):
        bool(a)
    for bad in (["a"], np.ma.array(M), [None]):
        with pytest.raises(DTypeError):
            nd.array(bad)


def test_invoke_gives_one_array_or_a_list_or_out():
    a = nd.array(M)
    same(nd.invoke("sum", a, axis=0), M.sum(0))
    same(nd.dense(a, weight=M, units=2, use_bias=False), M @ M.T)
    same(nd.concatenate(a, a, axis=1), np.hstack([M, M]))
    same(nd.zeros((2,), "int8"), np.zeros(2, "int8"))
    out = [nd.zeros((2, 3)), nd.zeros((2, 3))]
    assert nd.invoke("divmod", a, 4, out=out) is out
    assert_array_equal(out, np.divmod(M, 4))
    assert_array_equal(nd.divmod(a, 4), np.divmod(M, 4))
    nd.assign(a, 2)
    same(a, np.full((2, 3), 2.0))


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda a: nd.invoke("add", a), "needs the argument"),
        (lambda a: nd.invoke("exp", a, axis=0), "no argument 'axis'"),
        (lambda a: nd.invoke("dropout", a, out=[a] * 3), "fills 1 or 2"),
        (lambda a: nd.invoke(np.exp, a), "by its name"),
        (lambda a: sym.Variable("x") + a, "np.asarray"),
    ],
)
def test_bad_call_is_refused(call, text):
    with pytest.raises(ArgumentError, match=text):
        call(nd.array(M))


def test_dropout_follows_the_training_mode_and_hides_its_mask():
    a, out = nd.ones(4000), [nd.zeros(4000), nd.zeros(4000, bool)]
    same(nd.dropout(a, rate=0.75), a)
    with autograd.train_mode():
        nd.seed(1)
        nd.dropout(a, rate=0.75, out=out)
        other = nd.dropout(a, rate=0.75)
        nd.seed(1)
        same(nd.dropout(a, rate=0.75), out[0])
        same(nd.dropout(a, train=False), a)
        same(nnvm.compile(sym.dropout(sym.Variable("x")))(x=a), a)
    nd.seed(None)
    same(out[0], 4.0 * out[1])
    assert 900 < out[1].sum() < 1100 and np.any(other != out[0])


def test_dropout_with_a_seed_uses_the_philox_numbers_of_numpy():
    kept = np.random.Generator(np.random.Philox(counter=2**61, key=5)).random((2, 3)) >= 0.5
    model = nnvm.compile(sym.dropout(sym.Variable("x"), train=True, name="d"))
    assert_array_equal(model(x=M, d_seed=5), 2 * M * kept)
    same(nd.dropout(M, seed=5, train=True), 2 * M * kept)


def test_dropout_in_a_compiled_function_trains_only_with_a_seed():
    with autograd.train_mode():
        same(nnvm.jit(lambda x: sym.dropout(x))(nd.array(M)), M)
    training = nnvm.jit(lambda x, seed: sym.dropout(x, seed, train=True))
    same(nd.dropout(M, seed=5, train=True), training(M, 5))
    with pytest.raises(ArgumentError, match="seed"):
        nnvm.jit(lambda x: sym.dropout(x, train=True), strict=True)(M)


def test_compiled_functions_give_eager_arrays():
    function = nnvm.jit(lambda p, k: {"y": p["x"] * k, "total": p["x"].sum(), "k": k})
    for k in (2, 3):
        found = function({"x": nd.array(M)}, k=k)
        same(found["y"], k * M)
        same(found["total"], 15.0)
        assert found["k"] == k
    same(nnvm.grad(lambda x: np.sum(x * x))(nd.array(M)), 2 * M)
    same(nnvm.random.uniform(nd.array(3), 2), nnvm.random.uniform(3, 2))


@pytest.mark.parametrize("use", [lambda x, a: x * a, lambda x, a: x * float(a), lambda x, a: -a])
def test_compiled_function_cannot_capture_an_eager_array(use):
    a = nd.array(2.0)
    use(M, a)
    with pytest.raises(TraceError, match="as an argument"):
        nnvm.jit(lambda x: use(x, a), strict=True)(M)


def test_model_takes_a_copy_of_an_eager_weight():
    weight = nd.array(M)
    model = nnvm.compile(-sym.Variable("w"), {"w": weight})
    weight += 1
    assert_array_equal(model(), -M)


def test_wrapper_of_a_compiled_function_has_plans_of_its_own():
    inner = nnvm.jit(np.negative)
    same(inner(nd.array(M)), -M)
    outer = nnvm.jit(functools.wraps(inner)(lambda x: inner(x) + 1))
    same(outer(nd.array(M)), 1 - M)


def test_debug_nans_covers_eager_operations():
    a = nd.array([-1.0])
    np.sqrt(a)
    with nnvm.debug_nans(), pytest.raises(NaNError):
        np.sqrt(a)
