"""`vmap`: one function for a whole batch."""

import operator
from typing import Any

from nnvm._core.calls.trees import fold_tree, join, split
from nnvm._core.graph.node import Entry, as_entry
from nnvm._core.graph.values import TensorType
from nnvm.autodiff.batching import batch_graph
from nnvm.errors import ArgumentError, ShapeError
from nnvm.frontend.bodies import Body
from nnvm.frontend.trace import Trace
from nnvm.ir.shapes import normalize_axis
from nnvm.ops.batch_axis import spread
from nnvm.ops.reductions import all_
from nnvm.ops.views import strong, transpose
from nnvm.transforms.compiled import Args, CompiledFunction, Kwargs
from nnvm.transforms.derivatives import Function
from nnvm.transforms.leaves import is_numeric, map_numbers, numbers_in

_NO_WRITES = "vmap cannot write to the arrays that it maps over; work on a .copy()"


def vmap(
    function: Function, in_axes: Any = 0, out_axes: Any = 0, strict: bool = False
) -> CompiledFunction:
    """`function` applied along an axis of its arguments, with the results stacked.

    `in_axes` is an axis, or None for a value that all share, or a tree of those that follows the
    positional arguments as deep as is needed. Keyword arguments are shared. `out_axes` tells where
    the new axis goes in the results.
    """
    return Mapped(function, in_axes, out_axes, strict)


class Mapped(CompiledFunction):
    def __init__(
        self, function: Function, in_axes: Any, out_axes: Any, strict: bool = False
    ) -> None:
        super().__init__(function, strict)
        self._in_axes, self._out_axes = in_axes, out_axes

    def _settings(self) -> Args:
        return self._in_axes, self._out_axes

    def _inline(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        batches: dict[Entry, Entry] = {}

        def member(leaf: Any, axis: int | None) -> Any:
            if axis is None:
                return leaf
            if not as_entry(leaf).shape:
                raise ShapeError("vmap cannot map over a single number; give it None in in_axes")
            batch = _move_axis(as_entry(leaf), axis, 0)
            tracer = body.placeholder(TensorType(batch.shape[1:], batch.dtype))
            tracer._own_memory().write_refusal = _NO_WRITES
            batches[body.placeholders[-1]] = batch
            return tracer

        function = self._function(trace)
        with Body(trace, "vmap", function, takes_regions=True) as body:
            members = _map_with_axes(args, self._in_axes, member, "in_axes")
            sizes = sorted({batch.shape[0] for batch in batches.values()})
            if len(sizes) != 1:
                raise ShapeError(f"vmap needs mapped axes of one size, and they have {sizes}")
            result = trace.control.run(lambda: function(*members, **kwargs))
            # A list that a loop has grown can be read only in here.
            result = map_numbers(result, lambda y: y)
            outputs = [trace.to_primitives(strong(as_entry(y))) for y in numbers_in(result)]

        tokens = [body.token] if body.token and body.token is not trace.effects else []
        stacks = batch_graph([*outputs, *tokens], batches, sizes[0])
        if tokens:
            trace.hooks.await_token(trace.to_primitives(all_(stacks[-1] or tokens[0])))
        found = zip(outputs, stacks, strict=False)

        def place(_: Any, axis: int | None) -> Any:
            single, batch = next(found)
            if axis is not None:
                return trace.wrap(_move_axis(batch or spread(single, False, sizes[0]), 0, axis))
            if batch is not None:
                raise ArgumentError("out_axes has None for a result that differs across the batch")
            return trace.wrap(single)

        return _map_with_axes(result, self._out_axes, place, "out_axes")


def _move_axis(x: Entry, source: int, target: int) -> Entry:
    order = list(range(len(x.shape)))
    moved = order.pop(normalize_axis(source, len(x.shape)))
    order.insert(normalize_axis(target, len(x.shape)), moved)
    return transpose(x, axes=order) if source != target else x


def _map_with_axes(tree: Any, axes: Any, function: Any, name: str) -> Any:
    if axes is None:
        # What all members share may be any object.
        return fold_tree(tree, lambda leaf: function(leaf, None) if is_numeric(leaf) else leaf)
    if (given := split(axes)) is None:
        return map_numbers(tree, lambda leaf: function(leaf, operator.index(axes)))
    parts = split(tree)
    children, child_axes = _by_key(parts) if parts else {}, _by_key(given)
    if parts is None or children.keys() != child_axes.keys():
        raise ArgumentError(f"{name}={axes!r} does not follow the structure of the values")
    mapped = [_map_with_axes(x, child_axes[key], function, name) for key, x in children.items()]
    return join(parts[0], *mapped)


def _by_key(parts: Any) -> dict[Any, Any]:
    (_, keys), children = parts
    return dict(zip(keys or range(len(children)), children, strict=True))
