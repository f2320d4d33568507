"""Writes the statements of a planned region in the loop IR."""

from collections.abc import Iterator, Sequence
from types import MappingProxyType

from nnvm._core.graph.node import Entry, Node
from nnvm._core.loops.forms import part_types
from nnvm._core.loops.ir import Opcode
from nnvm._core.loops.samplers import Sampler
from nnvm._core.schedule.call_site import Place
from nnvm._core.schedule.statements import StatementWriter
from nnvm.ir.regions.accesses import buffers_in
from nnvm.ir.regions.statements import (
    Alias,
    Allocate,
    ArrayWork,
    Block,
    Buffer,
    Call,
    Check,
    Compound,
    Flow,
    For,
    If,
    Join,
    Load,
    Reserve,
    Statement,
    Store,
    Target,
    View,
    While,
    targets_of,
    walk,
    whole_strides,
)
from nnvm.ir.sources import scalar_value
from nnvm.ops.elementwise import where
from nnvm.passes.lowering.region_memory import RegionMemory
from nnvm.passes.lowering.region_values import Parts, RegionValues
from nnvm.passes.memory import layout_of
from nnvm.passes.regions.code_motion import values_ahead
from nnvm.passes.regions.loop_body import LoopBody
from nnvm.passes.regions.pipeline import Plan
from nnvm.symbolic.graph import Graph

_UNPOLLED_WORK = 2**27  # A loop that is sure to do less needs no look for signals in its rounds.
_UNCOUNTED_WORK = 2**10
_MOST_POLLED = 2**23
_LANE_GRANULE = 32
_UNBOUNDED_WORK = 1e9


class Statements:
    def __init__(
        self, writer: StatementWriter, values: RegionValues, memory: RegionMemory, plan: Plan
    ) -> None:
        self._writer, self._values, self._memory, self._plan = writer, values, memory, plan
        self._ahead = values_ahead(plan.body)

    def write(self) -> float:
        """Returns an estimate of the work."""
        self._block(self._plan.body)
        costs = self._plan.costs
        loops = [x for x in walk(self._plan.body) if isinstance(x, For | While)]
        if any(costs.constant_rounds(loop) is None for loop in loops):
            return _UNBOUNDED_WORK
        return sum(
            costs.rounds(x) * costs.of_round(x) for x in self._plan.body if isinstance(x, For)
        )

    def _block(self, block: Block) -> None:
        for statement in block:
            if isinstance(statement, Compound):
                self._values.compute(self._ahead.get(statement, ()))
                self._memory.reserve_slots(statement)
            self._statement(statement)

    def _statement(self, statement: Statement) -> None:
        writer, values, memory = self._writer, self._values, self._memory
        match statement:
            case Load(result, view):
                values.bind(
                    result, writer.load(memory.address(view), result.dtype, statement.is_safe)
                )
            case Store(view, value):
                writer.store(memory.address(view), values.parts(value), view.buffer.is_log)
            case Check() if memory.lane is None and self._may_count_from_end(statement):
                self._check_either_end(statement)
            case Check(holds, reported, describe):
                writer.trap(values.one(holds), values.one(reported), describe)
            case If():
                self._branch(statement)
            case For():
                with memory.pinning(statement):
                    self._threads(statement) if statement.has_threads else self._for(statement)
            case While():
                with memory.pinning(statement):
                    self._while(statement)
            case Allocate(buffer):
                memory.allocate(buffer)
            case Alias(buffer, view):
                memory.bind(buffer, memory.address(view))
            case ArrayWork():
                self._array_work(statement)
            case Reserve(buffer, None, count):
                memory.rows(buffer, values.one(count))
            case Reserve(buffer, Entry() as owner, count):
                rows = None if scalar_value(count) == 0 else values.one(count)
                memory.bind(buffer, writer.rows(values.one(owner), rows))
            case Call(Sampler() as sampler):
                self._draw(sampler, statement)
            case Call():
                self._call_python(statement)

    def _draw(self, sampler: Sampler, call: Call) -> None:
        operands, (target,) = list(map(self._values.one, call.arguments)), call.results
        if isinstance(target, View):
            address, buffer = self._memory.address(target), target.buffer
            self._writer.draw(sampler, operands, buffer.dtype, address, buffer.size)
        else:
            self._values.bind(
                target, self._writer.draw(sampler, operands, target.dtype, None, 1) or []
            )

    def _call_python(self, call: Call) -> None:
        assert callable(call.function)
        place = self._memory.place
        scalars = self._writer.call_python(
            call.function,
            list(map(self._values.parts, call.arguments)),
            [x.dtype for x in call.arguments],
            list(map(place, call.arrays)),
            [place(x) if isinstance(x, View) else x.dtype for x in call.results],
        )
        for variable, parts in zip(targets_of(call), scalars, strict=True):
            assert isinstance(variable, Node)
            self._values.bind(variable, parts)

    def _may_count_from_end(self, check: Check) -> bool:
        position = check.index and check.index.position.node
        return bool(
            position
            and position.op is where
            and position not in self._values.known
            and check.reported in position.inputs
        )

    def _check_either_end(self, check: Check) -> None:
        """A negative index is rare, so it takes a branch and the others need not wait for it."""
        assert check.index is not None
        writer, values = self._writer, self._values
        index, size = values.one(check.reported), values.one(check.index.size)
        writer.begin_branch(writer.is_below(index, size))
        writer.otherwise()
        position = writer.apply(Opcode.ADD, index, size)
        writer.trap(writer.is_below(position, size), index, check.describe)
        values.bind(check.index.position.node, writer.end_branch([index], [position]))

    def _array_work(self, work: ArrayWork) -> None:
        inputs = {
            node: self._memory.place(x) if isinstance(x, View) else self._values.parts(x)
            for node, x in work.inputs
        }
        places = [self._memory.place(x) if isinstance(x, View) else None for _, x in work.outputs]
        given = {n: x.layout.strides for n, x in enumerate(places) if x and not _is_own(work, n, x)}
        layouts = {node: x.layout for node, x in inputs.items() if isinstance(x, Place)}
        attrs = {
            "input_layouts": MappingProxyType(layouts),
            "outputs_in_c_order": [n for n in range(len(places)) if n not in given],
            "output_strides": MappingProxyType(given),
        }
        graph = Graph([entry for entry, _ in work.outputs], attrs)
        planned = graph.apply(["Fuse", "InferShape", "InferType", "PlanMemory"])
        scalars = iter(self._writer.run_graph(layout_of(planned), inputs, places))
        for _, variable in work.outputs:
            if isinstance(variable, Node):
                self._values.bind(variable, next(scalars))

    # Joins.

    def _flows(self, joins: Sequence[Join], flows: Sequence[Flow]) -> Parts:
        parts: Parts = []
        for join, flow in zip(joins, flows, strict=True):
            if isinstance(flow, View):
                parts.append(self._memory.address(flow))
            elif flow is not None:
                parts += self._values.parts(flow)
            elif isinstance(join.result, Buffer):
                parts.append(self._memory.placeholder(join.result))
            else:
                parts += self._writer.constant(join.result.dtype.type(0))
        return parts

    def _bind(self, targets: Sequence[Target | None], parts: Iterator[int]) -> None:
        for target in targets:
            if isinstance(target, Buffer):
                self._memory.bind(target, next(parts))
            elif target is not None:
                self._values.bind(target, [next(parts) for _ in part_types(target.dtype)])

    def _open(self) -> tuple[int, int]:
        return self._values.mark(), self._writer.reserved_bytes

    def _close(self, marks: tuple[int, int]) -> None:
        self._values.forget(marks[0])
        self._writer.release(marks[1])

    # Branches and loops.

    def _branch(self, branch: If) -> None:
        writer, joins = self._writer, branch.joins
        writer.begin_branch(self._values.one(branch.condition))
        marks = self._open()
        self._block(branch.if_true)
        firsts = self._flows(joins, [join.first for join in joins])
        self._close(marks)
        writer.otherwise()
        self._block(branch.if_false)
        seconds = self._flows(joins, [join.second for join in joins])
        self._close(marks)
        self._bind([join.result for join in joins], iter(writer.end_branch(firsts, seconds)))

    def _begin_rounds(self, loop: For | While, initial: Parts) -> Parts:
        phis = self._writer.phis(initial)
        self._bind([join.current for join in loop.joins], iter(phis))
        self._memory.pointers += [x.current for x in loop.joins if isinstance(x.current, Buffer)]
        return phis

    def _end_rounds(self, loop: For | While, phis: Parts, marks: tuple[int, int]) -> None:
        following = self._flows(loop.joins, [join.second for join in loop.joins])
        self._close(marks)
        currents = [join.current for join in loop.joins]
        self._memory.pointers = [x for x in self._memory.pointers if x not in currents]
        self._bind(
            [join.result for join in loop.joins], iter(self._writer.end_loop(phis, following))
        )

    def _poll(self, work: float) -> None:
        self._writer.poll(self._writer.integer(min(int(work) + 1, _MOST_POLLED)))

    def _while(self, loop: While) -> None:
        initial, marks = self._flows(loop.joins, [join.first for join in loop.joins]), self._open()
        zero = self._writer.integer(0)
        self._writer.begin_loop()
        phis = self._begin_rounds(loop, initial)
        count = self._writer.shared_count(zero) if loop.longest else None
        self._block(loop.test)
        self._writer.leave_unless(self._values.one(loop.condition))
        self._block(loop.body)
        self._poll(self._plan.costs.of_round(loop, nested=False))
        if count is not None:
            self._writer.count_round(count)
        self._end_rounds(loop, phis, marks)
        if loop.longest and count is not None:
            self._values.bind(loop.longest, [self._writer.result(count)])

    def _for(self, loop: For, bounds: tuple[int, int] | None = None) -> None:
        writer, memory, costs = self._writer, self._memory, self._plan.costs
        start, stop = bounds or (self._values.one(loop.start), self._values.one(loop.stop))
        initial, marks = self._flows(loop.joins, [join.first for join in loop.joins]), self._open()
        inner = list(walk(loop.body))
        has_arrays = any(isinstance(x, Allocate) for x in inner)
        counter = writer.begin_for(start, stop, loop.has_lanes, has_arrays)
        self._values.bind(loop.counter, [counter])
        phis, outer_lane = self._begin_rounds(loop, initial), memory.lane
        if loop.has_lanes:
            memory.lane = writer.lane(counter)
        self._block(loop.body)
        memory.lane = outer_lane

        # The work of a bounded loop is counted once, after it, unless lanes differ in their counts.
        work, most = costs.of_round(loop, nested=False), costs.most_rounds(loop)
        is_polled = most * work > (_UNPOLLED_WORK if outer_lane is None else _UNCOUNTED_WORK)
        if is_polled:
            self._poll(work)
        self._end_rounds(loop, phis, marks)
        if is_polled:
            return
        if outer_lane is not None or most * work < _UNCOUNTED_WORK:
            self._poll(most * work)
        else:
            rounds = writer.apply(Opcode.SUBTRACT, writer.apply(Opcode.MAXIMUM, stop, start), start)
            writer.poll(writer.apply(Opcode.MULTIPLY, rounds, writer.integer(int(work) + 1)))

    def _threads(self, loop: For) -> None:
        writer, values, memory, costs = self._writer, self._values, self._memory, self._plan.costs
        start, stop = values.one(loop.start), values.one(loop.stop)
        body, known, addresses = LoopBody(loop), values.known, memory.addresses
        variables = _frontier(body, known)
        buffers = [x for x in buffers_in(loop.body) if x not in body.defined]
        captured = [x for node in variables for x in known[node]] + [addresses[x] for x in buffers]
        work = costs.with_lanes(loop) if loop.has_lanes else costs.of_round(loop)
        start, stop, inside = writer.begin_threads(
            start, stop, min(int(work * 4) + 1, 2**40), captured
        )
        parts = iter(inside)
        values.known = {node: [next(parts) for _ in known[node]] for node in variables}
        memory.addresses = {buffer: next(parts) for buffer in buffers}
        self._for(loop, (start, stop))
        writer.end_threads(_LANE_GRANULE if loop.has_lanes else 1)
        values.known, memory.addresses = known, addresses


def _frontier(body: LoopBody, known: dict[Node, Parts]) -> list[Node]:
    """The values from outside that the loop may need. Constants are written again."""
    return [
        node for node in body.nodes if node in known and (node.inputs or "value" not in node.attrs)
    ]


def _is_own(work: ArrayWork, position: int, place: Place) -> bool:
    """Whether the graph may use the output's memory as it likes until the result is there."""
    view = work.outputs[position][1]
    assert isinstance(view, View)
    compact = Buffer(view.buffer.dtype, view.shape)
    return position in work.fresh and whole_strides(compact, place.layout.strides) == whole_strides(
        compact
    )
