"""What importers share: what a translation may ask of a symbol, and how it fails.

What is not known raises `NotYet`, and the importer then builds a deferred node.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry
from nnvm._core.graph.values import MAX_RANK, format_shape
from nnvm.errors import InvalidValueError, NNVMError
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.deferred import NotYet, Request
from nnvm.ir.dims import Dim
from nnvm.ir.evaluation import Value
from nnvm.ir.naming import abbreviate
from nnvm.ir.shapes import Dims
from nnvm.ops.functions import MAX_OUTPUTS

Array = Any  # a symbol, which NumPy's functions take


def dims_of(x: Array) -> Dims:
    """The shape, in which sizes may still be named or unknown."""
    shape: Dims | None = x.to_entry().shape
    if shape is None:
        raise NotYet
    return shape


def rank_of(x: Array) -> int:
    return len(dims_of(x))


def size_of(x: Array, axis: int) -> int:
    size = dims_of(x)[axis]
    if not isinstance(size, int):
        raise NotYet
    return size


def shape_of(x: Array) -> tuple[int, ...]:
    return tuple(size_of(x, axis) for axis in range(rank_of(x)))


_NO_REQUEST = Request((), {}, Decomposer())
_REQUEST = ContextVar("nnvm.request", default=_NO_REQUEST)


@contextlib.contextmanager
def answering(request: Request) -> Iterator[None]:
    """Sets the request through which translations ask for values."""
    token = _REQUEST.set(request)
    try:
        yield
    finally:
        _REQUEST.reset(token)


def _exact(value: Value | None) -> NDArray[Any] | None:
    return None if value is None or np.asarray(value).dtype == object else np.asarray(value)


def known_value(x: Array) -> NDArray[Any] | None:
    """The value, if constants and shapes decide it."""
    return _exact(_REQUEST.get().decomposer.partial_value(x.to_entry()))


def value_of(x: Array) -> NDArray[Any]:
    """The value. If a run has to compute it, each new one makes a new plan."""
    return np.asarray(_REQUEST.get().value_of(x.to_entry()))


def items_of(x: Array) -> list[Any]:
    """The value, as a flat list of Python's numbers."""
    if (count := x.to_entry().type.size) > MAX_OUTPUTS:
        raise InvalidValueError(f"it is given {count:,} sizes or axes, over {MAX_OUTPUTS:,}")
    return list(value_of(x).ravel().tolist())


def sizes_in(x: Array) -> list[Dim]:
    """What is known of the items of a short vector of integers."""
    entry = x.to_entry()
    if not 0 <= entry.type.size <= MAX_RANK:
        raise NotYet
    value = _REQUEST.get().decomposer.partial_value(entry)
    return [None] * entry.type.size if value is None else list(np.ravel(value).tolist())


@contextlib.contextmanager
def blaming_attributes(inputs: Sequence[Entry]) -> Iterator[None]:
    """A file may hold any attributes, so a translation may fail on them in Python's own ways."""
    try:
        with np.errstate(all="ignore"):
            yield
    except NNVMError:
        raise
    except (ValueError, LookupError, ArithmeticError, TypeError, MemoryError) as error:
        shapes = ", ".join(format_shape(x.shape) for x in inputs)
        raise InvalidValueError(
            f"its attributes do not suit inputs of {shapes}: {error}"
        ) from error


def list_problems(problems: Mapping[str, Sequence[str]]) -> str:
    """The text of one error for all that cannot be run, from the names of the nodes by cause."""
    lines = [
        f"  {problem}: in {abbreviate(names, 5)}" + f" ({len(names)} nodes)" * (len(names) > 5)
        for problem, names in sorted(problems.items())
    ]
    return "\n".join(["the model cannot be run:", *lines])
