"""A batch is a loop around the body. Its rounds are independent, so it gets lanes and threads."""

from nnvm.ir.regions.derived import Batch
from nnvm.ir.regions.statements import Allocate, Block, Buffer, For, Load, Store, Target
from nnvm.ops.region import ZERO, integer, new_index, row_of
from nnvm.passes.derived_regions.copying import Copier
from nnvm.passes.derived_regions.procedures import Procedure, contents_of

_LARGEST_PRIVATE = 512  # items of an output that a round keeps to itself until it ends


def for_each_member(procedure: Procedure, batch: Batch) -> Procedure:
    member, copier, body = new_index(), Copier(), Block()
    inputs: list[Target] = []
    for given, is_batched in zip(procedure.inputs, batch.batched, strict=True):
        if not is_batched:
            inputs.append(given)
            continue
        inputs.append(rows := Buffer(given.dtype, (batch.size, *given.shape)))
        if isinstance(given, Buffer):
            copier.places[given] = row_of(rows, member)
        else:
            body.append(Load(copier.define(given), row_of(rows, member), is_safe=True))

    aliases = procedure.aliases()
    pointed_at = {x for pointer in aliases.sources for x in aliases.roots(pointer)}
    stacks = {x: Buffer(x.dtype, (batch.size, *x.shape)) for x in procedure.outputs}
    direct = {x for x in stacks if x.size > _LARGEST_PRIVATE and x not in pointed_at}
    for statement in procedure.body:
        if isinstance(statement, Allocate) and statement.buffer in direct:
            row = copier.places[statement.buffer] = row_of(stacks[statement.buffer], member)
            if statement.contents is not None:
                body.append(Store(row, copier.rewrite(statement.contents), is_safe=True))
        else:
            body += copier.block([statement])
    for output, stack in stacks.items():
        if output not in direct:
            contents = contents_of(copier.buffer(output), body)
            body.append(Store(row_of(stack, member), contents, is_safe=True))
    loop = For(member, ZERO, integer(batch.size), body, [], batch.size)
    outputs = [stacks[x] for x in procedure.outputs]
    return Procedure(inputs, [*map(Allocate, stacks.values()), loop], outputs)
