"""Lets threads share a backward loop whose rounds add to the same cotangents.

The rounds go in chunks, each with sums of its own, which are then added in order. The count of
chunks follows from the loop alone, so the bits do not depend on the threads.
"""

import functools
from collections.abc import Mapping
from dataclasses import replace

from nnvm._core.graph.node import Entry, Node
from nnvm.ir.regions.statements import Allocate, Block, Buffer, For, Join, Load, Store
from nnvm.ops import ufuncs
from nnvm.ops.region import FLAG, ZERO, integer, new_index, new_value, row_of, whole
from nnvm.ops.views import broadcast_to
from nnvm.passes.derived_regions.copying import Copier
from nnvm.passes.derived_regions.procedures import contents_of, loaded

_SHARED_WORK = 400_000  # from which threads pay
_MOST_CHUNKS = 16
_COST_OF_A_SUM = 40  # for each item: clearing it, storing it and adding it


def count_chunks(rounds: float, work: float, items: int) -> int:
    """For a loop that does this much `work` in all, and adds to so many items."""
    if work < _SHARED_WORK:
        return 1
    affordable = min(int(work / (_COST_OF_A_SUM * max(items, 1))), _MOST_CHUNKS)
    return min(int(rounds), 1 << max(affordable.bit_length() - 1, 0))


def in_chunks(loop: For, shadows: Mapping[Buffer, Entry], count: int) -> Block:
    """Each of the loop's joins is a sum or a flag. `shadows` has what each starts from."""
    chunk, copier = new_index(), Copier()
    length = ufuncs.floor_divide(loop.stop - loop.start + integer(count - 1), integer(count))
    start = loop.start + chunk * length
    part = replace(loop, start=start, stop=ufuncs.minimum(start + length, loop.stop))
    part.most_rounds = loop.most_rounds // count + 1
    clearing = [Allocate(x, broadcast_to(zero, shape=x.shape)) for x, zero in shadows.items()]
    body = copier.block([*clearing, part])

    parts: list[Buffer | Entry] = [
        *map(copier.buffer, shadows),
        *(copier.rewrite(x) for x in _results(loop)),
    ]
    stacks = [Buffer(x.dtype, (count, *x.shape)) for x in parts]
    for own, stack in zip(parts, stacks, strict=True):
        value = contents_of(own, body) if isinstance(own, Buffer) else own
        body.append(Store(row_of(stack, chunk), value, is_safe=True))
    block: Block = [
        *map(Allocate, stacks),
        For(chunk, ZERO, integer(count), body, [], count, loop.source, is_chunked=True),
    ]

    for shadow, stack in zip(shadows, stacks, strict=False):
        terms = [loaded(row_of(stack, integer(n)), block) for n in range(count)]
        total = functools.reduce(ufuncs.add, terms, contents_of(shadow, block))
        block.append(Store(whole(shadow), total, is_safe=True))
    return [*block, _totals(loop.joins, stacks[len(shadows) :], count)]


def _results(loop: For) -> list[Node]:
    return [join.result for join in loop.joins if isinstance(join.result, Node)]


def _totals(joins: list[Join], stacks: list[Buffer], count: int) -> For:
    chunk, body, totals = new_index(), Block(), []
    for join, stack in zip(joins, stacks, strict=True):
        total, term = new_value(stack.dtype), new_value(stack.dtype)
        body.append(Load(term, row_of(stack, chunk), is_safe=True))
        combine = ufuncs.logical_or if stack.dtype == FLAG else ufuncs.add
        totals.append(Join(join.result, join.first, combine(total, term), total))
    return For(chunk, ZERO, integer(count), body, totals, count)
