"""Recognises the arrays whose values are computed later, chunk by chunk: those of Dask."""

from collections.abc import Hashable
from typing import Protocol, cast

import numpy as np


class ChunkedArray(Protocol):
    dtype: np.dtype[np.generic]
    chunks: tuple[tuple[float, ...], ...]  # NaN where a size is unknown


def is_chunked(value: object) -> bool:
    """Whether `value` is a Dask array. Dask's other collections and xarray's have no blocks."""
    kind = type(value)
    return hasattr(kind, "__dask_graph__") and hasattr(kind, "numblocks")


def lazy_signature(value: object) -> Hashable | None:
    """What selects the plan for a lazy array, or None for any other value."""
    if not is_chunked(value):
        return None
    array = cast(ChunkedArray, value)
    return array.dtype, array.chunks
