"""Loops and branches, which hold their bodies as subgraphs and run inside the executor.

The inputs of a scan are constants, then the carry, then what it walks along; its outputs are the
final carry, then what it stacks. The other two follow the same order.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnvm._core.graph.node import Entry, Fusion
from nnvm._core.graph.values import TensorType
from nnvm._core.runtime.control import Branch, Invocation, Repeat
from nnvm._core.runtime.program import ArrayLayout, Program
from nnvm._core.runtime.task import Task
from nnvm._core.schedule.call_site import CallSite, Place
from nnvm._core.schedule.schedule import compact_strides
from nnvm.errors import InvalidValueError, ShapeError
from nnvm.ops.decomposition import build_subgraph
from nnvm.ops.registry import Attribute, Operator
from nnvm.ops.shapes import merge_types
from nnvm.ops.subgraph import Subgraph, as_subgraph

Binding = tuple[int, int, int, int]
Operand = tuple[ArrayLayout, Binding]
Evaluate = Callable[[Subgraph, Sequence[Any]], list[Any]]

INTERPRET = "interpret"  # the operator attribute `(evaluate, *arrays, **attrs)` to the results
MOST_STEPS = 10**15  # which would take weeks
_FLAG = TensorType((), np.dtype(bool))


def _check_fit(given: Sequence[TensorType], expected: Sequence[Entry | TensorType]) -> None:
    if len(given) != len(expected):
        raise ShapeError(f"its body has {len(expected)} values where {len(given)} are given")
    for known, entry in zip(given, expected, strict=True):
        wanted = entry.type if isinstance(entry, Entry) else entry
        if not wanted.is_static:
            raise ShapeError(f"its body needs known shapes and dtypes, unlike {wanted}")
        merge_types(known, wanted)


def _types(entries: Sequence[Entry]) -> list[TensorType]:
    return [TensorType(entry.shape, entry.dtype) for entry in entries]


def _stacked(entries: Sequence[Entry], length: int) -> list[TensorType]:
    return [TensorType((length, *(entry.shape or ())), entry.dtype) for entry in entries]


def _count(value: Any) -> int:
    if operator.index(value) < 0:
        raise ValueError("it is negative")
    return operator.index(value)


def _check_has_no_writes(body: Subgraph) -> None:
    """A body is planned as it is, and nothing there would resolve the versions of a variable."""
    if body.index.input_versions.any() or any(entry.version for entry in body.outputs):
        raise InvalidValueError("its body writes to a variable, or reads one after a write")


def _control(name: str, infer: Callable[..., Any], **definition: Any) -> Operator:
    def checked_infer(*types: TensorType, context: object, **attrs: Any) -> Any:
        for value in attrs.values():
            if isinstance(value, Subgraph):
                _check_has_no_writes(value)
        return infer(*types, **attrs)

    return Operator(
        name,
        inputs=("*values",),
        reads_context=True,  # so that no cache of types keeps a body alive
        infer=checked_infer,
        fusion=Fusion.OPAQUE,
        **definition,
    )


# Running a body.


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


# scan


def _infer_scan(
    *types: TensorType, body: Subgraph, consts: int, carries: int, length: int, reverse: bool
) -> list[TensorType]:
    if length > MOST_STEPS:
        raise ShapeError(f"it takes {length:,} steps, and the limit is {MOST_STEPS:,}")
    first_walked = consts + carries
    _check_fit(types, [*body.inputs[:first_walked], *_stacked(body.inputs[first_walked:], length)])
    _check_fit(_types(body.outputs[:carries]), body.inputs[consts:first_walked])
    if len(body.inputs) < first_walked or not body.outputs:
        raise ShapeError("its body has too few inputs or outputs")
    _check_fit(_types(body.outputs), body.outputs)
    return [*_types(body.outputs[:carries]), *_stacked(body.outputs[carries:], length)]


def _lower_scan(site: CallSite) -> list[Task]:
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


def _interpret_scan(
    evaluate: Evaluate,
    *arrays: Any,
    body: Subgraph,
    consts: int,
    carries: int,
    length: int,
    reverse: bool,
) -> list[Any]:
    carry, walked = list(arrays[consts : consts + carries]), arrays[consts + carries :]
    stacks = [
        np.empty(known.shape, known.dtype) for known in _stacked(body.outputs[carries:], length)
    ]
    for step in range(length)[:: -1 if reverse else 1]:
        results = evaluate(body, [*arrays[:consts], *carry, *(x[step] for x in walked)])
        carry = results[:carries]
        for stack, row in zip(stacks, results[carries:], strict=True):
            stack[step] = row
    return carry + stacks


scan = _control(
    "_scan",
    _infer_scan,
    attrs={
        "body": Attribute(as_subgraph),
        "consts": Attribute(_count),
        "carries": Attribute(_count),
        "length": Attribute(_count),
        "reverse": Attribute(bool, False),
    },
    num_outputs=lambda body, **_: max(len(body.outputs), 1),
    kernel=lambda node: _lower_scan,
)
scan.set_attr(INTERPRET, _interpret_scan)


# while_loop


def _infer_while(*types: TensorType, test: Subgraph, body: Subgraph) -> list[TensorType]:
    _check_fit(types, test.inputs)
    _check_fit(types, body.inputs)
    _check_fit([_FLAG], test.outputs)
    if not 0 < len(body.outputs) <= len(types):
        raise ShapeError("its body has no carry, or more outputs than inputs")
    _check_fit(_types(body.inputs[-len(body.outputs) :]), body.outputs)
    return _types(body.outputs)


def _lower_while(site: CallSite) -> list[Task]:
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


def _interpret_while(evaluate: Evaluate, *arrays: Any, test: Subgraph, body: Subgraph) -> list[Any]:
    consts, carry = arrays[: -len(body.outputs)], list(arrays[-len(body.outputs) :])
    while evaluate(test, [*consts, *carry])[0]:
        carry = evaluate(body, [*consts, *carry])
    return carry


while_loop = _control(
    "_while",
    _infer_while,
    attrs={"test": Attribute(as_subgraph), "body": Attribute(as_subgraph)},
    num_outputs=lambda test, body: max(len(body.outputs), 1),
    kernel=lambda node: _lower_while,
)
while_loop.set_attr(INTERPRET, _interpret_while)


# cond


def _infer_cond(*types: TensorType, if_true: Subgraph, if_false: Subgraph) -> list[TensorType]:
    if not if_true.outputs:
        raise ShapeError("its branches have no outputs")
    for branch in (if_true, if_false):
        _check_fit(types, [_FLAG, *branch.inputs])
        _check_fit(_types(if_true.outputs), branch.outputs)
    return _types(if_true.outputs)


def _lower_cond(site: CallSite) -> list[Task]:
    flag, *operands = site.inputs
    inputs, outputs = list(map(_fixed, operands)), [_fixed(place)[1] for place in site.outputs]
    plans = [_plan(site, site.node.attrs[key], inputs) for key in ("if_true", "if_false")]
    branches = [_invoke(site, plan, inputs, outputs) for plan in plans]
    return [Branch((flag.buffer, flag.offset), *branches)]


def _interpret_cond(
    evaluate: Evaluate, flag: Any, *arrays: Any, if_true: Subgraph, if_false: Subgraph
) -> list[Any]:
    return evaluate(if_true if flag else if_false, arrays)


cond = _control(
    "_cond",
    _infer_cond,
    attrs={"if_true": Attribute(as_subgraph), "if_false": Attribute(as_subgraph)},
    num_outputs=lambda if_true, if_false: max(len(if_true.outputs), 1),
    kernel=lambda node: _lower_cond,
)
cond.set_attr(INTERPRET, _interpret_cond)
