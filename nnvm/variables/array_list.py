"""A list of arrays that can be written in any order."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nnvm._core.graph.values import format_shape
from nnvm.errors import DTypeError, IndexingError, InvalidValueError, ShapeError
from nnvm.frontend.capture import Capture
from nnvm.frontend.capture.copies import view_copy
from nnvm.ir.shapes import normalize_axis
from nnvm.variables.values import (
    Array,
    as_array,
    declared_shape,
    integer,
    private_copy,
    read_only_view,
    value_dtype,
)


class ArrayList:
    """Numbered slots that hold copies of arrays of one dtype.

    Each array has the element shape, or is a run of elements along one more leading axis. What is
    not declared is fixed by the first write. A refused write changes nothing.
    """

    def __init__(self, dtype: DTypeLike | None = None, element_shape: Any = None) -> None:
        self._dtype = None if dtype is None else value_dtype(dtype)
        self._element_shape = None if element_shape is None else _known_shape(element_shape)
        self._slots: dict[int, Array] = {}
        self.axis = 0  # Where `pick` stacks; `unstack` sets it.
        self._counter = 0

    @property
    def dtype(self) -> np.dtype[Any] | None:
        return self._dtype

    @property
    def element_shape(self) -> tuple[int, ...] | None:
        return self._element_shape

    @property
    def size(self) -> int:
        """The number of written slots."""
        return len(self._slots)

    @property
    def indices(self) -> list[int]:
        """The written slots, in ascending order."""
        return sorted(self._slots)

    def __len__(self) -> int:
        return self.size

    def is_written(self, index: int) -> bool:
        return index in self._slots

    def counter(self) -> int:
        """0 on the first call, and one more on each after it: a slot for each turn of a loop."""
        self._counter += 1
        return self._counter - 1

    def write(self, index: int, array: Any) -> None:
        array = private_copy(array)
        self._store([index], [array], array.dtype, array.shape)

    def read(self, index: int, *, copy: bool = True) -> Array:
        """A copy of one slot, or a read-only view of it."""
        if integer(index, "a slot", low=-(2**31)) not in self._slots:
            raise IndexingError(f"slot {index} of the list has not been written")
        array = self._slots[int(index)]
        return array.copy() if copy else read_only_view(array)

    def stack(self) -> Array:
        """Slots 0 to size - 1, along a new first axis."""
        return self.gather(range(self.size))

    def gather(self, indices: Iterable[int]) -> Array:
        """These slots, along a new first axis."""
        arrays = [self.read(index, copy=False) for index in indices]
        if not arrays:
            if self._dtype is None or self._element_shape is None:
                raise ShapeError("to stack no arrays, the list needs a dtype and an element shape")
            return np.empty((0, *self._element_shape), self._dtype)
        shapes = dict.fromkeys(format_shape(array.shape) for array in arrays)
        if len(shapes) > 1:
            raise ShapeError(f"cannot stack shapes {' and '.join(shapes)}; concat joins them")
        return np.stack(arrays)

    def pick(self, indices: Iterable[int]) -> Array:
        """These slots, along the axis that `unstack` removed."""
        stacked = self.gather(indices)
        return np.moveaxis(stacked, 0, normalize_axis(self.axis, stacked.ndim))

    def concat(self) -> Array:
        """The elements in slots 0 to size - 1, along one first axis. It undoes `split`."""
        if not self._slots:
            return self.stack()
        arrays = [self.read(index, copy=False) for index in range(self.size)]
        runs = [array[None] if array.shape == self._element_shape else array for array in arrays]
        return np.concatenate(runs)

    def unstack(self, array: Any, axis: int = 0) -> None:
        """Writes slice i along `axis` to slot i."""
        array = as_array(array)
        axis = normalize_axis(axis, array.ndim)
        self.scatter(range(array.shape[axis]), np.moveaxis(array, axis, 0))
        self.axis = axis

    def scatter(self, indices: Iterable[int], array: Any) -> None:
        """Writes row i to slot `indices[i]`."""
        array, indices = as_array(array), list(indices)
        if array.shape[:1] != (len(indices),):
            raise ShapeError(f"cannot scatter {format_shape(array.shape)} to {len(indices)} slots")
        rows = [private_copy(array[row, ...]) for row in range(len(array))]
        self._store(indices, rows, array.dtype, array.shape[1:])

    def split(self, array: Any, lengths: Iterable[int]) -> None:
        """Writes the next `lengths[i]` rows to slot i."""
        array = as_array(array)
        lengths = [integer(length, "a length", low=1) for length in lengths]
        if array.shape[:1] != (sum(lengths),):
            raise ShapeError(f"cannot split {format_shape(array.shape)} into lengths {lengths}")
        pieces = np.split(array, np.cumsum(lengths, dtype=int))[:-1]
        runs = [private_copy(piece) for piece in pieces]
        self._store(range(len(runs)), runs, array.dtype, array.shape[1:])

    def _store(
        self,
        indices: Iterable[int],
        arrays: Sequence[Array],
        dtype: np.dtype[Any],
        element_shape: tuple[int, ...],
    ) -> None:
        slots = [integer(index, "a slot") for index in indices]
        if len(set(slots)) < len(slots):
            raise InvalidValueError(f"slots {slots} are not distinct")
        dtype = value_dtype(dtype)
        if self._dtype is not None and dtype != self._dtype:
            raise DTypeError(f"the list holds {self._dtype}, not {dtype}; convert it with .astype")
        if self._element_shape is not None:
            element_shape = self._element_shape
        for array in arrays:
            if element_shape not in (array.shape, array.shape[1:]):
                raise ShapeError(
                    f"the list holds elements of shape {format_shape(element_shape)}, "
                    f"not {format_shape(array.shape)}"
                )
        self._dtype, self._element_shape = dtype, element_shape
        self._slots.update(zip(slots, arrays, strict=True))

    def _stand_in(self, capture: Capture) -> Any:
        """A compiled function works on a copy, whose contents each call checks."""
        return view_copy(capture, self)

    def clone(self) -> "ArrayList":
        twin = copy.copy(self)
        twin._slots = {index: private_copy(array) for index, array in self._slots.items()}
        return twin

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ArrayList):
            return NotImplemented
        if self.axis != other.axis or self.indices != other.indices:
            return False
        return all(np.array_equal(array, other._slots[i]) for i, array in self._slots.items())

    def __repr__(self) -> str:
        dtype = "?" if self._dtype is None else self._dtype
        return f"<ArrayList of {self.size} {dtype}{format_shape(self._element_shape)}>"


def _known_shape(shape: Any) -> tuple[int, ...]:
    return tuple(integer(dim, "a size in an element shape") for dim in declared_shape(shape))
