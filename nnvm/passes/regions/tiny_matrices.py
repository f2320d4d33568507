"""Products, inverses and determinants of tiny matrices, as scalar operations."""

import functools
import itertools

import numpy as np

from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm.errors import LinAlgError
from nnvm.ir.regions.statements import Block, Check
from nnvm.ops import linalg, ufuncs
from nnvm.ops.elementwise import where
from nnvm.ops.gather import at_line_of
from nnvm.ops.products import matmul
from nnvm.ops.region import ZERO

_MOST_PRODUCTS, _MOST_ROWS = 216, 4
_PARTIAL_SUMS = 8
Rows = list[list[Entry]]


def items_of(node: Node, operands: list[list[Entry]], checks: Block) -> list[Entry] | None:
    """None if it is no such operation."""
    if not node.inputs or any(len(x.shape) != 2 or x.dtype != node.dtype for x in node.inputs):
        return None
    matrices = [_rows(items, x.shape[1]) for x, items in zip(node.inputs, operands, strict=True)]
    if node.op is matmul and node.dtype.char in "fdFDlq":
        is_small = node.type.size * node.inputs[0].shape[1] <= _MOST_PRODUCTS
        return _product(*matrices) if is_small else None
    if node.dtype.char not in "fd" or len(matrices[0]) > _MOST_ROWS:
        return None
    if node.op is linalg.det:
        return [_determinant(matrices[0])]
    if node.op is linalg.cofactors:
        return _cofactors(matrices[0])
    if node.op is linalg.inv:
        identity = np.eye(len(matrices[0]), dtype=node.dtype)
        matrices.append([list(map(as_entry, row)) for row in identity])
    elif node.op is not linalg.solve:
        return None
    return _solution(node, *matrices, checks=checks)


def sum_as_numpy(terms: list[Entry]) -> Entry:
    """It adds in turn, but from eight terms on in as many partial sums."""
    whole = len(terms) - len(terms) % _PARTIAL_SUMS
    sums = [
        functools.reduce(ufuncs.add, terms[n:whole:_PARTIAL_SUMS]) for n in range(min(whole, 8))
    ]
    while len(sums) > 1:
        sums = list(map(ufuncs.add, sums[::2], sums[1::2]))
    zero = as_entry(terms[0].dtype.type(0))  # which makes a sum of negative zeros positive
    return ufuncs.add(functools.reduce(ufuncs.add, sums + terms[whole:]), zero)


def _rows(items: list[Entry], width: int) -> Rows:
    return [items[start : start + width] for start in range(0, len(items), width)]


def _product(a: Rows, b: Rows) -> list[Entry]:
    columns = list(zip(*b, strict=True))
    return [
        functools.reduce(ufuncs.add, map(ufuncs.multiply, row, column))
        for row in a
        for column in columns
    ]


def _eliminate(rows: Rows) -> list[Entry]:
    """Makes the square part triangular with partial pivoting. Returns whether each swap is made."""
    swaps: list[Entry] = []
    for k, top in enumerate(rows):
        for row in rows[k + 1 :]:
            swaps.append(ufuncs.less(ufuncs.absolute(top[k]), ufuncs.absolute(row[k])))
            for n in range(k, len(top)):
                top[n], row[n] = where(swaps[-1], row[n], top[n]), where(swaps[-1], top[n], row[n])
        zero = as_entry(top[k].dtype.type(0))
        for row in rows[k + 1 :]:
            factor = where(ufuncs.equal(top[k], zero), row[k], row[k] / top[k])
            for n in range(k + 1, len(top)):
                row[n] = row[n] - factor * top[n]
    return swaps


def _determinant(rows: Rows) -> Entry:
    swaps = _eliminate(rows)
    product = functools.reduce(ufuncs.multiply, [row[k] for k, row in enumerate(rows)])
    if swaps:
        product = where(functools.reduce(ufuncs.not_equal, swaps), -product, product)
    return product + as_entry(product.dtype.type(0))


def _cofactors(rows: Rows) -> list[Entry]:
    """Each from its own minor, which holds for a singular matrix too."""
    found = []
    for i, j in itertools.product(range(len(rows)), repeat=2):
        minor = [row[:j] + row[j + 1 :] for row in rows[:i] + rows[i + 1 :]]
        value = _determinant(minor) if minor else as_entry(rows[0][0].dtype.type(1))
        found.append(-value if (i + j) % 2 else value)
    return found


def _solution(node: Node, a: Rows, b: Rows, *, checks: Block) -> list[Entry]:
    size, zero = len(a), as_entry(node.dtype.type(0))
    rows = [left + right for left, right in zip(a, b, strict=True)]
    _eliminate(rows)
    pivots = [ufuncs.not_equal(row[k], zero) for k, row in enumerate(rows)]
    is_regular = functools.reduce(ufuncs.logical_and, pivots)
    if node.attrs["raises"]:
        describe = at_line_of(node, lambda _: LinAlgError(linalg.SINGULAR))
        checks.append(Check(is_regular, ZERO, describe))
    for k in reversed(range(size)):
        for n in range(size, len(rows[k])):
            for later in range(k + 1, size):
                rows[k][n] = rows[k][n] - rows[k][later] * rows[later][n]
            rows[k][n] = rows[k][n] / rows[k][k]
    items = [entry for row in rows for entry in row[size:]]
    undefined = as_entry(node.dtype.type(np.nan))
    return items if node.attrs["raises"] else [where(is_regular, x, undefined) for x in items]
