"""Operators that are registered from Python."""

import functools
import inspect
import pickle

import numpy as np
import pytest
from checkout import ROOT
from numpy.testing import assert_allclose, assert_array_equal

import nnvm
from nnvm import errors, graph
from nnvm import symbol as sym
from nnvm.ir.operator import Access, Operator, Traits
from nnvm.ir.registry import OPERATORS

A = np.array([4.0, -1.0, 9.0])
x = sym.Variable("x")


pytestmark = pytest.mark.usefixtures("own_operators")


def same_type(x, **_):
    return x.shape, x.dtype


@pytest.fixture(params=["opaque", "inline", "inline with derivative"])
def scale(request):
    def derivative(g, x, y, *, by):
        return g * by

    options = {
        "opaque": {
            "shape_rule": lambda x, by: (x.shape, x.dtype and np.result_type(x.dtype, by)),
            "derivative": derivative,
        },
        "inline": {"inline": True},
        "inline with derivative": {"inline": True, "derivative": derivative},
    }
    return nnvm.register_op("scale", lambda x, by=2: x * by, **options[request.param])


def test_it_works_on_arrays_symbols_and_in_compiled_functions(scale):
    assert_array_equal(scale(A, 3), 3 * A)
    assert_array_equal(nnvm.jit(lambda a: scale(a, 3) + scale(x=a))(A), 5 * A)
    assert_array_equal(nnvm.compile(sym.scale(x, by=3) + scale(x))(x=A), 5 * A)


def test_it_is_differentiated_twice(scale):
    slope = sym.gradients(scale(x, by=3) ** 2, x)
    found = nnvm.compile(sym.Group([slope, sym.gradients(slope, x)]))(x=A)
    assert_allclose(found, [18 * A, [18] * 3])


def test_attributes_that_python_holds_equal_stay_apart(scale):
    factors, values = [2, 2.0, 0.0, -0.0, np.float32(2), 1, True], np.arange(1, 4, dtype="int8")
    g = graph.create(sym.Group([scale(x, by=by) for by in factors]))
    for form in (g, graph.load_json(g.json()), pickle.loads(pickle.dumps(g))):
        for found, by in zip(nnvm.compile(form)(x=values), factors, strict=True):
            assert (found.dtype, found.tobytes()) == ((values * by).dtype, (values * by).tobytes())


def test_compiled_function_sees_each_new_attribute(scale):
    fast = nnvm.jit(lambda a, by: scale(a, by=by))
    for by in (2.0, 3.0):
        assert_array_equal(fast(A, by), A * by)


def test_it_pickles_by_name(scale):
    assert pickle.loads(pickle.dumps(scale)) is scale
    saved = pickle.dumps(scale(x))
    del OPERATORS["scale"]
    with pytest.raises(nnvm.NNVMError, match="no operator is named 'scale'"):
        pickle.loads(saved)


def test_inline_operator_is_fused_away():
    cube = nnvm.register_op("cube", lambda x: x * x * x, inline=True)
    g = graph.create(cube(sym.Variable("x", (3,), "d"))).apply("Fuse")
    assert len(g.attrs["schedule"].steps) == 1
    assert {op.name for op in g.index.operators} == {"null", "multiply"}


def test_several_outputs_of_which_one_is_differentiated():
    @nnvm.register_op(
        "both",
        num_outputs=2,
        shape_rule=lambda x: [x, ((), x.dtype)],
        derivative=lambda g, h, x, *outputs: 2 * g + h,
    )
    def both(x):
        return 2 * x, x.sum()

    doubled, total = nnvm.jit(lambda a: both(a))(A)
    assert_array_equal(doubled, 2 * A)
    assert total == 12
    assert_array_equal(nnvm.grad(lambda a: both(a)[1])(A), np.ones(3))


def test_elementwise_derivative_is_unbroadcast_and_masked():
    root = nnvm.register_op(
        "root",
        lambda a, b: np.sqrt(a) * b,
        shape_rule="elementwise",
        derivative=lambda g, a, b, y: (g * y / (2 * a), g * y / b),
    )
    slopes = nnvm.grad(lambda a, b: np.where(a > 0, root(a, b), 0).sum(), (0, 1))(A, 2.0)
    assert_allclose(slopes[0], [1 / 2, 0, 1 / 3])
    assert slopes[1] == 5


def test_function_cannot_spoil_its_input():
    def spoil(x):
        x[...] = 0
        return x

    spoil = nnvm.register_op("spoil", spoil, shape_rule=same_type)
    assert_array_equal(nnvm.compile(spoil(x) + x)(x=A.copy()), A)


@pytest.mark.parametrize(("pure", "expected"), [(True, 2), (False, 4)])
def test_only_pure_calls_are_merged(pure, expected):
    calls = []
    note = nnvm.register_op("note", lambda x: calls.append(x) or x, shape_rule=same_type, pure=pure)
    model = nnvm.compile(note(x) + note(x))
    model(x=A)
    model(x=A)
    assert len(calls) == expected


def test_exception_reaches_the_caller_and_the_model_still_works():
    def checked(x):
        if x.min() < 0:
            raise ZeroDivisionError("mine")
        return x

    model = nnvm.compile(nnvm.register_op("checked", checked, shape_rule=same_type)(x) + 1)
    with pytest.raises(ZeroDivisionError, match="mine"):
        model(x=A)
    assert_array_equal(model(x=A + 1), A + 2)


@pytest.mark.parametrize(
    ("function", "options", "text"),
    [
        (lambda x: x[1:], {"shape_rule": same_type}, "gave the shape"),
        (lambda x: x * 1j, {"shape_rule": same_type}, "gave complex128"),
        (lambda x: x, {"shape_rule": lambda x: 3}, r"\(shape, dtype\)"),
        (lambda x: x, {}, "shape"),
        (lambda x: x, {"shape_rule": same_type}, "no derivative"),
        (lambda x: x, {"inline": True, "derivative": lambda g, x, y: (g, g)}, "2 gradients"),
        (lambda x: x, {"inline": True, "derivative": lambda g, x, y: g[1:]}, "for an input"),
    ],
)
def test_broken_rule_names_the_operator(function, options, text):
    y = nnvm.register_op("broken", function, **options)(x)
    with pytest.raises(nnvm.NNVMError, match=f"broken.*{text}"):
        nnvm.compile(y)(x=A)
        nnvm.compile(sym.gradients(y, x))(x=A)


def test_bad_registration_and_attributes_are_refused(scale):
    with pytest.raises(errors.InvalidValueError, match="already registered"):
        nnvm.register_op("add", np.add)
    with pytest.raises(errors.ArgumentError, match="num_outputs"):
        nnvm.register_op("none", np.sin, num_outputs=0)
    with pytest.raises(errors.ArgumentError, match="make that parameter an input"):
        scale(x, by=x)


def test_manual_explains_every_field_of_an_operator():
    page = (ROOT / "docs" / "adding-an-operator.md").read_text(encoding="utf-8")
    fields = list(inspect.signature(Operator.__init__).parameters)[1:]
    fields += [*Traits._fields, *Access._fields]
    assert [name for name in fields if f"| `{name}` |" not in page] == []


def test_a_wrapper_keeps_its_own_defaults():
    @functools.wraps(np.cumsum)
    def down_the_rows(a, axis=0):
        return np.cumsum(a, axis)

    totals = nnvm.register_op("totals", down_the_rows, shape_rule=same_type)
    assert_array_equal(nnvm.jit(totals)(np.ones((2, 2))), [[1, 1], [2, 2]])
