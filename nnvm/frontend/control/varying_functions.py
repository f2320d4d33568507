"""NumPy's functions on arrays whose lengths vary, as loops."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from nnvm._core.graph.node import Entry, Op, as_entry
from nnvm.errors import InvalidValueError
from nnvm.frontend.control.arrays import Arrays
from nnvm.frontend.control.kinds import INT, Kind, Number, number_of, stand_in
from nnvm.frontend.control.varying import (
    Items,
    VaryingArray,
    array_for,
    combined,
    computed,
    items_of,
    same_size,
    view_for,
    window_of,
)
from nnvm.frontend.control.windows import Size, index_number, size_entry
from nnvm.ir.dtypes import DType
from nnvm.ir.shapes import normalize_axes
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import imag, real, where
from nnvm.ops.gather import INDEX
from nnvm.ops.reductions import identity_of
from nnvm.ops.region import ZERO, integer
from nnvm.ops.ufunc_family import UFUNC_OPERATORS

Rule = TypeVar("Rule", bound=Callable[..., object])
Array = Any  # a stand-in, or whatever else NumPy takes for an array
Axis = int | tuple[int, ...] | None

# A longer sum of floats is added up in blocks, which keeps its error near that of a pairwise one.
_SUMMED_AT_ONCE = 1024

RULES: dict[object, Callable[..., object]] = {}
# These make an array from its sizes.
CREATING: tuple[object, ...] = (np.zeros, np.ones, np.empty, np.full, np.arange)


def _rule(*functions: object) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def call_rule(arrays: Arrays, function: Callable[..., object], args: Any, kwargs: Any) -> object:
    rule = RULES.get(function)
    try:
        assert rule is not None
        _signature(rule).bind(arrays, *args, **kwargs)
    except (AssertionError, TypeError):
        arrays.recorder.refuse(f"it calls `{function.__name__}` on an array whose length varies")
    return rule(arrays, *args, **kwargs)


_signature = functools.cache(inspect.signature)


def _scalar(value: Entry) -> Number:
    return Number(value, (Kind(value.dtype, False),))


def _stored(arrays: Arrays, items: Items) -> object:
    """For a formula that holds loops, and so must not be inlined again and again."""
    if not items.sizes:
        return array_for(arrays, items)
    return view_for(arrays, computed(arrays, items), None)


# Reductions.


def _fold(
    arrays: Arrays,
    op: Op,
    dtype: DType,
    sizes: Sequence[Size],
    term: Callable[[list[Entry]], Number],
) -> Entry:
    identity = as_entry(identity_of(op.reference, dtype))

    def along(indices: list[Entry]) -> Entry:
        if len(indices) == len(sizes):
            return term(indices).to(dtype)

        def part(first: Entry, count: Size) -> Entry:
            def step(counter: Entry, total: Entry) -> list[Entry]:
                return [op(total, along([*indices, counter if first is ZERO else first + counter]))]

            return arrays.repeat(count, step, [identity], any_order=True)[0]

        size = sizes[len(indices)]
        is_long = arrays.indexer.limit(size) > 8 * _SUMMED_AT_ONCE
        if op is ufuncs.add and dtype.kind in "fc" and is_long:
            return _sum_in_blocks(arrays, size_entry(size), part, identity)
        return part(ZERO, size)

    return along([])


def _sum_in_blocks(
    arrays: Arrays, size: Entry, part: Callable[[Entry, Size], Entry], zero: Entry
) -> Entry:
    block = integer(_SUMMED_AT_ONCE)

    def step(counter: Entry, total: Entry, error: Entry) -> list[Entry]:
        first = counter * block
        value = part(first, ufuncs.minimum(size - first, block)) - error
        new_total = total + value
        error = (new_total - total) - value
        return [new_total, where(UFUNC_OPERATORS[np.isfinite](error), error, zero)]

    count = ufuncs.floor_divide(size + integer(_SUMMED_AT_ONCE - 1), block)
    return arrays.repeat(count, step, [zero, zero])[0]


def _reduced(
    arrays: Arrays,
    items: Items,
    axis: Axis,
    keepdims: bool,
    dtype: DType,
    fold: Callable[[list[Size], Callable[[list[Entry]], Number]], Entry],
) -> object:
    rank = len(items.sizes)
    axes = range(rank) if axis is None else normalize_axes(np.atleast_1d(axis).tolist(), rank)
    kept = [n for n in range(rank) if keepdims or n not in axes]

    def at(outer: Sequence[Entry]) -> Number:
        def term(inner: list[Entry]) -> Number:
            indices = dict(zip(kept, outer, strict=True)) | dict(zip(axes, inner, strict=True))
            return items.at([indices[n] for n in range(rank)])

        return _scalar(fold([items.sizes[n] for n in axes], term))

    return _stored(
        arrays, Items(tuple(1 if n in axes else items.sizes[n] for n in kept), at, dtype)
    )


def _check_not_empty(arrays: Arrays, sizes: Sequence[Size], message: str) -> None:
    for size in sizes:
        if not arrays.recorder.facts.proves(arrays.indexer.affine(size) - 1):
            holds = ufuncs.greater(size_entry(size), ZERO)
            arrays.recorder.check(holds, lambda _: InvalidValueError(message))


def _reduction(
    function: Callable[..., Any],
    op: Op,
    arrays: Arrays,
    a: Array,
    axis: Axis = None,
    *,
    keepdims: bool = False,
) -> object:
    items = items_of(arrays, a)
    dtype = function(np.ones(1, items.dtype)).dtype
    if dtype == np.float16:
        arrays.recorder.refuse("it reduces float16 along an axis whose length varies")

    def fold(sizes: list[Size], term: Callable[[list[Entry]], Number]) -> Entry:
        if op in (ufuncs.maximum, ufuncs.minimum):
            message = f"zero-size array to reduction operation {op.name} which has no identity"
            _check_not_empty(arrays, sizes, message)
        return _fold(arrays, op, dtype, sizes, term)

    return _reduced(arrays, items, axis, keepdims, dtype, fold)


_UFUNCS: dict[Callable[..., object], np.ufunc] = {
    np.sum: np.add,
    np.prod: np.multiply,
    np.max: np.maximum,
    np.amax: np.maximum,
    np.min: np.minimum,
    np.amin: np.minimum,
    np.any: np.bitwise_or,
    np.all: np.bitwise_and,
}
for _function, _ufunc in _UFUNCS.items():
    RULES[_function] = functools.partial(_reduction, _function, UFUNC_OPERATORS[_ufunc])


@_rule(np.mean)
def _mean(arrays: Arrays, a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    a = a if a.dtype.kind in "fc" else a.astype(float)
    axes = range(a.ndim) if axis is None else np.atleast_1d(axis).tolist()
    count = functools.reduce(lambda total, n: total * a.shape[n], axes, 1)
    return np.divide(np.sum(a, axis, keepdims=keepdims), count)


@_rule(np.var)
def _variance(arrays: Arrays, a: Array, axis: Axis = None, *, ddof: int = 0) -> Array:
    deviations = np.abs(a - np.mean(a, axis, keepdims=axis is not None))
    axes = range(a.ndim) if axis is None else np.atleast_1d(axis).tolist()
    count = functools.reduce(lambda total, n: total * a.shape[n], axes, 1)
    total = np.sum(deviations * deviations, axis)
    return total / np.maximum(count - ddof, 0).astype(total.dtype)


@_rule(np.std)
def _deviation(arrays: Arrays, a: Array, axis: Axis = None, *, ddof: int = 0) -> Array:
    return np.sqrt(_variance(arrays, a, axis, ddof=ddof))


@_rule(np.linalg.norm)
def _norm(arrays: Arrays, x: Array, *, axis: Axis = None) -> Array:
    x = np.abs(x) if x.dtype.kind in "fc" else x.astype(float)
    return np.sqrt(np.sum(x * x, axis))


@_rule(np.count_nonzero)
def _count_nonzero(arrays: Arrays, a: Array, axis: Axis = None) -> Array:
    return np.sum(a.astype(bool), axis)


def _position_of_extreme(beats: Op, arrays: Arrays, a: Array, axis: int | None = None) -> object:
    items = items_of(arrays, a)
    if (axis is None and len(items.sizes) > 1) or items.dtype.kind == "c":
        arrays.recorder.refuse("it needs `argmax` or `argmin` of a matrix whose size varies")

    def fold(sizes: list[Size], term: Callable[[list[Entry]], Number]) -> Entry:
        def step(counter: Entry, best: Entry, position: Entry) -> list[Entry]:
            x = term([counter]).entry
            is_first_nan = ufuncs.logical_and(ufuncs.not_equal(x, x), ufuncs.equal(best, best))
            wins = ufuncs.logical_or(beats(x, best), is_first_nan)
            return [where(wins, x, best), where(wins, counter, position)]

        _check_not_empty(arrays, sizes, "attempt to get argmax or argmin of an empty sequence")
        position = arrays.repeat(sizes[0], step, [term([ZERO]).entry, ZERO])[1]
        room = arrays.indexer.affine(sizes[0]) - arrays.recorder.facts.affine(position) - 1
        arrays.recorder.facts.define(position, 0, max(arrays.indexer.limit(sizes[0]) - 1, 0), room)
        return position

    return _reduced(arrays, items, axis, False, INDEX, fold)


RULES[np.argmax] = functools.partial(_position_of_extreme, ufuncs.greater)
RULES[np.argmin] = functools.partial(_position_of_extreme, ufuncs.less)


# Products.


@_rule(np.dot, np.matmul)
def _product(arrays: Arrays, a: Array, b: Array) -> object:
    if number_of(a) or number_of(b):
        return np.multiply(a, b)
    if max(np.ndim(x) if type(x) is not VaryingArray else x.ndim for x in (a, b)) > 2:
        arrays.recorder.refuse("it multiplies stacks of matrices whose sizes vary")
    left, right = items_of(arrays, a), items_of(arrays, b)
    if len(left.sizes) + len(right.sizes) > 2:  # Each item is read many times.
        left, right = (
            items_of(arrays, view_for(arrays, window_of(arrays, x), None)) for x in (a, b)
        )
    depth = same_size(arrays, left.sizes[-1], right.sizes[0])
    dtype, rows = np.result_type(left.dtype, right.dtype), len(left.sizes) - 1

    def at(outer: Sequence[Entry]) -> Number:
        def term(inner: list[Entry]) -> Number:
            x, y = left.at([*outer[:rows], *inner]), right.at([*inner, *outer[rows:]])
            return _scalar(ufuncs.multiply(x.to(dtype), y.to(dtype)))

        return _scalar(_fold(arrays, ufuncs.add, dtype, [depth], term))

    return _stored(arrays, Items(left.sizes[:-1] + right.sizes[1:], at, dtype))


@_rule(np.vdot)
def _conjugate_product(arrays: Arrays, a: Array, b: Array) -> object:
    return np.sum(np.conjugate(a) * b)


@_rule(np.outer)
def _outer(arrays: Arrays, a: Array, b: Array) -> object:
    if a.ndim != 1 or b.ndim != 1:
        arrays.recorder.refuse("it needs `outer` of a matrix whose size varies")
    return a[:, None] * b[None, :]


# Item by item.


@_rule(np.where)
def _where(arrays: Arrays, condition: Array, x: Array, y: Array) -> object:
    def choose(numbers: list[Number]) -> Number:
        dtype = arrays.numbers.apply(ufuncs.maximum, numbers[1:], False).dtype
        return _scalar(where(arrays.numbers.truth(numbers[0]), *(n.to(dtype) for n in numbers[1:])))

    return array_for(
        arrays, combined(arrays, choose, [items_of(arrays, n) for n in (condition, x, y)])
    )


@_rule(np.clip)
def _clip(arrays: Arrays, a: Array, a_min: Array, a_max: Array) -> object:
    raised = a.copy() if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


def _part(op: Op, arrays: Arrays, val: Array) -> object:
    if val.dtype.kind != "c":
        return val if op is real else _filled_like(0, arrays, val)
    return array_for(arrays, combined(arrays, lambda x: _scalar(op(x[0].entry)), [val._items]))


RULES[np.real], RULES[np.imag] = functools.partial(_part, real), functools.partial(_part, imag)


# Views and new arrays.


@_rule(np.transpose)
def _transpose(arrays: Arrays, a: VaryingArray, axes: Sequence[int] | None = None) -> object:
    order = range(a.ndim)[::-1] if axes is None else normalize_axes(axes, a.ndim)
    return view_for(arrays, a._materialize().transposed(list(order)), a._base)


@_rule(np.flip)
def _flip(arrays: Arrays, m: VaryingArray, axis: Axis = None) -> object:
    axes = range(m.ndim) if axis is None else normalize_axes(np.atleast_1d(axis).tolist(), m.ndim)
    return m[tuple(slice(None, None, -1 if n in axes else 1) for n in range(m.ndim))]


@_rule(np.diff)
def _difference(arrays: Arrays, a: Array) -> object:
    return a[..., 1:] != a[..., :-1] if a.dtype.kind == "b" else a[..., 1:] - a[..., :-1]


RULES[np.asarray] = lambda arrays, a: a
RULES[np.copy] = RULES[np.array] = lambda arrays, a: a.copy()
RULES[np.shape] = lambda arrays, a: a.shape
RULES[np.ndim] = lambda arrays, a: a.ndim
RULES[np.size] = lambda arrays, a: a.size


def _size(arrays: Arrays, size: object) -> Size:
    number = index_number(size)
    if number is None:
        arrays.recorder.refuse("a size in it is not an integer")
    facts, entry = arrays.recorder.facts, arrays.indexer.entry(number)
    value = facts.affine(entry)
    if facts.is_symbolic(value) or facts.bounds(entry)[1] > 2**30:
        value = facts.pin(entry, [value])
    if not facts.proves(value):
        holds = ufuncs.greater_equal(entry, ZERO)
        arrays.recorder.check(
            holds, lambda _: InvalidValueError("negative dimensions are not allowed")
        )
    return entry if value.terms else max(value.constant, 0)


@_rule(np.full)
def _full(arrays: Arrays, shape: object, fill_value: object, dtype: Any = None) -> object:
    sizes = tuple(_size(arrays, n) for n in (shape if type(shape) in (tuple, list) else [shape]))  # type: ignore[attr-defined]
    if all(type(size) is int for size in sizes):
        trace = arrays.recorder.trace
        return trace.capture.view(np.full)(sizes, fill_value, dtype)
    number = number_of(fill_value)
    if number is None:
        arrays.recorder.refuse("it fills an array whose size varies with another array")
    value = _scalar(arrays.numbers.to_dtype(number, np.dtype(dtype or number.dtype), False))
    return VaryingArray(arrays, Items(sizes, lambda _: value, value.dtype))


def _filled(value: int, arrays: Arrays, shape: object, dtype: Any = None) -> object:
    return _full(arrays, shape, value, dtype or float)


def _filled_like(value: int, arrays: Arrays, a: Array, dtype: Any = None) -> object:
    return _full(arrays, a.shape, value, dtype or a.dtype)


for _name, _value in {"zeros": 0, "empty": 0, "ones": 1}.items():
    RULES[getattr(np, _name)] = functools.partial(_filled, _value)
    RULES[getattr(np, f"{_name}_like")] = functools.partial(_filled_like, _value)


@_rule(np.arange)
def _arange(arrays: Arrays, start: Any, stop: Any = None) -> object:
    start, stop = (0, start) if stop is None else (start, stop)
    first = index_number(start)
    if first is None or index_number(stop) is None:
        arrays.recorder.refuse("it needs `arange` of floats that vary")
    span = number_of(stop - start)
    assert span is not None
    count = arrays.numbers.extreme(True, [arrays.numbers.to_int(span), Number(0, (INT,))])
    size, offset = (
        _size(arrays, stand_in(arrays.recorder.trace, count)),
        arrays.indexer.entry(first),
    )
    return array_for(arrays, Items((size,), lambda at: _scalar(offset + at[0]), INDEX))
