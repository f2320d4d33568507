"""Arrays that the function makes from constants alone. NumPy computes with them while tracing.

Each is still behind a tracer, so that a traced value can later be written into it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.calls.trees import fold_tree
from nnvm._core.graph.node import Entry, as_entry
from nnvm._core.graph.values import NUMERIC_KINDS
from nnvm.frontend.context import TraceContext
from nnvm.ops.views import broadcast_to

_SMALLEST_COMPACTED = 64


def call_concretely(
    trace: TraceContext[Any], function: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    """Calls a library's function on real values, and puts tracers in front of its results."""
    given: list[tuple[Any, Any]] = []

    def to_real(leaf: Any) -> Any:
        real = leaf._concrete() if trace.is_traced(leaf) else trace.substitutes.release(leaf)
        if type(real) is np.ndarray:
            given.append((real, leaf))
        return real

    def to_tracer(leaf: Any) -> Any:
        if type(leaf) is not np.ndarray or leaf.dtype.kind not in NUMERIC_KINDS:
            return trace.substitutes.adopt(leaf, given)
        for real, source in given:
            if leaf is real:
                return source
            if np.may_share_memory(leaf, real):
                return leaf if source is real else trace.view_of_known(source, leaf)
        return trace.known_array(leaf)

    args, kwargs = fold_tree((args, kwargs), to_real)
    with np.errstate(all="ignore"):
        return fold_tree(function(*args, **kwargs), to_tracer)


def constant_for(array: NDArray[Any], earlier: Entry | None) -> Entry:
    """The array's present values. `earlier` serves again if it still holds them."""
    if array.size >= _SMALLEST_COMPACTED and array.itemsize in (1, 2, 4, 8):
        bits = array.view(f"u{array.itemsize}")
        # An axis along which nothing changes is stored once, as for zeros or a mesh.
        for axis in range(array.ndim):
            first, last = bits.take([0], axis), bits.take([-1], axis)
            if (first == last).all() and (bits == first).all():
                bits = first
        if bits.shape != array.shape:
            return broadcast_to(bits.view(array.dtype), shape=array.shape)
        held = earlier and earlier.node.attrs.get("value")
        if earlier and held and np.array_equal(held.value.view(bits.dtype), bits):
            return earlier
    return as_entry(array)
