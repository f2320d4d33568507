"""A batch is a loop around the body. Its rounds are independent, so it gets lanes and threads."""

from collections.abc import Mapping
from itertools import compress

from nnvm.ir.regions.derived import Batch
from nnvm.ir.regions.statements import Allocate, Block, Buffer, For, Load, Store, Target, View
from nnvm.ops.region import ZERO, integer, new_index, row_of
from nnvm.passes.derived_regions.copying import Copier
from nnvm.passes.derived_regions.procedures import Procedure, contents_of

_LARGEST_PRIVATE = 512  # items of an output that a round keeps to itself until it ends


def for_each_member(procedure: Procedure, batch: Batch) -> Procedure:
    member, copier = new_index(), Copier()
    batched = compress(procedure.inputs, batch.batched)
    given = {x: Buffer(x.dtype, (batch.size, *x.shape)) for x in batched}
    stacks = {x: Buffer(x.dtype, (batch.size, *x.shape)) for x in procedure.outputs}
    body = read_rows({x: row_of(stack, member) for x, stack in given.items()}, copier)
    body += write_rows(procedure, {x: row_of(stack, member) for x, stack in stacks.items()}, copier)
    loop = For(member, ZERO, integer(batch.size), body, [], batch.size)
    inputs = [given.get(x, x) for x in procedure.inputs]
    outputs = [stacks[x] for x in procedure.outputs]
    return Procedure(inputs, [*map(Allocate, stacks.values()), loop], outputs)


def read_rows(rows: Mapping[Target, View], copier: Copier) -> Block:
    """Lets a row stand for each of these inputs, in what is copied afterwards."""
    block: Block = []
    for given, row in rows.items():
        if isinstance(given, Buffer):
            copier.places[given] = row
        else:
            block.append(Load(copier.define(given), row, is_safe=True))
    return block


def write_rows(procedure: Procedure, rows: Mapping[Buffer, View], copier: Copier) -> Block:
    """A copy of the body that leaves each of these outputs in its row."""
    aliases, block = procedure.aliases(), Block()
    pointed_at = {x for pointer in aliases.sources for x in aliases.roots(pointer)}
    direct = {x for x in rows if x.size > _LARGEST_PRIVATE and x not in pointed_at}
    for statement in procedure.body:
        if isinstance(statement, Allocate) and statement.buffer in direct:
            row = copier.places[statement.buffer] = rows[statement.buffer]
            if statement.contents is not None:
                block.append(Store(row, copier.rewrite(statement.contents), is_safe=True))
        else:
            block += copier.block([statement])
    for output, row in rows.items():
        if output not in direct:
            block.append(Store(row, contents_of(copier.buffer(output), block), is_safe=True))
    return block
