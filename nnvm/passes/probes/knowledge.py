"""Which values of a region are the same in each call with the same integer inputs."""

from collections.abc import Iterable

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm.ir.regions.statements import (
    Alias,
    Allocate,
    Block,
    Buffer,
    Call,
    Compound,
    For,
    Load,
    Statement,
    Store,
    Target,
    View,
    While,
    walk,
)
from nnvm.ops.gather import scatter, take
from nnvm.ops.products import matmul
from nnvm.ops.sequences import accumulate
from nnvm.passes.derived_regions.pointers import bases_in
from nnvm.passes.regions.values import all_entries, nodes_of, runs_anywhere


class Knowledge:
    """For a body without joins. A buffer is unknown if any of its items may ever be.

    A branch is `open` if its condition is unknown, and a loop if its count of rounds is. Nothing
    is known of the places of accesses to a buffer that is `blurred`. It `needs_errors` if one
    may be all that keeps a known loop from running for ever.
    """

    def __init__(self, body: Block, unknown_inputs: Iterable[Target]) -> None:
        self.open: set[Statement] = set()
        self.blurred: set[Buffer] = set()
        self._unknown: set[Target] = set(unknown_inputs)
        self._bases = bases_in(body)
        self._depths: dict[Buffer, int] = {}
        nodes = nodes_of(all_entries(body))
        self._unknown.update(x for x in nodes if x.inputs and not _cannot_fail(x))
        count = -1
        while count != self._count():
            count = self._count()
            for node in nodes:
                if not self.knows(*node.inputs):
                    self._unknown.add(node)
            self._survey(body, 0)
        self.needs_errors = any(_is_unbounded(x) and x not in self.open for x in walk(body))

    def _count(self) -> int:
        return len(self._unknown) + len(self.open) + len(self.blurred)

    def knows(self, *entries: Entry) -> bool:
        return self._unknown.isdisjoint(entry.node for entry in entries)

    def knows_items(self, buffer: Buffer) -> bool:
        return self.root_of(buffer) not in self._unknown and not self.is_blurred(buffer)

    def is_blurred(self, buffer: Buffer) -> bool:
        return buffer in self.blurred or self.root_of(buffer) in self.blurred

    def root_of(self, buffer: Buffer) -> Buffer:
        return self._bases.get(buffer, buffer)

    def depth_of(self, buffer: Buffer) -> int:
        """How many open statements are around its allocation."""
        return self._depths.get(self.root_of(buffer), 0)

    def _survey(self, block: Block, depth: int) -> None:
        for statement in block:
            if not isinstance(statement, Compound):
                self._note(statement, depth)
                continue
            # A `while` need not end on a side that no call takes.
            may_hang = depth > 0 and _is_unbounded(statement)
            if may_hang or not self.knows(*statement.operands()):
                self.open.add(statement)
                self._unknown.update([statement.counter] if isinstance(statement, For) else [])
            for inner in statement.blocks:
                self._survey(inner, depth + (statement in self.open))

    def _note(self, statement: Statement, depth: int) -> None:
        match statement:
            case Allocate(buffer):
                self._depths[buffer] = depth
                if not self.knows(*statement.operands()):
                    self._unknown.add(buffer)
            case Alias(buffer, view):
                if view.buffer.grows:  # Its memory may move.
                    self.blurred.add(view.buffer)
                if self.is_blurred(view.buffer) or not self.knows(*view.starts):
                    self.blurred.add(buffer)
            case Load(result, view):
                if not (self._knows_place(view) and self.knows_items(view.buffer)):
                    self._unknown.add(result)
            case Store(view, value):
                is_certain = self._knows_place(view) and self.depth_of(view.buffer) == depth
                if not (is_certain and self.knows(value)):
                    self._unknown.add(self.root_of(view.buffer))
            case Call(_, _, _, results):
                for x in results:
                    self._unknown.add(self.root_of(x.buffer) if isinstance(x, View) else x)

    def _knows_place(self, view: View) -> bool:
        if view.buffer.grows and not self.knows(view.starts[0]):
            self.blurred.add(view.buffer)
        return self.knows(*view.starts) and not self.is_blurred(view.buffer)


def _is_unbounded(statement: Statement) -> bool:
    return isinstance(statement, While) and statement.most_rounds is None


def _cannot_fail(node: Node) -> bool:
    """Once its positions are kept in range."""
    if node.op is take:
        return True
    if node.op.fusion == Fusion.OPAQUE:
        return node.op in (matmul, accumulate, scatter)
    return runs_anywhere(node)
