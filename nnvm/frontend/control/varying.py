"""The stand-in for an array whose length varies from round to round, such as `a[i, :j]`.

Operations on it are not recorded as they come. Each gives a formula for one item, which the loop of
a sum or of an assignment then inlines.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from nnvm._core.graph.node import Entry, Op
from nnvm._core.graph.source import user_source
from nnvm.errors import DTypeError, InvalidValueError, ShapeError
from nnvm.frontend.control.arrays import Arrays
from nnvm.frontend.control.kinds import INT, Kind, Number, number_of, stand_in
from nnvm.frontend.control.numbers import takes_numbers
from nnvm.frontend.control.windows import Size, Window, index_number, size_entry
from nnvm.frontend.paths import Placed
from nnvm.frontend.traced import Traced
from nnvm.frontend.tracer import Tracer, fitted
from nnvm.ir.dtypes import DType
from nnvm.ir.regions.statements import Store
from nnvm.numpy_api.array_interface import ArrayInterface
from nnvm.ops import ufuncs
from nnvm.ops.region import ZERO, whole


class Items(NamedTuple):
    """An array, or a number, as the formula for the item at some indices.

    It reads the `aligned` windows only at those indices, and the `scattered` ones anywhere.
    """

    sizes: tuple[Size, ...]
    at: Callable[[Sequence[Entry]], Number]
    dtype: DType
    aligned: tuple[Window, ...] = ()
    scattered: tuple[Window, ...] = ()

    def broadcast_at(self, indices: Sequence[Entry]) -> Number:
        own = indices[len(indices) - len(self.sizes) :]
        return self.at([ZERO if n == 1 else x for n, x in zip(self.sizes, own, strict=True)])


def items_in(arrays: Arrays, window: Window) -> Items:
    def load(indices: Sequence[Entry]) -> Number:
        return arrays.load_item(window.item(indices))

    return Items(window.sizes, load, window.view.buffer.dtype, (window,))


def items_of(arrays: Arrays, value: object) -> Items:
    if type(value) is VaryingArray:
        return value._items
    if (number := number_of(value)) is not None:
        return Items((), lambda _: number, number.dtype)
    return items_in(arrays, window_of(arrays, value))


def window_of(arrays: Arrays, value: object) -> Window:
    if type(value) is VaryingArray:
        return value._materialize()
    return arrays.window_of(arrays.recorder.trace.as_array(value))


def common_sizes(arrays: Arrays, *shapes: tuple[Size, ...]) -> tuple[Size, ...]:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(
        functools.reduce(functools.partial(same_size, arrays), [n for n in column if n != 1] or [1])
        for column in columns
    )


def same_size(arrays: Arrays, a: Size, b: Size) -> Size:
    gap, facts = arrays.indexer.affine(a) - arrays.indexer.affine(b), arrays.recorder.facts
    if isinstance(a, int) and isinstance(b, int) and a != b:
        raise ShapeError(f"operands with the lengths {a} and {b} do not fit")
    if not (facts.proves(gap) and facts.proves(gap * -1)):
        message = "the lengths of the operands differ; in a loop, one that varies is not broadcast"
        holds = ufuncs.equal(size_entry(a), size_entry(b))
        arrays.recorder.check(holds, lambda _: ShapeError(message))
    return min(a, b, key=lambda size: (not isinstance(size, int), arrays.indexer.limit(size)))


def combined(
    arrays: Arrays, compute: Callable[[list[Number]], Number], operands: Sequence[Items]
) -> Items:
    def at(indices: Sequence[Entry]) -> Number:
        def make() -> Number:
            return compute([x.broadcast_at(indices) for x in operands])

        return arrays.recorder.once((at, *indices), make)

    sizes = common_sizes(arrays, *(x.sizes for x in operands))
    arrays.recorder.open()  # What this records is dropped.
    try:
        sample = compute([_sample(x) for x in operands])
    finally:
        arrays.recorder.close()
    if len(sample.kinds) > 1:
        arrays.recorder.refuse("a number changes the dtype of an array from round to round", True)
    aligned = tuple(window for x in operands for window in x.aligned)
    return Items(sizes, at, sample.dtype, aligned, tuple(w for x in operands for w in x.scattered))


def _sample(items: Items) -> Number:
    if not items.sizes:
        return items.at(())
    return Number(items.dtype.type(1), (Kind(items.dtype, False),))


def fill(arrays: Arrays, target: Window, items: Items) -> None:
    """For a formula that the target has no bearing on."""

    def store(indices: list[Entry]) -> None:
        number = items.broadcast_at(indices)
        value = arrays.numbers.to_dtype(number, target.view.buffer.dtype, not items.sizes)
        arrays.recorder.emit(Store(target.item(indices), value, user_source()))

    arrays.for_each(target.sizes, store)


def computed(arrays: Arrays, items: Items) -> Window:
    window = arrays.allocate(items.dtype, items.sizes)
    fill(arrays, window, items)
    return window


def assign(arrays: Arrays, target: Window, value: object) -> None:
    """`target[...] = value`, which reads all of the value before it writes."""
    items, indexer = items_of(arrays, value), arrays.indexer
    if type(value) is VaryingArray and value._window and indexer.are_same(target, value._window):
        return
    extra = len(items.sizes) - len(target.sizes)
    if extra > 0:
        raise ShapeError("the value has more axes than the array that it is assigned to")
    for own, size in zip(
        items.sizes, target.sizes[-extra:] if extra else target.sizes, strict=False
    ):
        if own != 1:
            same_size(arrays, own, size)
    hazards = [x for x in items.aligned if not indexer.are_same(x, target)] + [*items.scattered]
    if any(arrays.may_overlap(x, target) for x in hazards):
        is_formula = type(value) is VaryingArray and value._window is None
        items = items_in(
            arrays, window_of(arrays, value) if is_formula else computed(arrays, items)
        )
    arrays.prepare_write(target)
    fill(arrays, target, items)


def array_for(arrays: Arrays, items: Items) -> object:
    """A new array, or a scalar."""
    if not items.sizes:
        return stand_in(arrays.recorder.trace, items.at(()))
    if all(type(size) is int for size in items.sizes):
        return arrays.tracer_for(computed(arrays, items).view.buffer)
    return VaryingArray(arrays, items)


def view_for(arrays: Arrays, window: Window, base: Tracer | None) -> object:
    """`base` has the memory that it lies in, if that is a tracer's."""
    if not window.is_static:
        return VaryingArray(arrays, items_in(arrays, window), window, base)
    if base is None:
        base = arrays.tracer_for(window.view.buffer)
    if window.view == whole(window.view.buffer) and not base._steps():
        return base._view(None)
    return base._view(Placed(window.view.shape, window.view))


def gathered(
    arrays: Arrays, window: Window, key: Sequence[object]
) -> tuple[Items, Callable[..., Window]]:
    """For integers and arrays of them, and then whole axes. Also gives the window of each item."""
    indices = [items_of(arrays, item) for item in key]
    if any(x.dtype.kind not in "iu" for x in indices) or len(key) > len(window.sizes):
        arrays.recorder.refuse("it selects by a mask from an array whose length varies")
    leading = common_sizes(arrays, *(x.sizes for x in indices))
    trace = arrays.recorder.trace

    def place(position: Sequence[Entry]) -> Window:
        chosen = [stand_in(trace, x.broadcast_at(position[: len(leading)])) for x in indices]
        row = arrays.indexer.select(window, chosen)
        return Window(row.item(position[len(leading) :]), (), False)

    read = (window, *(each for x in indices for each in x.aligned + x.scattered))
    sizes, dtype = leading + window.sizes[len(key) :], window.view.buffer.dtype
    return Items(sizes, lambda at: arrays.load_item(place(at).view), dtype, (), read), place


def scatter(arrays: Arrays, window: Window, key: Sequence[object], value: object) -> None:
    """`window[key] = value`, in the time that its items take."""
    selected, _ = gathered(arrays, window, key)
    items = items_of(arrays, value)
    if common_sizes(arrays, selected.sizes, items.sizes)[: -len(selected.sizes)]:
        raise ShapeError("the value has more axes than the array that it is assigned to")
    if any(arrays.may_overlap(x, window) for x in items.aligned + items.scattered):
        items = items_in(arrays, computed(arrays, items))
    if any(arrays.may_overlap(x, window) for x in selected.scattered[1:]):
        key = [x if index_number(x) else x.copy() for x in key]  # type: ignore[attr-defined]
    arrays.prepare_write(window)
    place = gathered(arrays, window, key)[1]

    def store(indices: list[Entry]) -> None:
        stored = arrays.numbers.to_dtype(items.broadcast_at(indices), selected.dtype, False)
        arrays.recorder.emit(Store(place(indices).view, stored, user_source()))

    arrays.for_each(selected.sizes, store)


def is_basic(key: Sequence[object]) -> bool:
    return all(x is None or x is ... or type(x) is slice or index_number(x) for x in key)


def split_index(
    arrays: Arrays, window: Window, key: Sequence[object]
) -> tuple[Window, list[object]]:
    """Applies the slices that follow the integers and arrays, which are left to apply."""
    count = next(
        (n for n, x in enumerate(key) if x is None or x is ... or type(x) is slice), len(key)
    )
    if not is_basic(key[count:]) or any(map(index_number, key[count:])):
        arrays.recorder.refuse("it has an array among its indices after a slice")
    return arrays.indexer.select(window, [*[slice(None)] * count, *key[count:]]), list(key[:count])


def get_items(arrays: Arrays, window: Window, key: Sequence[object], base: Tracer | None) -> object:
    if not is_basic(key):
        return array_for(arrays, gathered(arrays, *split_index(arrays, window, key))[0])
    part = arrays.indexer.select(window, key)
    if part.sizes or any(item is ... for item in key):
        return view_for(arrays, part, base)
    return stand_in(arrays.recorder.trace, arrays.load_item(part.view, part.is_safe))


def set_items(arrays: Arrays, window: Window, key: Sequence[object], value: object) -> None:
    if not is_basic(key):
        return scatter(arrays, *split_index(arrays, window, key), value)
    part, number = arrays.indexer.select(window, key), number_of(value)
    if not part.is_static or type(value) is VaryingArray:
        return assign(arrays, part, value)
    if number is not None and not part.sizes:
        return arrays.store(part, arrays.numbers.to_dtype(number, part.view.buffer.dtype, True))
    is_in_memory = type(value) is Tracer and value._memory in arrays.recorder.buffers
    if is_in_memory and arrays.indexer.are_same(part, window_of(arrays, value)):
        return None  # `a[i] += b` has changed the view already.
    if 0 not in part.view.shape:
        arrays.store(
            part, fitted(arrays.recorder.trace, value, part.view.buffer.dtype, part.view.shape)
        )
    return None


def _in_place(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def method(self: "VaryingArray", other: object) -> object:
        self._materialize()
        result = function(self, other)
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise DTypeError(f"a {result.dtype} result cannot be written to a {self.dtype} array")
        self[...] = result
        return self

    return method


class VaryingArray(Traced, ArrayInterface):
    """It has a `_window` if it is a view, or once it has been computed."""

    __slots__ = ("_arrays", "_base", "_items", "_window")

    def __init__(
        self, arrays: Arrays, items: Items, window: Window | None = None, base: Tracer | None = None
    ) -> None:
        self._trace, self._arrays = arrays.recorder.trace, arrays
        self._items, self._window, self._base = items, window, base
        if window is None:
            arrays.formulas[id(self)] = self

    def _reads(self, written: Window) -> bool:
        items = self._items
        return any(self._arrays.may_overlap(x, written) for x in items.aligned + items.scattered)

    def _materialize(self) -> Window:
        if self._window is None:
            del self._arrays.formulas[id(self)]
            self._window = computed(self._arrays, self._items)
            self._items = items_in(self._arrays, self._window)
        return self._window

    def _unsupported(self, what: str) -> NoReturn:
        self._arrays.recorder.refuse(f"it needs {what} of an array whose length varies")

    def to_entry(self) -> Entry:
        self._unsupported("the static shape")

    def _concrete(self) -> NoReturn:
        self._unsupported("the value")

    def _without_graph(self, problem: str, function: Any, args: Any, kwargs: Any) -> NoReturn:
        self._unsupported(f"`{getattr(function, '__name__', function)}`")

    def _build(self, function: Any, args: Any, kwargs: Any) -> NoReturn:
        self._without_graph("", function, args, kwargs)

    def __len__(self) -> NoReturn:
        self._unsupported("the length")

    def __iter__(self) -> Iterator[object]:
        self._unsupported("the items")

    def __bool__(self) -> NoReturn:
        self._unsupported("the truth")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    @property
    def dtype(self) -> DType:
        return self._items.dtype

    @property
    def ndim(self) -> int:
        return len(self._items.sizes)

    @property
    def shape(self) -> tuple[object, ...]:
        return tuple(stand_in(self._trace, Number(size, (INT,))) for size in self._items.sizes)

    @property
    def size(self) -> Any:
        return functools.reduce(operator.mul, self.shape)

    def _apply_lazily(self, op: Op, operands: tuple[Any, ...]) -> object:
        arrays = self._arrays
        if op.reference is np.matmul:
            return self._trace.control.call_function(np.matmul, operands, {})
        if not takes_numbers(op):
            self._unsupported(f"`{op.name}`")
        compute = functools.partial(arrays.numbers.apply, op, is_operator=False)
        return array_for(arrays, combined(arrays, compute, [items_of(arrays, x) for x in operands]))

    def __getitem__(self, key: object) -> object:
        parts = key if type(key) is tuple else (key,)
        return get_items(self._arrays, self._materialize(), parts, self._base)

    def __setitem__(self, key: object, value: object) -> None:
        if self._base is not None:
            self._base._check_write()
        if self._trace.transform_depth > self._arrays.recorder.depth:
            raise InvalidValueError("a transformed function writes to an array from outside it")
        set_items(self._arrays, self._materialize(), key if type(key) is tuple else (key,), value)

    def copy(self, order: str = "C") -> object:
        return VaryingArray(self._arrays, self._items)

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> object:
        if args or kwargs:
            self._unsupported("`astype` with these arguments")
        kinds = (Kind(np.dtype(dtype), False),)
        items = combined(
            self._arrays, lambda x: Number(x[0].to(kinds[0].dtype), kinds), [self._items]
        )
        return VaryingArray(self._arrays, items)

    def fill(self, value: object) -> None:
        self[...] = value

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv), _in_place(operator.mod)
    __iand__, __ior__ = _in_place(operator.and_), _in_place(operator.or_)
    __ilshift__, __irshift__ = _in_place(operator.lshift), _in_place(operator.rshift)
    __ixor__, __ipow__ = _in_place(operator.xor), _in_place(operator.pow)
    __imatmul__ = _in_place(operator.matmul)
