"""Lowers loops and branches to tasks that run the programs of their bodies."""

from collections.abc import Sequence
from typing import NamedTuple

from nnvm._core.runtime.control import Branch, Invocation, Repeat
from nnvm._core.runtime.program import ArrayLayout, Program
from nnvm._core.runtime.task import Task
from nnvm._core.schedule.call_site import CallSite, Place
from nnvm._core.schedule.schedule import compact_strides
from nnvm.ir.decomposition import build_subgraph
from nnvm.ir.subgraph import Subgraph

Binding = tuple[int, int, int, int]
Operand = tuple[ArrayLayout, Binding]


class BodyPlan(NamedTuple):
    """`taken` has the positions of the inputs that the program reads, and `in_place` the positions
    of inputs and outputs that may share their memory."""

    program: Program
    taken: list[int]
    in_place: set[tuple[int, int]]


def _compact(layout: ArrayLayout) -> ArrayLayout:
    strides = compact_strides(layout.shape, layout.dtype.itemsize)
    return ArrayLayout(layout.dtype, layout.shape, strides)


def _plan(site: CallSite, body: Subgraph, inputs: Sequence[Operand]) -> BodyPlan:
    plan: BodyPlan = site.plan(body, [layout for layout, _ in inputs])
    return plan


def _invoke(
    site: CallSite,
    plan: BodyPlan,
    inputs: Sequence[Operand],
    outputs: Sequence[Binding],
    steps: int = 1,
) -> Invocation:
    bindings = [*(inputs[n][1] for n in plan.taken), *outputs]
    return Invocation(plan.program, bindings, site.workspace, steps)


def _fixed(place: Place) -> Operand:
    return place.layout, (place.buffer, place.offset, 0, 0)


def _walking(place: Place, reverse: bool) -> Operand:
    layout, stride = place.layout, place.layout.strides[0]
    start = place.offset + reverse * (layout.shape[0] - 1) * stride
    row = ArrayLayout(layout.dtype, layout.shape[1:], layout.strides[1:])
    return row, (place.buffer, start, -stride if reverse else stride, 0)


class _Carry:
    """Two copies of a carried array, which swap their roles at each step, or one if `in_place`."""

    def __init__(self, site: CallSite, start: Place, in_place: bool) -> None:
        self._layout = _compact(start.layout)
        size = -(-self._layout.byte_range()[1] // 64) * 64
        self._distance = 0 if in_place else size
        self._buffer, self._offset = site.workspace(size + self._distance)
        self.read = self._layout, (self._buffer, self._offset, 0, self._distance)
        self.write = self._buffer, self._offset + self._distance, 0, -self._distance
        self.start_tasks = site.copy(start, self.after(0))

    def after(self, steps: int) -> Place:
        return Place(self._buffer, self._offset + steps % 2 * self._distance, self._layout)


def _plan_step(
    site: CallSite, fixed: Sequence[Operand], starts: Sequence[Place], rows: Sequence[Operand]
) -> tuple[BodyPlan, list[_Carry]]:
    layouts = [layout for layout, _ in fixed]
    layouts += [_compact(start.layout) for start in starts]
    layouts += [layout for layout, _ in rows]
    plan = site.plan(site.node.attrs["body"], layouts)
    in_place = [(len(fixed) + n, n) in plan.in_place for n in range(len(starts))]
    return plan, [_Carry(site, *pair) for pair in zip(starts, in_place, strict=True)]


def lower_scan(site: CallSite) -> list[Task]:
    attrs = site.node.attrs
    consts, count, length = attrs["consts"], attrs["carries"], attrs["length"]
    starts = site.inputs[consts : consts + count]
    if not length:
        pairs = zip(starts, site.outputs, strict=False)
        return [task for start, result in pairs for task in site.copy(start, result)]
    fixed = list(map(_fixed, site.inputs[:consts]))
    rows = [_walking(place, attrs["reverse"]) for place in site.inputs[consts + count :]]
    plan, carries = _plan_step(site, fixed, starts, rows)
    inputs = [*fixed, *(carry.read for carry in carries), *rows]
    outputs = [carry.write for carry in carries]
    outputs += [_walking(place, attrs["reverse"])[1] for place in site.outputs[count:]]
    tasks = [task for carry in carries for task in carry.start_tasks]
    tasks.append(_invoke(site, plan, inputs, outputs, length))
    for carry, result in zip(carries, site.outputs, strict=False):
        tasks += site.copy(carry.after(length), result)
    return tasks


def lower_while(site: CallSite) -> list[Task]:
    test, body = site.node.attrs["test"], site.node.attrs["body"]
    consts = len(site.inputs) - len(site.outputs)
    fixed = list(map(_fixed, site.inputs[:consts]))
    plan, carries = _plan_step(site, fixed, site.inputs[consts:], [])
    carried = [carry.read for carry in carries]
    inputs, results = fixed + carried, [_fixed(place)[1] for place in site.outputs]
    flag = site.workspace(1)
    identity = build_subgraph(body.outputs, lambda *carry: carry)
    loop = Repeat(
        flag,
        _invoke(site, _plan(site, test, inputs), inputs, [(*flag, 0, 0)]),
        _invoke(site, plan, inputs, [carry.write for carry in carries]),
        _invoke(site, _plan(site, identity, carried), carried, results),
    )
    return [*(task for carry in carries for task in carry.start_tasks), loop]


def lower_cond(site: CallSite) -> list[Task]:
    flag, *operands = site.inputs
    inputs, outputs = list(map(_fixed, operands)), [_fixed(place)[1] for place in site.outputs]
    plans = [_plan(site, site.node.attrs[key], inputs) for key in ("if_true", "if_false")]
    branches = [_invoke(site, plan, inputs, outputs) for plan in plans]
    return [Branch((flag.buffer, flag.offset), *branches)]
