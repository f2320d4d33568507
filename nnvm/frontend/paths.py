"""The steps from an array to one of its views. Each can be read through and written through."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, as_entry
from nnvm._core.graph.windows import compose_windows, identity_window
from nnvm._core.schedule.schedule import Placement
from nnvm.errors import ForeignValueError, ShapeError
from nnvm.ir.regions.statements import View
from nnvm.ops.fancy_indexing import ARRAY, Template, gather, update
from nnvm.ops.pieces import assemble
from nnvm.ops.views import Window, check_window, reshape, view

Shape = tuple[int, ...]
Order = tuple[int, ...]  # the axes of an array as they lie in memory, from the outermost


class Strided(NamedTuple):
    shape: Shape
    window: Window

    def read(self, parent: Entry) -> Entry:
        return view(parent, shape=self.shape, window=self.window)

    def write(self, parent: Entry, piece: Entry) -> Entry:
        return assemble(parent, piece, shape=parent.shape, windows=[self.window])


class Reshaped(NamedTuple):
    shape: Shape

    def read(self, parent: Entry) -> Entry:
        return reshape(parent, shape=self.shape)

    def write(self, parent: Entry, piece: Entry) -> Entry:
        return reshape(piece, shape=parent.shape)


class Indexed(NamedTuple):
    """By integers that the graph computes."""

    shape: Shape
    template: Template
    arrays: Sequence[Entry]

    def read(self, parent: Entry) -> Entry:
        return gather(parent, *self.arrays, index=self.template)

    def write(self, parent: Entry, piece: Entry) -> Entry:
        return update(parent, piece, *self.arrays, index=self.template)


class Placed(NamedTuple):
    """Inside a region, whose loads and stores take its view in the place of the steps so far."""

    shape: Shape
    view: View

    def read(self, parent: Entry) -> Entry:
        raise ForeignValueError("a view that a loop has made is used outside it")

    def write(self, parent: Entry, piece: Entry) -> Entry:
        return self.read(parent)


Step = Strided | Reshaped | Indexed | Placed
Path = tuple[Step, ...]


def extend(path: Path, step: Step, root: Shape) -> Path:
    """The path with one more step. Windows in a row become one."""
    if isinstance(step, Strided) and path and isinstance(path[-1], Strided):
        step = Strided(step.shape, compose_windows(step.window, path[-1].window))
        path = path[:-1]
    parent = path[-1].shape if path else root
    if isinstance(step, Strided) and step == (parent, identity_window(parent)):
        return path
    return (*path, step)


def placement_along(path: Path, shape: Shape, strides: Shape) -> Placement | None:
    """Where the view lies, given the array's strides. None if NumPy would have to copy."""
    placement: Placement | None = Placement(0, 0, strides)
    for step in path:
        if placement is None or isinstance(step, Indexed):
            return None
        if isinstance(step, Strided):
            placement = placement.through(step.window, len(step.shape))
        elif isinstance(step, Placed):
            placement = Placement(0, 0, step.view.strides())
        else:
            placement = placement.reshaped(shape, step.shape)
        shape = step.shape
    return placement


def order_of(shape: Shape, strides: Shape) -> Order:
    """Axes of size 1 keep their places."""
    moving = [axis for axis, size in enumerate(shape) if size > 1]
    ordered = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    return tuple(next(ordered) if size > 1 else axis for axis, size in enumerate(shape))


def path_between(root: NDArray[Any], seen: NDArray[Any]) -> Path:
    """The steps from a contiguous array to a NumPy view of it, with the same dtype."""
    offset = seen.__array_interface__["data"][0] - root.__array_interface__["data"][0]
    dims = sorted(range(root.ndim), key=lambda dim: -root.strides[dim] * (root.shape[dim] > 1))
    window, rest = [(-1, 0, 0)] * root.ndim, offset
    dims = [dim for dim in dims if root.shape[dim] > 1]
    for dim in dims:
        start, rest = divmod(rest, root.strides[dim])
        window[dim] = (-1, start, 0)
    moving = [axis for axis in range(seen.ndim) if seen.shape[axis] > 1 and seen.strides[axis]]
    for axis in moving:
        for dim in dims:
            if seen.strides[axis] % root.strides[dim] == 0:
                window[dim] = (axis, window[dim][1], seen.strides[axis] // root.strides[dim])
                break
    try:
        check_window(tuple(window), root.shape, seen.shape)
        if sum(axis >= 0 for axis, _, _ in window) == len(moving):
            return extend((), Strided(seen.shape, tuple(window)), root.shape)
    except ShapeError:
        pass
    if root.flags.c_contiguous and seen.flags.c_contiguous and seen.size == root.size:
        return (Reshaped(seen.shape),)
    # No window fits, so each element is named by its position.
    numbers = np.empty_like(root, np.int64)
    numbers[...] = np.arange(root.size).reshape(root.shape)
    strides = [stride // root.itemsize * 8 for stride in seen.strides]
    start = numbers.ravel("K")[offset // root.itemsize :]
    positions = np.lib.stride_tricks.as_strided(start, seen.shape, strides)
    return Reshaped((root.size,)), Indexed(seen.shape, (ARRAY,), [as_entry(positions)])
