"""Linear systems, inverses and determinants."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm._core.graph.values import TensorType
from nnvm._core.kernels.kernel import Kernel, borrowed_kernel
from nnvm._core.kernels.linalg import substitution_kernel
from nnvm.errors import DTypeError, InvalidValueError
from nnvm.ir.decomposition import build_subgraph
from nnvm.ir.operator import Attribute, Operator, Traits
from nnvm.ops.control import cond
from nnvm.ops.elementwise import elementwise, imag, where
from nnvm.ops.forms.indexing import requirement
from nnvm.ops.gather import at_line_of
from nnvm.ops.linalg_family import (
    adjoint,
    as_column,
    as_row,
    matrix_operator,
    on_diagonal,
    transposed,
    triangle,
)
from nnvm.ops.linalg_spectral import svd
from nnvm.ops.products import matmul
from nnvm.ops.reductions import all_, prod, sum_
from nnvm.ops.ufunc_family import UFUNC_OPERATORS
from nnvm.ops.ufuncs import conjugated, logical_and, not_equal
from nnvm.ops.views import expand_dims, moveaxis, reshape

SINGULAR = "the matrix is singular; np.linalg.lstsq and np.linalg.pinv take such matrices"
NOT_FINITE = "the array holds an infinity or a NaN; remove it, or pass check_finite=False"

# Up to this size, higher derivatives of a determinant exist at singular matrices too. That way
# takes time in proportion to the fourth power of the size.
_LARGEST_EXPANDED = 8


def _each(x: Entry) -> Entry:
    """A number for each matrix of a stack, in a shape that broadcasts against it."""
    return expand_dims(x, axis=(-2, -1))


def share_factorisation(
    node: Node, inputs: Sequence[Entry], batched: Sequence[bool], size: int
) -> Entry | None:
    """A batch of right-hand sides for one matrix becomes more columns."""
    if batched[0]:
        return None
    a, b = inputs[0], moveaxis(inputs[1], 0, -2)
    x = node.with_inputs((a, reshape(b, shape=(*b.shape[:-2], size * b.shape[-1]))))
    result: Entry = moveaxis(reshape(x, shape=(*x.shape[:-1], *b.shape[-2:])), -2, 0)
    return result


def _pull_solve(node: Node, g: Entry) -> list[Entry]:
    by_b = solve(adjoint(node.inputs[0]), g, **node.attrs)
    return [matmul(-by_b, adjoint(node)), by_b]


solve: Operator = matrix_operator(
    "solve",
    "mm,mn->mn",
    _pull_solve,
    failure=SINGULAR,
    gufunc="solve",
    batch=share_factorisation,
)


def _pull_triangular(node: Node, g: Entry) -> list[Entry]:
    lower = node.attrs["lower"]
    by_b = solve_triangular(adjoint(node.inputs[0]), g, **node.attrs | {"lower": not lower})
    return [triangle(matmul(-by_b, adjoint(node)), lower, not node.attrs["unit"]), by_b]


def _solve_triangles(a: Any, b: Any, lower: bool, unit: bool, **attrs: Any) -> Any:
    assert solve.reference is not None
    a = np.tril(a) if lower else np.triu(a)
    a = np.where(np.eye(a.shape[-1], dtype=bool) & unit, 1, a)
    if lower:  # reversed, it is upper triangular, and so no rows are exchanged
        return np.flip(solve.reference(np.flip(a, (-2, -1)), np.flip(b, -2), **attrs), -2)
    return solve.reference(a, b, **attrs)


def _substitution(node: Node) -> Kernel:
    product = borrowed_kernel(np.matmul, (node.dtype,) * 3, may_raise=True)
    return substitution_kernel(
        product, node.type.is_complex, node.attrs["lower"], node.attrs["unit"]
    )


solve_triangular: Operator = matrix_operator(
    "solve_triangular",
    "mm,mn->mn",
    _pull_triangular,
    attrs={"lower": Attribute(bool, False), "unit": Attribute(bool, False)},
    failure=SINGULAR,
    loop=_substitution,
    reference=_solve_triangles,
    batch=share_factorisation,
    traits=Traits(dense_inputs=True),
)

inv = matrix_operator(
    "inv",
    "mm->mm",
    lambda node, g: matmul(matmul(adjoint(node), -g), adjoint(node)),
    failure=SINGULAR,
    gufunc="inv",
)


def _pull_slogdet(node: Node, by_sign: Entry | None, by_log: Entry | None) -> Entry:
    weight = by_log or as_entry(np.float64(0))
    if by_sign and node.type.is_complex:  # the sign turns with the imaginary part of the logarithm
        weight = 1j * imag(by_sign * conjugated(node)) + weight
    return adjoint(inv(node.inputs[0], raises=False)) * _each(weight)


slogdet = matrix_operator("slogdet", "mm->,!", _pull_slogdet, gufunc="slogdet")

det = matrix_operator(
    "det",
    "mm->",
    lambda node, g: _each(g) * conjugated(cofactors(*node.inputs)),
    gufunc="det",
)


def _cofactors_of_singular(a: Entry) -> Entry:
    u, s, vh = svd(a, raises=False).outputs
    others = prod(where(on_diagonal(a.shape[-1]), 1, as_row(s)), axis=-1)
    return _each(det(u) * det(vh)) * conjugated(matmul(u * as_row(others), vh))


def _lower_cofactors(node: Node) -> Sequence[Entry]:
    (a,) = node.inputs
    scale = _each(det(a))
    quick = scale * transposed(inv(a, raises=False))
    is_sound = logical_and(UFUNC_OPERATORS[np.isfinite](quick), not_equal(scale, 0))

    def mend(a: Entry, quick: Entry, is_sound: Entry) -> list[Entry]:
        return [where(is_sound, quick, _cofactors_of_singular(a))]

    operands = (a, quick, is_sound)
    return cond(
        all_(is_sound),
        *operands,
        if_true=build_subgraph(operands, lambda a, quick, is_sound: [quick]),
        if_false=build_subgraph(operands, mend),
    ).outputs


def _pull_cofactors(node: Node, gradient: Entry) -> Entry:
    (a,), g = node.inputs, conjugated(gradient)
    if a.shape[-1] > _LARGEST_EXPANDED:
        ratios = transposed(inv(a))
        along = _each(sum_(g * ratios, axis=(-2, -1))) * node
        return conjugated(along - matmul(matmul(node, transposed(g)), ratios))
    # sum(g * cofactors) adds up the determinants of `a` with one row from `g` in each.
    is_replaced = as_column(on_diagonal(a.shape[-1]))
    mixed = where(is_replaced, expand_dims(g, axis=-3), expand_dims(a, axis=-3))
    return conjugated(sum_(where(is_replaced, 0, cofactors(mixed)), axis=-3))


cofactors: Operator = matrix_operator(
    "cofactors", "mm->mm", _pull_cofactors, lower=_lower_cofactors
)


def _infer_flags(flags: TensorType) -> TensorType:
    if flags.dtype is not None and flags.dtype.kind != "b":
        raise DTypeError(f"it takes truth values, not {flags.dtype}")
    return TensorType(flags.shape, np.dtype(bool))


require_finite = elementwise(
    "_linalg_require_finite",
    infer=_infer_flags,
    scalar=lambda node: requirement(at_line_of(node, lambda _: InvalidValueError(NOT_FINITE))),
    doc="Passes on the results of `isfinite`. A false one is an error.",
)
