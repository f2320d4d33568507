"""Finds ranks and dtypes for the NumPy functions that have no rule for them.

A composition cannot run on unknown sizes, so it is run on placeholders whose types fill in what is
unknown. No size is ever concluded from that.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType
from nnvm.errors import ERROR_WATCHER, NNVMError, TraceError
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.deferred import NotYet
from nnvm.ir.dtypes import DType
from nnvm.ir.evaluation import Value
from nnvm.ir.shapes import relax_shapes
from nnvm.ir.sources import placeholder
from nnvm.numpy_api.dispatch import Unsupported

Result = TypeVar("Result")

# What is tried for the parts of a type that are unknown. NumPy's functions change the rank of
# their results only at the smallest sizes, and some need a long axis or one that splits evenly.
_TRIED_SIZES = (1, 2, 3, 840)
_TRIED_RANKS = (1, 2, 3)
_TRIED_DTYPES = (np.dtype(float), np.dtype(int))


def run_on_samples(
    run: Callable[[Sequence[Entry], Decomposer], Result], types: Sequence[TensorType]
) -> list[Result]:
    """The results of the runs that pass. An error is raised only if it cannot be due to a guess."""
    results, errors = [], []
    token = ERROR_WATCHER.set(None)
    try:
        for complete in dict.fromkeys(_completions(types)):
            for guesser in map(_Guesser, (0, 1)):
                try:
                    results.append(run(list(map(placeholder, complete)), guesser))
                except (NNVMError, Unsupported, NotYet) as error:
                    errors.append(error)
                if not guesser.has_guessed:
                    break
    finally:
        ERROR_WATCHER.reset(token)
    if not results and all(isinstance(error, Unsupported | TraceError) for error in errors):
        raise errors[0]
    return results


class _Guesser(Decomposer):
    """Answers each question for a value with one number."""

    def __init__(self, answer: int) -> None:
        super().__init__()
        self._answer, self.has_guessed = answer, False

    def value_of(self, entry: Entry, reader: Node | None) -> Value:
        value = super().value_of(entry, reader)
        self.has_guessed |= value is None
        return np.full(entry.shape, self._answer, entry.dtype)[()] if value is None else value


def _completions(types: Sequence[TensorType]) -> Iterator[tuple[TensorType, ...]]:
    declared = [size for x in types for size in x.shape or () if isinstance(size, int)]
    for size, rank, dtype in itertools.product(
        (*_TRIED_SIZES, *declared), _TRIED_RANKS, _TRIED_DTYPES
    ):
        yield tuple(_completed(x, size, rank, dtype) for x in types)


def _completed(x: TensorType, size: int, rank: int, dtype: DType) -> TensorType:
    # Samples make vectors as long as a whole array, so only one axis gets the long size.
    dims = (None,) * rank if x.shape is None else x.shape
    sizes = itertools.chain([size], itertools.repeat(2 if size == _TRIED_SIZES[-1] else size))
    shape = tuple(dim if isinstance(dim, int) else next(sizes) for dim in dims)
    return TensorType(shape, dtype if x.dtype is None else x.dtype, x.weak)


def common_type(tried: Sequence[TensorType], inputs: Sequence[TensorType]) -> TensorType:
    """Samples tell a rank if those of the inputs are known, and a dtype if theirs are too."""
    if not tried:
        return TensorType()
    has_ranks = all(x.shape is not None for x in inputs)
    has_dtypes = all(x.dtype is not None for x in inputs)
    shape = functools.reduce(relax_shapes, [(None,) * len(x.shape) for x in tried], tried[0].shape)
    is_one_dtype = has_dtypes and len({x.dtype for x in tried}) == 1
    return TensorType(shape if has_ranks else None, tried[0].dtype if is_one_dtype else None)
