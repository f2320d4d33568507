"""Makes sure that each pointer can be taken for an array of its own, as reverse mode does.

That holds unless memory is written to under one name while it may yet be read under another.
Such arrays move into one pool, and their pointers become positions in it.
"""

import functools
from collections.abc import Iterable
from itertools import compress

from nnvm._core.graph.node import Entry, Node
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import (
    Alias,
    Allocate,
    Block,
    Buffer,
    Compound,
    Flow,
    If,
    Join,
    Load,
    Statement,
    Store,
    Target,
    View,
    walk,
)
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import where
from nnvm.ops.region import integer, item, new_index, whole
from nnvm.passes.derived_regions.procedures import Procedure, allocated, contents_of


def with_independent_pointers(procedure: Procedure, seeded: list[bool]) -> Procedure:
    joins = [join for x in walk(procedure.body) if isinstance(x, Compound) for join in x.joins]
    pointers = [x.result for x in joins if isinstance(x.result, Buffer)]
    if not pointers:
        return procedure
    aliases = procedure.aliases()
    liveness = _Liveness(procedure.body, aliases)
    liveness.before(procedure.body, frozenset(compress(procedure.outputs, seeded)))
    tangled = liveness.tangled | {x for x in pointers if not x.is_compact}
    while tangled:
        family = _family_of(tangled.pop(), aliases)
        procedure, tangled = _Pool(family, aliases).rewritten(procedure), tangled - family
    return procedure


def bases_in(body: Block) -> dict[Buffer, Buffer]:
    """For each alias, the array or the pointer that it is a part of."""
    bases: dict[Buffer, Buffer] = {}
    for alias in walk(body):
        if isinstance(alias, Alias):
            bases[alias.buffer] = bases.get(alias.view.buffer, alias.view.buffer)
    return bases


class _Liveness:
    """Finds the buffers that are written to while another name for their memory is live."""

    def __init__(self, body: Block, aliases: Aliases) -> None:
        self._aliases, self._bases = aliases, bases_in(body)
        self.tangled: set[Buffer] = set()

    def _base(self, view: View) -> Buffer:
        return self._bases.get(view.buffer, view.buffer)

    def before(self, block: Block, live: frozenset[Buffer]) -> frozenset[Buffer]:
        for statement in reversed(block):
            if isinstance(statement, Load):
                live |= {self._base(statement.view)}
            elif isinstance(statement, Allocate):
                live -= {statement.buffer}
            elif isinstance(statement, Store):
                own = self._base(statement.view)
                if any(x is not own and self._aliases.may_overlap(own, x) for x in live):
                    self.tangled.add(own)
            elif isinstance(statement, Compound):
                live = self._before_compound(statement, live)
        return live

    def _through(
        self, live: frozenset[Buffer], flows: Iterable[tuple[Target | None, Flow]]
    ) -> frozenset[Buffer]:
        pairs = list(flows)
        sources = {self._base(x) for target, x in pairs if target in live and isinstance(x, View)}
        return live.difference(target for target, _ in pairs) | sources

    def _before_compound(self, statement: Compound, live: frozenset[Buffer]) -> frozenset[Buffer]:
        joins = statement.joins
        if isinstance(statement, If):
            firsts = self._through(live, ((x.result, x.first) for x in joins))
            seconds = self._through(live, ((x.result, x.second) for x in joins))
            return self.before(statement.if_true, firsts) | self.before(statement.if_false, seconds)
        pointers = [(x.result, x.current) for x in joins if isinstance(x.current, Buffer)]
        leaving = self._through(live, ((x, whole(y)) for x, y in pointers))
        *test, body = statement.blocks
        top = frozenset[Buffer]()
        while True:
            inside = self.before(body, self._through(top, ((x.current, x.second) for x in joins)))
            wider = top | self.before(test[0] if test else [], inside | leaving)
            if wider == top:
                return self._through(top, ((x.current, x.first) for x in joins))
            top = wider


def _family_of(buffer: Buffer, aliases: Aliases) -> set[Buffer]:
    family, count = {buffer, *aliases.roots(buffer)}, 0
    while count != len(family):
        count = len(family)
        for pointer in aliases.sources:
            if not family.isdisjoint(aliases.roots(pointer)):
                family |= {pointer, *aliases.roots(pointer)}
    return family


class _Pool:
    """Its first items are for the pointers that lead nowhere. `carried` are those of open loops."""

    def __init__(self, family: set[Buffer], aliases: Aliases) -> None:
        self._family, self._aliases = family, aliases
        self._nowhere = max(map(_span_of, family))
        self._size = 2 * self._nowhere
        self._pool = Buffer(next(iter(family)).dtype, (0,))
        self._positions: dict[Buffer, Entry] = {}
        self._carried: list[Buffer] = []

    def rewritten(self, procedure: Procedure) -> Procedure:
        inputs, body = list(procedure.inputs), Block()
        for position, buffer in enumerate(inputs):
            if isinstance(buffer, Buffer) and buffer in self._family:
                inputs[position] = buffer.twin()
                contents = contents_of(inputs[position], body)
                body += self._statement(Allocate(buffer, contents))
        body += self._block(procedure.body)
        outputs = [
            allocated(contents_of(x, body), body) if x in self._family else x
            for x in procedure.outputs
        ]
        self._pool.shape = (self._size,)
        return Procedure(inputs, [Allocate(self._pool), *body], outputs)

    def _block(self, block: Block) -> Block:
        return [x for statement in block for x in self._statement(statement)]

    def _statement(self, statement: Statement) -> Block:
        if isinstance(statement, Compound):
            return self._compound(statement)
        if isinstance(statement, Alias) and statement.buffer in self._family:
            return [self._placed(statement.buffer, self._position_of(statement.view))]
        if not (isinstance(statement, Allocate) and statement.buffer in self._family):
            return [statement]
        buffer, contents = statement.buffer, statement.contents
        stores = [] if contents is None else [Store(whole(buffer), contents)]
        return [self._placed(buffer, self._free_slot(buffer)), *stores]

    def _placed(self, buffer: Buffer, position: Entry) -> Alias:
        self._positions[buffer] = position
        return Alias(buffer, item(self._pool, position))

    def _free_slot(self, buffer: Buffer) -> Entry:
        """There is one more slot than there are pointers that may hold an earlier one."""
        rivals = [self._positions[x] for x in self._carried if buffer in self._aliases.roots(x)]
        size = max(buffer.size, 1)
        *others, last = range(self._size, self._size + size * (len(rivals) + 1), size)
        self._size, chosen = last + size, integer(last)
        for slot in others:
            inside = [_is_within(rival, slot, size) for rival in rivals]
            chosen = where(functools.reduce(ufuncs.logical_or, inside), chosen, integer(slot))
        return chosen

    def _position_of(self, flow: Flow) -> Entry:
        if not isinstance(flow, View):
            return integer(self._nowhere)
        position, buffer = self._positions[flow.buffer], flow.buffer
        for start, stride in zip(flow.starts, buffer.strides, strict=True):
            position += start * integer(stride // buffer.dtype.itemsize)
        return position

    def _compound(self, statement: Compound) -> Block:
        own = [join for join in statement.joins if join.result in self._family]
        currents: dict[Buffer, Node] = {
            x.current: new_index() for x in own if isinstance(x.current, Buffer)
        }
        starts = [self._placed(pointer, position) for pointer, position in currents.items()]
        outer, self._carried = self._carried, [*self._carried, *currents]
        blocks = list(map(self._block, statement.blocks))
        blocks[0], self._carried = [*starts, *blocks[0]], outer
        joins, ends = [x for x in statement.joins if x not in own], Block()
        for result, first, second, current in own:
            assert isinstance(result, Buffer)
            flows = self._position_of(first), self._position_of(second)
            carried = currents[current] if isinstance(current, Buffer) else None
            joins.append(Join(position := new_index(), *flows, carried))
            ends.append(self._placed(result, position))
        return [statement.with_blocks(blocks, joins), *ends]


def _is_within(position: Entry, start: int, size: int) -> Entry:
    is_past_start = ufuncs.less_equal(integer(start), position)
    return ufuncs.logical_and(is_past_start, ufuncs.less(position, integer(start + size)))


def _span_of(buffer: Buffer) -> int:
    steps = zip(buffer.shape, buffer.strides, strict=True)
    return 1 + sum(max(size - 1, 0) * abs(step) for size, step in steps) // buffer.dtype.itemsize
