"""Each composition gives NumPy's shapes, dtypes and values, or refuses what NumPy refuses."""

import warnings

import numpy as np
import pytest
from comparison import assert_agrees
from example_calls import SMALL
from function_examples import EXAMPLES, assert_example_agrees, examples

import nnvm
from nnvm._core.calls.trees import leaves_of
from nnvm.errors import InvalidValueError
from nnvm.numpy_api.dispatch import Composition, composes, compositions, implements

# These families have tables of their own.
FAMILIES = "linalg fft special sparse distances distributions filters interpolants quadrature"
FAMILIES += " cosine_transforms"
ELSEWHERE = ("nnvm.transforms", *[f"nnvm.numpy_api.{name}" for name in FAMILIES.split()])


def test_every_composition_has_an_example(monkeypatch):
    reached, run = set(), Composition.run

    def watched_run(self, *args):
        reached.add(self.name)
        return run(self, *args)

    monkeypatch.setattr(Composition, "run", watched_run)
    for example in EXAMPLES:
        assert_example_agrees(example, example.arrays())
    ours = [x for x in compositions() if not x.function.__module__.startswith(ELSEWHERE)]
    missing = {composition.name for composition in ours} - reached
    missing -= {"numpy.empty_like"}  # traced code gets zeros_like instead
    missing -= {"scipy.integrate.trapezoid"}  # NumPy's, under another name
    newer = {f"numpy.{name}" for name in ("cumulative_sum", "cumulative_prod", "unstack")}
    assert missing <= (set() if hasattr(np, "unstack") else newer), "see function_examples.py"


@pytest.mark.parametrize("register", [composes, implements])
@pytest.mark.parametrize("function", [np.sum, np.reshape, np.cumsum, "numpy.r_"])
def test_a_function_is_registered_once(register, function):
    with pytest.raises(InvalidValueError, match="already registered"):
        register(function)(lambda a: a)


@examples()
def test_other_dtypes(example):
    # A third dtype in turn: most functions have several examples.
    for dtypes in ("f", "i", "?eD"[EXAMPLES.index(example) % 3]):
        assert_example_agrees(example, example.arrays(dtypes), may_refuse=dtypes == "D")


@examples()
def test_empty_arrays_and_scalars(example):
    assert_example_agrees(example, example.arrays(sizes=SMALL | {"n": 0}), may_refuse=True)
    first, *rest = example.arrays()
    assert_example_agrees(example, [np.array(first.flat[0]), *rest], may_refuse=True)


@examples(lambda example: example.free_positions)
def test_nan_and_infinity(example):
    arrays = example.arrays()
    spoilt = arrays[example.free_positions[0]]
    spoilt.flat[1::5], spoilt.flat[3::7] = np.nan, np.inf
    assert_example_agrees(example, arrays)


@examples(lambda example: len(example.placeholders) > 1)
@pytest.mark.parametrize("traced", [0, -1])
def test_one_traced_argument_among_constants(example, traced):
    arrays = example.arrays()
    listed = [x.tolist() for x in arrays]

    def function(x):
        given = [np.array(each) for each in listed]
        given[traced] = x
        return example(*given)

    assert_example_agrees(example, [arrays[traced]], function)


@examples(lambda example: any(each.axes == "" for each in example.placeholders))
def test_python_numbers(example):
    assert_example_agrees(example, [x if x.ndim else x.item() for x in example.arrays("f")])


# The diagonal that einsum gives is read-only here.
@examples(lambda example: "ii->i" not in str(example))
def test_a_result_shares_memory_exactly_when_numpys_does(example):
    def overwrite_results(*arrays):
        for result in leaves_of(example(*arrays)):
            if isinstance(result, np.ndarray):
                result[...] = 1

    ours, theirs = example.arrays(), example.arrays()
    with warnings.catch_warnings(action="error", category=DeprecationWarning):
        warnings.filterwarnings("ignore", "Arrays of 2-dimensional vectors|numpy.fix is")
        try:
            overwrite_results(*theirs)
        except (ValueError, DeprecationWarning):  # the warning tells that it will be read-only
            with pytest.raises(ValueError, match="read-only"):
                nnvm.jit(overwrite_results, strict=True)(*ours)
            return
    nnvm.jit(overwrite_results)(*ours)
    assert_agrees(ours, theirs)
