"""Gives each round of a loop its own scratch array, where the user made one for all of them.

The rounds then no longer meet in it, and may get lanes and threads.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace

from nnvm.ir.regions.accesses import accesses_of
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import (
    Allocate,
    Block,
    Buffer,
    Compound,
    For,
    Load,
    Statement,
    Store,
)
from nnvm.passes.regions.coverage import is_written_before_read

_MOST_ITEMS = 2**16
_Path = tuple[For, ...]  # the loops around a statement, from the outermost


def privatise_scratch(body: Block, aliases: Aliases, lasting: Container[Buffer]) -> Block:
    """The very same list, if there is none. What the `lasting` buffers hold is read afterwards."""
    scratch: defaultdict[Statement, list[Buffer]] = defaultdict(list)
    for buffer, loops in _loops_with_all_reads(body, aliases).items():
        if buffer in lasting or buffer.size > _MOST_ITEMS:
            continue
        for loop in reversed(loops):
            if is_written_before_read(buffer, loop.body):
                scratch[loop].append(buffer)
                break
    return _with_own(body, scratch, {}) if scratch else body


def _loops_with_all_reads(body: Block, aliases: Aliases) -> dict[Buffer, list[For]]:
    """For each buffer that a loop writes to, and that is reached by no other name."""
    reads: defaultdict[Buffer, list[_Path]] = defaultdict(list)
    depths: dict[Buffer, int] = {}
    written: set[Buffer] = set()
    pinned = {x for pointer in aliases.sources for x in (pointer, *aliases.roots(pointer))}
    for statement, path in _with_paths(body, ()):
        if isinstance(statement, Allocate):
            depths[statement.buffer] = len(path)
        for view, is_write in accesses_of(statement):
            if not isinstance(statement, Load | Store):
                pinned.add(view.buffer)
            elif not is_write:
                reads[view.buffer].append(path)
            elif path:
                written.add(view.buffer)
    return {
        buffer: [x for x in paths[0][depths.get(buffer, 0) :] if all(x in y for y in paths)]
        for buffer, paths in reads.items()
        if buffer in written and buffer not in pinned and not aliases.is_shared(buffer)
    }


def _with_paths(block: Block, path: _Path) -> Iterator[tuple[Statement, _Path]]:
    for statement in block:
        yield statement, path
        for inner in statement.blocks if isinstance(statement, Compound) else ():
            yield from _with_paths(
                inner, (*path, statement) if isinstance(statement, For) else path
            )


def _with_own(
    block: Block, scratch: Mapping[Statement, list[Buffer]], own: dict[Buffer, Buffer]
) -> Block:
    written: Block = []
    for statement in block:
        if isinstance(statement, Compound):
            new = {x: Buffer(x.dtype, x.shape) for x in scratch.get(statement, ())}
            blocks = [_with_own(inner, scratch, own | new) for inner in statement.blocks]
            blocks[0][:0] = map(Allocate, new.values())
            statement = statement.with_blocks(blocks, statement.joins)
        elif isinstance(statement, Load | Store) and statement.view.buffer in own:
            view = statement.view._replace(buffer=own[statement.view.buffer])
            statement = replace(statement, view=view)
        written.append(statement)
    return written
