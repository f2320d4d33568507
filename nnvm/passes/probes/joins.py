"""Turns joins into stores and loads, so that all that a branch or a loop changes is in memory."""

from dataclasses import replace

from nnvm._core.graph.node import Node
from nnvm.ir.regions.statements import (
    Allocate,
    Block,
    Buffer,
    Compound,
    Flow,
    If,
    Join,
    Load,
    Store,
    Target,
    While,
)
from nnvm.ops.region import ZERO, integer, new_index, whole
from nnvm.passes.derived_regions.procedures import contents_of, loaded


def without_joins(block: Block) -> Block:
    """Each pointer becomes a copy, so the pointers have to be independent."""
    written: Block = []
    for statement in block:
        written += _spelt_out(statement) if isinstance(statement, Compound) else [statement]
    return written


def _spelt_out(statement: Compound) -> Block:
    if isinstance(statement, While) and statement.longest:
        done = new_index()
        count = Join(statement.longest, ZERO, done + integer(1), done)
        statement = replace(statement, joins=[*statement.joins, count], longest=None)
    joins, blocks = statement.joins, list(map(without_joins, statement.blocks))
    holders = [_holder_for(join.current or join.result) for join in joins]
    before: Block = list(map(Allocate, holders))
    firsts = _assignments(holders, [join.first for join in joins])
    if isinstance(statement, If):
        blocks[0] += firsts
    else:
        before += firsts
        blocks[0] = _definitions([join.current for join in joins], holders) + blocks[0]
    blocks[-1] += _assignments(holders, [join.second for join in joins])
    after = _definitions([join.result for join in joins], holders)
    return [*before, statement.with_blocks(blocks, []), *after]


def _holder_for(target: Target) -> Buffer:
    return target if isinstance(target, Buffer) else Buffer(target.dtype, target.shape)


def _assignments(holders: list[Buffer], flows: list[Flow]) -> Block:
    """All are read before any is written, as they may swap."""
    loads: Block = []
    stores = [
        Store(whole(holder), loaded(flow, loads))
        for holder, flow in zip(holders, flows, strict=True)
        if flow is not None
    ]
    return [*loads, *stores]


def _definitions(targets: list[Target | None], holders: list[Buffer]) -> Block:
    block: Block = []
    for target, holder in zip(targets, holders, strict=True):
        if isinstance(target, Node):
            block.append(Load(target, whole(holder)))
        elif target is not None and target is not holder:
            block.append(Allocate(target, contents_of(holder, block)))
    return block
