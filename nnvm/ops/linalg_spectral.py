"""Eigenvalues, singular values, the pseudo-inverse and least squares."""

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import TensorType
from nnvm._core.kernels.kernel import Kernel, borrowed_kernel
from nnvm._core.kernels.sequences import reporting_invalid
from nnvm.errors import GradientError, LinAlgError
from nnvm.ir.operator import Access, Attribute, Operator
from nnvm.ir.registry import OPERATORS
from nnvm.ops.elementwise import cast, full_like, imag, real, stop_gradient, where
from nnvm.ops.gather import at_line_of, iota
from nnvm.ops.indexing import getitem
from nnvm.ops.linalg_family import (
    REAL,
    adjoint,
    as_column,
    as_row,
    invalid_as,
    matrix_operator,
    on_diagonal,
    onto_triangle,
)
from nnvm.ops.products import matmul
from nnvm.ops.reductions import any_, max_, sum_
from nnvm.ops.spectral_gaps import Gaps, idle_vectors, shared_among_ties
from nnvm.ops.ufuncs import (
    absolute,
    conjugated,
    equal,
    greater,
    less_equal,
    logical_and,
    logical_not,
)

_NO_CONVERGENCE = "the decomposition did not converge; look for a NaN or an infinity in the matrix"

# Dividing by a smaller component of an eigenvector would magnify rounding errors too much.
_SMALLEST_ANCHOR = 1e-6

# Eigenvalues within this relative gap tie, and a vector with a larger dual depends on the others.
_TIED_GAP, _LARGEST_DUAL = 1e-10, 1e7

# A relative cutoff up to this drops only singular values that are rounding errors.
_NEGLIGIBLE_CUTOFF = 1e-12
_EPSILON = float(np.finfo(float).eps)


def _total(terms: list[Entry]) -> Entry:
    return functools.reduce(operator.add, terms)


def _diagonal_matrix(values: Entry) -> Entry:
    return where(on_diagonal(values.shape[-1]), as_row(values), 0)


def _turn_of(vectors: Entry, g: Entry) -> Entry:
    """The gradient by the phase of each column."""
    return imag(sum_(conjugated(vectors) * g, axis=-2))


def _with_phases_held(vectors: Entry, g: Entry, turn: Entry, row: int) -> Entry:
    """LAPACK turns each complex vector so that this component is real."""
    size = vectors.shape[-2]
    anchors = real(getitem(vectors, index=(..., row, slice(None))))
    is_firm = greater(absolute(stop_gradient(anchors)), _SMALLEST_ANCHOR)
    pull = where(is_firm, turn / where(is_firm, anchors, 1), 0)
    return g - where(equal(iota(size, 1), row), 1j * as_row(pull), 0)


def _pull_eigh(node: Node, by_values: Entry | None, by_vectors: Entry | None = None) -> Entry:
    values, vectors = (node if node.op is eigh else eigh(*node.inputs, **node.attrs)).outputs
    lower = node.attrs["lower"]
    terms: list[Entry] = []
    if by_values:
        terms.append(vectors * as_row(shared_among_ties(by_values, values)))
    if by_vectors:
        gaps = Gaps(node.inputs[0], values, idle_vectors(by_vectors))
        if vectors.type.is_complex and vectors.type.size:
            row = 0 if lower else vectors.shape[-1] - 1
            by_vectors = _with_phases_held(vectors, by_vectors, _turn_of(vectors, by_vectors), row)
        terms.append(matmul(vectors, matmul(adjoint(vectors), by_vectors) * gaps.inverse()))
    return onto_triangle(matmul(_total(terms), adjoint(vectors)), lower)


def _hermitian_operator(name: str, signature: str) -> Operator:
    return matrix_operator(
        name,
        signature,
        _pull_eigh,
        attrs={"lower": Attribute(bool, True)},
        failure=_NO_CONVERGENCE,
        gufunc=lambda shape, lower: name + ("_lo" if lower else "_up"),
    )


eigh = _hermitian_operator("eigh", "mm->m!,mm")
eigvalsh = _hermitian_operator("eigvalsh", "mm->m!")


def _with_scales_held(vectors: Entry, g: Entry) -> Entry:
    """LAPACK scales each eigenvector to length 1, with its largest component real."""
    candidates = where(equal(imag(stop_gradient(vectors)), 0), real(vectors), 0)
    sizes = absolute(stop_gradient(candidates))
    is_anchor = equal(sizes, as_row(max_(sizes, axis=-2)))
    anchors = where(is_anchor, candidates, 0)
    g = g - 1j * (anchors * as_row(_turn_of(vectors, g) / sum_(anchors * anchors, axis=-2)))
    return g - vectors * as_row(real(sum_(conjugated(vectors) * g, axis=-2)))


def _is_defective(values: Entry, duals: Entry) -> Entry:
    """Whether tied eigenvalues lack vectors of their own. Rounding then swamps the gradient."""
    gaps = absolute(as_column(values) - as_row(values))
    tie_counts = sum_(
        less_equal(gaps, _TIED_GAP * absolute(as_row(values))), axis=-2, keepdims=True
    )
    is_lost = logical_and(greater(tie_counts, 1), greater(absolute(duals), _LARGEST_DUAL))
    return any_(is_lost, axis=(-2, -1), keepdims=True)


def _pull_eig(node: Node, by_values: Entry | None, by_vectors: Entry | None = None) -> Entry:
    values, vectors = (node if node.op is eig else eig(*node.inputs, **node.attrs)).outputs
    terms = [_diagonal_matrix(shared_among_ties(by_values, values))] if by_values else []
    if by_vectors:
        overlaps = matmul(adjoint(vectors), _with_scales_held(vectors, by_vectors))
        gaps = Gaps(node.inputs[0], conjugated(values), idle_vectors(by_vectors))
        terms.append(overlaps * gaps.inverse())
    duals = OPERATORS["_linalg_inv"](adjoint(vectors), raises=False)
    gradient = matmul(duals, matmul(_total(terms), adjoint(vectors)))
    gradient = gradient * where(_is_defective(*map(stop_gradient, (values, duals))), np.nan, 1.0)
    return gradient if node.inputs[0].type.is_complex else real(gradient)


eig: Operator = matrix_operator(
    "eig", "mm->m*,mm*", _pull_eig, failure=_NO_CONVERGENCE, gufunc="eig"
)
eigvals = matrix_operator("eigvals", "mm->m*", _pull_eig, failure=_NO_CONVERGENCE, gufunc="eigvals")


def _svd_name(shape: tuple[int, ...]) -> str:
    if hasattr(_umath_linalg, "svd"):
        return "svd"
    return "svd_m" if shape[-2] < shape[-1] else "svd_n"  # NumPy 2.0


def _outside_span(vectors: Entry, g: Entry) -> Entry:
    return g - matmul(vectors, matmul(adjoint(vectors), g))


def _pull_svd(
    node: Node,
    by_u: Entry | None,
    by_s: Entry | None,
    by_vh: Entry | None,
    idle: Entry | None = None,
) -> Entry:
    rows, columns = node.inputs[0].shape[-2:]
    if node.attrs["full"] and rows != columns and (by_u if rows > columns else by_vh):
        raise node.blame(
            GradientError("the extra singular vectors are arbitrary; pass full_matrices=False")
        )
    u, s, vh = node.outputs
    rank = min(rows, columns)
    u = getitem(u, index=(..., slice(rank)))
    v = adjoint(getitem(vh, index=(..., slice(rank), slice(None))))
    terms: list[Entry] = [matmul(u * as_row(_without_signs(by_s, s)), adjoint(v))] if by_s else []
    by_v = by_vh and adjoint(by_vh)
    if by_u or by_v:
        gaps = Gaps(node.inputs[0], s, idle or idle_vectors(by_u, by_v))
        if u.type.is_complex and u.type.size:
            turn = _total([_turn_of(x, g) for x, g in ((u, by_u), (v, by_v)) if g])
            if rows < columns:
                by_u = _with_phases_held(u, by_u or full_like(u, 0), turn, 0)
            else:
                by_v = _with_phases_held(v, by_v or full_like(v, 0), turn, 0)
        terms += [_pull_singular_vectors(u, s, v, by_u, gaps)] if by_u else []
        terms += [adjoint(_pull_singular_vectors(v, s, u, by_v, gaps))] if by_v else []
    return _total(terms)


def _without_signs(by_s: Entry, s: Entry) -> Entry:
    """A singular value is an absolute value, and has its kink at zero."""
    is_zero = equal(stop_gradient(s), 0)
    return where(is_zero, 0, shared_among_ties(by_s, s))


def _pull_singular_vectors(u: Entry, s: Entry, v: Entry, g: Entry, gaps: Gaps) -> Entry:
    """The gradient by `u @ diag(s) @ v.H`, given that by `u`."""
    overlap = matmul(adjoint(u), g)
    sums, over_values = as_row(s) + as_column(s), gaps.inverse_values()
    shares = as_row(s) / where(equal(stop_gradient(sums), 0), 1, sums)
    # The vectors of a zero have any sign, so that too is a tie.
    inner = (overlap - adjoint(overlap)) * (gaps.inverse() * shares + 0 * over_values)
    if u.type.is_complex:  # the two vectors of a pair share the turn between them
        inner += _diagonal_matrix(0.5j * _turn_of(u, g)) * over_values
    left = matmul(u, inner)
    if u.shape[-2] > u.shape[-1]:
        left += _outside_span(u, g) * over_values
    return matmul(left, adjoint(v))


svd: Operator = matrix_operator(
    "svd",
    lambda full: "mn->mm,p!,nn" if full else "mn->mp,p!,pn",
    _pull_svd,
    attrs={"full": Attribute(bool, False)},
    failure=_NO_CONVERGENCE,
    gufunc=lambda shape, full: _svd_name(shape) + ("_f" if full else "_s"),
)

svdvals = matrix_operator(
    "svdvals",
    "mn->p!",
    lambda node, g: _pull_svd(svd(*node.inputs, **node.attrs), None, g, None),
    failure=_NO_CONVERGENCE,
    gufunc=_svd_name,
)


def is_kept(s: Entry, cutoff: float) -> Entry:
    """Which of the sorted singular values count."""
    held = stop_gradient(s)
    return greater(held, cutoff * getitem(held, index=(..., slice(1))))


def _pinv_by_svd(node: Node) -> Entry:
    u, s, vh = svd(*node.inputs, raises=node.attrs["raises"]).outputs
    inverted = where(is_kept(s, node.attrs["cutoff"]), 1 / s, 0)
    return matmul(adjoint(vh), as_column(cast(inverted, u.dtype)) * adjoint(u))


def _pull_pinv(a: Entry, p: Entry, g: Entry) -> Entry:
    """At a constant rank. Unlike the way through the SVD, it holds where singular values tie."""
    if a.shape[-2] < a.shape[-1]:  # so that no square matrix of the larger size is made
        return adjoint(_pull_tall_pinv(adjoint(a), adjoint(p), adjoint(g)))
    return _pull_tall_pinv(a, p, g)


def _pull_tall_pinv(a: Entry, p: Entry, g: Entry) -> Entry:
    ph, gh = adjoint(p), adjoint(g)
    off_range = gh - matmul(a, matmul(p, gh))
    off_rows = gh - matmul(gh, matmul(p, a))
    within = matmul(p, off_rows) - matmul(g, ph)
    return matmul(off_range, matmul(p, ph)) + matmul(ph, within)


def _pull_truncated_pinv(factors: Node, cutoff: float, g: Entry) -> Entry:
    """Through the SVD, since the values that were dropped still turn the vectors that were kept."""
    u, s, vh = factors.outputs
    inverted = where(is_kept(s, cutoff), 1 / s, 0)
    by_v, unscaled_by_u = matmul(g, u), adjoint(matmul(vh, g))
    by_inverted = real(sum_(conjugated(u) * unscaled_by_u, axis=-2))
    scales = as_row(cast(inverted, u.dtype))
    by_s = -by_inverted * inverted * inverted
    return _pull_svd(
        factors,
        unscaled_by_u * scales,
        by_s,
        adjoint(by_v * scales),
        logical_not(is_kept(s, cutoff)),
    )


def _drops_real_values(node: Node) -> bool:
    rounding = _EPSILON * max(node.inputs[0].shape[-2:])
    return bool(node.attrs["cutoff"] > max(_NEGLIGIBLE_CUTOFF, rounding))


def _pull_inverse(node: Node, inverse: Entry, g: Entry) -> Entry:
    """The gradient by the node's matrix, given that by its pseudo-inverse."""
    if not _drops_real_values(node):
        return _pull_pinv(node.inputs[0], inverse, g)
    factors = svd(node.inputs[0], raises=node.attrs["raises"])
    return _pull_truncated_pinv(factors, node.attrs["cutoff"], g)


pinv = matrix_operator(
    "pinv",
    "mn->nm",
    lambda node, g: _pull_inverse(node, node, g),
    attrs={"cutoff": Attribute(float, _EPSILON)},
    failure=_NO_CONVERGENCE,
    lower=lambda node: [_pinv_by_svd(node)],
)


def _pull_lstsq(node: Node, by_x: Entry | None, by_s: Entry | None) -> list[Entry]:
    (a, b), raises = node.inputs, node.attrs["raises"]
    inverse = pinv(a, **node.attrs)
    terms = [_pull_svd(svd(a, raises=raises), None, by_s, None)] if by_s else []
    if not by_x:
        return [_total(terms), full_like(b, 0)]
    terms.append(_pull_inverse(node, inverse, matmul(by_x, adjoint(b))))
    return [_total(terms), matmul(adjoint(inverse), by_x)]


def _decompose_lstsq(node: Node) -> list[Entry] | None:
    a, b = node.inputs
    if a.type.size and b.type.size:
        return None
    inverse = pinv(a, **node.attrs)
    x = matmul(inverse, b)
    x += matmul(inverse, b - matmul(a, x))  # wins back the digits that an explicit inverse loses
    return [x, svdvals(a, raises=node.attrs["raises"])]


def _infer_lapack_lstsq(a: Any, b: Any, cutoff: Any, raises: bool) -> list[TensorType]:
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return [
        TensorType((*stack, a.shape[-1], b.shape[-1]), a.dtype),
        TensorType((*stack, b.shape[-1]), REAL),
        TensorType(stack, np.dtype(np.intc)),
        TensorType((*stack, min(a.shape[-2:])), REAL),
    ]


def _lstsq_gufunc(rows: int, columns: int) -> Any:
    name = "lstsq_m" if rows <= columns else "lstsq_n"  # in NumPy 2.0
    return getattr(_umath_linalg, "lstsq", None) or getattr(_umath_linalg, name)


def _lapack_lstsq_arrays(a: Any, b: Any, cutoff: Any, raises: bool) -> Any:
    with invalid_as(_NO_CONVERGENCE, raises):
        return _lstsq_gufunc(*a.shape[-2:])(a, b, cutoff)


def _lapack_lstsq_kernel(node: Node) -> Kernel:
    (rows, columns), count = node.inputs[0].shape[-2:], node.inputs[1].shape[-1]
    dtypes = tuple(x.dtype for x in node.inputs + node.outputs)
    loop = borrowed_kernel(_lstsq_gufunc(rows, columns), dtypes)
    if node.attrs["raises"]:
        loop = reporting_invalid(loop, at_line_of(node, lambda _: LinAlgError(_NO_CONVERGENCE)))
    sizes = (rows, columns, count, min(rows, columns))
    return loop.with_core((2, 2, 0, 2, 1, 0, 1), sizes, 100 + math.prod(sizes))


_lapack_lstsq = Operator(
    "_linalg_lapack_lstsq",
    inputs=("a", "b", "cutoff"),
    attrs={"raises": Attribute(bool)},
    num_outputs=4,
    infer=_infer_lapack_lstsq,
    fusion=Fusion.OPAQUE,
    reference=_lapack_lstsq_arrays,
    access=Access(core_ranks=(2, 2, 0)),
    kernel=_lapack_lstsq_kernel,
    cost=4,
)


def _lower_lstsq(node: Node) -> list[Entry]:
    cutoff, raises = np.float64(node.attrs["cutoff"]), node.attrs["raises"]
    x, _, _, s = _lapack_lstsq(*node.inputs, cutoff, raises=raises).outputs
    return [x, s]


lstsq = matrix_operator(
    "lstsq",
    "mn,mk->nk,p!",
    _pull_lstsq,
    attrs={"cutoff": Attribute(float, _EPSILON)},
    failure=_NO_CONVERGENCE,
    decompose=_decompose_lstsq,
    lower=_lower_lstsq,
)
