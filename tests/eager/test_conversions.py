"""While recording, a gradient is right or an error. It is never dropped unasked."""

import collections
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, linalg, sparse, special, stats

from nnvm import autograd, variables
from nnvm import ndarray as nd
from nnvm.errors import GradientError

W = np.array([0.5, 1.25, 2.0])
A = np.arange(9.0).reshape(3, 3) + 5 * np.eye(3)
FUNCTIONS = {"sin": math.sin}


def variable(values=W):
    w = nd.array(values)
    w.attach_grad()
    return w


def differences(function):
    steps = 1e-6 * np.eye(len(W))
    return [(np.sum(function(W + step)) - np.sum(function(W - step))) / 2e-6 for step in steps]


def written(key, value):
    plain = np.zeros(3)
    plain[key] = value
    return plain


CONVERSIONS = {
    "asarray": np.asarray,
    "array": np.array,
    "asarray with a dtype": lambda w: np.asarray(w, np.float32),
    "float": lambda w: float(w[0]),
    "complex": lambda w: complex(w[0]).real,
    "NumPy scalar": lambda w: np.float64(w[0]),
    "math": lambda w: FUNCTIONS["sin"](w[0]),
    "fsum": math.fsum,
    "method of a plain array": A.dot,
    "array of a list": lambda w: np.array([w[0], w[1]]),
    "fromiter": lambda w: np.fromiter(w, float),
    "full": lambda w: np.full(2, w[0]),
    "item of a plain array": lambda w: written(0, w[0]),
    "slice of a plain array": lambda w: written(slice(None), w),
    "norm of a list": lambda w: np.linalg.norm([w[0], w[1]]),
    "maximum of a list": lambda w: np.max([w[0], w[1]]),
    "sum along another axis": lambda w: np.sum([w, w], axis=1),
    "sum that keeps its axes": lambda w: np.sum([w, w], keepdims=True),
    "sum with booleans": lambda w: np.sum([np.True_, np.True_, w[0]]),
    "sum with a plain array": lambda w: np.sum([w, W]),
    "sum of a deque": lambda w: np.sum(collections.deque([w, w])),
    "mean along the list": lambda w: np.mean([w, w], axis=0),
    "vectorize": np.vectorize(math.exp),
    "masked array": lambda w: np.ma.array(w).sum(),
    "masked arithmetic": lambda w: np.ma.array(W) * w,
    "variable of a model": lambda w: variables.Variable(w).array,
    "distribution": stats.norm.logpdf,
    "logsumexp": special.logsumexp,
    "solver": lambda w: linalg.solve(A, w),
    "simpson": integrate.simpson,
    "sparse product": lambda w: sparse.csr_array(A) @ w,
    "DLPack": np.from_dlpack,
    "pickle": lambda w: pickle.loads(pickle.dumps(w)),
}


@pytest.mark.parametrize("name", CONVERSIONS)
def test_a_conversion_is_refused_only_while_it_would_drop_a_gradient(name):
    function, w = CONVERSIONS[name], variable()
    with autograd.record():
        with pytest.raises((GradientError, ValueError)) as caught:
            function(w)
        assert_allclose(function(w.detach()), function(W))
    # NumPy makes the error of `__float__` the cause of one of its own.
    message = str(caught.value.__cause__ or caught.value)
    assert all(remedy in message for remedy in (".detach()", ".item()", ".asnumpy()"))
    assert_allclose(function(w), function(W))


@pytest.mark.parametrize(
    "function",
    [
        lambda w: np.sum([v * v for v in w]),
        lambda w: np.sum([w * w, np.sin(w)]),
        lambda w: np.sum((w * w, w, w), axis=0) ** 2,
        lambda w: np.sum([w * w]),
        lambda w: np.sum([[w[0], 2], [w[1] * w[2], np.float64(3)]]) ** 2,
        lambda w: np.sum([[w, w * w], [w, w]]),
        lambda w: np.prod([w[0], w[1], 3.0]),
        lambda w: np.prod([w, np.cos(w)]),
        lambda w: np.prod([w, np.cos(w)], 0),
        lambda w: np.mean([v**3 for v in w]),
        lambda w: np.mean([w, w * w]),
    ],
)
def test_a_list_is_summed_multiplied_and_averaged_with_its_gradient(function):
    w = variable()
    with autograd.record():
        result = function(w)
    assert_allclose(result.asnumpy(), function(W), strict=True)
    result.backward()
    assert_allclose(w.grad, differences(function), rtol=1e-6)


def test_values_that_are_asked_for_or_have_no_gradient_are_plain():
    w, frozen = variable(), variable()
    frozen.attach_grad("null")
    with autograd.record():
        assert w[0].item() == w.asnumpy()[0] == w.tolist()[0] == 0.5
        assert (f"{w[0]:.1f}", int(w[2]), bool(w[0])) == ("0.5", 2, True)
        assert np.asarray(w > 1).tolist() == [False, True, True]
        assert W[np.argmax(w)] == float(frozen[2]) == float(nd.stop_gradient(w)[2]) == 2
        with autograd.pause():
            assert float(w[0]) == 0.5


PARTS = {
    "slice": lambda w: w[:2],
    "element": lambda w: w[0],
    "unpacked": lambda w: next(iter(w)),
    "index array": lambda w: w[[0, 2]],
    "view of a view": lambda w: w[::-1].reshape(3, 1).T,
    "split": lambda w: np.split(w, 3)[1],
}


@pytest.mark.parametrize("use", [np.sin, np.sum, np.asarray, lambda x: x * 2, lambda x: x[...]])
@pytest.mark.parametrize("name", PARTS)
def test_a_part_taken_before_the_recording_does_not_pass_for_a_constant(name, use):
    w = nd.array(W)
    earlier = PARTS[name](w)
    w.attach_grad()
    for part in (earlier, PARTS[name](w)):
        use(part)
        with autograd.record(), pytest.raises(GradientError, match=r"\.detach\(\)"):
            use(part)


def test_a_part_is_a_constant_if_that_is_asked_for_or_its_history_has_ended():
    w = variable()
    with autograd.record():
        state = w * 2
        with autograd.pause():
            paused = w[0]
    state.backward()
    detached, last, own = w[1].detach(), state[2], w[:1]
    own.attach_grad()
    with autograd.record():
        total = np.sum(w) * (paused + detached + last) + 3 * own
    total.backward()
    assert (w.grad.tolist(), own.grad.tolist()) == ([5.75] * 3, [3])
