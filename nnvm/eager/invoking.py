"""Runs any registered operator on eager arrays."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm._core.eager.recording import Operation
from nnvm._core.graph.node import Node
from nnvm._core.graph.values import Attrs, format_shape
from nnvm._support.concurrency import after_fork, fork_safe_lock
from nnvm.eager.modes import is_training
from nnvm.eager.numpy_calls import as_operand
from nnvm.eager.operations import operation
from nnvm.eager.writing import check_target, commit, is_recorded
from nnvm.errors import ArgumentError, DTypeError, ShapeError
from nnvm.frontend.trace import Trace
from nnvm.ir.operator import Operator
from nnvm.ir.registry import get_operator
from nnvm.symbol.building import bind_values, name_arguments
from nnvm.transforms.compiled import Args, Kwargs


class _Seeds:
    """The seeds of operators that draw random numbers and are not given one."""

    def __init__(self) -> None:
        self._seed: int | None = None
        self._generator: Any = None
        self._starting = fork_safe_lock()  # Two threads would each start from the seed.
        after_fork(self._diverge)

    def restart(self, seed: int | None) -> None:
        self._seed, self._generator = seed, None

    def _diverge(self) -> None:
        if self._seed is None:
            self._generator = None

    def draw(self) -> np.uint64:
        with self._starting:
            if self._generator is None:
                self._generator = np.random.PCG64(self._seed)
        return np.uint64(self._generator.random_raw())


_SEEDS = _Seeds()


def seed(value: int | None) -> None:
    """Makes the draws of `dropout` repeatable from here on. None makes them unforeseeable."""
    if value is not None and (not isinstance(value, int | np.integer) or value < 0):
        raise ArgumentError(f"a seed is an integer that is not negative, unlike {value!r}")
    _SEEDS.restart(value)


def invoke(op: Any, /, *inputs: Any, out: Any = None, **attrs: Any) -> Any:
    """Runs an operator, given by name or as itself. It gives an array, or a list of several.

    Arguments fill the inputs and then the attributes. `out` has arrays for the visible outputs,
    or for the hidden ones too, and is itself returned. They are never resized or cast.
    """
    operator = _as_operator(op)
    operands, settings = _bind(operator, inputs, attrs)
    total = operator.count_outputs(settings)
    visible = total - len(operator.hidden_outputs)
    outs = [] if out is None else list(out) if isinstance(out, list | tuple) else [out]
    if out is not None and len(outs) not in (visible, total):
        counts = " or ".join(map(str, sorted({visible, total})))
        raise ArgumentError(f"out holds {len(outs)} arrays, and {operator.name} fills {counts}")

    writes = [(target, port) for port, target in enumerate(outs)]
    writes += [(operands[position], port) for position, port in operator.mutates.items()]
    for target, _ in writes:
        check_target(target, is_recorded(operands))
    count = total if operator.mutates else len(outs) or visible
    results = _operation_for(operator, settings, count)(*operands)
    for target, port in writes:
        _check_fit(operator, target, results[port])
    if writes:
        commit([target for target, _ in writes], [results[port] for _, port in writes])
    if out is not None:
        return out
    return results[0] if visible == 1 else results[:visible]


def _as_operator(op: Any) -> Operator:
    found = get_operator(op) if isinstance(op, str) else getattr(op, "operator", op)
    if not isinstance(found, Operator):
        raise ArgumentError(f"an operator is given by its name, not as a {type(op).__name__}")
    return found


def _bind(op: Operator, args: Sequence[Any], keywords: Kwargs) -> tuple[list[Any], Attrs]:
    """The inputs and the attributes of a call."""
    if op.training:
        args, keywords = (), name_arguments(op, args, keywords)
        switch, seed_name = op.training
        chosen = keywords.pop(seed_name, None)
        if keywords.setdefault(switch, is_training()) and seed_name:
            keywords[seed_name] = _SEEDS.draw() if chosen is None else chosen
    inputs, given = bind_values(op, args, keywords)
    attrs = op.parse_attrs(given)
    op.check_inputs(len(inputs), attrs)
    return list(map(as_operand, inputs)), attrs


@functools.lru_cache(1024)
def _operation_for(op: Operator, attrs: Attrs, count: int) -> Operation:
    """It gives the first `count` outputs, so that no other is computed unless it is needed."""

    def inline(trace: Trace, args: Args, kwargs: Kwargs) -> list[Any]:
        return list(map(trace.wrap, Node(op, args, attrs).outputs[:count]))

    return operation(inline)


def _check_fit(op: Operator, target: Any, result: Any) -> None:
    if (target.shape, target.dtype.char) != (result.shape, result.dtype.char):
        error = ShapeError if target.shape != result.shape else DTypeError
        raise error(
            f"{op.name} gives {result.dtype}{format_shape(result.shape)}, and out is "
            f"{target.dtype}{format_shape(target.shape)}"
        )
