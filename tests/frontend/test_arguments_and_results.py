"""What a compiled function accepts, and what it hands back."""

import collections
import dataclasses
import types
import typing

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nnvm
from nnvm.errors import ArgumentError

X = np.array([1.0, -2.0, 3.0])


@dataclasses.dataclass
class Line:
    slope: typing.Any
    offset: typing.Any = 0.0

    def __call__(self, x):
        return self.slope * x + self.offset


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    value: typing.Any


class Pair(typing.NamedTuple):
    first: typing.Any
    second: typing.Any

    def total(self):
        return self.first + self.second


def test_nested_containers_go_in_and_come_out():
    def f(tree):
        a, [b, c] = tree["items"]
        return {"sum": a + b, "rest": [(c * 2, None), "label"], "empty": ()}

    fast = nnvm.jit(f)
    for scale in (1.0, 2.0):
        tree = {"items": (X * scale, [X + 1, scale])}
        np.testing.assert_equal(fast(tree), f(tree))
    assert fast.plan_count == 1


def test_records_keep_their_class_and_methods():
    def f(line, pair, frozen):
        return Line(line(X), pair.total()), pair._replace(first=frozen.value), frozen

    fast = nnvm.jit(f)
    for k in (1.0, 2.0):
        line, pair, frozen = fast(Line(k, X), Pair(X, k), Frozen(X * k))
        assert (type(line), type(pair), type(frozen)) == (Line, Pair, Frozen)
        assert_array_equal(line.slope, k * X + X)
        assert_array_equal(line.offset, X + k)
        assert_array_equal(pair.first, X * k)
        assert_array_equal(frozen.value, X * k)
    assert fast.plan_count == 1


def test_methods_of_a_dataclass_argument_see_changed_state():
    settings = {"gain": 1.0}

    @dataclasses.dataclass
    class Amplifier:
        signal: np.ndarray

        def output(self):
            return settings["gain"] * self.signal

    fast = nnvm.jit(lambda amplifier: amplifier.output())
    for settings["gain"] in (1.0, 3.0):
        assert_array_equal(fast(Amplifier(X)), settings["gain"] * X)


def test_order_of_a_dict_is_kept():
    fast = nnvm.jit(lambda table: np.stack(list(table.values())))
    assert_array_equal(fast({"a": X, "b": -X}), [X, -X])
    assert_array_equal(fast({"b": -X, "a": X}), [-X, X])


def test_keywords_and_defaults():
    def f(x, a=2.0, *rest, b=1.0, **more):
        return a * x - b + sum(rest) + more.get("self", 0)

    fast = nnvm.jit(f)
    for args, kwargs in [
        ((X,), {}),
        ((X, 3.0, 4.0), {}),
        ((X,), {"a": 3.0, "b": 5.0}),
        ((X,), {"b": 3.0, "a": 5.0}),
        ((), {"x": X, "self": 7.0}),
    ]:
        assert_array_equal(fast(*args, **kwargs), f(*args, **kwargs))


def test_each_static_argument_has_its_own_plan():
    def f(x, how):
        if callable(how):
            return how(x)
        return x * {"double": 2, None: 3, True: 4, False: 5}[how]

    fast = nnvm.jit(f)
    choices = ["double", None, True, False, np.abs, lambda x: -x]
    for how in choices * 2:
        assert_array_equal(fast(X, how), f(X, how))
    assert fast.plan_count == len(choices)


def test_short_lived_callables_are_not_confused():
    fast = nnvm.jit(lambda g, x: g(x))
    for k in range(20):
        assert_array_equal(fast(lambda x, k=k: x + k, X), X + k)


@pytest.mark.parametrize("kind", [types.SimpleNamespace, collections.OrderedDict])
def test_other_objects_are_read_again_on_each_call(kind):
    settings = kind(w=np.ones(3))
    fields = settings if isinstance(settings, dict) else vars(settings)
    fast = nnvm.jit(lambda x, s: x * (s["w"] if isinstance(s, dict) else s.w))
    for fields["w"] in (np.ones(3), np.arange(3.0)):
        assert_array_equal(fast(X, settings), X * fields["w"])


@pytest.mark.parametrize("updates", [1, 2, 3, 4])
def test_a_container_argument_is_changed(updates):
    def f(state):
        for _ in range(updates):
            state["x"] = state["x"] + 1
        return state["x"]

    state = {"x": X}
    assert nnvm.jit(f, strict=True)(state) is state["x"]
    assert_array_equal(state["x"], X + updates)


def test_container_that_holds_itself_is_refused():
    items = [X]
    items.append(items)
    with pytest.raises(ArgumentError, match="contain itself"):
        nnvm.jit(len)(items)


class Result:
    def __init__(self, y):
        self.y = y


@pytest.mark.parametrize("kind", [types.SimpleNamespace, Result])
def test_another_kind_of_object_can_be_returned(kind):
    result = nnvm.jit(lambda x: kind(y=x), strict=True)(X)
    assert type(result) is kind
    assert_array_equal(result.y, X)


def test_static_argument_can_be_returned():
    fast = nnvm.jit(lambda value: value)
    for value in (np.sin, Result(1.0), "text", Result):
        assert fast(value) is value


@pytest.mark.parametrize(
    "f", [lambda x: x, lambda x: x[::-1], lambda x: x * 1, lambda x: X, lambda x: np.arange(3.0)]
)
def test_outputs_are_fresh(f):
    x = X.copy()
    fast = nnvm.jit(lambda x: [f(x)] * 2)
    for _ in range(3):
        first, second = fast(x)
        assert not any(np.shares_memory(first, other) for other in (second, x, X))
        assert_array_equal(first, f(x))
        first[:] = second[:] = 99


def test_returned_containers_are_fresh():
    fast = nnvm.jit(lambda: {"items": [1]})
    for _ in range(3):
        result = fast()
        assert result == {"items": [1]}
        result["items"].append(2)


def _memory_mapped(folder):
    X.tofile(folder / "x")
    return np.memmap(folder / "x", float, "r")


def _unaligned(folder):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1)


@pytest.mark.parametrize(
    "make",
    [
        _memory_mapped,
        _unaligned,
        lambda _: np.frombuffer(X.tobytes()),
        lambda _: X.astype(X.dtype.newbyteorder()),
        lambda _: X[::-1],
        lambda _: np.broadcast_to(2.0, 3),
        lambda _: X[:0],
        lambda _: np.array(2.0),
        lambda _: np.float32(2),
    ],
)
def test_any_layout_is_accepted_as_argument_or_captured(make, tmp_path):
    def f(x):
        return x * 2 + x.sum()

    array = X
    fast, capturing = nnvm.jit(f), nnvm.jit(lambda: f(array))
    for array in (X, make(tmp_path)) * 2:
        assert_array_equal(fast(array), f(array), strict=True)
        assert_array_equal(capturing(), f(array), strict=True)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda: np.ma.masked_less(X, 0),
        lambda: np.matrix(X),
        lambda: pytest.importorskip("pandas").Series(X),
        lambda: pytest.importorskip("pandas").DataFrame(X),
    ],
)
def test_arrays_with_a_meaning_of_their_own_keep_it(make):
    array = X
    fast, capturing = nnvm.jit(lambda x: x.sum()), nnvm.jit(lambda: array.sum())
    assert fast(array) == capturing() == X.sum()
    array = make()
    for call in (lambda: fast(array), capturing):
        assert type(call()) is type(array.sum())
        assert_array_equal(call(), array.sum())


@pytest.mark.parametrize("dtype", [object, str, "datetime64[s]"])
def test_arrays_of_other_things_pass_through(dtype):
    array = np.zeros(2, dtype)
    assert nnvm.jit(lambda x: x)(array) is array
