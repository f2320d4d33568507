"""The operators that hold subgraphs, or that take and give more than tensors.

Sequences and optionals exist only while a model is loaded. A sequence is a list of entries, so its
length must be known by then. An optional is its element, or None.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm.errors import FormatError
from nnvm.formats.onnx.control import COUNTER, MOST_UNROLLED_STEPS, branch, loop, row_of
from nnvm.formats.onnx.model_file import Proto
from nnvm.formats.onnx.operators.shapes import moved_axis, pieces
from nnvm.formats.translating import blaming_attributes, items_of, known_value, rank_of, size_of
from nnvm.ir.deferred import NotYet
from nnvm.ir.sources import new_variable
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.assembly import concatenate, stack
from nnvm.ops.functions import MAX_OUTPUTS
from nnvm.ops.indexing import getitem
from nnvm.ops.sizes import shape
from nnvm.ops.views import reshape, squeeze
from nnvm.symbolic.symbol import Symbol

if TYPE_CHECKING:
    from nnvm.formats.onnx.scope import Scope

Value = Entry | list[Any] | None
Structure = Callable[..., Sequence[Value]]

STRUCTURES: dict[str, Structure] = {}

_NO_LIMIT, _BACKWARDS = np.iinfo(np.int64).max, slice(None, None, -1)


def _structure(name: str) -> Callable[[Structure], Structure]:
    """The function takes the scope, the inputs and the attributes, and gives a list of outputs."""

    def register(function: Structure) -> Structure:
        def run(*arguments: Any, **attributes: Any) -> Sequence[Value]:
            try:
                with blaming_attributes([x for x in arguments if isinstance(x, Entry)]):
                    return function(*arguments, **attributes)
            except NotYet:
                raise FormatError(
                    "the lengths of sequences and the positions in them must be known when the "
                    "model is loaded; export it with fixed sizes, or without lists"
                ) from None

        STRUCTURES[name] = run
        return function

    return register


def _tensors(values: Any) -> list[Entry]:
    if not isinstance(values, list | tuple):
        raise FormatError("it takes a sequence, and is given none")
    if not all(isinstance(x, Entry) for x in values):
        raise NotYet
    return list(values)


def _scalar(x: Value) -> Entry:
    return reshape(*_tensors([x]), shape=())


def _number(x: Value) -> Any:
    (number,) = items_of(Symbol(_scalar(x)))
    return number


@_structure("If")
def _if(
    scope: "Scope", condition: Entry, *, then_branch: Proto, else_branch: Proto
) -> Sequence[Value]:
    flag = _scalar(condition)
    if (holds := known_value(Symbol(flag))) is not None:
        return scope.run_graph(then_branch if holds else else_branch, [])
    captured: dict[Entry, Node] = {}
    results = [_tensors(scope.run_graph(each, [], captured)) for each in (then_branch, else_branch)]
    if_true, if_false = (Subgraph.closed_over(list(captured.values()), x) for x in results)
    return _checked(branch(flag, *captured, if_true=if_true, if_false=if_false))


def _checked(node: Node) -> Sequence[Entry]:
    node.type  # noqa: B018
    return node.outputs


def _repeat(
    limit: Any,
    starts: Any,
    carried: Sequence[Entry],
    walked: Sequence[Entry],
    step: Callable[..., Any],
) -> Sequence[Entry]:
    """`step(number, values, captured)` translates the body. A carry may change its shape."""
    number, captured = new_variable("step", COUNTER.shape, COUNTER.dtype), dict[Entry, Node]()
    values = [new_variable(f"carry{n}", None, x.dtype) for n, x in enumerate(carried)]
    values += [new_variable(f"row{n}", row_of(x.type).shape, x.dtype) for n, x in enumerate(walked)]
    results = _tensors(step(number, values, captured))
    if len(results) <= max(len(carried), 1):
        raise FormatError("its body has too few outputs")
    body = Subgraph([number, *values, *captured.values()], results)
    inputs = limit, starts, *carried, *walked, *captured
    return _checked(loop(*inputs, body=body, carries=len(carried), walked=len(walked)))


def _keeps_its_condition(body: Proto) -> bool:
    given, returned = body.input[1].name, body.output[0].name
    copies = [x.output[0] for x in body.node if x.op_type == "Identity" and given in x.input]
    return returned in (given, *copies)


@_structure("Loop")
def _loop(
    scope: "Scope", limit: Any = None, condition: Any = None, *carried: Value, body: Proto
) -> Sequence[Value]:
    if limit is None and condition is None:
        raise FormatError("it has neither a count nor a condition, so it would never end")
    limit = _scalar(limit or as_entry(np.int64(_NO_LIMIT)))
    starts = _scalar(condition or as_entry(np.True_))
    ranks = [len(each.type.tensor_type.shape.dim) for each in body.input[:2]]

    def step(number: Any, values: Sequence[Value], captured: Any) -> list[Value]:
        pairs = zip((number, np.True_), ranks, strict=True)
        first = [reshape(x, shape=(1,) * rank) for x, rank in pairs]
        goes_on, *results = scope.run_graph(body, [*first, *values], captured)
        return [as_entry(np.True_) if condition is None else _scalar(goes_on), *results]

    if all(isinstance(x, Entry) for x in carried):
        return _repeat(limit, starts, _tensors(carried), [], step)
    goes_on: Value = starts
    rows: list[list[Value]] = []
    is_counted = condition is None or _keeps_its_condition(body)
    while len(rows) < _number(limit) and _number(goes_on):
        if (_number(limit) if is_counted else len(rows) + 1) > MOST_UNROLLED_STEPS:
            raise FormatError(f"it carries a sequence through over {MOST_UNROLLED_STEPS:,} steps")
        goes_on, *results = step(np.int64(len(rows)), carried, None)
        carried = tuple(results[: len(carried)])
        rows.append(results[len(carried) :])
    return [*carried, *(stack(*_tensors(column)) for column in zip(*rows, strict=True))]


@_structure("Scan")
def _scan(
    scope: "Scope",
    *inputs: Entry,
    body: Proto,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Sequence[Value]:
    def with_settings(values: Sequence[Entry], *settings: Sequence[int]) -> Any:
        return zip(values, *(each or [0] * len(values) for each in settings), strict=True)

    def turned(x: Any, backwards: int) -> Entry:
        return getitem(x, index=_BACKWARDS) if backwards else as_entry(x)

    def step(number: Entry, values: Sequence[Value], captured: Any) -> list[Value]:
        return [as_entry(np.True_), *scope.run_graph(body, values, captured)]

    count = len(_tensors(inputs)) - num_scan_inputs
    if not 0 <= count < len(inputs):
        raise FormatError(f"it cannot scan {num_scan_inputs} of its {len(inputs)} inputs")
    walked = [
        turned(moved_axis(x, source=axis, destination=0), backwards)
        for x, axis, backwards in with_settings(
            inputs[count:], scan_input_axes, scan_input_directions
        )
    ]
    results = _repeat(getitem(shape(walked[0]), index=0), np.True_, inputs[:count], walked, step)
    stacks = [
        moved_axis(turned(x, backwards), source=0, destination=axis).to_entry()
        for x, axis, backwards in with_settings(
            results[count:], scan_output_axes, scan_output_directions
        )
    ]
    return [*results[:count], *stacks]


def _position(items: Sequence[Entry], position: Value, default: int, beyond: int = 0) -> int:
    place = default if position is None else int(_number(position))
    if not -len(items) <= place < len(items) + beyond:
        raise FormatError(f"a sequence of {len(items)} tensors has no position {place}")
    return place + len(items) if place < 0 else place


@_structure("SequenceAt")
def _at(scope: "Scope", items: Any, position: Entry) -> Sequence[Value]:
    return [items[_position(_tensors(items), position, 0)]]


@_structure("SequenceInsert")
def _insert(scope: "Scope", items: Any, tensor: Entry, position: Value = None) -> Sequence[Value]:
    place = _position(_tensors(items), position, len(items), beyond=1)
    return [[*items[:place], tensor, *items[place:]]]


@_structure("SequenceErase")
def _erase(scope: "Scope", items: Any, position: Value = None) -> Sequence[Value]:
    place = _position(_tensors(items), position, -1)
    return [items[:place] + items[place + 1 :]]


@_structure("ConcatFromSequence")
def _join(scope: "Scope", items: Any, *, axis: int, new_axis: int = 0) -> Sequence[Value]:
    return _checked((stack if new_axis else concatenate)(*_tensors(items), axis=axis))


@_structure("SplitToSequence")
def _split(
    scope: "Scope", x: Entry, split: Value = None, *, axis: int = 0, keepdims: int = 1
) -> Sequence[Value]:
    data = Symbol(*_tensors([x]))
    if split is not None and rank_of(sizes := Symbol(*_tensors([split]))):
        lengths = items_of(sizes)
    else:
        size, length = size_of(data, axis), 1 if split is None else _number(split)
        if len(range(0, size, length)) > MAX_OUTPUTS:
            raise FormatError(f"it makes a sequence of over {MAX_OUTPUTS:,} tensors")
        lengths = [min(length, size - start) for start in range(0, size, length)]
    parts = list(map(as_entry, pieces(data, lengths, axis)))
    return [parts if keepdims or split else [squeeze(part, axis=axis) for part in parts]]


@_structure("SequenceMap")
def _map(scope: "Scope", first: Any, *others: Value, body: Proto) -> Sequence[Value]:
    columns = [x if isinstance(x, list) else [x] * len(first) for x in (_tensors(first), *others)]
    rows = [scope.run_graph(body, row) for row in zip(*columns, strict=True)]
    return [[row[number] for row in rows] for number in range(len(body.output))]


@_structure("OptionalGetElement")
def _element(scope: "Scope", optional: Value) -> Sequence[Value]:
    if optional is None:
        raise FormatError("the optional is empty")
    return [optional]


_structure("Identity")(lambda scope, x: [x])
_structure("Optional")(lambda scope, x=None, *, type=None: [x])
_structure("OptionalHasElement")(lambda scope, x=None: [as_entry(np.bool(x is not None))])
_structure("SequenceConstruct")(lambda scope, *items: [_tensors(items)])
_structure("SequenceEmpty")(lambda scope, *, dtype=None: [[]])
_structure("SequenceLength")(lambda scope, items: [as_entry(np.int64(len(_tensors(items))))])
