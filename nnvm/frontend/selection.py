"""The stand-in for `x[mask]`, which puts off the selection for as long as its size does not matter.

So `y[mask] = f(x[mask])` and `np.sum(x[mask])` are fused loops, with one plan for any mask.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Op, as_entry, attribute_to
from nnvm._core.graph.source import user_source
from nnvm._core.graph.values import TensorType
from nnvm.frontend.context import TraceContext
from nnvm.frontend.tracer import Tracer
from nnvm.numpy_api.dispatch import build_entry
from nnvm.ops.elementwise import cast, where
from nnvm.ops.indexing import compress
from nnvm.ops.reductions import sum_

_DEEPEST_MASK_COMPARED = 4


class Selection(Tracer):
    """`full` has the mask's shape, and any value at all where the mask is false."""

    __slots__ = ("_full", "_mask", "_source")

    def __init__(self, trace: TraceContext[Tracer], full: Entry, mask: Entry) -> None:
        self._source = user_source()
        attribute_to(full, self._source)
        self._full, self._mask = trace.to_primitives(full), mask
        super().__init__(trace, None, TensorType((None,), full.dtype))

    @property
    def _is_lazy(self) -> bool:
        return self._entry is None and self._memory is None

    def _resolve(self) -> None:
        if self._is_lazy:
            self._trace.check_open()
            selected = compress(self._full, self._mask)
            attribute_to(selected, self._source)
            self._entry = self._trace.to_primitives(selected)
            self._type = self._entry.type

    @property
    def _known_type(self) -> TensorType:
        self._resolve()
        return self._type

    @property
    def ndim(self) -> int:
        return 1

    def _held_entries(self) -> Iterator[Entry]:
        return iter((self._full, self._mask)) if self._is_lazy else super()._held_entries()

    def full_under(self, mask: Entry) -> Entry | None:
        """The array that this selects from, if it does so by that mask."""
        is_alike = self._is_lazy and _are_alike(mask, self._mask, _DEEPEST_MASK_COMPARED)
        return self._full if is_alike else None

    def _apply_lazily(self, op: Op, operands: tuple[Any, ...]) -> Any:
        is_elementwise = op.fusion == Fusion.ELEMENTWISE or op.name == "_root_or_reciprocal"
        if not (self._is_lazy and is_elementwise):
            return None
        fulls = [x.full_under(self._mask) if type(x) is Selection else _scalar(x) for x in operands]
        return Selection(self._trace, op(*fulls), self._mask) if all(fulls) else None

    def _update(self, result: Any) -> Any:
        full = result.full_under(self._mask) if type(result) is Selection else None
        is_own = self._is_lazy and self._serial > self._trace.block_serial
        if not (is_own and full and np.can_cast(full.dtype, self.dtype, "same_kind")):
            return super()._update(result)
        self._trace.check_created_inside(self._serial)
        self._full = self._trace.to_primitives(cast(full, self.dtype))
        return self

    def _build(self, function: Any, args: Any, kwargs: Any) -> Any:
        if function is np.where and len(args) == 3 and not kwargs:
            return self._apply(where, args)
        if not self._is_lazy or kwargs or len(args) != 1:
            return super()._build(function, args, kwargs)
        full, mask = self._full, self._mask
        if function in (np.sum, np.any, np.all):
            identity = np.array(function is np.all, full.dtype)
            return self._wrap(build_entry(function, (where(mask, full, identity),), {}))
        if function is np.mean and full.dtype.char in "fd":
            return self._wrap(sum_(where(mask, full, 0)) / cast(sum_(mask), full.dtype))
        return super()._build(function, args, kwargs)


def _scalar(operand: Any) -> Entry | None:
    entry = as_entry(operand)
    return entry if entry.shape == () else None


def _are_alike(first: Entry, second: Entry, depth: int) -> bool:
    """Whether two masks are the same expression, as when `x > 0` is written twice."""
    if first == second:
        return True
    a, b = first.node, second.node
    if not depth or not a.op.pure or (a.op, a.attrs, first.index) != (b.op, b.attrs, second.index):
        return False
    pairs = zip(a.inputs, b.inputs, strict=False)
    return len(a.inputs) == len(b.inputs) and all(_are_alike(x, y, depth - 1) for x, y in pairs)
