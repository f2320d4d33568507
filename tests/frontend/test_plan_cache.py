"""Plans are bounded in number and in bytes, and keep nothing alive that the user has let go of."""

import functools
import gc
import numbers
import tracemalloc
import types
import weakref
import zlib

import numpy as np
import pytest
from scipy import interpolate, sparse

import nnvm
from nnvm import ndarray as nd
from nnvm import symbol as sym
from nnvm.errors import ReplanWarning
from nnvm.frontend import plan_cache

LIMIT = 4


@pytest.fixture
def small_cache(monkeypatch):
    monkeypatch.setattr(plan_cache, "MAX_PLANS", LIMIT)


def test_changing_shapes_warn_once_and_drop_the_oldest_plan(small_cache):
    fast = nnvm.jit(np.sum)
    with pytest.warns(ReplanWarning, match="shapes") as caught:
        assert [fast(np.ones(size)) for size in range(12)] == list(range(12))
    assert [warning.filename for warning in caught] == [__file__]
    assert fast(np.ones(11)) == 11
    assert fast.plan_count == 12
    assert fast(np.ones(0)) == 0
    assert fast.plan_count == 13


def test_changing_value_is_blamed_on_the_line_that_needs_it(small_cache):
    def f(x, limit):
        return x[x < limit][::2].sum()

    x, fast = np.arange(12.0), nnvm.jit(f)
    with pytest.warns(ReplanWarning, match=r"np\.where") as caught:
        for limit in [*range(12)] * 2:
            assert fast(x, limit) == f(x, limit)
    assert [warning.lineno for warning in caught] == [f.__code__.co_firstlineno + 1]


def test_the_plan_in_use_stays(small_cache):
    fast = nnvm.jit(np.sum)
    with pytest.warns(ReplanWarning):
        for size in range(2, 12):
            fast(np.ones(1)), fast(np.ones(size))
    assert fast.plan_count == 11


class Solver:
    def __init__(self, data):
        self.data = data
        self.parts = [types.SimpleNamespace(owner=self)]
        self.table = {"self": self}
        self.closure = lambda x: self.data * x
        self.bound = functools.partial(Solver.plain, self)
        self.fast = nnvm.jit(self.plain)

    def plain(self, x):
        return self.data * x

    @nnvm.jit
    def through_cycles(self, x):
        return self.parts[0].owner.table["self"].closure(x), self


class Slotted:
    __slots__ = ("data",)

    def __init__(self, data):
        self.data = data


call = nnvm.jit(lambda function, x: function(x))
read = nnvm.jit(lambda holder, x: holder.data * x)
multiply = nnvm.jit(lambda matrix, x: (matrix @ np.ones(3)) * x)
run_model = nnvm.jit(lambda model, x: model(x=x))


def in_a_model(data):
    weights = {"w": nnvm.variables.Variable(data, external=True)}
    return nnvm.compile(sym.Variable("w") * sym.Variable("x"), weights)


USES = {
    "method": lambda data: Solver(data).through_cycles(2.0)[0],
    "bound method": lambda data: call(Solver(data).plain, 2.0),
    "closure": lambda data: call(Solver(data).closure, 2.0),
    "partial": lambda data: call(Solver(data).bound, 2.0),
    "compiled function": lambda data: call(Solver(data).fast, 2.0),
    "jvp": lambda data: nnvm.jvp(Solver(data).plain, (2.0,), (1.0,))[0],
    "scan": lambda data: nnvm.scan(lambda c, _: (c * data, None), np.full(3, 2.0), length=1)[0],
    "slots": lambda data: read(Slotted(data), 2.0),
    "namespace": lambda data: read(types.SimpleNamespace(data=data), 2.0),
    "eager": lambda data: read(Solver(data), nd.array(2.0)),
    "sparse": lambda data: multiply(sparse.csr_array((data, [0, 1, 2], [0, 1, 2, 3])), 2.0),
    "model": lambda data: run_model(in_a_model(data), 2.0),
}


@pytest.mark.parametrize("name", USES)
def test_a_plan_keeps_no_object_alive(name):
    for number in range(4):  # A new object may get the address of a dead one.
        data = np.arange(3.0) + number
        assert USES[name](data).tolist() == (2 * data).tolist()
        reference = weakref.ref(data)
        del data
        while gc.collect():
            pass
        assert reference() is None


def test_an_object_is_freed_without_the_cycle_collector():
    class Holder:
        data = None

    holder = Holder()
    holder.data = np.ones(3)
    reference = weakref.ref(holder.data)
    gc.disable()
    try:
        assert read(holder, 2.0).tolist() == [2, 2, 2]
        del holder
        assert reference() is None
    finally:
        gc.enable()


def test_stand_ins_that_await_collection_bear_a_search_of_the_heap():
    gc.collect()
    gc.disable()
    try:
        call(Solver(np.ones(3)).plain, 2.0)
        read(types.SimpleNamespace(data=np.ones(3)), 2.0)
        young = [x for x in gc.get_objects(0) if type(x).__name__ in ("Solver", "SimpleNamespace")]
        assert young and not any(isinstance(x, numbers.Number) for x in young)
    finally:
        gc.enable()


@pytest.fixture
def kept_megabytes(monkeypatch):
    """What has been allocated since the test began, with room for four megabytes of plans."""
    monkeypatch.setattr(plan_cache, "MAX_BYTES", 4 * 2**20)
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0] / 2**20
    tracemalloc.stop()


def in_a_loop(x):
    return nnvm.scan(lambda c, _: (c + np.linspace(0, 1, len(x)), None), x, length=2)[0]


@pytest.mark.parametrize("wrap", [np.asarray, nd.asarray])
@pytest.mark.parametrize("function", [lambda x: x * np.linspace(0, 1, len(x)), in_a_loop])
def test_large_constants_are_bounded_in_bytes(kept_megabytes, function, wrap):
    fast = nnvm.jit(function)
    for size in range(2**17, 2**17 + 30):
        assert fast(wrap(np.ones(size))).shape == (size,)
    assert 2 < kept_megabytes() < 10
    fast.cache_clear()
    gc.collect()
    assert kept_megabytes() < 2
    assert fast(np.ones(3)).tolist() == function(np.ones(3)).tolist()


def ramp(x):
    return np.linspace(0, 1, len(x))


def in_a_python_loop(x):
    weights, total = ramp(x), 0.0
    for i in range(len(x)):
        total += weights[i] * x[i]
    return total


def in_a_branch(x):
    y = x * ramp(x)
    if x[0] > 0:
        y = y + ramp(x) ** 2
    return y


def around_a_step(x):
    y = x * ramp(x)
    zlib.crc32(y)
    return y * ramp(x)


STATE = types.SimpleNamespace(total=0.0)


def stored(x):
    STATE.total = np.sum(x * ramp(x))


def checked(x):
    with np.errstate(all="raise"):
        return x * ramp(x)


WITH_CONSTANTS = {
    "plain": lambda: nnvm.jit(lambda x: x * ramp(x)),
    "scan": lambda: nnvm.jit(in_a_loop),
    "loop": lambda: nnvm.jit(in_a_python_loop),
    "branch": lambda: nnvm.jit(in_a_branch),
    "step": lambda: nnvm.jit(around_a_step),
    "store": lambda: nnvm.jit(stored),
    "errstate": lambda: nnvm.jit(checked),
    "text": lambda: nnvm.jit(lambda x: f"{np.sum(x * ramp(x))}"),
    "container": lambda: nnvm.jit(lambda x: {"y": [x * ramp(x)]}),
    "grad": lambda: nnvm.grad(lambda x: np.sum(x**2 * ramp(x))),
    "hvp": lambda: nnvm.jit(lambda x: nnvm.hvp(lambda y: np.sum(y**3 * ramp(y)))(x, x)),
    "vmap": lambda: nnvm.jit(lambda x: nnvm.vmap(lambda row: row * ramp(row))(x[None])),
}


@pytest.mark.parametrize("name", WITH_CONSTANTS)
def test_constants_go_with_their_plan_without_the_cycle_collector(kept_megabytes, name):
    fast = WITH_CONSTANTS[name]()
    fast(np.ones(50))
    gc.disable()
    try:
        before = kept_megabytes()
        fast(np.ones(2**20))
        fast.cache_clear()
        assert kept_megabytes() - before < 4  # Each constant has 8.
    finally:
        gc.enable()


@pytest.mark.filterwarnings("ignore::nnvm.errors.FallbackWarning")
@pytest.mark.parametrize("order", "CF")
def test_the_operands_of_a_step_go_when_it_is_over(kept_megabytes, order):
    def function(x):
        texts = {}
        for i in range(40):
            x = x + 1
            texts[i] = np.array2string(x)
        return x

    fast, x = nnvm.jit(function), np.ones((256, 512), order=order)
    for _ in range(2):
        tracemalloc.reset_peak()
        assert np.all(fast(x) == 41)
        assert 2 * x.nbytes < tracemalloc.get_traced_memory()[1] < 20 * x.nbytes
    assert fast.plan_count == 1


def test_copies_of_a_library_object_go_with_it(kept_megabytes):
    knots = np.arange(2.0**15)
    for _ in range(3):
        assert call(interpolate.CubicSpline(knots, knots), np.array(1.5)) == 1.5
    gc.collect()
    assert kept_megabytes() < 2


def test_two_plans_stay_whatever_their_size(monkeypatch):
    monkeypatch.setattr(plan_cache, "MAX_BYTES", 0)
    fast = nnvm.jit(lambda x: x * np.linspace(0, 1, len(x)))
    for size in (5000, 6000) * 3:
        fast(np.ones(size))
    assert fast.plan_count == 2
