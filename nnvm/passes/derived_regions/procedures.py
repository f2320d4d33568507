"""Regions in the form that transforms take and give: no input is written to."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nnvm._core.graph.node import Entry, Node, attribute_to
from nnvm._core.graph.values import TensorType
from nnvm.ir.regions.accesses import buffers_in
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import (
    Allocate,
    Block,
    Buffer,
    Load,
    Region,
    Store,
    Target,
    View,
)
from nnvm.ops.region import new_value, region, whole
from nnvm.ops.views import broadcast_to
from nnvm.passes.derived_regions.copying import Copier, flow_of, like

_LARGEST_COPIED = 512  # items of an output. A larger one is written where it is to be.


class Procedure(NamedTuple):
    """The body itself allocates the outputs, outside all its loops and branches."""

    inputs: list[Target]
    body: Block
    outputs: list[Buffer]

    def aliases(self) -> Aliases:
        return Aliases(self.inputs, self.body)


def new_input(known: TensorType | Target) -> Target:
    return Buffer(known.dtype, known.shape) if known.shape else new_value(known.dtype)


def loaded(flow: Entry | View, block: Block) -> Entry:
    if isinstance(flow, Entry):
        return flow
    block.append(Load(value := new_value(flow.buffer.dtype, flow.shape), flow))
    return value


def contents_of(target: Target, block: Block) -> Entry:
    return loaded(flow_of(target), block)


def allocated(contents: Entry, block: Block) -> Buffer:
    block.append(Allocate(buffer := Buffer(contents.dtype, contents.shape), contents))
    return buffer


def procedure_of(original: Region) -> Procedure:
    assert not (original.shared or original.has_effects)
    copier, body = Copier(), Block()
    copier.places.update({x: x.twin() for x in buffers_in(original.body) if x.grows})
    inputs = list(map(copier.define, original.inputs))
    outputs = []
    for position in original.updated:
        buffer = inputs[position]
        assert isinstance(buffer, Buffer)
        inputs[position] = like(buffer)
        contents = None if position in original.blank else contents_of(inputs[position], body)
        body.append(Allocate(buffer, contents))
        outputs.append(buffer)
    body += copier.block(original.body)
    for result in filter(None, map(copier.flow, original.results)):
        outputs.append(allocated(loaded(result, body), body))
    return Procedure(inputs, body, outputs)


def run(
    procedure: Procedure, operands: Sequence[Entry], model: Node, logs: Iterable[Buffer] = ()
) -> list[Entry]:
    """The outputs and the token of a node that runs it. The last operand is a token."""
    aliases = procedure.aliases()
    pointed_at = {x for pointer in aliases.sources for x in aliases.roots(pointer)}
    distinct = dict.fromkeys(procedure.outputs)
    direct = [x for x in distinct if x.size > _LARGEST_COPIED and x not in pointed_at]
    copied = [x for x in distinct if x not in direct]
    body: Block = []
    for statement in procedure.body:
        if not (isinstance(statement, Allocate) and statement.buffer in direct):
            body.append(statement)
        elif statement.contents is not None:
            body.append(Store(whole(statement.buffer), statement.contents, is_safe=True))
    inputs = [*procedure.inputs, *direct]
    blank = range(len(procedure.inputs), len(inputs))
    made = Region(inputs, body, blank, list(map(whole, copied)), (), blank, list(logs))
    unread = [broadcast_to(np.zeros((), x.dtype), shape=x.shape) for x in direct]
    node = region(*operands[:-1], *unread, operands[-1], body=made)
    attribute_to(node, model.source)
    places = dict(zip([*direct, *copied], node.outputs, strict=False))
    return [*(places[x] for x in procedure.outputs), node.outputs[-1]]
