"""Operators that walk along the last axis: running totals, sorting, and random numbers."""

import enum
import functools
import operator
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import TensorType
from nnvm._core.kernels.callback import PythonCall
from nnvm._core.kernels.kernel import Kernel, borrowed_kernel
from nnvm._core.kernels.sequences import accumulate_kernel, uniform_kernel
from nnvm.errors import DTypeError, GradientError, ShapeError
from nnvm.ir.dependence import Links, ValueOf, numbered
from nnvm.ir.derivatives import Cotangent, Pullback
from nnvm.ir.operator import Access, Attribute, Operator
from nnvm.ir.shapes import broadcast_shapes
from nnvm.ops.assembly import concatenate
from nnvm.ops.elementwise import full_like, where
from nnvm.ops.gather import INDEX, flat, iota, scatter
from nnvm.ops.indexing import getitem
from nnvm.ops.interruptible import SORTING_WORK, by_pieces
from nnvm.ops.ufuncs import equal, exp
from nnvm.ops.views import broadcast_to, reshape

ACCUMULATED = (
    *("add", "subtract", "multiply", "divide", "maximum", "minimum", "fmax", "fmin", "logaddexp"),
    *("hypot", "logical_and", "logical_or", "logical_xor", "bitwise_and", "bitwise_or"),
    "bitwise_xor",
)


def _infer_along_last(x: TensorType, **_: Any) -> TensorType:
    if x.shape == ():
        raise ShapeError("a scalar has no axis to go along")
    return TensorType(x.shape, x.dtype)


def _accumulated_name(name: Any) -> str:
    if name not in ACCUMULATED:
        raise ValueError(f"it is one of {', '.join(ACCUMULATED)}")
    return str(name)


def _along(x: Entry, *bounds: int | None) -> Entry:
    return getitem(x, index=(..., slice(*bounds)))


def from_the_end(x: Entry, ufunc: str) -> Entry:
    return _along(accumulate(_along(x, None, None, -1), ufunc=ufunc), None, None, -1)


def _pull_accumulate(given: Cotangent, node: Node, position: int) -> Cotangent:
    (x,), name, g = node.inputs, node.attrs["ufunc"], given.settled()
    mask = given.mask and from_the_end(broadcast_to(given.mask, shape=x.shape), "logical_or")
    if name == "add":
        return Cotangent(from_the_end(g, "add"), mask)
    if name == "multiply":
        before = concatenate(full_like(_along(x, 1), 1), _along(node, -1), axis=-1)
        factors = x if mask is None else where(mask, x, 0)  # A dropped NaN must not spread.
        return Cotangent(before * _discounted_sums(g, factors), mask)
    if name == "logaddexp":
        before = concatenate(_along(node, 1), _along(node, -1), axis=-1)
        factors = _share(before, node) if mask is None else where(mask, _share(before, node), 0)
        return Cotangent(_share(x, node) * _discounted_sums(g, factors), mask)
    if name not in ("maximum", "minimum", "fmax", "fmin"):
        raise node.blame(GradientError(f"{name}.accumulate has no derivative"))
    # Each result goes back to the last element that attained it.
    places = reshape(iota(x.type.size), shape=x.shape)
    sources = accumulate(where(equal(x, node), places, _along(places, 1)), ufunc="maximum")
    zeros = flat(full_like(x, 0))
    return Cotangent(
        reshape(scatter(zeros, flat(sources), flat(g), mode="add"), shape=x.shape), mask
    )


def _share(part: Entry, whole: Entry) -> Entry:
    """The ratio of two numbers that are given as logarithms. Nothing has no share in nothing."""
    return where(equal(part, -np.inf), 0, exp(part - whole))


def _discounted_sums(g: Entry, x: Entry) -> Entry:
    """`s[i] = g[i] + x[i+1] * s[i+1]`, by doubling. No division, so zeros need no special case."""
    length, reach = x.shape[-1], 1
    factors = concatenate(_along(x, 1, None), full_like(_along(x, 1), 0), axis=-1)
    while reach < length:
        head, tail = (None, -reach), (-reach, None)
        ahead = _along(g, *head) + _along(factors, *head) * _along(g, reach, None)
        g = concatenate(ahead, _along(g, *tail), axis=-1)
        products = _along(factors, *head) * _along(factors, reach, None)
        factors = concatenate(products, _along(factors, *tail), axis=-1)
        reach *= 2
    return g


def _accumulating_kernel(node: Node) -> Kernel:
    combine = borrowed_kernel(getattr(np, node.attrs["ufunc"]), (node.dtype,) * 3)
    return accumulate_kernel(combine, node.dtype, node.shape[-1], node.attrs["ufunc"] == "add")


def _links_of_running_total(node: Node, position: int, value_of: ValueOf) -> Links:
    later, earlier = np.tril_indices(node.shape[-1])
    return numbered(node)[..., later], numbered(node)[..., earlier]


accumulate: Operator = Operator(
    "_accumulate",
    attrs={"ufunc": Attribute(_accumulated_name)},
    infer=_infer_along_last,
    fusion=Fusion.OPAQUE,
    access=Access(core_ranks=(1,), dependence=_links_of_running_total),
    reference=lambda x, ufunc: getattr(np, ufunc).accumulate(x, -1, x.dtype.type),
    derivative=Pullback(_pull_accumulate),
    kernel=_accumulating_kernel,
    cost=10,
    doc="Running totals along the last axis, in the operand's dtype.",
)


def _argsort_array(x: Any, stable: bool) -> Any:
    return by_pieces(functools.partial(np.argsort, stable=stable), np.asarray(x), 1, SORTING_WORK)


argsort = Operator(
    "_argsort",
    attrs={"stable": Attribute(bool, False)},
    infer=lambda x, stable: TensorType(_infer_along_last(x).shape, INDEX),
    fusion=Fusion.OPAQUE,
    access=Access(core_ranks=(1,)),
    reference=_argsort_array,
    kernel=lambda node: PythonCall(functools.partial(_argsort_array, **node.attrs), False),
    cost=200,
    doc="The order of the last axis.",
)


def _pull_sort(given: Cotangent, node: Node, position: int) -> Cotangent:
    (x,) = node.inputs
    rows = reshape(iota(x.type.size // max(x.shape[-1], 1)), shape=(*x.shape[:-1], 1))
    sources = flat(argsort(x, stable=True) + rows * x.shape[-1])

    def unsorted(values: Entry) -> Entry:
        values = broadcast_to(values, shape=x.shape)
        return reshape(scatter(flat(full_like(values, 0)), sources, flat(values)), shape=x.shape)

    return Cotangent(unsorted(given.value), given.mask and unsorted(given.mask))


sort = Operator(
    "_sort",
    infer=_infer_along_last,
    fusion=Fusion.OPAQUE,
    access=Access(core_ranks=(1,)),
    reference=np.sort,
    derivative=Pullback(_pull_sort),
    kernel=lambda node: PythonCall(lambda x: by_pieces(np.sort, x, 1, SORTING_WORK), False),
    cost=100,
    doc="Sorts the last axis.",
)


class FirstBlock(enum.IntEnum):
    """Each kind of draw has its own part of the counter, so kinds never share bits under one key.

    No array is long enough to reach from one part into the next.
    """

    UNIFORM = 0
    NORMAL = 1 << 60
    DROPOUT = 2 << 60


def _infer_uniform(*words: TensorType, count: int) -> TensorType:
    if count < 0 or any(word.dtype is not None and word.dtype != np.uint64 for word in words):
        raise DTypeError("it takes a count, and keys of dtype uint64")
    shape = broadcast_shapes(*(word.shape for word in words))
    return TensorType(None if shape is None else (*shape, count), np.dtype(np.float64))


def _draw_arrays(seed: Any, stream: Any, first_block: Any, count: int) -> Any:
    words = np.broadcast(seed, stream, first_block)
    draws = [
        np.random.Generator(np.random.Philox(counter=int(block), key=int(low) | int(high) << 64))
        for low, high, block in words
    ]
    return np.reshape([draw.random(count) for draw in draws], (*words.shape, count))


uniform = Operator(
    "_uniform",
    inputs=("seed", "stream", "first_block"),
    attrs={"count": Attribute(operator.index)},
    infer=_infer_uniform,
    fusion=Fusion.OPAQUE,
    access=Access(core_ranks=(0, 0, 0)),
    reference=_draw_arrays,
    kernel=lambda node: uniform_kernel(node.attrs["count"]),
    cost=20,
    doc="Numbers in [0, 1) from the Philox generator, four for each block of its counter.",
)
