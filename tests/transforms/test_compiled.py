"""A compiled function can be a method, be pickled, be shared, and describe itself."""

import dataclasses
import gc
import inspect
import multiprocessing
import os
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nnvm
from nnvm.errors import ArgumentError, InvalidValueError

X = np.array([1.0, -2.0, 3.0])


def energy(x, k=2.0):
    """Of a spring."""
    return np.sum(k * x**2)


@nnvm.jit
def decorated(x):
    return np.sum(x**2)


class Spring:
    def __init__(self, k):
        self.k = k

    @nnvm.jit
    def force(self, x):
        return -self.k * x

    @nnvm.jit
    def work(self, x):
        return self.force(x) @ x


@dataclasses.dataclass
class SpringRecord:
    k: float

    @nnvm.jit
    def force(self, x):
        return -self.k * x


def test_looks_like_the_function():
    fast = nnvm.jit(energy)
    assert (fast.__name__, fast.__doc__) == ("energy", "Of a spring.")
    assert inspect.signature(fast) == inspect.signature(energy)


def test_only_a_callable_can_be_compiled():
    with pytest.raises(ArgumentError, match="a function is needed"):
        nnvm.jit(X)


@pytest.mark.parametrize("kind", [Spring, SpringRecord])
def test_method_follows_its_instance(kind):
    soft, stiff = kind(1.0), kind(5.0)
    for soft.k in (1.0, 2.0):
        assert_array_equal(soft.force(X), -soft.k * X)
        assert_array_equal(stiff.force(X), -5 * X)


def test_method_calls_another():
    spring = Spring(1.0)
    for spring.k in (1.0, 2.0):
        assert spring.work(X) == -spring.k * X @ X


@pytest.mark.parametrize(
    ("fast", "expected"),
    [
        (nnvm.jit(energy), energy(X)),
        (nnvm.jit(np.abs), np.abs(X)),
        (decorated, X @ X),
        (nnvm.grad(decorated), 2 * X),
        (nnvm.jit(nnvm.value_and_grad(energy, argnums=(0,))), (energy(X), (4 * X,))),
        (Spring(3.0).force, -3 * X),
    ],
)
def test_pickles_after_use(fast, expected):
    fast(X)
    np.testing.assert_equal(pickle.loads(pickle.dumps(fast))(X), expected)


def test_threads_share_a_function_while_it_plans():
    def f(x, t):
        y = x * t
        return y[y > 2].sum() if t > 3 else y.sum()

    fast = nnvm.jit(f)

    def work(t):
        for size in [*range(1, 8), 50_000] * 2:
            x = np.arange(size, dtype=float)
            assert fast(x, t) == f(x, t)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_runs_old_and_new_plans():
    x, fast = np.linspace(0, 1, 1_000_000), nnvm.jit(lambda x: np.sin(x).sum())

    def check(*arrays):
        for array in arrays:
            assert_allclose(fast(array), np.sin(array).sum())

    check(x)
    child = multiprocessing.get_context("fork").Process(target=check, args=(x, x[1:]))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_graph_names_its_inputs_and_runs_on_other_values():
    w = np.arange(3.0)

    def f(x, p):
        return x * p["scale"] + w

    x = X.astype("float32")
    graph = nnvm.jit(f).graph(x, {"scale": 2.0})
    assert sorted(graph.symbol.list_input_names()) == ["p_scale", "x"]
    assert_array_equal(nnvm.compile(graph)(x=-x, p_scale=0.1), f(-x, {"scale": 0.1}), strict=True)


def test_graph_of_a_gradient():
    model = nnvm.compile(nnvm.grad(energy).graph(X, k=2.0))
    assert_array_equal(model(x=-X, k=3.0), -6 * X)


@pytest.mark.parametrize("f", [lambda x: x[x > 0], lambda x: x if x.sum() > 0 else -x])
def test_graph_that_depends_on_values_cannot_be_compiled(f):
    with pytest.raises(InvalidValueError, match=f"py:{f.__code__.co_firstlineno}"):
        nnvm.compile(nnvm.jit(f).graph(X))


def test_explain_prints_groups_and_memory(capsys):
    text = nnvm.jit(lambda x: np.exp(x) * x + 1).explain(np.ones(1000))
    assert capsys.readouterr().out == text + "\n"
    assert text.count("group") == 1
    for part in ("exp", "multiply", "add", "reads  x", "8.0 kB of results, 0 B of temporaries"):
        assert part in text


def test_explain_names_the_line_that_ends_a_stage():
    def f(x):
        return x + 1 if x.sum() > 0 else x[1:]

    text = nnvm.jit(f).explain(X)
    assert f"{__file__}:{f.__code__.co_firstlineno + 1}" in text
    assert "stage 2" in text


def test_a_first_call_keeps_no_array_alive():
    fast, x = nnvm.jit(lambda x: x + 1), np.ones(3)
    gc.disable()
    try:
        references = [weakref.ref(x), weakref.ref(fast(x))]
        del x
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_equal_keys_of_other_types_are_other_arguments():
    fast = nnvm.jit(lambda table: repr(list(table)))
    assert [fast({key: 2.0}) for key in (1, True, 1.0)] == ["[1]", "[True]", "[1.0]"]
