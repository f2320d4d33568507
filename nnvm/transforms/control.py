"""Loops and branches that run inside the executor, with no Python for each step."""

import copy
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnvm._core.calls.trees import fold_tree, leaves_of
from nnvm._core.graph.node import Entry, as_entry
from nnvm._core.graph.values import TensorType
from nnvm.errors import ArgumentError, DTypeError, ShapeError
from nnvm.frontend.bodies import Body, always, cannot_fail, never
from nnvm.frontend.trace import Trace
from nnvm.ir.dtypes import result_dtype
from nnvm.ops import control
from nnvm.ops.elementwise import cast
from nnvm.ops.views import as_weak, reshape, strong
from nnvm.transforms.derivatives import Function
from nnvm.transforms.leaves import is_numeric, map_numbers, numbers_in, numbers_like, with_numbers
from nnvm.transforms.plain import call_traced

_NO_WRITES = "scan cannot write to the arrays that it walks along; work on a .copy()"


def scan(
    function: Function, init: Any, xs: Any = None, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Runs `carry, y = function(carry, x)` for each `x` along the first axis of `xs`.

    It returns the last carry and the stacked `y`s. Without `xs`, it takes `length` steps with None
    for `x`. The carry is the loop's own, so `function` may write to it.
    """
    result: tuple[Any, Any] = call_traced(_scan, function, init, xs, length, reverse)
    return result


def while_loop(test: Function, body: Function, init: Any) -> Any:
    """Runs `carry = body(carry)` for as long as `test(carry)` holds, and returns the carry."""
    return call_traced(_while_loop, body, test, init)


def cond(condition: Any, if_true: Function, if_false: Function, *operands: Any) -> Any:
    """`if_true(*operands)` if the condition holds, and else `if_false(*operands)`.

    The branch gets copies of the operands, which it may write to.
    """
    return call_traced(_cond, if_true, if_false, condition, operands)


def _with_numpy_booleans(tree: Any) -> Any:
    """A Python bool is a setting elsewhere, but one in a carry or a result has to vary."""
    return fold_tree(tree, lambda leaf: np.bool(leaf) if type(leaf) is bool else leaf)


def _check_settings(first: Any, second: Any, subject: str) -> None:
    settings = [
        sorted(repr(x) for x in leaves_of(tree) if not is_numeric(x)) for tree in (first, second)
    ]
    if settings[0] != settings[1]:
        raise ArgumentError(f"{subject} differ in values that are not numbers: {settings}")


def _settled(trace: Trace, values: Sequence[Any], types: Sequence[TensorType]) -> list[Entry]:
    pairs = zip(values, types, strict=True)
    return [trace.to_primitives(cast(as_entry(value), known.dtype)) for value, known in pairs]


def _wrap_all(trace: Trace, entries: Sequence[Entry], types: Sequence[TensorType]) -> list[Any]:
    pairs = zip(entries, types, strict=False)
    return [trace.wrap(as_weak(entry) if known.weak else entry) for entry, known in pairs]


def _flag(trace: Trace, value: Any) -> Entry:
    entry = as_entry(value)
    if entry.type.size != 1:
        raise ShapeError(
            f"a condition is one truth value, not {entry.type}; use np.where or .any()"
        )
    return trace.to_primitives(cast(reshape(entry, shape=()), np.dtype(bool)))


def _next_type(old: TensorType, new: TensorType) -> TensorType:
    """A Python number takes the dtype that the body gives it. An array has to keep its own."""
    if old.shape != new.shape:
        raise ShapeError(
            f"a step turns a {old} in the carry into a {new}; start with an array of that shape"
        )
    dtype = result_dtype(old, new)
    if old.weak:
        return TensorType((), dtype, weak=new.weak)
    if dtype != old.dtype:
        raise DTypeError(f"a step turns a {old} in the carry into a {new}; start with that dtype")
    return old


class _Loop:
    """A traced step: `step(body, carry)` gives the next carry, and the entries of other outputs."""

    def __init__(
        self, trace: Trace, name: str, init: Any, step: Callable[..., Any], *functions: Function
    ) -> None:
        self._trace, self._init = trace, _with_numpy_booleans(init)
        values = numbers_in(self._init)
        types = [as_entry(value).type for value in values]
        while True:
            with Body(trace, name, *functions) as self.body:
                carry = with_numbers(self._init, map(self.body.placeholder, types))
                new, self.others = step(self.body, carry)
                updated = self._numbers_of(_with_numpy_booleans(new))
                self.types = [
                    _next_type(t, as_entry(x).type) for t, x in zip(types, updated, strict=True)
                ]
                if self.types == types:
                    self.carry = _settled(trace, updated, types)
                    break
            types = self.types
        self.start = _settled(trace, values, types)

    def _numbers_of(self, carry: Any) -> list[Any]:
        _check_settings(carry, self._init, "the steps of a loop")
        return numbers_like(
            carry, self._init, "a step must return a carry like the one it is given"
        )

    def final(self, outputs: Sequence[Entry]) -> Any:
        return with_numbers(self._init, _wrap_all(self._trace, outputs, self.types))


def _count_steps(walked: Sequence[Entry], length: Any) -> int:
    lengths = [x.shape[0] if x.shape else "a scalar" for x in walked]
    if length is not None:
        lengths.append(operator.index(length))
    if len(set(lengths)) != 1 or "a scalar" in lengths:
        raise ShapeError(
            f"scan needs a length, or arrays of one length to walk along, and it has "
            f"{lengths[:5]}; convert a list of numbers with np.array"
        )
    if int(lengths[0]) < 0:
        raise ShapeError("the length of a scan cannot be negative")
    return int(lengths[0])


def _scan(trace: Trace, function: Function, init: Any, xs: Any, length: Any, reverse: bool) -> Any:
    if isinstance(xs, range):
        xs = np.arange(xs.start, xs.stop, xs.step)
    walked = [trace.to_primitives(as_entry(x)) for x in numbers_in(xs)]
    steps = _count_steps(walked, length)
    results: list[Any] = []

    def step(body: Body, carry: Any) -> tuple[Any, list[Entry]]:
        rows = [body.placeholder(TensorType(x.shape[1:], x.dtype)) for x in walked]
        for row in rows:
            row._own_memory().write_refusal = _NO_WRITES
        result = function(carry, with_numbers(xs, rows))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ArgumentError(
                "the function given to scan returns a pair (carry, y); y may be None"
            )
        results.append(_with_numpy_booleans(result[1]))
        return result[0], [
            trace.to_primitives(strong(as_entry(y))) for y in numbers_in(results[-1])
        ]

    loop = _Loop(trace, "scan", init, step, function)
    if not loop.carry and not loop.others:
        return init, results[-1]
    outer, (body,) = loop.body.close([loop.carry + loop.others], always if steps else never)
    counts = {"consts": len(outer), "carries": len(loop.carry), "length": steps}
    node = control.scan(*outer, *loop.start, *walked, body=body, reverse=reverse, **counts)
    stacks = map(trace.wrap, node.outputs[len(loop.carry) :])
    return loop.final(node.outputs), with_numbers(results[-1], stacks)


def _read_only_copy(value: Any) -> Any:
    copied = copy.copy(value)
    copied._own_memory().write_refusal = (
        "the test of while_loop cannot write to the carry; the body can"
    )
    return copied


def _while_loop(trace: Trace, function: Function, test: Function, init: Any) -> Any:
    def step(body: Body, carry: Any) -> tuple[Any, list[Entry]]:
        flag = _flag(trace, test(map_numbers(carry, _read_only_copy)))
        return function(carry), [flag]

    loop = _Loop(trace, "while_loop", init, step, function, test)
    if not loop.carry:
        raise ArgumentError("the carry of while_loop holds no numbers, so it could never end")
    outer, (test_graph, body) = loop.body.close([loop.others, loop.carry], cannot_fail)
    return loop.final(control.while_loop(*outer, *loop.start, test=test_graph, body=body).outputs)


def _cond(
    trace: Trace, if_true: Function, if_false: Function, condition: Any, operands: Any
) -> Any:
    if type(condition) is bool:
        return (if_true if condition else if_false)(*map_numbers(operands, copy.copy))
    flag = _flag(trace, condition)
    with Body(trace, "cond", if_true, if_false) as body:
        first = _with_numpy_booleans(if_true(*map_numbers(operands, copy.copy)))
        second = _with_numpy_booleans(if_false(*map_numbers(operands, copy.copy)))
        sides = numbers_in(first), numbers_like(second, first, "the branches must return alike")
        types = [
            _common_type(as_entry(a).type, as_entry(b).type) for a, b in zip(*sides, strict=True)
        ]
        outputs = [_settled(trace, side, types) for side in sides]
    _check_settings(first, second, "the branches of cond")
    if not types:
        return first
    outer, branches = body.close(outputs, never)
    node = control.cond(flag, *outer, if_true=branches[0], if_false=branches[1])
    return with_numbers(first, _wrap_all(trace, node.outputs, types))


def _common_type(first: TensorType, second: TensorType) -> TensorType:
    if first.shape != second.shape:
        raise ShapeError(f"the branches of cond return a {first} and a {second}; give one shape")
    return TensorType(first.shape, result_dtype(first, second), first.weak and second.weak)
