"""Jacobians and Hessians, dense and sparse."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, as_entry
from nnvm.autodiff.forward_mode import ForwardSweep
from nnvm.errors import GradientError
from nnvm.frontend.trace import Trace
from nnvm.ops.assembly import stack
from nnvm.ops.elementwise import cast
from nnvm.ops.gather import iota
from nnvm.ops.ufuncs import equal
from nnvm.ops.views import reshape, transpose
from nnvm.transforms.compiled import Args, CompiledFunction, Kwargs
from nnvm.transforms.derivatives import ArgNums, Derivative, Function, InnerGradient, Linearized
from nnvm.transforms.directions import (
    block_dtype,
    needs_forward_mode,
    pull_batch,
    push_batch,
    zeros,
)
from nnvm.transforms.leaves import is_numeric, with_numbers
from nnvm.transforms.sparse import sparse_block

# Few columns are found one by one, as the zeros of each direction then cost nothing.
_MOST_SEPARATE_COLUMNS, _MOST_SEPARATE_NODES = 12, 5000


def jacobian(
    function: Function, argnums: ArgNums = 0, sparse: bool = False, strict: bool = False
) -> CompiledFunction:
    """The derivatives of every result by every element of an argument.

    Each has the result's shape followed by the argument's. With `sparse`, it is a
    `scipy.sparse.csr_array` between the flattened two, and a list of numbers is one result.
    """
    return Jacobian(function, argnums, sparse, strict)


def hessian(
    function: Function, argnums: ArgNums = 0, sparse: bool = False, strict: bool = False
) -> CompiledFunction:
    """The second derivatives of a function that returns one real number."""
    return Hessian(function, argnums, sparse, strict)


class Jacobian(Derivative):
    _joins_numbers = True  # whether a list of numbers is one vector, as it is to SciPy's solvers

    def __init__(
        self, function: Function, argnums: ArgNums, sparse: bool, strict: bool = False
    ) -> None:
        super().__init__(function, argnums, strict)
        self._sparse = sparse

    def _settings(self) -> Args:
        return self._argnums, self._sparse

    def _inline(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        call = self._linearize(trace, args, kwargs)
        if any(x.type.is_complex for x in call.xs):
            raise GradientError(
                "a Jacobian is taken with respect to real values; pass the real and imaginary "
                "parts, or use nnvm.jvp or nnvm.vjp"
            )
        with trace.doubts.deriving():
            return (
                self._sparse_result(trace, call)
                if self._sparse
                else self._dense_result(trace, call)
            )

    def _dense_result(self, trace: Trace, call: Linearized) -> Any:
        blocks = [block for row in _dense_blocks(trace, call.ys, call.xs) for block in row]
        guarded = iter(call.guarded(blocks, lambda: [y for y in call.ys for _ in call.xs]))
        rows = [self._select(call.like_inputs([next(guarded) for _ in call.xs])) for _ in call.ys]
        return with_numbers(call.result, rows)

    def _sparse_result(self, trace: Trace, call: Linearized) -> Any:
        def row(y: Entry) -> Any:
            blocks = [sparse_block(trace, call, y, x) for x in call.xs]
            return self._select(with_numbers(call.inputs, blocks))

        if self._joins_numbers and _is_sequence_of_numbers(call.result):
            return row(trace.to_primitives(stack(*call.ys)))
        return with_numbers(call.result, map(row, call.ys))


class Hessian(Jacobian):
    _joins_numbers = False

    def _function(self, trace: Trace) -> Any:
        return InnerGradient(super()._function(trace), self._argnums)


def _is_sequence_of_numbers(result: Any) -> bool:
    # A list that a compiled loop has grown is one only by its class.
    if result.__class__ not in (list, tuple) or not result:
        return False
    return all(is_numeric(item) and not as_entry(item).shape for item in result)


def _identity(size: int) -> Entry:
    return equal(iota(size, 1), iota(size))


def _dense_blocks(trace: Trace, ys: Sequence[Entry], xs: Sequence[Entry]) -> list[list[Entry]]:
    """A block for each `y` and `x`."""
    if sum(x.type.size for x in xs) <= sum(y.type.size for y in ys) or needs_forward_mode(ys):
        blocks = list(map(list, zip(*[_columns(trace, ys, x) for x in xs], strict=True)))
    else:
        blocks = [_rows(trace, y, xs) for y in ys]
    return [
        [_fit_block(block, y, x) for block, x in zip(row, xs, strict=True)]
        for row, y in zip(blocks, ys, strict=True)
    ]


def _fit_block(block: Entry, y: Entry, x: Entry) -> Entry:
    return reshape(cast(block, block_dtype(y, x)), shape=y.shape + x.shape)


def _rows(trace: Trace, y: Entry, xs: Sequence[Entry]) -> list[Entry]:
    if y.type.is_inexact and y.type.size:
        return pull_batch(trace, y, xs, _identity(y.type.size))
    return [zeros(y.shape + x.shape, x) for x in xs]


def _columns(trace: Trace, ys: Sequence[Entry], x: Entry) -> list[Entry]:
    count, sweep = x.type.size, ForwardSweep(ys, [x])
    if count == 0:
        return [zeros((0,), y) for y in ys]
    is_small = count <= _MOST_SEPARATE_COLUMNS and len(sweep.nodes) * count <= _MOST_SEPARATE_NODES
    has_loops = any(node.op.reads_context for node in sweep.nodes)
    if has_loops or not is_small:
        rows = push_batch(trace, ys, x, _identity(count))
        return [transpose(each, axes=[*range(1, len(each.shape)), 0]) for each in rows]
    units = np.eye(count, dtype=x.dtype).reshape(count, *x.shape)
    by_output = zip(*[sweep([as_entry(unit)])[1] for unit in units], strict=True)
    return [
        stack(*[tangent or zeros(y.shape, y) for tangent in tangents], axis=-1)
        for y, tangents in zip(ys, by_output, strict=True)
    ]
