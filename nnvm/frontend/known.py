"""Arrays that the function makes from constants alone. NumPy computes with them while tracing.

Each is still behind a tracer, so that a traced value can later be written into it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._core.calls.trees import fold_tree
from nnvm._core.graph.values import NUMERIC_KINDS
from nnvm.frontend.context import TraceContext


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
