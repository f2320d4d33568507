"""Turns derivatives into NaN where they have met a tie, as no task can look nearby by itself."""

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm._core.graph.rewrite import Rewriter
from nnvm.autodiff.derivative_note import Note
from nnvm.autodiff.graph_ties import find_sites, total_count
from nnvm.ops.elementwise import cast, stop_gradient, where
from nnvm.ops.gather import iota
from nnvm.ops.ufuncs import absolute, equal, less, logical_and, sin

_STEP = 0.005


def with_nan_at_ties(note: Note) -> list[Entry]:
    """Those that are still there on either side do no harm."""
    sites = find_sites(note.ys, note.xs)
    if not sites:
        return list(note.results)
    count = total_count(sites)
    sides = [
        {x.node: _moved(x, n, step) for n, x in enumerate(note.xs)} for step in (_STEP, -_STEP)
    ]
    is_tied = logical_and(*(less(Rewriter(None, side)(count), count) for side in sides))
    return [
        where(is_tied, x.dtype.type(np.nan), x) if x.type.is_inexact else x for x in note.results
    ]


def _moved(x: Entry, number: int, step: float) -> Entry:
    """Each item by another amount."""
    phase = sum(iota(size, axis) * (axis + 2) ** 0.5 for axis, size in enumerate(x.shape[::-1]))
    held = stop_gradient(x)
    scale = where(equal(held, 0), 1, absolute(held))
    return cast(held + step * scale * (1 + 0.5 * sin(phase + float(number))), x.dtype)
