"""The product of a sparse matrix, given by its three arrays, and a stack of dense ones."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import TensorType
from nnvm._core.kernels.kernel import Kernel
from nnvm._core.kernels.sparse import sparse_product_kernel
from nnvm.errors import DTypeError, GradientError, IndexingError, ShapeError
from nnvm.ir import work
from nnvm.ir.dependence import Links, ValueOf, numbered
from nnvm.ir.derivatives import Cotangent, Pullback
from nnvm.ir.operator import Access, Attribute, Operator
from nnvm.ir.shapes import conflicts, merge_shapes, optional, sizes
from nnvm.ops.elementwise import cast, full_like
from nnvm.ops.gather import INDEX, at_line_of
from nnvm.ops.ufuncs import not_equal
from nnvm.ops.views import broadcast_to

Pair = tuple[int, ...]


class CorruptMatrixError(IndexingError):
    """SciPy would read beyond its arrays, so no plain function runs after this."""


def corrupt_matrix(_: int = 0) -> IndexingError:
    return CorruptMatrixError(
        "the arrays of a sparse matrix do not fit each other or its shape; check how it was built"
    )


def _check_arrays(
    values: TensorType, columns: TensorType, rows: TensorType, shape: Pair, block: Pair | None
) -> None:
    for each in (values, columns, rows):
        merge_shapes(each.shape, (None,))
    if len(shape) != 2 or (block is not None and (len(block) != 2 or 0 in block)):
        raise ShapeError("a sparse matrix and its blocks have two axes")
    if not all(each.is_static for each in (values, columns, rows)):
        return
    if rows.dtype != columns.dtype or rows.dtype not in (np.int32, np.int64):
        raise DTypeError("its indices are all int32 or all int64")
    height, width = block or (1, 1)
    row_count = shape[0] // height + 1 if block else columns.size
    is_whole = shape[0] % height == shape[1] % width == 0
    if not is_whole or (values.size, rows.size) != (columns.size * height * width, row_count):
        raise corrupt_matrix()


def _infer_product(
    values: TensorType,
    columns: TensorType,
    rows: TensorType,
    x: TensorType,
    shape: Pair,
    block: Pair | None,
    transposed: bool,
) -> TensorType:
    _check_arrays(values, columns, rows, shape, block)
    dtypes = {each.dtype for each in (values, x) if each.dtype is not None}
    if len(dtypes) > 1 or any(dtype.char not in "fdFD" and dtype != INDEX for dtype in dtypes):
        raise DTypeError("a sparse product is in single or double precision; convert with .astype")
    if x.shape is None:
        return TensorType(None, x.dtype)
    outer, inner = shape[::-1] if transposed else shape
    if len(x.shape) < 2 or conflicts(x.shape[-2], inner):
        raise ShapeError(f"it multiplies matrices of {inner} rows, not {x}")
    return TensorType((*x.shape[:-2], outer, x.shape[-1]), x.dtype)


def _pull_product(given: Cotangent, node: Node, position: int) -> Cotangent:
    if position == 0:
        raise node.blame(GradientError("it has no derivative by the values of the sparse matrix"))
    values, columns, rows, _ = node.inputs
    attrs = node.attrs | {"transposed": not node.attrs["transposed"]}
    value = sparse_product(values, columns, rows, given.settled(), **attrs)
    if given.mask is None:
        return Cotangent(value)
    uses = cast(broadcast_to(given.mask, shape=node.shape), INDEX)
    counts = sparse_product(full_like(values, 1, dtype=INDEX), columns, rows, uses, **attrs)
    return Cotangent(value, not_equal(counts, 0))


def _coordinates(
    columns: NDArray[Any], rows: NDArray[Any], shape: Pair, block: Pair | None
) -> list[NDArray[Any]]:
    """The row and the column of each stored value."""
    if block is not None:
        if np.any(np.diff(rows, prepend=0, append=len(columns)) < 0):
            raise corrupt_matrix()
        columns = columns[rows[0] : rows[-1]].astype(INDEX)
        rows = np.repeat(np.arange(len(rows) - 1), np.diff(rows))
        down, across = np.indices(block).reshape(2, math.prod(block))
        rows, columns = rows[:, None] * block[0] + down, columns[:, None] * block[1] + across
    found = [rows.ravel(), columns.ravel()]
    if any(np.any((each < 0) | (each >= size)) for each, size in zip(found, shape, strict=True)):
        raise corrupt_matrix()
    return found


def _multiply_arrays(
    values: Any, columns: Any, rows: Any, x: Any, shape: Pair, block: Pair | None, transposed: bool
) -> Any:
    order = -1 if transposed else 1
    targets, sources = _coordinates(columns, rows, shape, block)[::order]
    values = values[rows[0] * math.prod(block) :][: len(targets)] if block else values
    result = np.zeros((*x.shape[:-2], shape[::order][0], x.shape[-1]), x.dtype)
    index: Any = ..., targets, slice(None)
    np.add.at(result, index, values[:, None] * x[..., sources, :])
    return result


def _product_kernel(node: Node, vectors: int) -> Kernel:
    columns, attrs = node.inputs[1].type, node.attrs
    return sparse_product_kernel(
        node.dtype,
        columns.itemsize,
        attrs["block"],
        attrs["transposed"],
        (columns.size, *attrs["shape"], vectors),
        at_line_of(node, corrupt_matrix),
    )


def _decompose_product(node: Node) -> Entry | None:
    is_empty = 0 in (node.inputs[0].type.size, *node.attrs["shape"])
    return broadcast_to(np.zeros((), node.dtype), shape=node.shape) if is_empty else None


def _links_of_product(node: Node, position: int, value_of: ValueOf) -> Links | None:
    columns, rows = (value_of(entry, True) for entry in node.inputs[1:3])
    if position != 3 or columns is None or rows is None:
        return None
    found = _coordinates(columns, rows, node.attrs["shape"], node.attrs["block"])
    targets, sources = found[::-1] if node.attrs["transposed"] else found
    return numbered(node)[..., targets, :], numbered(node.inputs[3])[..., sources, :]


sparse_product: Operator = Operator(
    "_sparse_product",
    inputs=("values", "columns", "rows", "x"),
    attrs={
        "shape": Attribute(sizes),
        "block": Attribute(optional(sizes), None),
        "transposed": Attribute(bool, False),
    },
    infer=_infer_product,
    fusion=Fusion.OPAQUE,
    access=Access(core_ranks=(1, 1, 1, 2), dependence=_links_of_product),
    reference=_multiply_arrays,
    decompose=_decompose_product,
    derivative=Pullback(_pull_product),
    kernel=lambda node: work.SparseProduct(functools.partial(_product_kernel, node)),
    cost=8,
    doc="With a `block`, `rows` holds where each row of blocks starts, else the row of each value.",
)
