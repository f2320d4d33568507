"""Compares a function and its transforms with plain runs of it, on real or complex arrays."""

import numpy as np
from finite_differences import directional_derivative
from numpy.testing import assert_allclose

import nnvm
from nnvm.ir.evaluation import Evaluator


def normal(shape, dtype=float, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *np.broadcast_shapes(shape)))
    values = real + 1j * imaginary if np.dtype(dtype).kind == "c" else real
    return np.array(values).astype(dtype)


def _parts(result):
    return list(result) if isinstance(result, tuple) else [result]


def check_values(function, *arrays):
    actual, expected = nnvm.jit(function, strict=True)(*arrays), function(*arrays)
    assert type(actual) is type(expected)
    for ours, theirs in zip(_parts(actual), _parts(expected), strict=True):
        dtype = np.result_type(theirs, 1.0)
        tolerance = 500 * np.finfo(dtype).eps
        scale = np.max(np.abs(theirs), initial=0, where=np.isfinite(theirs))
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * scale, strict=True)


def check_references(function, *arrays):
    """The graph survives JSON, and the operators' NumPy forms give the function's values."""
    graph = nnvm.graph.load_json(nnvm.jit(function).graph(*arrays).json())
    names = nnvm.jit(function)._leaf_names(arrays, {})
    values = Evaluator({x: arrays[names.index(x.name)] for x in graph.variables})
    for output, expected in zip(graph.outputs, _parts(function(*arrays)), strict=True):
        assert_allclose(values(output), expected, atol=1e-12)


def check_derivatives(function, *arrays, batches=True):
    """Values, forward and reverse mode, forward over reverse, reverse twice, and a batch."""
    directions = tuple(normal(x.shape, x.dtype, 10 + n) for n, x in enumerate(arrays))

    def results(*point):
        return [y for y in _parts(function(*point)) if np.result_type(y).kind in "fc"]

    values = results(*arrays)
    weights = [normal(y.shape, y.dtype, 20 + n) for n, y in enumerate(values)]

    def loss(*point):
        pairs = zip(results(*point), weights, strict=True)
        return sum(np.sum(np.hypot((y * weight).real, 1)) for y, weight in pairs)

    def along(gradients):
        return sum(np.sum((g.conj() * v).real) for g, v in zip(gradients, directions, strict=True))

    def assert_close(actual, expected):
        for ours, theirs in zip(actual, expected, strict=True):
            scale = np.max(np.abs(theirs), initial=0.01)
            assert_allclose(ours, theirs, rtol=0, atol=2e-6 * scale, equal_nan=False, strict=True)

    primals, tangents = nnvm.jvp(results, arrays, directions)
    assert_close(primals, values)
    assert_close(tangents, directional_derivative(results, arrays, directions))

    argnums = tuple(range(len(arrays)))
    gradient = nnvm.grad(loss, argnums)
    # A loss may be far larger than its slope. A longer step keeps its rounding out of the result.
    slope = directional_derivative(lambda *point: [loss(*point)], arrays, directions, step=1e-5)
    assert_close([along(gradient(*arrays))], slope)

    curvature = directional_derivative(gradient, arrays, directions)
    assert_close(nnvm.jvp(gradient, arrays, directions)[1], curvature)
    assert_close(nnvm.grad(lambda *point: along(gradient(*point)), argnums)(*arrays), curvature)

    if not batches:
        return
    moved = [x + 1e-3 * v for x, v in zip(arrays, directions, strict=True)]
    batched = nnvm.vmap(results)(*map(np.stack, zip(arrays, moved, strict=True)))
    assert_close(batched, list(map(np.stack, zip(values, results(*moved), strict=True))))
