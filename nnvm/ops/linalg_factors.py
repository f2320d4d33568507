"""The Cholesky and QR factorisations."""

import functools
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm._core.kernels.callback import PythonCall
from nnvm.errors import GradientError
from nnvm.ir.operator import Attribute
from nnvm.ops.assembly import concatenate
from nnvm.ops.elementwise import full_like, where
from nnvm.ops.gather import iota
from nnvm.ops.indexing import getitem
from nnvm.ops.interruptible import by_pieces
from nnvm.ops.linalg import solve_triangular
from nnvm.ops.linalg_family import adjoint, matrix_operator, onto_triangle, triangle
from nnvm.ops.products import matmul
from nnvm.ops.ufuncs import greater


def _pull_cholesky(node: Node, g: Entry) -> Entry:
    upper = adjoint(node)
    inner = triangle(matmul(upper, triangle(g, True, 1)), True, 0.5)
    half = solve_triangular(upper, inner, raises=False)
    return onto_triangle(solve_triangular(upper, adjoint(half), raises=False), True)


cholesky = matrix_operator(
    "cholesky",
    "mm->mm",
    _pull_cholesky,
    failure="the matrix is not positive definite; a small multiple of the identity may mend it",
    gufunc="cholesky_lo",
)


def _columns(x: Entry, *bounds: int | None) -> Entry:
    return getitem(x, index=(..., slice(*bounds)))


def _pull_tall_qr(q: Entry, r: Entry, by_q: Entry, by_r: Entry) -> Entry:
    mixed = triangle(matmul(r, adjoint(by_r)) - matmul(adjoint(by_q), q), True, 0.5)
    numerator = by_q + matmul(q, mixed + adjoint(mixed))
    return adjoint(solve_triangular(r, adjoint(numerator), raises=False))


def _pull_qr(node: Node, by_q: Entry | None, by_r: Entry | None) -> Entry:
    (a,), (q, r) = node.inputs, node.outputs
    rows, columns = a.shape[-2:]
    if node.attrs["complete"] and rows > columns:
        raise node.blame(GradientError("the extra columns of Q are arbitrary; use mode='reduced'"))
    by_q = by_q or full_like(q, 0)
    by_r = where(greater(iota(r.shape[-2], 1), iota(columns)), 0, by_r or full_like(r, 0))
    if rows >= columns:
        return _pull_tall_qr(q, r, by_q, by_r)
    # The leading square decides Q, which then multiplies the other columns.
    by_rest = _columns(by_r, rows, None)
    by_q += matmul(_columns(a, rows, None), adjoint(by_rest))
    by_square = _pull_tall_qr(q, _columns(r, rows), by_q, _columns(by_r, rows))
    return concatenate(by_square, matmul(q, by_rest), axis=-1)


def _qr_arrays(a: Any, complete: bool) -> Any:
    factor = functools.partial(np.linalg.qr, mode="complete" if complete else "reduced")
    return by_pieces(factor, a, 2, a.shape[-2] if complete else min(a.shape[-2:]))


qr = matrix_operator(
    "qr",
    lambda complete: "mn->mm,mn" if complete else "mn->mp,pn",
    _pull_qr,
    attrs={"complete": Attribute(bool, False)},
    reference=_qr_arrays,
    # NumPy's loops for this overwrite their input, and their names change between versions.
    kernel=lambda node: PythonCall(functools.partial(_qr_arrays, **node.attrs), False),
)
