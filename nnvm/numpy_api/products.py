"""Sums of products over named axes, and the products that NumPy builds from them."""

import functools
import itertools
import math
import operator
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.errors import DTypeError, InvalidValueError, ShapeError, TraceError
from nnvm.ir.shapes import integers, normalize_axes
from nnvm.numpy_api.dispatch import Array, EntryLike, Fixed, composes, fixed, implements
from nnvm.numpy_api.steps import axis_of, first_array, moved
from nnvm.numpy_api.views import expand_dims, reshape, squeeze
from nnvm.ops.elementwise import copy
from nnvm.ops.products import conjugate_complex, matmul
from nnvm.ops.ufuncs import multiply
from nnvm.ops.views import rank_of

Labels = Sequence[Hashable]

# A product with a shorter side, or with less work, is faster in a fused loop than as matrices.
_SHORTEST_SIDE, _LEAST_MATRIX_WORK = 4, 512
# An intermediate result may have this many elements, or as many as an operand or the result.
_SMALL_INTERMEDIATE = 1 << 22
_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


class _Term(NamedTuple):
    """An array with a different label for each axis."""

    array: Any
    labels: Labels

    def arranged(self, order: Labels) -> Any:
        """With the axes in this order, and one of size 1 for each label that it lacks."""
        present = [self.labels.index(label) for label in order if label in self.labels]
        sizes = dict(zip(self.labels, self.array.shape, strict=True))
        array = moved(self.array, present, range(len(present)))
        return array.reshape([sizes.get(label, 1) for label in order])


def _labels_of(terms: Iterable[_Term]) -> list[Hashable]:
    return list(dict.fromkeys(label for term in terms for label in term.labels))


def _multiply_and_sum(terms: Sequence[_Term], needed: Labels) -> _Term:
    # The largest operand sets the order of the axes, so that it is read as it lies. Axes that
    # the result has before its own stay in front.
    largest, *others = sorted(terms, key=lambda term: -term.array.size)
    leading = itertools.takewhile(lambda label: label not in largest.labels, needed)
    present = _labels_of([largest, *others])
    order = list(dict.fromkeys([*(label for label in leading if label in present), *present]))
    product = functools.reduce(operator.mul, [term.arranged(order) for term in terms])
    summed = tuple(axis for axis, label in enumerate(order) if label not in needed)
    total = np.sum(product, summed, product.dtype) if summed else product
    return _Term(total, [label for label in order if label in needed])


def _contract_pair(left: _Term, right: _Term, needed: Labels, sizes: dict[Any, int]) -> _Term:
    shared = [label for label in left.labels if label in right.labels]
    batch = [label for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    rows, columns = ([x for x in term.labels if x not in shared] for term in (left, right))
    b, m, k, n = (math.prod(sizes[x] for x in group) for group in (batch, rows, inner, columns))
    is_thin = min(m, k, n) < _SHORTEST_SIDE or m * k * n < _LEAST_MATRIX_WORK
    if is_thin or left.array.dtype.char not in "fdFD":
        return _multiply_and_sum([left, right], needed)
    first = left.arranged([*batch, *rows, *inner]).reshape(b, m, k)
    second = right.arranged([*batch, *inner, *columns]).reshape(b, k, n)
    labels = [*batch, *rows, *columns]
    return _Term((first @ second).reshape([sizes[label] for label in labels]), labels)


def _contract(terms: list[_Term], output: Labels, dtype: Any) -> Any:
    sizes = _sizes_of(terms)
    terms = [_without_repeats(term, sizes, dtype) for term in terms]

    def needed_beside(*chosen: int) -> Labels:
        return [*output, *_labels_of(x for n, x in enumerate(terms) if n not in chosen)]

    def size_after(pair: tuple[int, int]) -> int:
        needed = needed_beside(*pair)
        return math.prod(sizes[x] for x in _labels_of(terms[n] for n in pair) if x in needed)

    def growth(pair: tuple[int, int]) -> tuple[bool, int]:
        size = size_after(pair)
        return size > limit, size - sum(terms[n].array.size for n in pair)

    given = [term.array.size for term in terms]
    limit = max(_SMALL_INTERMEDIATE, math.prod(sizes[label] for label in output), *given)
    terms = [_multiply_and_sum([term], needed_beside(n)) for n, term in enumerate(terms)]
    while len(terms) > 1:
        pair = min(itertools.combinations(range(len(terms)), 2), key=growth)
        if size_after(pair) > limit:
            terms = [_multiply_and_sum(terms, output)]
        else:
            joined = _contract_pair(terms[pair[0]], terms[pair[1]], needed_beside(*pair), sizes)
            terms = [*(term for n, term in enumerate(terms) if n not in pair), joined]
    return terms[0].arranged(output)[()]


def _sizes_of(terms: Sequence[_Term]) -> dict[Any, int]:
    sizes: dict[Any, int] = {}
    for array, labels in terms:
        for label, size in zip(labels, array.shape, strict=True):
            known = sizes.get(label, 1)
            if 1 not in (known, size) and known != size:
                raise ShapeError(f"the axes labelled {label!r} have the sizes {known} and {size}")
            sizes[label] = size if known == 1 else known
    return sizes


def _without_repeats(term: _Term, sizes: dict[Any, int], dtype: Any) -> _Term:
    """The term in `dtype`, without the axes of size 1 that are broadcast."""
    kept = [x for x, size in zip(term.labels, term.array.shape, strict=True) if size == sizes[x]]
    return _Term(term.array.astype(dtype).reshape([sizes[label] for label in kept]), kept)


def _on_diagonals(array: Any, labels: Labels) -> _Term:
    labels = list(labels)
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first = labels.index(repeated[0])
        second = labels.index(repeated[0], first + 1)
        if array.shape[first] != array.shape[second]:
            raise ShapeError(f"the axes labelled {repeated[0]!r} differ in size in {array.shape}")
        array = np.diagonal(array, 0, first, second)
        del labels[second]
        labels.append(labels.pop(first))
    return _Term(array, labels)


def _as_text(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the arrays, also from the form that gives a list after each array."""
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), operands[1:]

    def spell(numbers: Any) -> str:
        if any(n is not ... and not 0 <= n < len(_LETTERS) for n in fixed(numbers)):
            raise InvalidValueError(f"a subscript is in range({len(_LETTERS)})")
        return "".join("..." if n is ... else _LETTERS[n] for n in fixed(numbers))

    output = f"->{spell(operands[-1])}" if len(operands) % 2 else ""
    return ",".join(map(spell, operands[1::2])) + output, operands[:-1:2]


def _read_labels(text: str, dotted: int) -> list[Hashable]:
    """The axes under an ellipsis are labelled by their place from its end."""
    before, dots, after = text.partition("...")
    if dotted < 0 or (dotted and not dots) or not set(before + after) <= set(_LETTERS):
        raise ShapeError(f"the subscripts '{text}' are not one letter for each axis")
    return [*before, *range(-dotted, 0), *after]


@composes(np.einsum)
def einsum(*operands: Any, dtype: Any = None, casting: Any = "safe", optimize: Any = False) -> Any:
    text, given = _as_text(operands)
    arrays = list(map(first_array(operands, optimize)._as_array, given))
    inputs, arrow, wanted = text.partition("->")
    subscripts = inputs.split(",")
    if len(subscripts) != len(arrays):
        raise InvalidValueError(f"'{text}' does not describe {len(arrays)} operands")
    pairs = list(zip(arrays, subscripts, strict=True))
    dotted = [x.ndim - len(own.replace("...", "")) for x, own in pairs]
    terms = [
        _on_diagonals(x, _read_labels(own, n)) for (x, own), n in zip(pairs, dotted, strict=True)
    ]
    if not arrow:
        wanted = "..." + "".join(letter for letter in _LETTERS if inputs.count(letter) == 1)
    output = _read_labels(wanted, max(dotted))
    if len(set(output)) < len(output) or not set(output) <= set(_labels_of(terms)):
        raise InvalidValueError(f"'{text}' ends with a subscript that is new or repeated")
    if len(terms) == 1 and len(output) == len(terms[0].labels):  # NumPy gives a view
        return np.transpose(terms[0].array, list(map(terms[0].labels.index, output)))[()]
    dtype = np.result_type(*(x.dtype for x in arrays)) if dtype is None else np.dtype(dtype)
    if not all(np.can_cast(x.dtype, dtype, casting) for x in arrays):
        raise DTypeError(f"an operand cannot become {dtype} by the rule {casting!r}")
    return _contract(terms, output, dtype)


@composes(np.tensordot)
def tensordot(a: Array, b: Array, axes: Fixed = 2) -> Any:
    if not np.iterable(axes):
        if axes > min(a.ndim, b.ndim):
            raise ShapeError(f"{a.shape} and {b.shape} do not both have {axes} axes to sum over")
        axes = range(-axes, 0), range(axes)
    first, second = (
        normalize_axes(integers(own), x.ndim) for x, own in zip((a, b), axes, strict=True)
    )
    if [a.shape[axis] for axis in first] != [b.shape[axis] for axis in second]:
        raise ShapeError(f"axes {first} of {a.shape} do not match axes {second} of {b.shape}")
    partners = dict(zip(second, first, strict=True))
    left, right = range(a.ndim), [partners.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    output = [label for label in (*left, *right) if label not in first]
    return _contract([_Term(a, left), _Term(b, right)], output, np.result_type(a.dtype, b.dtype))


@composes(np.inner)
def inner(a: Array, b: Array, /) -> Any:
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@composes(np.vdot)
def vdot(a: Array, b: Array, /) -> Any:
    return np.dot(a.ravel().conj(), b.ravel())


@composes(np.kron)
def kron(a: Array, b: Array) -> Any:
    rank = max(a.ndim, b.ndim)
    outer, inner = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    blocks = a.reshape([n for size in outer for n in (size, 1)])
    entries = b.reshape([n for size in inner for n in (1, size)])
    return (blocks * entries).reshape(list(map(operator.mul, outer, inner)))


@composes(np.cross)
def cross(
    a: Array, b: Array, axisa: Fixed = -1, axisb: Fixed = -1, axisc: Fixed = -1, axis: Fixed = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = moved(a, axis_of(a, axisa), 0), moved(b, axis_of(b, axisb), 0)
    if len(u) not in (2, 3) or len(v) not in (2, 3):
        raise ShapeError(f"a cross product is of 2 or 3 components, not of {len(u)} and {len(v)}")

    def component(i: int, j: int) -> Any:
        """A component that a vector lacks is left out, as zero times infinity would be NaN."""
        if i >= len(u) or j >= len(v):
            return -(u[j] * v[i])
        return u[i] * v[j] if j >= len(u) or i >= len(v) else u[i] * v[j] - u[j] * v[i]

    if len(u) == len(v) == 2:
        return component(0, 1)
    return np.stack([component(1, 2), component(2, 0), component(0, 1)], axisc)


@implements(np.dot)
def dot(a: EntryLike, b: EntryLike) -> Entry:
    if 0 in (rank_of(a), rank_of(b)):
        return multiply(copy(a), copy(b))  # as arrays, since no Python number stays weak
    if rank_of(a) > 1 and rank_of(b) > 2:
        raise TraceError("np.dot is not supported on two stacks of matrices; use np.matmul")
    return matmul(a, b)


@implements(np.outer)
def outer(a: EntryLike, b: EntryLike) -> Entry:
    return multiply(reshape(a, (-1, 1)), reshape(b, (1, -1)))


@implements(np.vecdot)
def vecdot(x1: EntryLike, x2: EntryLike) -> Entry:
    return squeeze(vecmat(x1, expand_dims(x2, -1)), -1)


def vecmat(x1: EntryLike, x2: EntryLike) -> Entry:
    return squeeze(matmul(expand_dims(conjugate_complex(x1), -2), x2), -2)


def matvec(x1: EntryLike, x2: EntryLike) -> Entry:
    return squeeze(matmul(x1, expand_dims(x2, -1)), -1)


if hasattr(np, "matvec"):  # NumPy 2.2 and later
    implements(np.matvec)(matvec)
    implements(np.vecmat)(vecmat)
