"""How each kind of primitive is cut, and how a part of its work is done alone.

A node's work is a grid. For a box of the grid, a rule tells which boxes of the inputs it reads,
and writes the steps that compute it from those.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Node, Op
from nnvm._core.graph.values import Attrs, Literal
from nnvm.errors import SplitError
from nnvm.ir.axes import Axes, Labels, axes_of, broadcast_labels
from nnvm.ir.sources import constant
from nnvm.ops.views import Window, canonical_window, view
from nnvm.passes.splitting.geometry import (
    Box,
    Cuts,
    Shape,
    inside,
    longest_segment,
    merge_cuts,
    overlap,
    shape_of,
    whole_box,
)

Read = tuple[Entry, Box]
Value = tuple[int, int]  # a step, and which of its outputs


class Steps(list[tuple[Op, Attrs, tuple[Value, ...]]]):
    """A graph as plain values, so that the blocks which need the same one are quickly found."""

    def add(self, op: Op, inputs: Sequence[Value] = (), /, **attrs: Any) -> Value:
        self.append((op, Attrs(attrs), tuple(inputs)))
        return len(self) - 1, 0

    def crop(self, value: Value, held: Box, wanted: Box) -> Value:
        if held == wanted:
            return value
        window = [(dim, wanted[dim].start - held[dim].start, 1) for dim in range(len(held))]
        shape = shape_of(wanted)
        return self.add(view, [value], shape=shape, window=canonical_window(shape, window))


def refuse(node: Node, problem: str) -> SplitError:
    error: SplitError = node.blame(SplitError(problem))
    return error


def _refuse_axis(node: Node, x: Entry, dim: int) -> SplitError:
    return refuse(
        node,
        f"it needs all of axis {dim} of a {x.type} at once, and that axis is cut into chunks; "
        "give the argument one chunk along it, with .rechunk({axis: -1}), or do this step in Dask",
    )


class Rule:
    """For a node whose grid is its labelled axes. The subclasses are for those that move data."""

    def __init__(self, node: Node, axes: Axes | None = None) -> None:
        self.node = node
        self.axes = axes or Axes(node.shape, (), [broadcast_labels(node.shape, len(node.shape))])

    def cuts(self, given: Sequence[Sequence[Cuts]]) -> list[Cuts]:
        """The cuts of the grid, from those of the inputs."""
        found: list[list[Cuts]] = [[] for _ in self.axes.grid]
        for x, labels, cuts in zip(self.node.inputs, self.axes.inputs, given, strict=True):
            for dim, axis in enumerate(labels):
                if axis is not None:
                    found[axis].append(cuts[dim])
                elif cuts[dim]:
                    raise _refuse_axis(self.node, x, dim)
        return list(map(merge_cuts, found, self.axes.grid))

    def work_for(self, output: int, box: Box) -> Box:
        """The least part of the grid that yields this box of an output."""
        work = list(whole_box(self.axes.grid))
        for axis, along in zip(self.axes.outputs[output], box, strict=True):
            if axis is not None:
                work[axis] = along
        return tuple(work)

    def yielded(self, output: Entry, work: Box) -> Box:
        return _labelled(output, self.axes.outputs[output.index], work)

    def reads(self, work: Box) -> list[Read]:
        pairs = enumerate(zip(self.node.inputs, self.axes.inputs, strict=True))
        left_out = self._left_out(work)
        return [(x, _labelled(x, labels, work)) for n, (x, labels) in pairs if n != left_out]

    def write(self, steps: Steps, work: Box, operands: list[Value]) -> Value:
        if (position := self._left_out(work)) is not None:
            x = self.node.inputs[position]
            # Adding a negative zero changes nothing, not even the sign of a zero.
            zero = steps.add(constant, value=Literal(np.array(-0.0).astype(x.dtype)))
            shape = shape_of(_labelled(x, self.axes.inputs[position], work))
            operands.insert(position, steps.add(view, [zero], shape=shape, window=()))
        return steps.add(self.node.op, operands, **self.node.attrs)

    def _left_out(self, work: Box) -> int | None:
        if self.axes.counted_once is None:
            return None
        summed = [along for axis, along in enumerate(work) if axis not in self.axes.outputs[0]]
        return self.axes.counted_once if any(along.start for along in summed) else None


def _labelled(x: Entry, labels: Labels, work: Box) -> Box:
    pairs = zip(labels, x.shape, strict=True)
    return tuple([range(size) if axis is None else work[axis] for axis, size in pairs])


def _first_past(cut: int, start: int, step: int) -> int:
    """The first position at which `start + step * position` has crossed the cut."""
    return -((start - cut) // step) if step > 0 else (start - cut) // -step + 1


def _moved(window: Window, grid: Box, indexed: Box) -> Window:
    """The same window, between two boxes that each count from their own corner."""
    moved = []
    for (axis, start, step), along in zip(window, indexed, strict=True):
        first = start if axis < 0 else start + step * grid[axis].start
        moved.append((axis, first - along.start, step))
    return canonical_window(shape_of(grid), moved)


def _reach(window: Window, grid: Box) -> Box:
    """The least box that holds all that the window sees from a box of its grid."""
    box = []
    for axis, start, step in window:
        ends = [start] if axis < 0 else [start + step * grid[axis][end] for end in (0, -1)]
        box.append(range(min(ends), max(ends) + 1))
    return tuple(box)


class ViewRule(Rule):
    def cuts(self, given: Sequence[Sequence[Cuts]]) -> list[Cuts]:
        shape = self.node.shape
        found: list[list[Cuts]] = [[] for _ in shape]
        for (axis, start, step), cuts in zip(self.node.attrs["window"], given[0], strict=True):
            if axis >= 0:
                found[axis].append(inside((_first_past(c, start, step) for c in cuts), shape[axis]))
        return list(map(merge_cuts, found, shape))

    def reads(self, work: Box) -> list[Read]:
        return [(self.node.inputs[0], _reach(self.node.attrs["window"], work))]

    def write(self, steps: Steps, work: Box, operands: list[Value]) -> Value:
        window = self.node.attrs["window"]
        moved = _moved(window, work, _reach(window, work))
        return steps.add(view, operands, shape=shape_of(work), window=moved)


class AssembleRule(Rule):
    def _pieces(self) -> Iterator[tuple[Entry, Window]]:
        return zip(self.node.inputs[1:], self.node.attrs["windows"], strict=True)

    def cuts(self, given: Sequence[Sequence[Cuts]]) -> list[Cuts]:
        shape = self.node.shape
        found = [[cuts] for cuts in given[0] or [()] * len(shape)]
        for (piece, window), cuts in zip(self._pieces(), given[1:], strict=True):
            for dim, (axis, start, step) in enumerate(window):
                if axis >= 0 and cuts[axis]:
                    edges = (0, *cuts[axis], piece.shape[axis])
                    places = (start + step * edge + (step < 0) for edge in edges)
                    found[dim].append(inside(places, shape[dim]))
        return list(map(merge_cuts, found, shape))

    def _pieces_in(self, work: Box) -> Iterator[tuple[Entry, Window, Box]]:
        for piece, window in self._pieces():
            box, is_inside = list(whole_box(piece.shape)), True
            for (axis, start, step), along in zip(window, work, strict=True):
                if axis < 0:
                    is_inside = is_inside and start in along
                    continue
                ends = sorted(_first_past(edge, start, step) for edge in (along.start, along.stop))
                box[axis] = overlap(box[axis], range(*ends))
            if is_inside and all(box):
                yield piece, window, tuple(box)

    def reads(self, work: Box) -> list[Read]:
        background = self.node.inputs[0]
        pieces = [(piece, box) for piece, _, box in self._pieces_in(work)]
        return [(background, work if background.shape else ()), *pieces]

    def write(self, steps: Steps, work: Box, operands: list[Value]) -> Value:
        windows = tuple(_moved(window, box, work) for _, window, box in self._pieces_in(work))
        if windows:
            return steps.add(self.node.op, operands, shape=shape_of(work), windows=windows)
        if self.node.inputs[0].shape:
            return operands[0]
        return steps.add(view, operands, shape=shape_of(work), window=())


class _Run(NamedTuple):
    """Dimensions that hold the same elements before and after a reshape, by their first ones."""

    old: int
    new: int
    old_row: int  # the elements in one step along the first
    new_row: int


def _runs(old: Shape, new: Shape) -> Iterator[_Run]:
    def starts(shape: Shape) -> dict[int, int]:
        return {math.prod(shape[dim:]): dim for dim, size in enumerate(shape) if size != 1}

    old_starts, new_starts = starts(old), starts(new)
    shared = sorted(old_starts.keys() & new_starts.keys(), reverse=True)
    for elements, after in zip(shared, [*shared[1:], 1], strict=False):
        first, second, count = old_starts[elements], new_starts[elements], elements // after
        yield _Run(first, second, count // old[first], count // new[second])


class ReshapeRule(Rule):
    """It can be cut along the first dimension of each run."""

    def __init__(self, node: Node) -> None:
        self._runs = list(_runs(node.inputs[0].shape, node.shape))
        super().__init__(node)

    def cuts(self, given: Sequence[Sequence[Cuts]]) -> list[Cuts]:
        (x,), shape = self.node.inputs, self.node.shape
        found: list[Cuts] = [()] * len(shape)
        by_dim = {run.old: run for run in self._runs}
        for dim, cuts in enumerate(given[0]):
            if not cuts:
                continue
            run = by_dim.get(dim)
            if run is None or run.new_row > 2 * run.old_row * longest_segment(cuts, x.shape[dim]):
                raise _refuse_axis(self.node, x, dim)
            places = (_first_past(cut * run.old_row, 0, run.new_row) for cut in cuts)
            found[run.new] = inside(places, shape[run.new])
        return found

    def work_for(self, output: int, box: Box) -> Box:
        work = list(whole_box(self.node.shape))
        for run in self._runs:
            work[run.new] = box[run.new]
        return tuple(work)

    def _source(self, work: Box) -> Box:
        box = list(whole_box(self.node.inputs[0].shape))
        for run in self._runs:
            flat = _in_elements(work[run.new], run.new_row)
            box[run.old] = range(flat.start // run.old_row, -(-flat.stop // run.old_row))
        return tuple(box)

    def reads(self, work: Box) -> list[Read]:
        return [(self.node.inputs[0], self._source(work))]

    def write(self, steps: Steps, work: Box, operands: list[Value]) -> Value:
        source = self._source(work)
        held = tuple(_in_elements(source[run.old], run.old_row) for run in self._runs)
        wanted = tuple(_in_elements(work[run.new], run.new_row) for run in self._runs)
        flat = steps.add(self.node.op, operands, shape=shape_of(held))
        return steps.add(self.node.op, [steps.crop(flat, held, wanted)], shape=shape_of(work))


def _in_elements(rows: range, row: int) -> range:
    return range(rows.start * row, rows.stop * row)


_MOVERS = {Fusion.VIEW: ViewRule, Fusion.RESHAPE: ReshapeRule, Fusion.ASSEMBLE: AssembleRule}


def rule_for(node: Node) -> Rule:
    if not node.op.is_repeatable:
        raise refuse(node, "it is not pure, and a chunk may be computed more than once")
    mover = _MOVERS.get(node.op.fusion)
    return mover(node) if mover else Rule(node, axes_of(node))
