"""Finds the large carries of which a step writes only small parts, so that they can stay in place.

The operators of loops and branches are known here by their names, as they import their rules.
"""

from typing import NamedTuple

from nnvm._core.graph.node import Entry, Node
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.elementwise import copy
from nnvm.ops.gather import scatter
from nnvm.ops.pieces import assemble
from nnvm.ops.views import reshape

SCAN, WHILE, COND = "_scan", "_while", "_cond"
FEWEST_ITEMS = 256
_LARGEST_SHARE = 4  # A part is small if it is no more than one in so many items.


class Chain(NamedTuple):
    """The versions of an array in a body, each with the position of the one before in its node."""

    origin: Entry
    links: dict[Entry, int]
    has_writes: bool


def is_small_part(size: int, array: Entry) -> bool:
    return array.type.size >= max(FEWEST_ITEMS, size * _LARGEST_SHARE)


def is_same_items(node: Node) -> bool:
    return node.op is reshape or node.op is copy


def carry_of(loop: Node) -> range:
    """Its positions among the inputs."""
    if loop.op.name == WHILE:
        return range(len(loop.inputs) - loop.num_outputs, len(loop.inputs))
    return range(loop.attrs["consts"], loop.attrs["consts"] + loop.attrs["carries"])


def branches_of(cond: Node) -> tuple[Subgraph, Subgraph]:
    return cond.attrs["if_true"], cond.attrs["if_false"]


def writes_parts(loop: Node) -> bool:
    chains = [carried_chain(loop, port) for port in range(len(carry_of(loop)))]
    return any(chain and chain.has_writes for chain in chains)


def carried_chain(loop: Node, port: int) -> Chain | None:
    """None unless each step takes that carry to the next by writing small parts, if any."""
    body: Subgraph = loop.attrs["body"]
    if body.outputs[port].type.size < FEWEST_ITEMS:
        return None
    chain = chain_to(body.outputs[port])
    return chain if chain.origin is body.inputs[carry_of(loop)[port]] else None


def chain_to(entry: Entry) -> Chain:
    links, has_writes = {}, False
    while link := _link_before(entry):
        links[entry], writes = link
        entry, has_writes = entry.node.inputs[link[0]], has_writes or writes
    return Chain(entry, links, has_writes)


def _link_before(entry: Entry) -> tuple[int, bool] | None:
    """The position of the earlier version, and whether the node writes."""
    node = entry.node
    if is_same_items(node):
        return 0, False
    if node.op is scatter and node.attrs["mode"] in ("set", "add", "subtract"):
        return (0, True) if is_small_part(node.inputs[1].type.size, entry) else None
    if node.op is assemble and node.inputs[0].shape:
        size = sum(piece.type.size for piece in node.inputs[1:])
        return (0, True) if is_small_part(size, entry) else None
    if node.op.name == COND:
        return _link_through_branches(node, entry.index)
    if node.op.name in (SCAN, WHILE) and entry.index < len(carry_of(node)):
        chain = carried_chain(node, entry.index)
        return chain and (carry_of(node)[entry.index], chain.has_writes)
    return None


def _link_through_branches(node: Node, port: int) -> tuple[int, bool] | None:
    sides = branches_of(node)
    first, second = (chain_to(side.outputs[port]) for side in sides)
    for position, (a, b) in enumerate(zip(*(side.inputs for side in sides), strict=True), 1):
        if first.origin is a and second.origin is b:
            return position, first.has_writes or second.has_writes
    return None
