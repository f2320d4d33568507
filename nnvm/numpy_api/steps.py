"""The steps that compositions share, where no function of NumPy's says them."""

import itertools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.calls.trees import leaves_of
from nnvm._core.graph.node import as_entry
from nnvm.errors import DTypeError, InvalidValueError
from nnvm.ir.shapes import normalize_axis
from nnvm.numpy_api.dispatch import NumPyDispatch
from nnvm.ops import checks, gather
from nnvm.ops.pieces import assemble
from nnvm.ops.views import broadcast_to, moveaxis

_MOST_RUNS, _MOST_BLOCKS = 8, 128
_MOST_ROUNDS = 10_000


def is_computed(value: Any) -> bool:
    """Whether only a run of the graph tells the value."""
    return isinstance(value, NumPyDispatch) and not value._is_known


def check_rounds(count: int, size: int, what: str) -> None:
    """Each round takes nodes of its own, so a count must not be far beyond what the data ask."""
    if count > max(size, _MOST_ROUNDS):
        raise InvalidValueError(f"{count:,} {what} are over the limit of {_MOST_ROUNDS:,}")


def axis_of(x: Any, axis: Any) -> int:
    return normalize_axis(operator.index(axis), x.ndim)


def axis_or_flat(x: Any, axis: Any) -> tuple[Any, int]:
    """The array and the axis to work along. With no axis, or for a scalar, it is flattened."""
    if axis is None or x.ndim == 0:
        x = x.ravel()
    return x, axis_of(x, axis or 0)


def along(x: Any, axis: int, start: Any = None, stop: Any = None, step: Any = None) -> Any:
    return x[(*[slice(None)] * axis, slice(start, stop, step))]


def resized(shape: Sequence[int], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def on_axis(vector: Any, axis: int, rank: int) -> Any:
    """A vector that broadcasts along one axis of an array."""
    return vector.reshape(resized((1,) * rank, axis, len(vector)))


def moved(x: Any, source: Any, destination: Any) -> Any:
    """As `np.moveaxis`, but a new array, which neither aliases `x` nor takes on its layout."""
    return x._wrap(moveaxis(x, source, destination))


def counting(like: Any, size: int) -> Any:
    """`np.arange`, but in the graph, so that what is broadcast from it is never stored."""
    return like._wrap(gather.iota(size))


def as_indices(x: Any) -> Any:
    if x.dtype.kind not in "biu" and x.size:
        raise DTypeError(f"indices and counts are integers, not {x.dtype}; convert with .astype")
    return x.astype(np.int64, copy=False)


def inexact_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)


def promoted(like: Any, items: Any) -> list[Any]:
    """Arrays of their common dtype, which Python's numbers do not widen."""
    operands = list(map(like._as_operand, items))
    dtype = np.result_type(*operands)
    return [like._as_array(like._as_array(x).astype(dtype)) for x in operands]


def pick(table: Any, positions: Any) -> Any:
    """`table[positions]` of a vector, for int64 positions that cannot be out of range."""
    return table._wrap(gather.take(table, positions))


def scattered(base: Any, positions: Any, values: Any, mode: str = "set") -> Any:
    """A copy of a vector with values applied at int64 positions that cannot be out of range."""
    values = broadcast_to(positions._as_array(values).astype(base.dtype), shape=positions.shape)
    return positions._wrap(gather.scatter(base, positions.ravel(), gather.flat(values), mode=mode))


def filled(like: Any, shape: Any, value: Any, dtype: Any) -> Any:
    """`np.full`, in the graph."""
    block = like._as_array(like._as_array(value).astype(dtype))
    return like._as_array(np.copy(like._wrap(broadcast_to(block, shape=shape))))


def checked(x: Any, is_valid: Any, message: str, is_division: bool = False) -> Any:
    """`x`, which cannot be computed without an error unless all of `is_valid` holds."""
    if not is_computed(is_valid):
        if not np.all(is_valid._concrete() if isinstance(is_valid, NumPyDispatch) else is_valid):
            raise checks.error_class(is_division)(message)
        return x
    failures = np.any(~is_valid).astype(np.int64)
    zero = checks.checked_count(failures, np.int64(1), message=message, is_division=is_division)
    return np.where(is_valid._wrap(zero) == 0, x, np.zeros((), x.dtype))


def from_parts(real: Any, imaginary: Any) -> Any:
    """`real + 1j * imaginary`, but with infinities, NaN and the signs of zeros as they were."""
    is_left, is_below = np.signbit(real), np.signbit(imaginary)
    width, height = np.where(is_left, -real, real), np.where(is_below, -imaginary, imaginary)
    turned = np.where(np.isinf(height), complex(0, np.inf), height * 1j)
    z = width + np.where(np.isnan(height), complex(0, np.nan), turned)
    z = np.where(is_left, -np.conj(z), z)
    return np.where(is_below, np.conj(z), z)[()]


def laid_over(background: Any, shape: Any, blocks: Iterable[tuple[Sequence[int], Any]]) -> Any:
    """An array that holds a scalar, but for blocks that are given with their first corners."""
    pieces, windows = [], []
    for corner, block in blocks:
        pieces.append(block)
        sides = enumerate(zip(corner, block.shape, strict=True))
        windows.append([(-1, at, 0) if size == 1 else (axis, at, 1) for axis, (at, size) in sides])
    entry = assemble(as_entry(background), *pieces, shape=shape, windows=windows)
    return pieces[0]._wrap(entry)


def rearranged(x: Any, sources: Mapping[int, NDArray[np.intp]]) -> Any:
    """A new array with the given positions along some axes: by slices if few will do."""
    orders = [sources.get(axis) for axis in range(x.ndim)]
    runs = [
        [(0, size, slice(None))] if order is None else _runs(order)
        for order, size in zip(orders, x.shape, strict=True)
    ]
    if not sources or not all(runs) or math.prod(map(len, runs)) > _MOST_BLOCKS:
        for axis, order in sources.items():
            x = np.take(x, order, axis)
        return np.copy(x)
    blocks = []
    for choice in itertools.product(*runs):
        corner, sizes, index = zip(*choice, strict=True)
        blocks.append((corner, np.broadcast_to(x[index], sizes)))
    shape = [each[-1][0] + each[-1][1] for each in runs]
    return laid_over(np.zeros((), x.dtype), shape, blocks)


def _runs(order: NDArray[np.intp]) -> list[tuple[int, int, slice]]:
    """The start, length and source of each stretch with one step, or none if there are many."""
    steps, start = np.diff(order), 0
    runs: list[tuple[int, int, slice]] = []
    while start < len(order) and len(runs) < _MOST_RUNS:
        step = int(steps[start]) if start < len(steps) else 0
        if abs(step) > 1 and not np.array_equal(steps[start + 1 : start + 2], [step]):
            length, step = 1, 0  # a jump to the next stretch
        else:
            length = 1 + int(np.argmax(np.append(steps[start:] != step, True)))
        first = int(order[start])
        stop = first + step * length if step else first + 1
        runs.append((start, length, slice(first, None if stop < 0 else stop, step or 1)))
        start += length
    return runs if start == len(order) else []


def first_array(*trees: Any) -> Any:
    """Some symbol or tracer among the arguments, to make others of its kind; or None."""
    return next((leaf for leaf in leaves_of(trees) if isinstance(leaf, NumPyDispatch)), None)


def zero_like(value: Any, shape: Any) -> Any:
    """Plain zeros that promote as `value` does, to ask NumPy about dtypes."""
    known = as_entry(value).type
    return known.dtype.type().item() if known.weak else np.zeros(shape, known.dtype)
