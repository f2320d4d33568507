"""Keeps the rounds of a stencil apart on the way back, where each would add to its neighbours.

A round stores what it has to add, and the additions are made afterwards, on whole slices.
"""

from nnvm._core.graph.node import Entry
from nnvm.ir.regions.statements import Allocate, Block, Buffer, For, Store, View
from nnvm.ops.region import entry_of, row_of
from nnvm.passes.derived_regions.procedures import contents_of
from nnvm.passes.derived_regions.rounds import exact_rounds
from nnvm.passes.derived_regions.sweep import Sweep
from nnvm.passes.regions.loop_body import LoopBody

_FEWEST_ROUNDS, _MOST_ARRAYS = 8, 8


class Deferral:
    """Takes those additions out of the round's sweep, which has reached its start."""

    def __init__(self, sweep: Sweep, loop: For) -> None:
        self._sweep, self._loop, self._primal = sweep, loop, sweep.primal
        self._count = exact_rounds(loop, sweep.primal) or 0
        self._rows: dict[Entry, Buffer] = {}
        self._additions: list[tuple[View, Buffer]] = []
        if self._count >= _FEWEST_ROUNDS:
            self._body = LoopBody(loop)
            for buffer in list(sweep.shadows.additions):
                self._defer(buffer)

    def _defer(self, buffer: Buffer) -> None:
        sweep, primal = self._sweep, self._primal
        if len(sweep.shadows.additions[buffer]) < 2 or buffer in self._body.defined:
            return
        if any(primal.base_of(x) is buffer for x in self._body.written):
            return
        shares = sweep.shadows.shares_of(buffer)
        slices = [found for view, _ in shares if (found := self._slice_of(view))]
        offsets = {(dim, primal.affines[view.starts[dim]]) for view, dim in slices}
        values = [share.value for share in shares]
        if len(slices) < len(shares) or len(offsets) < 2 or len(set(values)) > _MOST_ARRAYS:
            return
        sweep.shadows.forget(buffer)
        for (view, _), value in zip(slices, values, strict=True):
            if value not in self._rows:
                rows = self._rows[value] = Buffer(value.dtype, view.shape)
                sweep.backward.append(
                    Store(row_of(rows, self._loop.counter - self._loop.start), value)
                )
            self._additions.append((view, self._rows[value]))

    def _slice_of(self, view: View) -> tuple[View, int] | None:
        """The items of all rounds, and the one dimension along which they lie."""
        affines, counter = self._primal.affines, self._loop.counter
        indices = [affines[start] for start in view.starts]
        dims = [dim for dim, index in enumerate(indices) if counter in index.terms]
        others = {atom for index in indices for atom in index.terms} - {counter}
        if len(dims) != 1 or view.moves[dims[0]][0] >= 0 or not self._body.are_invariant(others):
            return None
        starts = [entry_of(x.substituted(counter, affines[self._loop.start])) for x in indices]
        moves = [(axis + 1, step) if axis >= 0 else (-1, 0) for axis, step in view.moves]
        moves[dims[0]] = 0, indices[dims[0]].terms[counter]
        return View(view.buffer, tuple(starts), tuple(moves), (self._count, *view.shape)), dims[0]

    def allocations(self) -> Block:
        return list(map(Allocate, self._rows.values()))

    def add(self, outer: Sweep) -> None:
        """After the loop."""
        arrays = {rows: contents_of(rows, outer.backward) for rows in self._rows.values()}
        for view, rows in self._additions:
            outer.add(view, self._primal.cotangents.decoded(arrays[rows], view.buffer))
