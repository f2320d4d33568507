"""Copies of statements, with other entries in them or with variables of their own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar, cast

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm.ir.regions.statements import (
    Alias,
    Allocate,
    Block,
    Buffer,
    Call,
    Compound,
    Flow,
    For,
    Join,
    Load,
    Reserve,
    Statement,
    Store,
    View,
    While,
)
from nnvm.ops.region import new_value, whole, within
from nnvm.passes.regions.transformer import without_blocks

T = TypeVar("T", bound=Node | Buffer)


def substitution(replacements: Mapping[Entry, Entry]) -> Rewriter:
    """The outputs of one node come after those of the nodes that it reads."""
    single = {x.node: y for x, y in replacements.items() if x.node.num_outputs == 1}
    rewrite = Rewriter(None, single)
    for entry, replacement in replacements.items():
        if entry.node not in single:
            rewrite.override(entry, replacement)
    return rewrite


def flow_of(target: Node | Buffer) -> Entry | View:
    return whole(target) if isinstance(target, Buffer) else target


def like(target: T) -> T:
    twin = target.twin() if isinstance(target, Buffer) else new_value(target.dtype, target.shape)
    return cast(T, twin)


class Copier:
    """`places` has what stands for a buffer. An alias that keeps the shape becomes a view."""

    def __init__(self) -> None:
        self.rewrite = Rewriter()
        self.places: dict[Buffer, Buffer | View] = {}

    def define(self, target: T) -> T:
        twin = like(target)
        if isinstance(target, Buffer):
            self.places[target] = cast(Buffer, twin)
        else:
            self.rewrite.replace(target, cast(Node, twin))
        return twin

    def buffer(self, buffer: Buffer) -> Buffer:
        place = self.places.get(buffer, buffer)
        assert isinstance(place, Buffer)
        return place

    def view(self, view: View) -> View:
        view, place = view.rewritten(self.rewrite), self.places.get(view.buffer, view.buffer)
        return view._replace(buffer=place) if isinstance(place, Buffer) else within(place, view)

    def flow(self, flow: Flow) -> Flow:
        return self.view(flow) if isinstance(flow, View) else flow and self.rewrite(flow)

    def block(self, block: Block) -> Block:
        copy: Block = []
        for statement in block:
            if isinstance(statement, Alias) and statement.buffer.shape == statement.view.shape:
                self.places[statement.buffer] = self.view(statement.view)
            else:
                copy.append(self._statement(statement))
        return copy

    def _statement(self, statement: Statement) -> Statement:
        match statement:
            case Load(result, view, source, is_safe):
                view = self.view(view)
                return Load(self.define(result), view, source, is_safe)
            case Store(view, value, source, is_safe):
                return Store(self.view(view), self.rewrite(value), source, is_safe)
            case Alias(buffer, view):
                return Alias(self.define(buffer), self.view(view))
            case Allocate(buffer):
                return replace(statement.rewritten(self.rewrite), buffer=self.define(buffer))
            case Reserve(buffer):
                own = self.buffer(buffer) if buffer.grows else self.define(buffer)
                return replace(statement.rewritten(self.rewrite), buffer=own)
            case Call(_, _, arrays, results):
                return replace(
                    statement.rewritten(self.rewrite),
                    arrays=tuple(map(self.view, arrays)),
                    results=tuple(
                        self.view(x) if isinstance(x, View) else self.define(x) for x in results
                    ),
                )
        if isinstance(statement, Compound):
            return self._compound(statement)
        return statement.rewritten(self.rewrite)

    def _compound(self, statement: Compound) -> Compound:
        if isinstance(statement, For):
            statement = replace(statement, counter=self.define(statement.counter))
        if isinstance(statement, While) and statement.longest:
            statement = replace(statement, longest=self.define(statement.longest))
        currents = [join.current and self.define(join.current) for join in statement.joins]
        blocks = list(map(self.block, statement.blocks))
        joins = [
            Join(self.define(join.result), self.flow(join.first), self.flow(join.second), current)
            for join, current in zip(statement.joins, currents, strict=True)
        ]
        return without_blocks(statement, []).rewritten(self.rewrite).with_blocks(blocks, joins)
