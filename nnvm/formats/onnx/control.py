"""Branches and loops whose bodies wait for their shapes.

Once those are known, they run inside the executor. If a shape depends on the branch or on the
step, the conditions are computed one at a time, and only what they select is planned.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, as_entry
from nnvm._core.graph.values import MAX_RANK, TensorType
from nnvm.errors import DTypeError, InvalidValueError, NNVMError, ShapeError
from nnvm.formats.onnx import PREFIX
from nnvm.formats.onnx.dtypes import INT64
from nnvm.ir.decomposition import Decomposer, build_subgraph
from nnvm.ir.deferred import Deferred, Request
from nnvm.ir.environment import GraphEnvironment, RuleContext
from nnvm.ir.operator import Attribute, Traits
from nnvm.ir.shapes import merge_types, relax_shapes
from nnvm.ir.sources import constant
from nnvm.ir.subgraph import Subgraph, as_subgraph
from nnvm.ops import control
from nnvm.ops.assembly import stack
from nnvm.ops.indexing import index_window
from nnvm.ops.ufuncs import less, logical_and
from nnvm.ops.views import strided

MOST_UNROLLED_STEPS = 10_000
COUNTER = TensorType((), INT64)
_FLAG = TensorType((), np.dtype(bool))
_FIRST_STEP = np.int64(0)


def as_constant(entry: Entry) -> Entry | None:
    """A constant in the place of a weight or of sizes, which a body can hold as its own."""
    if entry.node.op is constant:
        return entry
    if entry.type.is_inexact or not 0 <= entry.type.size <= MAX_RANK:
        return None
    value = Decomposer().value_of(entry, entry.node)
    return None if value is None else as_entry(np.asarray(value, entry.dtype))


class _Closure:
    """What a body uses from outside. `passed` are the entries that are no constants."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._constants = list(map(as_constant, entries))
        self.passed = [x for x, fixed in zip(entries, self._constants, strict=True) if not fixed]

    def bind(self, values: Sequence[Entry]) -> tuple[list[Entry], Sequence[Entry]]:
        """All of it, from the values that start with those for `passed`; and the other values."""
        given = iter(values)
        return [fixed or next(given) for fixed in self._constants], values[len(self.passed) :]


def _as_primitives(likes: Iterable[Any], build: Callable[..., Any]) -> Subgraph | None:
    """None if a shape depends on data, or if the body fails: it may never have to run."""
    try:
        body = build_subgraph(likes, build)
        is_ready = all(x.type.is_static for node in body.index.nodes for x in node.outputs)
    except NNVMError:
        return None
    is_ready = is_ready and all(op.fusion != Fusion.COMPOSITE for op in body.index.operators)
    return body if is_ready else None


def _types(entries: Iterable[Entry]) -> list[TensorType]:
    return [entry.type for entry in entries]


def _results(body: Subgraph, types: Sequence[TensorType]) -> list[TensorType]:
    if len(types) != len(body.inputs):
        raise ShapeError(f"its body takes {len(body.inputs)} values, not {len(types)}")
    try:
        found = GraphEnvironment(body.index, dict(zip(body.inputs, types, strict=True)))
    except NNVMError:
        return [TensorType(None, x.dtype) for x in body.outputs]
    return list(map(found.type_of, body.outputs))


def _in_common(first: Sequence[TensorType], second: Sequence[TensorType]) -> list[TensorType]:
    if [str(x.dtype) for x in first] != [str(x.dtype) for x in second]:
        raise DTypeError(f"{list(first)} and {list(second)} must agree in number and dtypes")
    pairs = zip(first, second, strict=True)
    return [TensorType(relax_shapes(x.shape, y.shape), x.dtype) for x, y in pairs]


def _infer_branch(
    *types: TensorType, context: RuleContext, if_true: Subgraph, if_false: Subgraph
) -> list[TensorType]:
    merge_types(types[0], _FLAG)
    if not if_true.outputs:
        raise ShapeError("its branches have no outputs")
    return _in_common(_results(if_true, types[1:]), _results(if_false, types[1:]))


def _build_branch(request: Request) -> Sequence[Entry]:
    (flag, *outer), attrs = request.inputs, request.attrs
    if not as_constant(flag):
        closure = _Closure(outer)
        if_true, if_false = (
            _as_primitives(closure.passed, lambda *x, key=key: attrs[key](*closure.bind(x)[0]))
            for key in ("if_true", "if_false")
        )
        if if_true and if_false and _types(if_true.outputs) == _types(if_false.outputs):
            return control.cond(flag, *closure.passed, if_true=if_true, if_false=if_false).outputs
    taken = attrs["if_true" if request.value_of(flag) else "if_false"]
    return request.decomposer.inline(taken, outer)


branch = Deferred(
    PREFIX + "If",
    _build_branch,
    inputs=("condition", "*outer"),
    attrs=control.cond.attrs,
    num_outputs=lambda if_true, if_false: max(len(if_true.outputs), 1),
    traits=Traits(reads_context=True),
    infer=_infer_branch,
)


def _parts(values: Sequence[Any], carries: int, walked: int) -> tuple[list[Any], ...]:
    """What a loop carries, walks along and uses from outside."""
    end = 2 + carries + walked
    return list(values[2 : 2 + carries]), list(values[2 + carries : end]), list(values[end:])


def row_of(known: TensorType) -> TensorType:
    return TensorType(None if known.shape is None else known.shape[1:], known.dtype)


def _infer_loop(
    *types: TensorType, context: RuleContext, body: Subgraph, carries: int, walked: int
) -> list[TensorType]:
    if len(types) < 2 + carries + walked or len(body.outputs) <= max(carries, 1):
        raise ShapeError("it has too few inputs, or its body too few outputs")
    merge_types(types[0], COUNTER)
    for flag in (types[1], body.outputs[0].type):
        merge_types(flag, _FLAG)
    carried, sequences, outer = _parts(types, carries, walked)
    before = None
    while carried != before:
        results = _results(body, [COUNTER, *carried, *map(row_of, sequences), *outer])[1:]
        before, carried = carried, _in_common(carried, results[:carries])
    steps = sequences[0].shape[0] if sequences and sequences[0].shape else None
    stacks = [
        TensorType(None if x.shape is None else (steps, *x.shape), x.dtype)
        for x in results[carries:]
    ]
    return carried + stacks


class _Loop:
    """Its body takes the step's number, the carry, a row of each of `walked`, and `outer`.

    It gives whether to go on, the carry, and the rows to stack.
    """

    def __init__(self, request: Request) -> None:
        node = request.node
        assert node is not None
        self._request, self._node, self._body = request, node, node.attrs["body"]
        self._limit, self._starts = node.inputs[:2]
        parts = _parts(node.inputs, node.attrs["carries"], node.attrs["walked"])
        self._carried, self._walked, self._outer = parts
        self._closure = _Closure(self._outer)
        if len({x.shape[:1] for x in self._walked}) > 1 or () in [x.shape for x in self._walked]:
            raise ShapeError(f"it scans {_types(self._walked)}, which are not of one length")

    def build(self) -> Sequence[Entry]:
        likes = [*self._closure.passed, COUNTER, *self._carried, *map(row_of, _types(self._walked))]
        step, count = _as_primitives(likes, self._step), len(self._carried)
        if step is None or _types(step.outputs[2 : 2 + count]) != _types(self._carried):
            return self._unrolled()
        if Decomposer().value_of(step.outputs[0], self._node):
            starts = self._request.value_of(self._starts)
            length = starts and self._request.value_of(self._limit)
        elif self._walked:
            raise ShapeError("it scans its inputs, so it cannot also have a condition")
        elif len(step.outputs) == 2 + count:
            return self._while(step)[2:]
        else:  # Stacks need the count of steps first, so they are taken twice.
            length = self._request.value_of(self._while(step)[1])
        return self._scan(step, max(int(length), 0))

    def _step(self, *values: Entry) -> list[Entry]:
        outer, (number, *rest) = self._closure.bind(values)
        goes_on, *results = self._body(number, *rest, *outer)
        return [goes_on, number + 1, *results]

    def _scan(self, step: Subgraph, length: int) -> Sequence[Entry]:
        passed = self._closure.passed
        return control.scan(
            *passed,
            _FIRST_STEP,
            *self._carried,
            *self._walked,
            body=Subgraph(step.inputs, step.outputs[1:]),
            consts=len(passed),
            carries=1 + len(self._carried),
            length=length,
        ).outputs[1:]

    def _while(self, step: Subgraph) -> Sequence[Entry]:
        """The condition, the count of steps and the carry, at the end."""
        passed, carry = self._closure.passed, [self._starts, as_entry(_FIRST_STEP), *self._carried]
        values, flag = [self._limit, *passed, *carry], 1 + len(passed)
        test = build_subgraph(values, lambda *x: [logical_and(x[flag], less(x[flag + 1], x[0]))])
        body = build_subgraph(values, lambda *x: step(*x[1:flag], *x[flag + 1 :])[: len(carry)])
        return control.while_loop(*values, test=test, body=body).outputs

    def _refuse_many_steps(self) -> None:
        """Before any step is planned, if constants already tell that there are too many."""
        facts = self._limit, self._starts, self._body.outputs[0]
        limit, starts, goes_on = (Decomposer().value_of(x, self._node) for x in facts)
        if starts and goes_on and limit is not None and limit > MOST_UNROLLED_STEPS:
            raise _too_many_steps()

    def _unrolled(self) -> Sequence[Entry]:
        goes_on, carried, rows = self._starts, self._carried, list[list[Entry]]()
        self._refuse_many_steps()
        for number in itertools.count():
            # What the reader has as inputs is kept from one stage for the next.
            kept = [*carried, *self._walked, *self._outer, *itertools.chain(*rows)]
            reader = self._node.with_inputs((self._limit, goes_on, *kept))
            is_due = logical_and(goes_on, less(np.int64(number), self._limit))
            if not self._request._replace(node=reader).value_of(is_due):
                break
            if number == MOST_UNROLLED_STEPS:
                raise _too_many_steps()
            taken = [strided(x, *index_window(x.shape, (number,))) for x in self._walked]
            inputs = [as_entry(np.int64(number)), *carried, *taken, *self._outer]
            goes_on, *results = self._request.decomposer.inline(self._body, inputs)
            carried = results[: len(carried)]
            rows.append(results[len(carried) :])
        stacks = [stack(*column) for column in zip(*rows, strict=True)]
        return [*carried, *(stacks or map(_no_rows, self._node.outputs[len(carried) :]))]


def _too_many_steps() -> InvalidValueError:
    return InvalidValueError(
        f"its shapes change from step to step, and it takes over {MOST_UNROLLED_STEPS:,} steps"
    )


def _no_rows(stacked: Entry) -> Entry:
    row = [size if isinstance(size, int) else 0 for size in (stacked.shape or ())[1:]]
    return as_entry(np.zeros((0, *row), stacked.dtype))


loop = Deferred(
    PREFIX + "Loop",
    lambda request: _Loop(request).build(),
    inputs=("limit", "condition", "*values"),
    attrs={
        "body": Attribute(as_subgraph),
        "carries": control.scan.attrs["carries"],
        "walked": control.scan.attrs["carries"],
    },
    num_outputs=lambda body, **_: max(len(body.outputs) - 1, 1),
    traits=Traits(reads_context=True),
    infer=_infer_loop,
)
