"""Compositions on symbols that do not tell their shapes or dtypes yet."""

import pickle

import numpy as np
import pytest
from comparison import assert_agrees
from example_calls import SMALL, numpy_result, positional_model
from function_examples import EXAMPLES, NEEDS_TRACING, assert_example_agrees, examples

import nnvm
from nnvm import symbol as sym
from nnvm._core.calls.trees import leaves_of
from nnvm.ir.dims import substitute

DECLARATIONS = {
    "nothing": lambda x: (None, None),
    "names": lambda x: ([int(a) if a.isdigit() else a for a in x.axes], x.dtype or float),
    "all": lambda x: (x.shape(SMALL), x.dtype or float),
}
COUNTS_BY_SHAPE = ("nonzero", "where", "gradient", "histogramdd", "diag_indices_from", "unstack")


def through_json(outputs):
    return nnvm.graph.load_json(nnvm.graph.create(outputs).json()).symbol


@examples(lambda example: id(example) not in NEEDS_TRACING)
def test_a_saved_graph_gives_numpys_results_and_the_types_that_it_claims(example):
    declared = list(DECLARATIONS)[EXAMPLES.index(example) % len(DECLARATIONS)]
    if declared == "nothing" and getattr(example.target, "__name__", "") in COUNTS_BY_SHAPE:
        declared = "names"
    outputs = sym.Group(leaves_of(example(*example.variables(DECLARATIONS[declared]))))
    arrays = example.arrays()
    model = nnvm.compile(through_json(outputs))
    names = outputs.list_input_names()

    def compiled(*arrays):
        return model(**{name: arrays[int(name[1:])] for name in names})

    assert_example_agrees(example, arrays, compiled=compiled)
    for symbol, value in zip(outputs, leaves_of(numpy_result(example, *arrays)), strict=True):
        claimed, value = symbol.to_entry().type, np.asarray(value)
        assert claimed.dtype is None or claimed.dtype == value.dtype
        for dim, size in zip(claimed.shape or (), value.shape, strict=claimed.shape is not None):
            assert dim is None or substitute(dim, SMALL.get) == size


def test_an_undeclared_variable_keeps_the_dtype_that_it_is_given():
    model = positional_model(np.add.accumulate(sym.Variable("x0")))
    for dtype in (np.float32, np.int8, np.complex128):
        x = np.arange(4).astype(dtype)
        assert_agrees(model(x), np.add.accumulate(x))


def test_named_sizes_and_dtypes_are_inferred():
    x = sym.Variable("x", ("batch", 3), "float32")
    results = np.cumsum(x, 0), np.var(x, 1), np.argmax(x, 0), np.sort(x, None), np.diff(x, axis=0)
    assert [str(y.shape) for y in results] == ["[batch,3]", "[batch]", "[3]", "[3*batch]", "[?,?]"]
    assert [y.dtype for y in results] == ["f4", "f4", "i8", "f4", "f4"]


def test_a_rank_that_depends_on_a_size_is_not_claimed():
    assert str(np.cov(sym.Variable("x", ("m", "n"), float)).shape) == "?"


def test_a_size_that_depends_on_values_is_not_claimed():
    assert str(np.unique(sym.Variable("x", (5,), float)).shape) == "[?]"


def test_arguments_survive_pickling():
    y = np.pad(np.round(sym.Variable("x0"), 1), [(1, 0)], constant_values=-0.0)
    x = np.array([1.26, 2.0])
    actual = positional_model(pickle.loads(pickle.dumps(y)))(x)
    assert_agrees(actual, np.pad(np.round(x, 1), [(1, 0)], constant_values=-0.0))


def test_gradients_go_through_a_deferred_call():
    x = sym.Variable("x0")
    model = positional_model(sym.gradients(np.sum(np.cumsum(x)), [x]))
    assert model(np.ones(3))[0].tolist() == [3, 2, 1]


@pytest.mark.parametrize("name", ["numpy.load", "os.system"])
def test_a_file_cannot_name_another_function(name):
    text = nnvm.graph.create(np.cumsum(sym.Variable("x"))).json()
    with pytest.raises(nnvm.NNVMError, match="not a function of arrays"):
        nnvm.graph.load_json(text.replace("numpy.cumsum", name))


@pytest.mark.parametrize("function", [np.nonzero, lambda x: np.apply_along_axis(np.sum, 0, x)])
def test_what_cannot_wait_asks_for_declarations(function):
    with pytest.raises(nnvm.errors.ShapeError, match="declare the shapes"):
        function(sym.Variable("x"))


def test_a_wrong_guess_at_the_results_is_an_error():
    parts = np.split(sym.Variable("x0"), 11)
    with pytest.raises(nnvm.errors.ShapeError, match=r"other results.*declare the shapes"):
        positional_model(parts)(np.ones(11))


def test_a_symbol_cannot_be_written_to():
    with pytest.raises(nnvm.errors.TraceError, match="cannot be changed"):
        np.copyto(sym.Variable("x"), 1)
