"""Loops and branches, which hold their bodies as subgraphs and run inside the executor.

The inputs of a scan are constants, then the carry, then what it walks along; its outputs are the
final carry, then what it stacks. The other two follow the same order.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Fusion
from nnvm._core.graph.values import TensorType
from nnvm.errors import InvalidValueError, ShapeError
from nnvm.ir import work
from nnvm.ir.operator import Attribute, Operator, Traits, TypeRule
from nnvm.ir.shapes import merge_types
from nnvm.ir.subgraph import Subgraph, as_subgraph
from nnvm.ops.control_rules import COND, SCAN, WHILE, ControlRules

Evaluate = Callable[[Subgraph, Sequence[Any]], list[Any]]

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


class ControlFlow(Operator):
    """An operator that runs bodies."""

    def __init__(
        self,
        name: str,
        infer: TypeRule,
        interpret: Callable[..., Sequence[object]],
        rules: ControlRules,
        **definition: Any,
    ) -> None:
        def checked_infer(
            *types: TensorType, context: object, **attrs: object
        ) -> TensorType | Sequence[TensorType]:
            for value in attrs.values():
                if isinstance(value, Subgraph):
                    _check_has_no_writes(value)
            return infer(*types, **attrs)

        super().__init__(
            name,
            inputs=("*values",),
            traits=Traits(reads_context=True),  # so that no cache of types keeps a body alive
            infer=checked_infer,
            fusion=Fusion.OPAQUE,
            **definition,
        )
        self.interpret, self.rules = interpret, rules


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


scan = ControlFlow(
    "_scan",
    _infer_scan,
    _interpret_scan,
    SCAN,
    attrs={
        "body": Attribute(as_subgraph),
        "consts": Attribute(_count),
        "carries": Attribute(_count),
        "length": Attribute(_count),
        "reverse": Attribute(bool, False),
    },
    num_outputs=lambda body, **_: max(len(body.outputs), 1),
    kernel=lambda node: work.Scan(**node.attrs),
)


# while_loop


def _infer_while(*types: TensorType, test: Subgraph, body: Subgraph) -> list[TensorType]:
    _check_fit(types, test.inputs)
    _check_fit(types, body.inputs)
    _check_fit([_FLAG], test.outputs)
    if not 0 < len(body.outputs) <= len(types):
        raise ShapeError("its body has no carry, or more outputs than inputs")
    _check_fit(_types(body.inputs[-len(body.outputs) :]), body.outputs)
    return _types(body.outputs)


def _interpret_while(evaluate: Evaluate, *arrays: Any, test: Subgraph, body: Subgraph) -> list[Any]:
    consts, carry = arrays[: -len(body.outputs)], list(arrays[-len(body.outputs) :])
    while evaluate(test, [*consts, *carry])[0]:
        carry = evaluate(body, [*consts, *carry])
    return carry


while_loop = ControlFlow(
    "_while",
    _infer_while,
    _interpret_while,
    WHILE,
    attrs={"test": Attribute(as_subgraph), "body": Attribute(as_subgraph)},
    num_outputs=lambda test, body: max(len(body.outputs), 1),
    kernel=lambda node: work.While(**node.attrs),
)


# cond


def _infer_cond(*types: TensorType, if_true: Subgraph, if_false: Subgraph) -> list[TensorType]:
    if not if_true.outputs:
        raise ShapeError("its branches have no outputs")
    for branch in (if_true, if_false):
        _check_fit(types, [_FLAG, *branch.inputs])
        _check_fit(_types(if_true.outputs), branch.outputs)
    return _types(if_true.outputs)


def _interpret_cond(
    evaluate: Evaluate, flag: Any, *arrays: Any, if_true: Subgraph, if_false: Subgraph
) -> list[Any]:
    return evaluate(if_true if flag else if_false, arrays)


cond = ControlFlow(
    "_cond",
    _infer_cond,
    _interpret_cond,
    COND,
    attrs={"if_true": Attribute(as_subgraph), "if_false": Attribute(as_subgraph)},
    num_outputs=lambda if_true, if_false: max(len(if_true.outputs), 1),
    kernel=lambda node: work.Cond(**node.attrs),
)
