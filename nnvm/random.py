"""Random numbers as a pure function of a seed, so that they can be drawn in compiled code.

The same seed and stream give the same numbers. To draw anew at each step of a loop, pass the step's
number as the stream. Different functions give independent numbers, even for one seed and stream.
"""

import math
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, as_entry
from nnvm.errors import DTypeError
from nnvm.frontend.trace import Trace
from nnvm.ir.shapes import sizes
from nnvm.numpy_api.dispatch import NumPyDispatch
from nnvm.ops import sequences, ufuncs
from nnvm.ops.elementwise import astype
from nnvm.ops.indexing import getitem
from nnvm.ops.sequences import FirstBlock
from nnvm.ops.views import reshape
from nnvm.transforms.plain import call_traced

__all__ = ["normal", "uniform"]


def uniform(seed: Any, shape: Any = (), stream: Any = 0) -> Any:
    """float64 numbers in [0, 1): those of NumPy's `Generator(Philox(key=[seed, stream]))`."""
    return _draw(_uniform, seed, shape, stream)


def normal(seed: Any, shape: Any = (), stream: Any = 0) -> Any:
    """Standard normal float64 numbers, which are independent of those of `uniform`."""
    return _draw(_normal, seed, shape, stream)


def _draw(build: Any, seed: Any, shape: Any, stream: Any) -> Any:
    for word in (seed, stream):
        if isinstance(word, NumPyDispatch) and not word._is_eager:
            return word._wrap(build(seed, sizes(shape), stream))
    return call_traced(_draw_traced, build, seed, shape, stream)


def _draw_traced(trace: Trace, build: Any, seed: Any, shape: Any, stream: Any) -> Any:
    return trace.wrap(build(seed, sizes(shape), stream))


def _uniform(
    seed: Any, shape: tuple[int, ...], stream: Any, first_block: FirstBlock = FirstBlock.UNIFORM
) -> Entry:
    words = [as_entry(word) for word in (seed, stream, first_block.value)]
    if any(
        word.shape or (word.dtype is not None and word.dtype.kind not in "iu") for word in words
    ):
        raise DTypeError("a seed and a stream are single integers")
    keys = [astype(word, dtype=np.uint64) for word in words]
    return reshape(sequences.uniform(*keys, count=math.prod(shape)), shape=shape)


def _normal(seed: Any, shape: tuple[int, ...], stream: Any) -> Entry:
    """By the Box-Muller transform. A longer draw starts with the numbers of a shorter one."""
    pairs = _uniform(seed, (*shape, 2), stream, FirstBlock.NORMAL)
    radius = ufuncs.sqrt(-2 * ufuncs.log(1 - getitem(pairs, index=(..., 0))))
    return radius * ufuncs.cos(2 * math.pi * getitem(pairs, index=(..., 1)))
