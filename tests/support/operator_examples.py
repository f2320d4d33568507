"""Example calls, from which the tests in tests/ops are generated.

A row names its targets (functions, or operators by name) and then calls that each of them takes.
With no call, it is `call(M)`. Ufuncs need no row, nor does an operator that another row builds.
"""

import operator

import numpy as np
import pytest
import scipy.special
from comparison import EXACT, LAYER, REORDERED, ROUNDED
from example_calls import Array, Example, call

from nnvm.ops.ufunc_family import UFUNC_OPERATORS

S, V, M, T = Array(""), Array("n"), Array("mn"), Array("bmn")
COLUMN, MASK = Array("m1"), Array("mn", bool)
FACTORS = Array("bmn", span=(0.99, 1.01))  # a long product of these stays in range

EXAMPLES = []


def row(*items, precision=EXACT, differentiable=True):
    calls = [item for item in items if type(item) is tuple] or [call(M)]
    for target in items:
        if type(target) is not tuple:
            EXAMPLES.extend(Example(target, each, precision, differentiable) for each in calls)


def _reductions(x):
    return call(x), call(x, -1), call(x, axis=(0, 2), keepdims=True)


# Elementwise
row(np.copy, np.real, np.imag, np.zeros_like, np.ones_like)
row(np.astype, call(M, np.float32), call(M, bool))
row(np.full_like, call(M, 2.5), call(M, np.nan, "f"), call(Array("mn", float), V))
row(np.full_like, call(M, 1 + 2j), differentiable=False)
row(np.where, call(MASK, M, V), call(V, COLUMN, 0))
row(np.clip, call(M, 0, 300), call(M, -1, 0), call(M, None, 1.5), call(M))
row(np.clip, call(M, V, COLUMN), precision=REORDERED)  # NumPy's loops differ on signed zeros
row(np.ldexp, call(M, Array("n", np.int32)), call(M, Array("n", np.int64)), call(M, 3))
row(operator.pow, *[call(M, n) for n in (-2, -1, 0, 0.5, 1, 2, 2.0, 3, 5)], precision=ROUNDED)
row(scipy.special.erf, precision=ROUNDED)
row(np.sign, precision=ROUNDED)  # that of a complex number divides by our hypot
row(np.logaddexp, call(M, V), precision=REORDERED)  # the two terms cancel near 0
row("erf", call(Array("mn", np.int32)), precision=ROUNDED)
row(scipy.special.gammaln, "stop_gradient", differentiable=False)
row("add_n", call(M, V, M), precision=REORDERED)

row("shape", "size", "ndim", differentiable=False)

# Reductions and products
row(np.sum, np.mean, *_reductions(T), call(M, 0), call(M, dtype=complex), precision=REORDERED)
row(np.prod, *_reductions(FACTORS), precision=REORDERED)
row(np.max, np.min, *_reductions(T), precision=REORDERED)
row(np.amax, np.amin, call(M, 0), precision=REORDERED)
row(np.any, np.all, *_reductions(T))
row(np.matmul, np.dot, call(V, V), call(M, V), call(T, Array("nk")), precision=REORDERED)
row(np.matmul, np.dot, call(V, Array("bnk")), call(COLUMN, Array("1n")), precision=REORDERED)
row(np.dot, call(M, S), precision=REORDERED)
row(np.vecdot, call(M, V), precision=REORDERED)
row(np.outer, call(M, Array("k")))
if hasattr(np, "matvec"):  # NumPy 2.2 and later
    row(np.matvec, call(T, V), precision=REORDERED)
    row(np.vecmat, call(Array("m"), T), precision=REORDERED)

# Layers
SIGNAL, IMAGE, PER_CHANNEL = Array("b2n"), Array("b2m5"), Array("2")
VARIANCE = Array("2", span=(1, 3))
row("dense", call(T, Array("5n"), Array("5"), units=5), precision=REORDERED)
row("dense", call(V, Array("2n"), units=2, use_bias=False), precision=REORDERED)
row("relu", "sigmoid", "softplus", "softsign", "leaky_relu", precision=REORDERED)
row("selu", "silu", "hard_swish", "softmax", "log_softmax", precision=REORDERED)
row("elu", call(M, alpha=0.5), precision=REORDERED)
row("hard_sigmoid", call(M, slope=0.3), precision=REORDERED)
row("gelu", call(M), call(M, form="tanh"), precision=REORDERED)
row("prelu", call(SIGNAL, PER_CHANNEL), precision=REORDERED)
row("max_pool", call(IMAGE, kernel=2, padding=1), precision=REORDERED)
row("average_pool", call(SIGNAL, kernel=3, strides=2, padding=1, rounding="ceil"), precision=LAYER)
row("adaptive_max_pool", "adaptive_average_pool", call(SIGNAL, size=3), precision=REORDERED)
row("global_max_pool", "global_average_pool", call(IMAGE), precision=REORDERED)
row("convolution", call(IMAGE, Array("3223"), Array("3"), padding=1, strides=2), precision=LAYER)
row("convolution_transpose", call(SIGNAL, Array("213"), PER_CHANNEL, groups=2), precision=LAYER)
row("batch_norm", call(SIGNAL, *[PER_CHANNEL] * 3, VARIANCE), precision=LAYER)
row("batch_norm_training", "instance_norm", call(SIGNAL, *[PER_CHANNEL] * 2), precision=LAYER)
row("group_norm", call(Array("b4n"), Array("4"), Array("4"), groups=2), precision=LAYER)
row("layer_norm", call(M, V, V), precision=LAYER)
row("local_response_norm", call(T, size=3, alpha=0.5), precision=LAYER)
row("resize", call(SIGNAL, scale=2), call(SIGNAL, scale=1.5, mode="linear"), precision=LAYER)
row("embedding", call(Array("k", np.int32, range(-1, 1)), M))

# Views
row(np.transpose, np.matrix_transpose, np.ravel, np.flip, call(T))
row(np.atleast_1d, np.atleast_2d, call(V))
row(np.transpose, call(T, (1, -1, 0)))
row(np.swapaxes, np.moveaxis, call(T, 0, -1))
row(np.moveaxis, call(T, (0, 1), (2, 0)))
row(np.flip, np.expand_dims, call(M, 0), call(T, (0, -1)))
row(np.squeeze, call(Array("1m1")), call(Array("1m1"), -1))
row(np.reshape, call(Array("m4"), (2, -1, 2)), call(Array("m4"), (2, -1), order="F"))
row(np.ravel, call(M, "F"))
row(np.broadcast_to, call(Array("31"), (2, 3, 4)))
row(operator.getitem, call(T, -1), call(T, np.s_[:, 1:, ::-2]), call(T, np.s_[::-1, 5:1:-1]))
row(operator.getitem, call(M, MASK), call(T, np.s_[:, Array("m", bool), 1:]))
row(operator.getitem, call(T, np.s_[..., None, 1]))
row(lambda x, mask: x[..., mask], call(T, MASK))
row(lambda x, mask: x[0, ..., mask], call(T, Array("n", bool)))

row(np.diagonal, call(M), call(T, 1, -1, 0))

# Computed positions
ROWS, COLUMNS = Array("k", np.int64, range(-1, 1)), Array("b1", np.int32, range(-1, 1))
row(operator.getitem, call(M, ROWS), call(T, (ROWS, slice(None), COLUMNS)), call(V, [0, -1, 0]))
row("_update", call(M, Array("n", np.int8), ROWS, index=["array"]))
row("_update", call(Array("mn", float), Array("", float), ROWS, index=["array"], mode="add"))
row(np.searchsorted, call([-1.0, 0.0, 2.0], Array("mn", float)), differentiable=False)
row("_accumulate", call(T, ufunc="add"), call(M, ufunc="maximum"), precision=REORDERED)
row("_sort", precision=REORDERED, differentiable=False)  # steps would reorder a long array
row("_partition", call(Array("m4"), kth=(1,)), precision=REORDERED)
row("_argpartition", call(Array("m4"), kth=(1,)), differentiable=False)
row("_reduce_segments", call(Array("4n"), [1, 3], ufunc="maximum"), precision=REORDERED)
row("_convolve", *[call(V, Array("3"), full=full) for full in (True, False)], precision=REORDERED)

# Assembly
row(np.concatenate, call([M, Array("kn"), M]), call([M, COLUMN], -1), call([M, S], axis=None))
row(np.stack, call([M, M]), call([V, V, V], axis=-1))
row(np.hstack, call([V, S]), call([M, COLUMN]))
row(np.vstack, call([M, V]))
row(np.column_stack, call([Array("m"), M]))

# These have kernels of our own.
_ROUNDED_UFUNCS = {np.exp, np.expm1, np.log, np.log1p, np.power}
_ROUNDED_UFUNCS |= {np.sin, np.cos, np.arctan, np.arctan2, np.tanh}
_ROUNDED_UFUNCS |= {np.exp2, np.log2, np.log10, np.tan, np.arcsin, np.arccos, np.hypot}
_ROUNDED_UFUNCS |= {np.sinh, np.cosh}

_WITH_ROWS = {example.target for example in EXAMPLES}

for _ufunc in UFUNC_OPERATORS:
    if _ufunc not in _WITH_ROWS and _ufunc.signature is None:
        _precision = ROUNDED if _ufunc in _ROUNDED_UFUNCS else EXACT
        row(_ufunc, call(M, *[V] * (_ufunc.nin - 1)), precision=_precision)


def examples(condition=lambda example: True):
    """Runs a test on each example that meets the condition."""
    return pytest.mark.parametrize("example", list(filter(condition, EXAMPLES)), ids=str)
