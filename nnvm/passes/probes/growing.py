"""Marks where each buffer that grows starts its life, which no statement of a region tells."""

from collections import Counter

from nnvm.ir.regions.accesses import buffers_in
from nnvm.ir.regions.derived import Routine
from nnvm.ir.regions.statements import Allocate, Block, Buffer, Compound, Region


def with_growing_allocated(body: Block, routine: Routine) -> Block:
    """For a body without joins.

    A list lasts throughout, but a log holds nothing outside the block that writes and reads it.
    """
    while not isinstance(routine, Region):
        routine = routine.base
    growing = [x for x in buffers_in(body) if x.grows]
    if any(x.grows for x in buffers_in(routine.body)):
        return [*map(Allocate, growing), *body]
    return _with_logs(body, set(growing))


def _with_logs(block: Block, logs: set[Buffer]) -> Block:
    """Each goes to the innermost block that has all its uses."""
    if not logs:
        return block
    parts = [part for x in block for part in (x.blocks if isinstance(x, Compound) else [[x]])]
    uses = Counter(buffer for part in parts for buffer in buffers_in(part) if buffer in logs)
    inner: set[Buffer] = set()
    written: Block = []
    for statement in block:
        if isinstance(statement, Compound):
            owned = [{x for x in buffers_in(part) if uses[x] == 1} for part in statement.blocks]
            statement = statement.with_blocks(list(map(_with_logs, statement.blocks, owned)), [])
            inner.update(*owned)
        written.append(statement)
    return [*(Allocate(log) for log in uses if log not in inner), *written]
