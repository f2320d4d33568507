"""The walk that passes share, which rebuilds a block in running order."""

from collections.abc import Sequence

from nnvm._core.graph.rewrite import Rewriter
from nnvm.ir.operator import NodeRule
from nnvm.ir.regions.statements import Block, Compound, Join, Statement


class Transformer:
    """A variable that a statement no longer defines is replaced in `rewrite`, before its uses."""

    def __init__(self, rule: NodeRule | None = None) -> None:
        self.rewrite, self.has_changed = Rewriter(rule), False

    def changed(self, body: Block) -> Block:
        """The very same list, unless the pass has set `has_changed`."""
        written = self.block(body)
        return written if self.has_changed else body

    def block(self, block: Block) -> Block:
        written: Block = []
        self.extend(block, written)
        return written

    def extend(self, block: Block, written: Block) -> None:
        for statement in block:
            if isinstance(statement, Compound):
                self.compound(statement, written)
            else:
                self.simple(statement.rewritten(self.rewrite), written)

    def simple(self, statement: Statement, written: Block) -> None:
        written.append(statement)

    def compound(self, statement: Compound, written: Block) -> None:
        written.append(self.rebuilt(statement))

    def rebuilt(self, statement: Compound, blocks: Sequence[Block] | None = None) -> Compound:
        blocks = blocks or [self.block(inner) for inner in statement.blocks]
        shell = without_blocks(statement, statement.joins).rewritten(self.rewrite)
        return shell.with_blocks(blocks, shell.joins)


def without_blocks(statement: Compound, joins: list[Join]) -> Compound:
    return statement.with_blocks([[] for _ in statement.blocks], joins)
