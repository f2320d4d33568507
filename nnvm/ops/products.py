"""Matrix products. The primitive multiplies stacks of matrices."""

import math

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType, format_shape
from nnvm.errors import ShapeError
from nnvm.ir import work
from nnvm.ir.axes import Axes, broadcast_labels
from nnvm.ir.dependence import Links, ValueOf, is_nonzero, links_where, numbered
from nnvm.ir.derivatives import Cotangent, Pullback
from nnvm.ir.dtypes import result_dtype
from nnvm.ir.operator import Access, Operator, Traits
from nnvm.ir.shapes import broadcast_shapes, conflicts
from nnvm.ops.elementwise import cast, where
from nnvm.ops.epilogues import Product, epilogue_of
from nnvm.ops.reductions import any_, sum_
from nnvm.ops.ufunc_family import UFUNC_OPERATORS
from nnvm.ops.ufuncs import add, conjugate
from nnvm.ops.views import (
    broadcast_to,
    expand_dims,
    is_constant,
    reshape,
    strided,
    transpose,
)

_BLAS_FROM_PRODUCTS = 2**30
_MOST_UNROLLED, _MOST_SEPARATE_TERMS = 16, 4
_SLABS, _THINNEST_SLAB, _LARGEST_DEEP_RESULT = 16, 128, 64 * 64


def _infer_matmul(a: TensorType, b: TensorType) -> TensorType:
    if () in (a.shape, b.shape):
        raise ShapeError("a scalar has no matrix product; use * instead")
    if a.shape is None or b.shape is None:
        return TensorType(None, result_dtype(a, b))
    inner = b.shape[-2:][0]
    if conflicts(a.shape[-1], inner):
        raise ShapeError(
            f"shapes {format_shape(a.shape)} and {format_shape(b.shape)} do not multiply, as "
            f"{a.shape[-1]} differs from {inner}; transpose or reshape an operand"
        )
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2]) or ()
    columns = b.shape[-1:] if len(b.shape) > 1 else ()
    return TensorType((*batch, *a.shape[-2:-1], *columns), result_dtype(a, b))


def _decompose_matmul(node: Node) -> Entry | None:
    a, b = (cast(x, node.dtype) for x in node.inputs)
    if a.shape[-1] == 0:
        return broadcast_to(np.zeros((), node.dtype), shape=node.shape)
    if len(a.shape) == 1:
        a = expand_dims(a, axis=0)
    if len(b.shape) == 1:
        b = expand_dims(b, axis=1)
    # A product with a vector fuses with the work around it when spelled out, as does its gradient.
    if node.dtype.char in "fd" and 1 in (*a.shape[-2:], b.shape[-1]):
        product = _spelled_out(a, b)
    elif (a, b) == node.inputs:
        return None
    else:
        product = matmul(a, b)
    return reshape(product, shape=node.shape)


def _spelled_out(a: Entry, b: Entry) -> Entry:
    return sum_(expand_dims(a, axis=-1) * expand_dims(b, axis=-3), axis=-2)


def _lower_matmul(node: Node) -> Entry | None:
    a, b = node.inputs
    if node.dtype.char not in "fd":
        return None
    # A product with two short axes, such as a rotation of many points, also fuses when spelled out.
    shortest, short, _ = sorted([*a.shape[-2:], b.shape[-1]])
    if shortest * short > _MOST_UNROLLED:
        return _in_slabs(a, b) if _is_deep(node) else None
    if a.shape[-1] > _MOST_SEPARATE_TERMS:
        return reshape(_spelled_out(a, b), shape=node.shape)
    # With no axis to reduce, one tile holds all the columns, and reads each item of `a` once.
    terms = [_lines(a, -1, k) * _lines(b, -2, k) for k in range(a.shape[-1])]
    return reshape(sum(terms), shape=node.shape)


def _is_deep(node: Node) -> bool:
    """Whether a small result sums very many terms, as the gradient of a layer's weights does."""
    a, b = node.inputs
    is_small = len(node.shape) == 2 and node.type.size <= _LARGEST_DEEP_RESULT
    return is_small and a.shape[-1] >= _SLABS * _THINNEST_SLAB and not is_constant(b)


def _in_slabs(a: Entry, b: Entry) -> Entry:
    """Threads then share out the terms, and each reads only its part of both operands."""
    (rows, inner), columns = a.shape, b.shape[1]
    depth, rest = divmod(inner, _SLABS)
    left = reshape(_lines(a, -1, rest, inner - rest), shape=(rows, _SLABS, depth))
    right = reshape(_lines(b, -2, rest, inner - rest), shape=(_SLABS, depth, columns))
    total = sum_(matmul(transpose(left, axes=(1, 0, 2)), right), axis=0)
    return total + matmul(_lines(a, -1, 0, rest), _lines(b, -2, 0, rest)) if rest else total


def _lines(x: Entry, axis: int, first: int, count: int = 1) -> Entry:
    """Some rows or columns of each matrix."""
    shape, window = list(x.shape), [(each, 0, 1) for each in range(len(x.shape))]
    shape[axis], window[axis] = count, (axis % len(shape), first, 1)
    return strided(x, shape, window)


def _swap_last(x: Entry) -> Entry:
    return transpose(x, axes=[*range(len(x.shape) - 2), -1, -2])


def _pull_matmul(cotangent: Cotangent, node: Node, position: int) -> Cotangent:
    g, other, used = cotangent.settled(), node.inputs[1 - position], None
    if cotangent.mask is not None:
        # A row of `a` or a column of `b` goes unused when all that it feeds does.
        mask = broadcast_to(cotangent.mask, shape=node.shape)
        used = any_(mask, axis=-1 - position, keepdims=True)
        # The zeros in `g` would not silence a NaN in what the other operand left unused.
        other = where(any_(mask, axis=position - 2, keepdims=True), other, 0)
    value = matmul(_swap_last(other), g) if position else matmul(g, _swap_last(other))
    return Cotangent(value, used)


def has_own_kernel(node: Node) -> bool:
    """BLAS takes the other dtypes, and very large products unless their weights can be packed."""
    a, b = node.inputs
    if node.dtype.char not in "fd":
        return False
    return math.prod(a.shape[-2:]) * b.shape[-1] < _BLAS_FROM_PRODUCTS or is_constant(b)


def _matmul_kernel(node: Node) -> work.Work:
    if node.op is matmul and not has_own_kernel(node):
        return work.BorrowedMatrixProduct()
    return work.MatrixProduct(epilogue_of(node))


def _matmul_axes(node: Node) -> Axes:
    a, b = node.inputs
    row = len(node.shape) - 2
    column, inner = row + 1, row + 2
    # Partial products in half precision would each be rounded, or overflow.
    summed = None if node.dtype == np.float16 else inner
    left = (*broadcast_labels(a.shape[:-2], row), row, summed)
    right = (*broadcast_labels(b.shape[:-2], row), summed, column)
    grid = node.shape if summed is None else (*node.shape, a.shape[-1])
    return Axes(grid, [left, right], [tuple(range(inner))], add)


def _links_of_matmul(node: Node, position: int, value_of: ValueOf) -> Links:
    # Over the axes (row, inner, column).
    rows, x = numbered(node)[..., :, None, :], numbered(node.inputs[position])
    factor = is_nonzero(node.inputs[1 - position], value_of)
    if position:
        return links_where(factor[..., None], rows, x[..., None, :, :])
    return links_where(factor[..., None, :, :], rows, x[..., None])


matmul = Product(
    "matmul",
    inputs=("a", "b"),
    infer=_infer_matmul,
    reference=np.matmul,
    decompose=_decompose_matmul,
    lower=_lower_matmul,
    derivative=Pullback(_pull_matmul),
    kernel=_matmul_kernel,
    traits=Traits(dense_inputs=True),
    access=Access(core_ranks=(2, 2), axes=_matmul_axes, dependence=_links_of_matmul),
    takes_epilogue=has_own_kernel,
    doc="The matrix product, broadcast over leading axes.",
)


# The ufunc would turn booleans into integers, and a symbol's dtype may not be known yet.
conjugate_complex = Operator(
    "_conjugate_complex",
    infer=lambda x: x,
    reference=lambda x: np.asarray(x).conj(),
    decompose=lambda node: conjugate(*node.inputs) if node.dtype.kind == "c" else node.inputs[0],
)


UFUNC_OPERATORS[np.matmul] = matmul
