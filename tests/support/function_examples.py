"""Example calls of NumPy's functions that are compositions. They generate tests/numpy_api.

A row names functions and then calls that each of them takes. With no call, it is `call(M)`.
"""

import copy

import numpy as np
import pytest
from comparison import EXACT, REORDERED, assert_agrees
from example_calls import Array, Example, call, numpy_result
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

import nnvm
from nnvm._core.calls.trees import leaves_of

S, V, W, M, T = Array(""), Array("n"), Array("k"), Array("mn"), Array("bmn")
ROWS, SQUARE = Array("m"), Array("nn")
MASK, FLAGS = Array("mn", bool), Array("n", bool)
POSITIVE = Array("n", span=(0.5, 2))
REAL, END = Array("", float), Array("", float, (0.5, 2))
FRACTIONS = Array("b", float, (0, 1))
KNOTS = [-2.0, -0.5, 0.25, 2.5]


def indices(axes, start, stop=None):
    return Array(axes, np.int64, range(start) if stop is None else range(start, stop))


EXAMPLES = []
NEEDS_VALUES = set()  # a size depends on the data, so there is no batch of such calls
NEEDS_TRACING = set()  # symbols cannot be written to, and NumPy does not dispatch on them here


def row(*items, precision=EXACT, differentiable=True, needs=()):
    calls = [item for item in items if type(item) is tuple] or [call(M)]
    for target in items:
        if type(target) is not tuple:
            for each in calls:
                EXAMPLES.append(Example(target, each, precision, differentiable))
                for kind in needs:
                    kind.add(id(EXAMPLES[-1]))


def close(*items, **options):
    row(*items, precision=REORDERED, **options)


def changing(function):
    """Gives a copy of the first argument after `function` has written to it."""

    def changed(x, *args, **kwargs):
        x = x.copy()
        function(x, *args, **kwargs)
        return x

    changed.__name__ = function.__name__
    return changed


def examples(condition=lambda example: True):
    return pytest.mark.parametrize("example", list(filter(condition, EXAMPLES)), ids=str)


def assert_example_agrees(example, args, function=None, compiled=None, may_refuse=False):
    """With `may_refuse`, an error may say that the arguments are not supported."""
    __tracebackhide__ = True
    function = function or example
    expected = numpy_result(function, *copy.deepcopy(args))
    context = f"in {example} for {[(np.result_type(x).name, np.shape(x)) for x in args]}"
    try:
        actual = (compiled or nnvm.jit(function, strict=True))(*args)
    except nnvm.NNVMError as error:
        is_admitted = may_refuse and isinstance(error, TypeError)
        assert isinstance(expected, Exception) or is_admitted, f"{error.message} {context}"
        return
    assert not isinstance(expected, Exception), f"NumPy says '{expected}' {context}"
    assert_agrees(leaves_of(actual), leaves_of(expected), example.precision, 400, context)


VALUES, TRACING = [NEEDS_VALUES], [NEEDS_TRACING]

# Reductions
close(np.sum, np.prod, np.nansum, np.nanprod, call(M, 0, where=MASK, initial=2))
close(np.max, np.min, np.nanmax, call(M, 1, None, True, 1, FLAGS))
close(np.amax, np.amin, np.nanmin, call(M, initial=0))
row(np.any, np.all, call(M, 1, where=FLAGS))
close(np.mean, np.var, np.nanmean, call(M, 0, where=MASK))
close(np.nansum, np.nanmean, np.nanmax, np.nanmin, np.ptp, np.count_nonzero, call(M), call(M, 0))
close(np.var, np.std, np.nanvar, np.nanstd, call(M), call(T, (0, 2), ddof=1, keepdims=True))
close(np.std, call(M, 0, correction=1), call(V, mean=S))
row(np.argmax, np.argmin, call(M), call(T, 1, keepdims=True))
row(np.nanargmax, np.nanargmin, call(M, -1))
close(np.cumsum, np.cumprod, np.nancumsum, np.nancumprod, call(M), call(M, 0))
if hasattr(np, "cumulative_sum"):  # NumPy 2.1 and later
    close(np.cumulative_sum, np.cumulative_prod, call(M, axis=0, include_initial=True))
    row(np.unstack, call(Array("m2"), axis=1))
close(np.add.reduce, call(M, 1, initial=1), call(M))
close(np.fmax.reduce, call(M, keepdims=True))
close(np.add.accumulate, np.maximum.accumulate, call(M, 1))
close(np.add.outer, call(M, W))
close(np.add, call(M, V, dtype=complex))
close(np.add.reduceat, call(V, [0, 2, 1]), call(M, indices("k", 4), 1), needs=VALUES)
close(np.add.reduceat, np.maximum.reduceat, call(M, [1, 2], 1))
close(changing(np.add.at), call(V, indices("k", 4), W), needs=TRACING)

# Statistics
close(np.average, call(M), call(M, 1, POSITIVE, True), call(M, weights=M, keepdims=True))
close(np.cov, np.corrcoef, call(M), call(V, V), call(M, rowvar=False))
close(
    np.cov, call(M, fweights=[1, 2, 1, 3], aweights=Array("n", float, (0.5, 2))), call(M, bias=True)
)
close(np.median, np.nanmedian, call(M), call(M, 0), call(T, (0, 2), keepdims=True))
close(np.quantile, np.nanquantile, call(M, 0.3), call(M, FRACTIONS, 1), call(V, 1))
close(np.percentile, np.nanpercentile, call(T, [0, 40, 100], (0, 2), keepdims=True))
row(np.bincount, call(indices("n", 5)), call(indices("n", 3), V, 7), needs=VALUES)
close(np.histogram, call(M, 3), call(V, 4, (-2, 2), weights=V), call(M, KNOTS, density=True))
close(np.histogram_bin_edges, call(M, 3))
close(np.histogram2d, call(V, V, (2, 3)), call(V, V, KNOTS, weights=V))
close(np.histogramdd, call(Array("n2"), 2, [(-3, 3), (-4, 4)], True))

# Order and sets
close(np.sort, call(M), call(M, 0), call(M, None))
row(np.argsort, call(M, 0, "stable"), call(M, None, stable=True))
close(np.partition, call(M, 1), call(M, (0, -1), 0))
row(np.argpartition, call(M, 1, 0))
row(np.lexsort, call((Array("n", bool), V, Array("n", bool))))
row(np.searchsorted, call([2.0, -1.0, 0.0], Array("mn", float), "right", [1, 2, 0]))
row(np.digitize, call(Array("mn", float), KNOTS), call(Array("n", int), [3, 1, 1, 0], True))
close(np.unique, call(M), call(M, True, True, True), call(M, return_counts=True), needs=VALUES)
row(np.unique, call(MASK, True, True, True, 1), needs=VALUES)
close(np.unique_counts, np.unique_inverse, np.unique_all, needs=VALUES)
close(lambda x: np.sort(np.unique_values(x)), needs=VALUES)
row(np.isin, call(M, W), call(M, [1, 2, 3], invert=True))
close(np.union1d, np.intersect1d, np.setdiff1d, np.setxor1d, call(M, W), needs=VALUES)

# Selecting
row(np.nonzero, np.where, np.flatnonzero, np.argwhere, call(MASK), call(T), needs=VALUES)
row(np.unravel_index, call(indices("mn", 24), (2, 3, 4)), call(indices("n", 6), (2, 3), "F"))
row(np.ravel_multi_index, call((indices("n", 2), indices("n", 9)), (2, 3), ("raise", "wrap")))
row(np.ix_, call(indices("n", 3), [1, 0]))
row(np.take, call(M, indices("k", -4, 4), 1), call(M, 5), call(V, [[7, -9]], mode="wrap"))
row(np.take, call(V, indices("k", -9, 9), mode="clip"))
row(np.take_along_axis, call(M, indices("mk", 4), 1), call(M, indices("k", 9), None))
row(np.compress, call(FLAGS, M, 1), call([0, 1, 1], M), needs=VALUES)
row(np.extract, call(MASK, M), needs=VALUES)
row(np.trim_zeros, call(FLAGS), call(V, "b"), needs=VALUES)
row(np.choose, call(indices("mn", 3), [V, 2, M]), call(indices("n", 20), [V] * 9, mode="clip"))
row(np.select, call([MASK, FLAGS], [V, M], 1))
row(lambda x: np.piecewise(x, [x < 0, x > 2], [np.abs, 1, lambda t: t * t]), needs=TRACING)
close(lambda x: np.apply_along_axis(lambda t: t[1:] * t[0], 0, x), needs=TRACING)

# Writing
row(changing(np.put), call(M, indices("k", -9, 9), V), call(V, [9], 1, "clip"), needs=TRACING)
row(changing(np.put_along_axis), call(M, indices("m1", 4), 1, 1), needs=TRACING)
row(changing(np.putmask), changing(np.place), call(M, MASK, W), needs=TRACING)
row(changing(np.copyto), call(M, V), call(M, 2, where=FLAGS), needs=TRACING)
row(changing(np.fill_diagonal), call(M, W), call(Array("k2"), 1, True), needs=TRACING)

# Creating
row(np.asarray, np.asanyarray, np.array, call(M), call([V, V], complex), needs=TRACING)
row(np.from_dlpack, call(M), needs=TRACING)
row(np.ascontiguousarray, np.asfortranarray, call(M), call(S), needs=TRACING)
row(np.asarray_chkfinite, needs=[*TRACING, *VALUES])
row(np.full, call((2, 3), S), needs=TRACING)
row(np.copy, call(M, order="F"))
row(np.astype, call(M, complex, copy=False))
row(np.zeros_like, np.ones_like, call(M, shape=(2, 3)), call(M, bool, order="F"))
row(np.full_like, call(M, S, shape=5))
row(lambda x: np.isfinite(np.empty_like(x, int, shape=3)))
row(np.linspace, call(S, S, 5), call(0, V, 3, False, True, axis=1), call(S, 2, 1))
close(np.logspace, call(S, 1, 4), call(0, REAL, 3, base=POSITIVE, axis=-1))
close(np.geomspace, call(END, POSITIVE, 4))
row(np.arange, call(REAL, 4, 0.5), call(indices("", 3, 6)), needs=[*TRACING, *VALUES])

# Joining, splitting and viewing
row(np.concatenate, np.stack, call([M, M], 1, dtype=complex))
row(np.hstack, np.vstack, call([M, M], dtype=complex))
row(np.dstack, call([M, M]), call([V, V]))
row(np.append, call(M, S), call(M, M, 1))
row(lambda x: np.r_[0, x, [1, 2], 3:5], lambda x: np.c_[x, x * 2], call(V), needs=TRACING)
row(np.block, call([[M, Array("m1")], [V, 1]]), call([V, 2]))
row(np.split, np.array_split, call(M, 2, 1), call(V, [1, 3, 9]))
row(np.array_split, call(W, 3))
row(np.hsplit, np.vsplit, np.dsplit, call(T, [1]))
row(np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_arrays, call(S, V, M))
row(np.meshgrid, call(V, W), call(V, W, ROWS, indexing="ij", sparse=True))
row(np.fliplr, np.flipud, np.rot90)
row(np.rot90, call(T, 2), call(T, -1, (2, 0)))
row(np.rollaxis, call(T, 2), call(T, 0, -1))
row(sliding_window_view, call(V, 2), call(T, (2, 3), (0, 2)), needs=TRACING)
row(lambda x: sliding_window_view(np.tile(x, 6), 20, 1), needs=TRACING)

# Rearranging
row(np.roll, call(M, 5), call(M, (1, -1), (0, 1)), call(M, indices("", -9, 9), 1))
row(np.tile, call(M, 2), call(V, (2, 1, 3)))
row(np.resize, call(M, (5, 3)))
row(np.repeat, call(M, 2), call(M, [1, 0, 3], 0))
row(np.repeat, call(M, indices("n", 3), 1), needs=VALUES)
row(np.delete, call(M, 1, 0), call(M, np.s_[::2]), call(M, indices("", -4, 4), 1))
row(np.delete, call(V, indices("b", 4)), call(M, FLAGS, 1), needs=VALUES)
row(np.insert, call(M, 1, ROWS, 1), call(V, [3, 0, 3], S), call(M, [1], M, 0), call(V, -1, W))
row(np.pad, call(M, 1), call(M, (1, 2), constant_values=S))
row(np.pad, call(M, ((0, 1), (2, 1)), constant_values=((1, 2), (3, 4))))
row(np.pad, *[call(M, (2, 9), mode) for mode in ("edge", "wrap", "reflect", "symmetric")])
row(np.pad, call(V, 30, "wrap"), call(M, 2, "reflect", reflect_type="odd"))
close(np.pad, call(M, 1, "mean"), call(M, 2, "maximum", stat_length=2))
close(np.pad, call(M, (2, 3), "linear_ramp", end_values=(1, 2)))

# Calculus
row(np.diff, call(M), call(M, 2, 0, prepend=S, append=M))
row(np.ediff1d, call(M), call(V, S, W))
row(np.gradient, call(M), call(M, 0.5, END, edge_order=2))
close(np.gradient, call(V, KNOTS), call(M, Array("n", float), axis=1, edge_order=2))
close(np.trapezoid, call(M), call(M, ROWS, axis=0), call(M, M), call(V, dx=S))
close(np.unwrap, call(M, period=2), call(M, 2, 0, period=3), call(V))
close(np.interp, call(M, KNOTS, V), call(V, KNOTS, V, S, 7), call(M, W, W, period=2))
close(np.convolve, np.correlate, *[call(W, V, mode) for mode in ("full", "same", "valid")])
close(np.convolve, np.correlate, call(Array("2"), W, "same"))

# Products and matrices
close(np.einsum, call("ij,j", M, V), call("ii->i", SQUARE), call("ii", SQUARE), call("ji", M))
close(np.einsum, call("...j,j,kj->k...", T, V, M), call("i,j->ij", V, W), call("bij->j", T))
close(np.einsum, call(M, [0, 1], Array("1n"), [0, 1], [..., 0]))
close(np.einsum, call("bij,kjb->kbi", Array("298"), Array("882"), optimize=True))
close(np.tensordot, call(T, M), call(M, T, ([1, 0], [2, 1])), call(V, W, 0))
close(np.inner, call(T, M), call(S, V))
close(np.vdot, call(M, M))
close(np.kron, call(M, Array("bk")), call(V, T))
close(np.cross, call(Array("m3"), Array("3")), call(Array("3n"), Array("3n"), axis=0))
# The newest NumPy refuses vectors of two components.
if not isinstance(numpy_result(np.cross, [1, 0], [0, 1]), Exception):
    close(np.cross, call(Array("2"), Array("m2")), call(Array("3n"), Array("2n"), axis=0))
row(np.tril, np.triu, call(T), call(M, -1), call(V, 1))
row(np.diag, np.diagflat, call(V), call(M, 1), call(V, -2))
close(np.trace, call(M), call(T, 1, 2, 0))
row(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from, call(SQUARE))

# Polynomials
close(np.polyval, call(W, M), call([1, 2.5], V))
close(np.vander, call(V), call(V, 3, True))
close(np.polyder, np.polyint, call(W), call(W, 2))
close(np.polyadd, np.polysub, call(V, W))
close(np.polymul, call(V, W), needs=VALUES)
close(polynomial.polyval, chebyshev.chebval, legendre.legval, call(V, W), needs=TRACING)
close(hermite.hermval, hermite_e.hermeval, laguerre.lagval, call(W, M), needs=TRACING)

# Elementwise
row(np.round, call(M), call(M, 2), call(M, -1))
row(np.around, np.fix, np.isposinf, np.isneginf, np.iscomplex, np.isreal)
close(np.angle, call(M), call(M, True))
close(np.sinc, call(M), call(Array("n", span=(-0.04, 0.04))))
close(np.nan_to_num, call(M), call(M, nan=2, posinf=3, neginf=REAL))
row(np.isclose, np.allclose, call(M, V, 0.5, 1), call(M, 1, atol=9, equal_nan=True))
row(np.array_equal, np.array_equiv, call(M, M), call(M, W))
row(lambda x: np.array_equal(x, x + 0, equal_nan=True))
