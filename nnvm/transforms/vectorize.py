"""`np.vectorize`: each path through a function of numbers is traced, and `np.where` picks one."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, as_entry
from nnvm.frontend.trace import Trace
from nnvm.numpy_api.dispatch import Array, Unsupported, composes
from nnvm.transforms.batching import vmap

_MOST_PATHS = 32


def _paths(trace: Trace, run: Callable[[], Any]) -> Iterator[tuple[list[Any], Any]]:
    """For each way through the `if`s of a function: the conditions that lead there, the result."""
    pending: list[list[bool]] = [[]]
    body = trace.bodies[-1]

    def guess(entry: Entry) -> bool:
        if len(body.path) == len(answers):
            if len(answers) == _MOST_PATHS:
                raise Unsupported("a loop that the values end; use nnvm.while_loop in nnvm.vmap")
            pending.append([*answers, False])
            answers.append(True)
        answer = answers[len(body.path)]
        body.path.append(as_entry(np.equal(trace.wrap(entry).astype(bool), answer)))
        return answer

    body.guess, body.takes_regions = guess, False
    for _ in range(_MOST_PATHS):
        answers, body.path = pending.pop(), []
        try:
            result = run()
        except Unsupported:
            raise
        except Exception as error:
            if not body.path:
                raise
            raise Unsupported(f"one of the function's branches raises {error!r}") from error
        yield list(map(trace.wrap, body.path)), result
        if not pending:
            return
    raise Unsupported(f"more than {_MOST_PATHS} ways through the function")


def _first_result(trace: Trace, function: Callable[..., object], columns: list[Any]) -> object:
    outer, trace.needs_exact_kinds = trace.needs_exact_kinds, not trace.bodies
    try:
        return function(*[column[0] for column in columns])
    finally:
        trace.needs_exact_kinds = outer


@composes("numpy.vectorize.__call__")
def vectorized(self: Any, *args: Array) -> Any:
    if self.excluded or self.signature or len(self.otypes or "d") != 1:
        raise Unsupported("`excluded`, `signature` or several results")
    trace, arrays = args[0]._trace, np.broadcast_arrays(*args)
    if not arrays[0].size:
        raise Unsupported("empty arrays")
    columns = [x.ravel() for x in arrays]
    # As in NumPy, the first element decides the dtype of all.
    first = 0 if self.otypes else _first_result(trace, self.pyfunc, columns)
    if not isinstance(first, int | float | complex | np.number | np.bool):
        raise Unsupported("a result that is not one number")
    dtype = np.dtype(self.otypes[0]) if self.otypes else trace.as_array(first).dtype

    def on_element(*elements: Any) -> Any:
        chosen = None
        for conditions, result in _paths(trace, lambda: self.pyfunc(*[x.item() for x in elements])):
            value = trace.as_array(result).astype(dtype)
            is_taken = functools.reduce(np.logical_and, conditions, np.True_)
            chosen = value if chosen is None else np.where(is_taken, value, chosen)
        return chosen

    return trace.as_array(vmap(on_element)(*columns)).reshape(arrays[0].shape)
