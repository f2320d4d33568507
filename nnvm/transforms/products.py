"""Products of a Jacobian or a Hessian with a vector."""

import contextlib
import functools
import inspect
from collections.abc import Sequence
from typing import Any

from nnvm._core.graph.node import Entry, as_entry
from nnvm._core.graph.values import TensorType, format_shape
from nnvm._support.context import ACTIVE_TRACE
from nnvm.autodiff.forward_mode import ForwardSweep
from nnvm.errors import ArgumentError, GradientError, ShapeError
from nnvm.frontend.bodies import Body, always
from nnvm.frontend.exports import Deferred, InSlot
from nnvm.frontend.trace import Trace
from nnvm.ir.subgraph import Subgraph
from nnvm.ops import elementwise
from nnvm.ops.views import strong
from nnvm.transforms.compiled import Args, Compiled, CompiledFunction, Kwargs
from nnvm.transforms.derivatives import Function, InnerGradient, Linearized
from nnvm.transforms.leaves import map_numbers, numbers_like, with_numbers
from nnvm.transforms.plain import call_traced

_COTANGENT_MISMATCH = "the cotangent must match the result"


def jvp(function: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`function(*primals)`, and its derivative in the direction of `tangents`."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise ArgumentError("primals and tangents are tuples, with an item for each argument")
    result: tuple[Any, Any] = call_traced(_jvp, function, tuple(primals), tuple(tangents))
    return result


def vjp(function: Function, *primals: Any) -> tuple[Any, Function]:
    """`function(*primals)`, and a function from a cotangent of that to one for each primal."""
    if (trace := ACTIVE_TRACE.get()) is not None:
        return _vjp(trace, function, primals)
    result, (backward, records, kept) = call_traced(_vjp_for_later, function, primals)
    inputs, outputs = (map_numbers(tree, lambda _: 0.0) for tree in (primals, result))
    return result, functools.partial(
        _pull_back_later, backward, kept, inputs, outputs, records=records
    )


def hvp(function: Function, strict: bool = False) -> CompiledFunction:
    """`(x, v, *args)` to the product of `v` with the Hessian of `function(x, *args)`."""
    return HessianProduct(function, strict)


class HessianProduct(CompiledFunction):
    def __init__(self, function: Function, strict: bool = False) -> None:
        super().__init__(function, strict)
        # The function may have no signature, or a `v` of its own.
        with contextlib.suppress(ValueError):
            point, *rest = inspect.signature(function).parameters.values()
            vector = inspect.Parameter("v", point.kind)
            self.__signature__ = inspect.Signature([point, vector, *rest])

    def _inline(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        if len(args) < 2:
            raise ArgumentError("a Hessian product takes the point, the vector and then the rest")
        gradient = InnerGradient(self._function(trace), 0)
        return _jvp(trace, lambda x: gradient(x, *args[2:], **kwargs), args[:1], args[1:2])[1]


def _fit_directions(trace: Trace, given: Sequence[Any], values: Sequence[Entry]) -> list[Entry]:
    fitted = []
    for direction, value in zip(map(as_entry, given), values, strict=True):
        if direction.shape != value.shape:
            raise ShapeError(
                f"a direction of shape {format_shape(direction.shape)} is given for a value of "
                f"shape {format_shape(value.shape)}"
            )
        if direction.type.is_complex and not value.type.is_complex:
            raise GradientError("a complex direction is given for a real value")
        fitted.append(trace.to_primitives(elementwise.cast(direction, value.dtype)))
    return fitted


def _linearize(trace: Trace, function: Function, primals: Args) -> Linearized:
    return Linearized(trace, lambda marked: function(*marked), primals, range(len(primals)))


def _jvp(trace: Trace, function: Function, primals: Args, tangents: Args) -> tuple[Any, Any]:
    directions = numbers_like(tangents, primals, "the tangents must match the primals")
    call = _linearize(trace, function, primals)
    with trace.doubts.deriving():
        ys, pushed = ForwardSweep(call.ys, call.xs)(_fit_directions(trace, directions, call.xs))
        filled = [t or elementwise.full_like(y, 0) for y, t in zip(ys, pushed, strict=True)]
        return call.like_result(ys), call.like_result(call.guarded(filled, lambda: call.ys))


def _vjp(trace: Trace, function: Function, primals: Args) -> tuple[Any, Function]:
    call = _linearize(trace, function, primals)
    ys = call.ys

    def pull_back(cotangent: Any) -> Any:
        given = numbers_like(cotangent, call.result, _COTANGENT_MISMATCH)
        return call.like_inputs(call.pull_back(ys, _fit_directions(trace, given, ys)))

    return call.result, pull_back


class _Backward(Compiled):
    """The reverse sweep alone, from arrays that the forward one kept and from cotangents."""

    def __init__(self, body: Subgraph) -> None:
        super().__init__("vjp")
        self._body = body

    def _inline(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        kept, cotangents = args
        seeds = _fit_directions(trace, cotangents, self._body.inputs[len(kept) :])
        return list(map(trace.wrap, self._body(*map(as_entry, kept), *seeds)))

    def with_kept(self, records: Args, *kept: Any) -> tuple["_Backward", Args, Args]:
        return self, records, kept

    def __reduce__(self) -> tuple[Any, ...]:
        return _Backward, (self._body,)


def _vjp_for_later(trace: Trace, function: Function, primals: Args) -> tuple[Any, Deferred]:
    call = _linearize(trace, function, primals)
    ys = call.ys
    with Body(trace, "vjp") as body:
        for y in ys:
            body.placeholder(TensorType(y.shape, y.dtype))
        pulled = [
            trace.to_primitives(strong(x)) for x in call.pull_back(ys, body.placeholders, True)
        ]
    kept, (backward,) = body.close([pulled], always)
    arrays = [trace.wrap(strong(x), is_array=True) for x in kept]
    records = tuple(map(InSlot, trace.records))
    return call.result, Deferred(_Backward(backward).with_kept, records, *arrays)


def _pull_back_later(
    backward: _Backward, kept: Args, primals: Any, result: Any, cotangent: Any, records: Args = ()
) -> Any:
    """`records` own the draws of compiled loops, whose addresses are among the `kept`."""
    given = numbers_like(cotangent, result, _COTANGENT_MISMATCH)
    return with_numbers(primals, backward(kept, given))
