"""Brings a region into the form in which reverse mode takes it, and does least."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.rewrite import Rule
from nnvm._core.graph.rules import DropEmpty, FirstOf, FoldConstants, MergeDuplicates, Simplify
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.regions.accesses import written_in
from nnvm.ir.regions.affine import Affines
from nnvm.ir.regions.statements import (
    Alias,
    Allocate,
    Block,
    Buffer,
    Compound,
    If,
    Join,
    Load,
    Store,
    While,
    walk,
)
from nnvm.ops.gather import INDEX
from nnvm.ops.region import (
    FLAG,
    TRUE,
    ZERO,
    entry_of,
    integer,
    new_index,
    new_value,
    whole,
    window_of,
)
from nnvm.ops.views import strided
from nnvm.passes.derived_regions.copying import Copier, flow_of, like
from nnvm.passes.derived_regions.pointers import with_independent_pointers
from nnvm.passes.derived_regions.procedures import Procedure
from nnvm.passes.regions.dead_code import drop_dead_code
from nnvm.passes.regions.forwarding import forward_values
from nnvm.passes.regions.loop_body import LoopBody
from nnvm.passes.regions.privatisation import privatise_scratch
from nnvm.passes.regions.promotion import promote_items
from nnvm.passes.regions.recurrences import solve_recurrences
from nnvm.passes.regions.tiny_arrays import MOST_ITEMS
from nnvm.passes.regions.transformer import Transformer
from nnvm.passes.regions.values import runs_anywhere


def harmless_simplification() -> Rule:
    """What may fail is not merged with its twin elsewhere, so it stays behind its own branch."""
    merge = MergeDuplicates()

    def merge_harmless(node: Node) -> Entry | None:
        return merge(node) if runs_anywhere(node) else None

    return FirstOf(Decomposer().rule, DropEmpty(), FoldConstants(), Simplify(), merge_harmless)


def cleaned(procedure: Procedure) -> Procedure:
    aliases = procedure.aliases()
    body = forward_values(procedure.body, aliases, harmless_simplification())
    procedure = procedure._replace(body=drop_dead_code(body, aliases, procedure.outputs))
    if not any(isinstance(x, Alias) and x.buffer.shape == x.view.shape for x in walk(body)):
        return procedure
    copier = Copier()
    body = copier.block(procedure.body)
    return Procedure(procedure.inputs, body, list(map(copier.buffer, procedure.outputs)))


def prepared(procedure: Procedure, seeded: list[bool], are_used: Sequence[bool]) -> Procedure:
    """Afterwards the last two joins of a `while` count its rounds, and its test only reads.

    The outputs that are neither seeded nor used may be left with any contents.
    """
    procedure = with_independent_pointers(cleaned(procedure), seeded)
    lasting = {*compress(procedure.outputs, seeded), *compress(procedure.outputs, are_used)}
    body = privatise_scratch(procedure.body, procedure.aliases(), lasting)
    procedure = procedure._replace(body=body)
    if (promoted := promote_items(procedure.body, procedure.aliases())) is not procedure.body:
        procedure = cleaned(procedure._replace(body=promoted))
    return procedure._replace(body=_Normaliser().block(solve_recurrences(procedure.body)))


class _Normaliser(Transformer):
    def __init__(self) -> None:
        super().__init__()
        self._affines = Affines()

    def compound(self, statement: Compound, written: Block) -> None:
        if isinstance(statement, While):
            statement = self._counting(_rotated(statement), statement.longest)
        super().compound(statement, written)

    def _counting(self, loop: While, longest: Node | None) -> While:
        """An int that moves by even steps gets a formula, so that it need not be logged."""
        body, done, total, joins = LoopBody(loop), new_index(), new_index(), []
        for join in loop.joins:
            if (step := self._even_step(join, body)) is None:
                joins.append(join)
                continue
            for variable, count in ((join.current, done), (join.result, total)):
                assert isinstance(variable, Node)
                self.rewrite.replace(variable, self.rewrite(step * count + join.first))
        # Lanes share a counter only if nothing reads it after the loop, so there are two.
        for result, current in ((total, new_index()), (new_index(), done)):
            joins.append(Join(result, ZERO, current + integer(1), current))
        if longest:
            self.rewrite.replace(longest, total)
        return replace(loop, joins=joins, longest=None)

    def _even_step(self, join: Join, body: LoopBody) -> Entry | None:
        _, first, second, current = join
        if not (isinstance(current, Node) and isinstance(second, Entry) and first):
            return None
        if current.dtype != INDEX:
            return None
        step = self._affines[second] - self._affines[current]
        return entry_of(step) if body.are_invariant(step.terms) else None

    def extend(self, block: Block, written: Block) -> None:
        """The slices of a stencil become views of one array, which is then logged once."""
        groups = {loads[0]: loads for loads in _overlapping_loads(block)}
        merged = {load for loads in groups.values() for load in loads}
        for statement in block:
            if statement not in merged:
                super().extend([statement], written)
            elif isinstance(statement, Load) and statement in groups:
                buffer = statement.view.buffer
                array = new_value(buffer.dtype, buffer.shape)
                written.append(Load(array, whole(buffer), statement.source, True))
                for load in groups[statement]:
                    part = strided(array, load.view.shape, window_of(load.view) or ())
                    self.rewrite.replace(load.result, part)


def _overlapping_loads(block: Block) -> list[list[Load]]:
    groups: list[list[Load]] = []
    found: defaultdict[Buffer, list[Load]] = defaultdict(list)
    for statement in block:
        if isinstance(statement, Load) and statement.view.shape and window_of(statement.view):
            found[statement.view.buffer].append(statement)
        elif isinstance(statement, Store | Compound):
            groups += found.values()
            found.clear()
    return [
        loads
        for loads in (*groups, *found.values())
        if MOST_ITEMS < loads[0].view.buffer.size < sum(x.result.type.size for x in loads)
        if len(loads) > 1
    ]


def _rotated(loop: While) -> While:
    """A test that writes becomes the first part of a round."""
    own = {x.buffer for x in walk(loop.test) if isinstance(x, Allocate)}
    if written_in(loop.test) <= own:
        return loop
    goes_on, outer, inner = new_value(FLAG), [], []
    for join in loop.joins:
        assert join.current is not None
        inner.append(Join(like(join.result), join.second, flow_of(join.current)))
        outer.append(join._replace(second=flow_of(inner[-1].result)))
    outer.append(Join(new_value(FLAG), TRUE, loop.condition, goes_on))
    body = [*loop.test, If(loop.condition, loop.body, [], inner)]
    return While([], goes_on, body, outer, loop.source, loop.most_rounds and loop.most_rounds + 1)
