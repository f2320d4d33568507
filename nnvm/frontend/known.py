"""Arrays that the function makes from constants alone. NumPy computes with them while tracing.

Each is still behind a tracer, so that a traced value can later be written into it.
"""

import array
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._core.calls.trees import fold_tree
from nnvm._core.graph.values import NUMERIC_KINDS
from nnvm._support.float_errors import asked_modes
from nnvm.frontend.capture.origin import package_of
from nnvm.frontend.capture.purity import Manner
from nnvm.frontend.context import TraceContext

_BUFFER = "the function writes to an array whose memory is that of another object"


def owner_of(memory: object) -> object:
    """What its memory belongs to, such as a mapped file. None if that is an array."""
    while isinstance(memory, np.ndarray):
        memory = memory.base
    return memory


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
        tracer = trace.known_array(leaf)
        if isinstance(owner_of(leaf), memoryview | bytearray | array.array):
            tracer._own_memory().write_refusal = _BUFFER
        return tracer

    real_args, real_kwargs = fold_tree((args, kwargs), to_real)
    modes: dict[str, Any] = dict(asked_modes())
    may_step = trace.runs_python and not trace.bodies
    before = _global_random_state() if may_step and _is_scipys(function) else None
    with np.errstate(all="ignore", **modes):
        result = function(*real_args, **real_kwargs)
    if before is not None and _global_random_state() != before:
        np.random.set_state(before)
        problem = "it draws from NumPy's global generator"
        return trace.steps.call(function, args, kwargs, manner=Manner.UNKNOWN, problem=problem)
    return fold_tree(result, to_tracer)


def _is_scipys(function: object) -> bool:
    return package_of(getattr(function, "__module__", None)) == "scipy"


def _global_random_state() -> Any:
    """Some of SciPy's functions draw from it though they take no seed, as to estimate a norm."""
    state: Any = np.random.get_state(legacy=False)
    parts = state["state"].items()
    return state | {"state": {name: np.asarray(part).tolist() for name, part in parts}}
