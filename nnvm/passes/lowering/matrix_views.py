"""Blocks and transposes of stacks of matrices in memory."""

from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.schedule.address_space import Place


def block_of(x: Place, rows: range, columns: range) -> Place:
    shape, strides = x.layout.shape, x.layout.strides
    offset = x.offset + rows.start * strides[-2] + columns.start * strides[-1]
    layout = ArrayLayout(x.layout.dtype, (*shape[:-2], len(rows), len(columns)), strides)
    return Place(x.buffer, offset, layout)


def transposed(x: Place) -> Place:
    shape, strides = ((*n[:-2], n[-1], n[-2]) for n in (x.layout.shape, x.layout.strides))
    return x._replace(layout=ArrayLayout(x.layout.dtype, shape, strides))


def is_symmetric_product(a: Place, b: Place) -> bool:
    """Whether each factor is the other's transpose, as in `a @ a.T`."""
    b = transposed(b)
    have_one_layout = a.layout.shape == b.layout.shape and a.layout.strides == b.layout.strides
    return have_one_layout and (a.buffer, a.offset) == (b.buffer, b.offset)
