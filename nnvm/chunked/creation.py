"""Arrays that are made from a shape may be as large as the data, so they are not allocated."""

import math
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.frontend.substitutes import LibraryFunction, Substitutes
from nnvm.frontend.traced import traced_in
from nnvm.ops.elementwise import astype
from nnvm.ops.gather import LARGEST_LISTED, iota
from nnvm.ops.views import broadcast_to

_CREATORS = (np.zeros, np.ones, np.empty, np.full, np.arange)


class LazyCreation(Substitutes):
    def find(self, value: Any) -> Any:
        if any(value is creator for creator in _CREATORS):
            return _Creator(self._trace, value)
        return super().find(value)


class _Creator(LibraryFunction):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        make = _count if self._real is np.arange else self._fill
        entry = None if traced_in((args, kwargs)) else make(*args, **kwargs)
        if entry is None:
            return super().__call__(*args, **kwargs)
        return self._trace.wrap(entry, is_array=True)

    def _fill(self, shape: Any, *args: Any, **kwargs: Any) -> Entry | None:
        if math.prod(np.ravel(shape).tolist()) <= LARGEST_LISTED:
            return None
        create = np.zeros if self._real is np.empty else self._real
        fill: Any = (args[0] if args else kwargs.get("fill_value")) if create is np.full else 0
        # NumPy reads the other arguments, on an array just large enough to have an order.
        sample = create((2, 2, *np.shape(fill)), *args, **kwargs)
        self._trace.has_other_orders |= not sample.flags.c_contiguous
        return broadcast_to(sample[0, 0, ...], shape=shape)


def _count(*args: Any, dtype: Any = None, **others: Any) -> Entry | None:
    """`np.arange` of integers, in a dtype that holds them exactly."""
    if others or not args or any(type(x) is not int for x in args):
        return None
    steps, dtype = range(*args), np.dtype(int if dtype is None else dtype)
    if len(steps) <= LARGEST_LISTED or dtype.kind not in "if" or dtype.itemsize != 8:
        return None
    return astype(iota(len(steps), start=steps.start, step=steps.step), dtype=dtype)
