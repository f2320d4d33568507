"""Fills a table along its antidiagonals, whose items need nothing from each other.

That gives lanes to dynamic programming, in which each item waits for its neighbours.
"""

import itertools

from nnvm._core.graph.node import Entry
from nnvm._core.graph.rewrite import Rewriter
from nnvm.ir.regions.affine import Affines
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import Check, For, If, Load, Store, View, rewrite_block
from nnvm.ops import ufuncs
from nnvm.ops.region import integer, new_index
from nnvm.passes.regions.loop_body import LoopBody

_ONE = integer(1)


def along_antidiagonals(rows: For, aliases: Aliases, affines: Affines) -> For | None:
    """For a loop that only loads and then runs another. The inner one of the result has lanes."""
    *ahead, columns = rows.body
    if not isinstance(columns, For) or rows.joins or columns.joins or columns.has_lanes:
        return None
    body = LoopBody(rows)
    is_plain = all(
        isinstance(x, Load | Store | Check | If) or x is columns for x in body.statements
    )
    if not is_plain or not body.are_invariant(columns.operands()):
        return None
    if not all(isinstance(x, Load) and x.view.buffer not in body.written for x in ahead):
        return None
    if not _waits_only_for_earlier_diagonals(
        body, (rows.counter, columns.counter), aliases, affines
    ):
        return None

    diagonal, row = new_index(), rows.counter
    first = ufuncs.maximum(rows.start, diagonal - columns.stop + _ONE)
    stop = ufuncs.minimum(rows.stop, diagonal - columns.start + _ONE)
    statements = rewrite_block(
        rows.body[:-1] + columns.body, Rewriter(None, {columns.counter: diagonal - row})
    )
    most = min(rows.most_rounds, columns.most_rounds)
    inner = For(row, first, stop, statements, [], most, columns.source, has_lanes=True)
    bounds = rows.start + columns.start, rows.stop + columns.stop - _ONE
    return For(diagonal, *bounds, [inner], [], rows.most_rounds + columns.most_rounds, rows.source)


def _waits_only_for_earlier_diagonals(
    body: LoopBody, counters: tuple[Entry, Entry], aliases: Aliases, affines: Affines
) -> bool:
    for buffer in body.written:
        if any(x is not buffer and aliases.may_meet(x, buffer) for x in body.accesses):
            return False
        if buffer.is_log:
            continue
        accesses = [access for _, access in body.accesses[buffer]]
        offsets = [_offset_of(x.view, counters, affines) for x in accesses]
        written = [x for x, access in zip(offsets, accesses, strict=True) if access.is_write]
        for a, b in itertools.product(written, offsets):
            if a is None or b is None:
                return False
            down, right = max((a[0] - b[0], a[1] - b[1]), (b[0] - a[0], b[1] - a[1]))
            if (down or right) and down + right <= 0:
                return False
    return True


def _offset_of(
    view: View, counters: tuple[Entry, Entry], affines: Affines
) -> tuple[int, int] | None:
    """Of an item `[i + a, j + b]`."""
    indices = [affines[start] for start in view.starts]
    if view.shape or [index.terms for index in indices] != [{x: 1} for x in counters]:
        return None
    return indices[0].constant, indices[1].constant
