"""Backward passes over recordings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm._core.calls.storage import Storage
from nnvm._core.eager.recording import RECORDING, Leaf
from nnvm._core.eager.sweep import Sweep
from nnvm._core.graph.node import as_entry
from nnvm._core.graph.values import TensorType, format_shape, plain_array
from nnvm._support.concurrency import fork_safe_lock
from nnvm.autodiff.reverse_mode import add_cotangents, check_differentiable, settle_all
from nnvm.eager import branches
from nnvm.eager.mending import mended
from nnvm.eager.operations import operation
from nnvm.eager.steps import as_results, flatten_cotangents, pair_cotangents
from nnvm.eager.writing import note_write
from nnvm.errors import ArgumentError, DTypeError, GradientError, InvalidValueError, ShapeError
from nnvm.frontend.trace import Trace
from nnvm.ops.elementwise import cast
from nnvm.ops.ufuncs import conjugated
from nnvm.transforms.compiled import Args, Kwargs

_REQUESTS = ("write", "add", "null")
_WRITING = fork_safe_lock()  # so that passes in several threads add up


def mark_variables(
    variables: Any, gradients: Any, grad_reqs: str | Sequence[str] = "write"
) -> None:
    """As `attach_grad`, with the caller's arrays to receive the gradients."""
    arrays = _arrays(variables, "a variable")
    buffers = _one_each(gradients, arrays, "gradients")
    requests = [grad_reqs] * len(arrays) if isinstance(grad_reqs, str) else grad_reqs
    leaves = list(map(_new_leaf, arrays, buffers, _one_each(requests, arrays, "requests")))
    for array, leaf in zip(arrays, leaves, strict=True):
        array._set_origin(leaf, 0)


def _new_leaf(array: Storage, buffer: Any, request: str) -> Leaf:
    if request not in _REQUESTS:
        raise InvalidValueError(f"grad_req is 'write', 'add' or 'null', not {request!r}")
    if request == "null":
        return Leaf(True)
    check_differentiable(TensorType(array.shape, array.dtype))
    if not isinstance(buffer, Storage) or not buffer._numbers.flags.writeable:
        raise ArgumentError("a gradient is kept in an NDArray that can be written to")
    if (buffer.shape, buffer.dtype.char) != (array.shape, array.dtype.char):
        error = ShapeError if buffer.shape != array.shape else DTypeError
        raise error("the array for a gradient needs the shape and dtype of its variable")
    return Leaf(True, buffer, request == "add")


def backward(heads: Any, head_grads: Any = None, retain_graph: bool = False) -> None:
    """Puts the gradient of the sum of `heads` in the `.grad` of each variable behind them.

    `head_grads` weights them, and None stands for ones. Without `retain_graph`, the recording is
    released on the way.
    """
    arrays = _heads(heads)
    sweep = Sweep(arrays, _ADD)
    token = RECORDING.set(False)
    try:
        seeds = _run(sweep, arrays, head_grads)
        if not sweep.leaves:
            raise GradientError("the heads depend on no array that wants a gradient; attach_grad()")
        totals = [_total(leaf, *sweep.found(leaf)) for leaf in sweep.leaves]
        totals = list(map(_numbers_of, mended(sweep, arrays, seeds, sweep.leaves, totals)))
    finally:
        RECORDING.reset(token)
    if not retain_graph:
        _release(sweep)
    with _WRITING:
        for leaf, total in zip(sweep.leaves, totals, strict=True):
            memory = note_write(leaf.grad)
            memory[...] = (leaf.grad.detach() + total)._numbers if leaf.adds else total


def _total(leaf: Leaf, value: Any, mask: Any) -> Any:
    if value is None or mask is not None or value.dtype.kind == "c":
        value = _FINISH(value, mask, leaf.grad)
    return value


def _numbers_of(value: Any) -> Any:
    return value._numbers if isinstance(value, Storage) else value


def grad(
    heads: Any,
    variables: Any,
    head_grads: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> list[Any]:
    """A list of new arrays, with the gradient for each variable. No `.grad` changes.

    With `create_graph` they are recorded, and can be differentiated in their turn. `retain_graph`
    defaults to `create_graph`.
    """
    arrays, targets = _heads(heads), _arrays(variables, "a variable")
    leaves = [x._origin for x in targets if type(x._origin) is Leaf and x._origin.grad is not None]
    if len(leaves) < len(targets):
        raise GradientError("each variable needs attach_grad() before the recording is made")
    sweep = Sweep(arrays, _ADD, leaves, create_graph)
    token = RECORDING.set(bool(create_graph))
    try:
        seeds = _run(sweep, arrays, head_grads)
        if not set(leaves) <= set(sweep.leaves):
            raise GradientError("the heads were not recorded from one of the variables")
        # With the variables as its operands, even a constant gradient has derivatives.
        pairs = zip(leaves, targets, strict=True)
        linked = targets if create_graph else []
        found = [_FINISH(*sweep.found(leaf), x, linked) for leaf, x in pairs]
        found = mended(sweep, arrays, seeds, leaves, found)
    finally:
        RECORDING.reset(token)
    if not (create_graph if retain_graph is None else retain_graph):
        _release(sweep)
    return found


def _release(sweep: Sweep) -> None:
    sweep.release()
    branches.start_over()


def _run(sweep: Sweep, heads: Sequence[Storage], head_grads: Any) -> list[Any]:
    """Returns the head gradients."""
    given = [None] * len(heads) if head_grads is None else _one_each(head_grads, heads, "gradients")
    seeds = list(map(_seed, heads, given))
    for head, seed, own in zip(heads, seeds, given, strict=True):
        sweep.seed(head, seed if own is None else _START(seed, head.dtype.char))
    sweep.run()
    return seeds


def _seed(head: Storage, given: Any) -> Any:
    if head.dtype.kind not in "fc":
        raise GradientError(f"a head of dtype {head.dtype} has no gradient")
    if given is None:
        ones = np.empty(head.shape, head.dtype.char)
        ones.fill(1)
        return ones
    if not isinstance(given, Storage):
        given = plain_array(given)
    if given.shape != head.shape:
        raise ShapeError(
            f"a head gradient of shape {format_shape(given.shape)} is given for a head of shape "
            f"{format_shape(head.shape)}"
        )
    if given.dtype.kind == "c" and head.dtype.kind != "c":
        raise GradientError("a complex head gradient is given for a real head")
    return given


def _arrays(value: Any, role: str) -> list[Storage]:
    arrays = list(value) if isinstance(value, list | tuple) else [value]
    for array in arrays:
        if not isinstance(array, Storage):
            raise ArgumentError(f"{role} is an NDArray, not a {type(array).__name__}")
    return arrays


def _heads(value: Any) -> list[Storage]:
    heads = _arrays(value, "a head")
    for head in heads:
        if not head._is_tracked or head._lacks_history:
            raise GradientError(
                "this array was not recorded; compute it inside `with autograd.record():`, from "
                "arrays that have had attach_grad()"
            )
    return heads


def _one_each(value: Any, arrays: Sequence[Storage], role: str) -> Sequence[Any]:
    values = value if isinstance(value, list | tuple) else [value]
    if len(values) != len(arrays):
        raise ArgumentError(f"{len(values)} {role} are given for {len(arrays)} arrays")
    return values


# Between `_start` and `_finish` a cotangent is conjugated, as the derivative rules expect.


def _start(trace: Trace, args: Args, kwargs: Kwargs) -> Any:
    given, code = args
    return trace.wrap(conjugated(cast(as_entry(given), np.dtype(code))))


def _add(trace: Trace, args: Args, kwargs: Kwargs) -> Any:
    total = add_cotangents([part for part in pair_cotangents(args) if part])
    return as_results(trace, flatten_cotangents([total]))


def _finish(trace: Trace, args: Args, kwargs: Kwargs) -> Any:
    (value,) = settle_all([as_entry(args[2])], pair_cotangents(args[:2]))
    return trace.wrap(conjugated(value))


_START, _ADD, _FINISH = operation(_start), operation(_add), operation(_finish)
