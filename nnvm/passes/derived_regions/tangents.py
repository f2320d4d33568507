"""Forward mode: each statement that moves values has a twin that moves their tangents."""

from dataclasses import replace
from itertools import compress

from nnvm._core.graph.node import Entry, Node
from nnvm.autodiff.forward_mode import ForwardSweep
from nnvm.ir.regions.data_flow import DataFlow, Holder
from nnvm.ir.regions.derived import Pushforward
from nnvm.ir.regions.statements import (
    Alias,
    Allocate,
    Block,
    Buffer,
    Compound,
    Compute,
    Flow,
    Join,
    Load,
    Reserve,
    Statement,
    Store,
    Target,
    View,
)
from nnvm.ops.elementwise import full_like
from nnvm.passes.derived_regions.activity import check_calls, zeros_like
from nnvm.passes.derived_regions.copying import like
from nnvm.passes.derived_regions.preparation import cleaned
from nnvm.passes.derived_regions.procedures import Procedure, allocated
from nnvm.passes.regions.values import all_entries


def push_forward(procedure: Procedure, derivative: Pushforward, count: int = 1) -> Procedure:
    """The tangents of `count` directions follow each other, among the inputs and the outputs."""
    procedure = cleaned(procedure)
    given = list(compress(procedure.inputs, derivative.given))
    wanted = list(compress(procedure.outputs, derivative.wanted))
    flow = DataFlow(procedure.body, [])
    active = flow.reached_from(given) & flow.leading_to(wanted)
    check_calls(procedure.body, active)
    directions = [_Twins(procedure.body, active) for _ in range(count)]
    # A pointer may lead to an input that has no tangent.
    still = [x for x in procedure.inputs if isinstance(x, Buffer) and x in active.difference(given)]
    body: Block = [Allocate(each.buffer(x), zeros_like(x)) for each in directions for x in still]
    body += _with_twins(procedure.body, directions)
    inputs, outputs = list(procedure.inputs), list(procedure.outputs)
    for each in directions:
        inputs += [each.twins.get(x) or like(x) for x in given]
        outputs += [
            each.buffer(x) if x in active else allocated(zeros_like(x), body) for x in wanted
        ]
    return Procedure(inputs, body, outputs)


def _with_twins(block: Block, directions: list["_Twins"]) -> Block:
    written: Block = []
    for statement in block:
        if isinstance(statement, Compound):
            joins = [join for each in directions for join in each.joins_of(statement)]
            blocks = [_with_twins(inner, directions) for inner in statement.blocks]
            written.append(statement.with_blocks(blocks, [*joins, *statement.joins]))
        else:
            written.append(statement)
            written += filter(None, (each.twin_of(statement) for each in directions))
    return written


class _Twins:
    def __init__(self, body: Block, active: set[Holder]) -> None:
        self._active = active
        self.twins: dict[Holder, Target] = {
            x: like(x)
            for x in active
            if isinstance(x, Buffer) or (isinstance(x, Node) and not x.inputs)
        }
        variables = [x for x in self.twins if isinstance(x, Node)]
        entries = [x for x in dict.fromkeys(all_entries(body)) if x in active]
        self._tangents: dict[Entry, Entry | None] = {}
        if entries:
            given = [x for x in self.twins.values() if isinstance(x, Node)]
            self._tangents.update(
                zip(entries, ForwardSweep(entries, variables)(given)[1], strict=True)
            )

    def buffer(self, buffer: Buffer) -> Buffer:
        twin = self.twins[buffer]
        assert isinstance(twin, Buffer)
        return twin

    def _value(self, entry: Entry) -> Entry:
        return self._tangents.get(entry) or full_like(entry, 0)

    def _view(self, view: View) -> View:
        return view._replace(buffer=self.buffer(view.buffer))

    def _flow(self, flow: Flow) -> Flow:
        return self._view(flow) if isinstance(flow, View) else flow and self._value(flow)

    def joins_of(self, statement: Compound) -> list[Join]:
        return [self._join(x) for x in statement.joins if self._is_carried(x)]

    def _is_carried(self, join: Join) -> bool:
        return join.result in self._active or join.current in self._active

    def _join(self, join: Join) -> Join:
        result = self.twins.get(join.result) or like(join.result)
        current = join.current and (self.twins.get(join.current) or like(join.current))
        return Join(result, self._flow(join.first), self._flow(join.second), current)

    def twin_of(self, statement: Statement) -> Statement | None:
        active = self._active
        match statement:
            case Load(result, view) if result in active:
                twin = self.twins[result]
                assert isinstance(twin, Node)
                return replace(statement, result=twin, view=self._view(view))
            case Store(view, value) if view.buffer in active:
                return replace(statement, view=self._view(view), value=self._value(value))
            case Allocate(buffer, contents) if buffer in active:
                return Allocate(self.buffer(buffer), contents and self._value(contents))
            case Alias(buffer, view) if buffer in active:
                return Alias(self.buffer(buffer), self._view(view))
            case Reserve(buffer) if buffer in active:
                return replace(statement, buffer=self.buffer(buffer))
            case Compute(value) if self._tangents.get(value):
                return Compute(self._value(value))
        return None
