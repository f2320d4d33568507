"""Python's lists and tuples in a region: as tables to index, and as lists that grow."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from nnvm._core.calls.trees import fold_tree, leaves_of
from nnvm._core.graph.node import Entry, as_entry
from nnvm._core.graph.source import user_source
from nnvm._core.graph.values import TensorType
from nnvm._core.runtime.growing import GrowingMemory
from nnvm.errors import IndexingError
from nnvm.frontend.context import TraceContext
from nnvm.frontend.control.arrays import Arrays
from nnvm.frontend.control.kinds import (
    INT,
    Kinds,
    Number,
    number_of,
    stand_in,
    storage_for,
    united,
    with_kind,
)
from nnvm.frontend.control.signals import NeedsMemory, NotCompilable
from nnvm.frontend.control.state import State, Stateful
from nnvm.frontend.control.windows import Window, index_number
from nnvm.frontend.exports import Deferred
from nnvm.frontend.memory import ONLY_A_COPY
from nnvm.frontend.number import TracedNumber
from nnvm.frontend.scalar import ScalarTracer
from nnvm.frontend.tracer import Tracer
from nnvm.ir.dtypes import DType
from nnvm.ir.regions.statements import MOST_ROWS, Allocate, Buffer, Reserve, Shape, View
from nnvm.ops import ufuncs
from nnvm.ops.gather import INDEX
from nnvm.ops.region import ZERO, integer, item, new_value, row_of, whole

_MOST_SETTLING = 8  # changes to the layout of the lists of one construct
_SHORTEST_COPIED = 8


def _structure(row: object) -> object:
    """The tuples of a row, around None. Any other container counts as a leaf."""
    return tuple(map(_structure, row)) if type(row) is tuple else None


def _leaves(row: object) -> list[object]:
    return [leaf for part in row for leaf in _leaves(part)] if type(row) is tuple else [row]


def _assembled(structure: object, leaves: Iterator[object]) -> object:
    if type(structure) is tuple:
        return tuple(_assembled(part, leaves) for part in structure)
    return next(leaves)


class Table:
    """A sequence of numbers, or of tuples or lists of them, that a traced integer can index."""

    def __init__(self, arrays: Arrays, items: Sequence[object]) -> None:
        self._arrays, self._items = arrays, items

    @staticmethod
    def suits(items: Sequence[object]) -> bool:
        shapes = {
            repr(fold_tree(list(x) if isinstance(x, list) else x, lambda _: 0)) for x in items[:2]
        }
        return len(shapes) == 1 and all(map(number_of, leaves_of(items[0])))

    def _is_computed(self, key: object) -> bool:
        return type(key) is not TracedNumber and self._arrays.recorder.trace.is_traced(key)

    def __getitem__(self, key: Any) -> object:
        number = index_number(key) if self._is_computed(key) else None
        if number is None or not self._items:
            return self._items[key]
        arrays, indexer = self._arrays, self._arrays.indexer
        rows = [list(x) if isinstance(x, list) else x for x in self._items]
        columns = list(map(leaves_of, rows))
        shape = fold_tree(rows[0], lambda _: None)
        if any(fold_tree(row, lambda _: None) != shape for row in rows):
            arrays.recorder.refuse("it indexes a list whose items differ in form")
        position, is_safe = indexer.position(indexer.entry(number), len(rows), 0)
        picked = (self._pick(column, position, is_safe) for column in zip(*columns, strict=True))
        # A tuple in the place of a list, as a write to this copy would be lost.
        return fold_tree(
            rows[0], lambda _: next(picked), lambda recipe, *parts: _frozen(recipe, parts)
        )

    def _pick(self, column: Sequence[object], position: Entry, is_safe: bool) -> object:
        arrays = self._arrays
        numbers = [arrays.numbers.integers.exact(x) for x in filter(None, map(number_of, column))]
        if len(numbers) < len(column):
            arrays.recorder.refuse("it indexes a list of other things than numbers")
        kinds = united(*{number.kinds for number in numbers})
        dtype = kinds[0].dtype if len(kinds) == 1 else storage_for(numbers)
        value = self._load(numbers, dtype, position, is_safe)
        tags = [Number(x.tag or x.kinds[0].tag, (INT,)) for x in numbers]
        tag = self._load(tags, INDEX, position, is_safe) if len(kinds) > 1 else None
        return stand_in(arrays.recorder.trace, Number(value, kinds, tag))

    def _load(self, numbers: list[Number], dtype: DType, position: Entry, is_safe: bool) -> Entry:
        arrays, trace = self._arrays, self._arrays.recorder.trace
        buffer = Buffer(dtype, (len(numbers),))
        if any(isinstance(x.value, Entry) for x in numbers):
            contents = trace.to_primitives(
                as_entry([ScalarTracer(trace, x.to(dtype)) for x in numbers])
            )
        else:
            contents = as_entry(np.array([x.value for x in numbers], dtype))
        arrays.recorder.emit(Allocate(buffer, contents))
        value = arrays.load(item(buffer, position), is_safe)
        if dtype == INDEX:
            bounds = [arrays.recorder.facts.bounds(x.to(INDEX)) for x in numbers]
            arrays.recorder.facts.define(value, min(map(min, bounds)), max(map(max, bounds)))
        return value

    def __setitem__(self, key: Any, value: object) -> None:
        if self._is_computed(key) and type(self._items) is list:
            raise NeedsMemory(self._items, Layout.of(value))
        self._items[key] = value  # type: ignore[index]

    def __delitem__(self, key: Any) -> None:
        del self._items[key]  # type: ignore[attr-defined]


def _frozen(recipe: Any, parts: tuple[object, ...]) -> object:
    kind, _ = recipe
    if kind is dict or not issubclass(kind, tuple | list):
        raise NotCompilable(f"it indexes a list of {kind.__name__}s")
    return tuple.__new__(kind, parts) if issubclass(kind, tuple) else parts


class Column(NamedTuple):
    """One leaf of the rows of a list: a number of these kinds, or else an array."""

    dtype: DType
    shape: Shape
    kinds: Kinds

    @classmethod
    def of(cls, leaf: object) -> "Column":
        if (number := number_of(leaf)) is not None:
            return cls(number.dtype, (), number.kinds)
        if type(leaf) is not Tracer or not leaf.shape:
            raise NotCompilable(f"it grows a list of {type(leaf).__name__}s")
        return cls(leaf.dtype, leaf.shape, ())

    def widened(self, other: "Column") -> "Column":
        if self.kinds and other.kinds:
            numbers = [Number(new_value(x.dtype), x.kinds) for x in (self, other)]
            return Column(storage_for(numbers), (), united(self.kinds, other.kinds))
        if self != other:
            raise NotCompilable("it grows a list whose items differ in form")
        return self


class Layout(NamedTuple):
    structure: object
    columns: tuple[Column, ...]

    @classmethod
    def of(cls, row: object) -> "Layout":
        return cls(_structure(row), tuple(map(Column.of, _leaves(row))))

    def widened(self, other: "Layout") -> "Layout":
        if self.structure != other.structure:
            raise NotCompilable("it grows a list whose items differ in form")
        return Layout(self.structure, tuple(map(Column.widened, self.columns, other.columns)))


class _Store(NamedTuple):
    """The memory of a column, or of its tags, which the tape makes anew for each call.

    Under a transform, each region that needs it fills one of its `own`.
    """

    dtype: DType
    shape: Shape
    own: Buffer | None = None
    slot: int = -1
    address: Entry | None = None


class GrowingList(Stateful):
    """Stands for a list from the first loop or branch that changes its length."""

    __slots__ = ("__weakref__", "_depth", "_is_frozen", "_layout", "_stores", "_trace", "length")
    _carried = ("length",)
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, trace: TraceContext[Tracer], layout: Layout) -> None:
        self._trace, self._layout, self._is_frozen = trace, layout, False
        self._depth = trace.transform_depth
        self.length: Any = 0
        self._stores = [
            [self._new_store(x.dtype, x.shape), *[self._new_store(INDEX, ()) for _ in x.kinds[1:2]]]
            for x in layout.columns
        ]

    def _new_store(self, dtype: DType, shape: Shape) -> _Store:
        if self._trace.transform_depth:
            return _Store(dtype, shape, Buffer(dtype, (1, *shape)).let_grow())
        tape = self._trace.tape
        slot = tape.call(GrowingMemory, tape.hold(dtype), tape.hold(shape))
        address = self._trace.stager.feed(tape.call(GrowingMemory.address, slot), "list")
        return _Store(dtype, shape, None, slot, address)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list

    def _in_region(self, action: Callable[[Arrays], Any]) -> Any:
        return self._trace.control.in_region(action, self)

    def _buffer(self, arrays: Arrays, store: _Store, count: Entry = ZERO) -> Buffer:
        if self._trace.transform_depth > self._depth:
            arrays.recorder.refuse("a transformed function uses a list that a loop has grown")
        if store.own is not None:
            if count is not ZERO:
                arrays.recorder.emit(Reserve(store.own, None, count, user_source()))
            return store.own
        buffer = Buffer(store.dtype, (MOST_ROWS, *store.shape))
        arrays.recorder.emit(Reserve(buffer, store.address, count, user_source()))
        arrays.pointers.add(buffer)
        return buffer

    def _row(self, arrays: Arrays, store: _Store, position: Entry, count: Entry = ZERO) -> View:
        return row_of(self._buffer(arrays, store, count), position)

    def _length_entry(self) -> Entry:
        number = number_of(self.length)
        assert number is not None
        return number.to(INDEX)

    def _position(self, arrays: Arrays, key: object) -> Entry:
        number = index_number(key)
        if number is None:
            arrays.recorder.refuse("it slices a list that grows")
        return arrays.indexer.position(arrays.indexer.entry(number), self._length_entry(), 0)[0]

    def _read(self, arrays: Arrays, position: Entry) -> object:
        leaves: list[object] = []
        for column, stores in zip(self._layout.columns, self._stores, strict=True):
            value, *tag = (arrays.load(self._row(arrays, store, position)) for store in stores)
            if column.kinds:
                leaves.append(stand_in(self._trace, Number(value, column.kinds, *tag)))  # type: ignore[arg-type]
            else:
                leaves.append(row := Tracer(self._trace, value))
                row._own_memory().write_refusal = ONLY_A_COPY
        return _assembled(self._layout.structure, iter(leaves))

    def _write(self, arrays: Arrays, position: Entry, row: object, count: Entry = ZERO) -> None:
        if self._layout.widened(Layout.of(row)) != self._layout:
            raise NeedsMemory(self, Layout.of(row))
        for leaf, stores in zip(_leaves(row), self._stores, strict=True):
            if (number := number_of(leaf)) is not None:
                number = arrays.numbers.integers.exact(number)
                values = [number.to(stores[0].dtype), number.tag_entry]
            else:
                assert isinstance(leaf, Tracer)
                values = [as_entry(leaf)]
                _forbid_changes(arrays, leaf)
            for store, value in zip(stores, values, strict=False):
                arrays.store(
                    Window(self._row(arrays, store, position, count), store.shape, False), value
                )

    def _check_unfrozen(self) -> None:
        if self._is_frozen:
            raise NotCompilable("it changes a list after that has been made into an array")

    # What a list does.

    def append(self, row: object) -> None:
        def append(arrays: Arrays) -> None:
            position = self._length_entry()
            self.length = self.length + 1
            self._write(arrays, position, row, self._length_entry())

        self._in_region(append)

    def extend(self, rows: Any) -> None:
        for row in list(rows):
            self.append(row)

    def __iadd__(self, rows: Any) -> "GrowingList":  # type: ignore[misc]
        self.extend(rows)
        return self

    def pop(self, index: object = -1) -> object:
        def pop(arrays: Arrays) -> object:
            self._check_unfrozen()
            if type(index) is not int or index != -1:
                arrays.recorder.refuse("it takes from a list elsewhere than at its end")
            holds = ufuncs.greater(self._length_entry(), ZERO)
            arrays.recorder.check(holds, lambda _: IndexingError("pop from empty list"))
            arrays.recorder.facts.assume_truth(holds, True)
            self.length = self.length - 1
            return self._read(arrays, self._length_entry())

        return self._in_region(pop)

    def copy(self) -> list[object]:
        if self._trace.control.is_open:
            self._trace.control.refuse("it needs `copy` of a list that grows")
        return list(self)

    def clear(self) -> None:
        self._check_unfrozen()
        self.length = 0

    def __getitem__(self, key: object) -> object:
        if type(key) is slice and not self._trace.control.is_open:
            return list(self)[key]
        return self._in_region(lambda arrays: self._read(arrays, self._position(arrays, key)))

    def __setitem__(self, key: object, row: object) -> None:
        self._check_unfrozen()
        self._in_region(lambda arrays: self._write(arrays, self._position(arrays, key), row))

    def __len__(self) -> int:
        return int(self.length)

    def __bool__(self) -> bool:
        return bool(self.length)

    def __iter__(self) -> Iterator[object]:
        columns = [[self._stacked(store) for store in stores] for stores in self._stores]
        for number in range(len(self)):
            leaves = [
                self._element(column, [stack[number] for stack in stacks])
                for column, stacks in zip(self._layout.columns, columns, strict=True)
            ]
            yield _assembled(self._layout.structure, iter(leaves))

    def _element(self, column: Column, parts: list[Any]) -> object:
        if not column.kinds:
            return parts[0].copy()
        value, *tag = map(as_entry, parts)
        return stand_in(self._trace, Number(value, column.kinds, *tag))  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        return list(self) == other

    def __add__(self, other: list[object]) -> list[object]:
        return list(self) + other

    def __radd__(self, other: list[object]) -> list[object]:
        return other + list(self)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(list, name):
            raise AttributeError(f"'list' object has no attribute '{name}'")
        self._trace.control.refuse(f"it needs `{name}` of a list that grows")

    # As a whole.

    def _stacked(self, store: _Store, length: Any = None) -> Any:
        """The plan that follows holds for this length only."""
        count = int(self.length if length is None else length)

        def load(arrays: Arrays) -> Tracer:
            view = whole(self._buffer(arrays, store))._replace(shape=(count, *store.shape))
            return Tracer(
                self._trace,
                arrays.load(view._replace(moves=whole(Buffer(store.dtype, view.shape)).moves)),
            )

        return self._in_region(load) if count else self._trace.known_array(np.zeros(0))

    def as_array(self) -> object:
        columns = self._layout.columns
        if self._layout.structure is None and len({kind.dtype for kind in columns[0].kinds}) < 2:
            if type(self.length) is int or self._trace.control.is_open or self._stores[0][0].own:
                return self._stacked(self._stores[0][0])
            self._is_frozen = True
            return _ListArray(self, self._stores[0][0], self.length)
        if any(len({kind.dtype for kind in x.kinds}) > 1 for x in columns) and len(self):
            return self._with_dtypes_that_occur()
        stacks = [self._stacked(stores[0]) for stores in self._stores]
        return (
            _transposed(_assembled(self._layout.structure, iter(stacks)))
            if len(self)
            else stacks[0]
        )

    def _with_dtypes_that_occur(self) -> object:
        stacks = []
        for column, stores in zip(self._layout.columns, self._stores, strict=True):
            stack = self._stacked(stores[0])
            if len(stores) > 1:
                tags = self._stacked(stores[1])
                found = [kind.dtype for kind in column.kinds if np.any(tags == kind.tag)]
                stack = stack.astype(np.result_type(*found))
            stacks.append(stack)
        return _transposed(_assembled(self._layout.structure, iter(stacks)))

    def _as_result(self) -> Deferred:
        memories = [
            self._stacked(store) if store.own else TracedNumber(self._trace, store.slot)
            for stores in self._stores
            for store in stores
        ]
        length = stand_in(self._trace, Number(self._length_entry(), (INT,)))
        return Deferred(_ListBuilder(self._layout), length, *memories)


def _transposed(stacks: Any) -> Any:
    return np.stack(list(map(_transposed, stacks)), axis=1) if type(stacks) is tuple else stacks


def _forbid_changes(arrays: Arrays, array: Tracer) -> None:
    """A list holds the array itself, so a later write would show in it."""
    recorder, memory = arrays.recorder, array._own_memory()
    buffer = recorder.buffers.get(memory)
    is_own = memory.serial > recorder.scopes[-1].serial and buffer not in arrays.pointers
    if buffer is not None and not is_own:
        recorder.copies.append(buffer)
    elif memory.write_refusal is None:
        memory.write_refusal = ONLY_A_COPY


class _ListBuilder(NamedTuple):
    layout: Layout

    def __call__(self, length: int, *memories: GrowingMemory | NDArray[Any]) -> list[object]:
        stacks = (x.to_array(length) if isinstance(x, GrowingMemory) else x for x in memories)
        columns: list[Sequence[object]] = []
        for column in self.layout.columns:
            stack = next(stacks)
            if len(column.kinds) > 1:
                columns.append(list(map(with_kind, stack, next(stacks).tolist())))
            else:
                columns.append(
                    stack.tolist() if column.kinds and column.kinds[0].is_python else list(stack)
                )
        structure = self.layout.structure
        if structure is None:
            return list(columns[0])
        return [_assembled(structure, iter(row)) for row in zip(*columns, strict=True)]


class _ListArray(Tracer):
    """`np.array` of a list. If it is only returned, a new length needs no new plan."""

    __slots__ = ("_length", "_list", "_store")

    def __init__(self, items: GrowingList, store: _Store, length: object) -> None:
        super().__init__(items._trace, None, TensorType((None, *store.shape), store.dtype))
        self._list, self._store, self._length = items, store, length

    def _resolve(self) -> None:
        if self._entry is None and self._memory is None:
            self._entry = self._list._stacked(self._store, self._length).to_entry()
            self._type = self._entry.type

    @property
    def _known_type(self) -> TensorType:
        self._resolve()
        return self._type

    def _held_entries(self) -> Iterator[Entry]:
        return iter(()) if self._entry is None and self._memory is None else super()._held_entries()

    def _as_result(self) -> object:
        if self._entry is not None or self._memory is not None:
            return self
        return Deferred(_whole_list, self._length, TracedNumber(self._trace, self._store.slot))


def _whole_list(length: int, memory: GrowingMemory) -> object:
    return memory.to_array(length) if length else np.zeros(0)


def call_on_lists(function: Any, args: Sequence[Any], kwargs: Mapping[str, object]) -> object:
    """One of NumPy's functions, on the arrays that it would make of the lists."""
    trace = next(x for x in args if type(x) is GrowingList)._trace
    if function in (np.concatenate, np.hstack, np.vstack, np.column_stack, np.dstack, np.block):
        given = [list(x) if type(x) is GrowingList else x for x in args]
    else:
        given = [x.as_array() if type(x) is GrowingList else x for x in args]
        is_plain = (
            len(args) == 1
            and not kwargs
            and (function in (np.array, np.asarray) or (function is np.stack and len(args[0])))
        )
        if is_plain:
            return given[0]
    return trace.capture.view(function)(*given, **kwargs)


class Swaps:
    """Puts stand-ins in the place of the lists that one construct changes, and takes them back."""

    def __init__(self, arrays: Arrays) -> None:
        self.wanted: list[Any] = []  # the list, and rows that it has to take
        self._arrays, self._count = arrays, 0
        self._made: dict[int, tuple[GrowingList, list[object], list[Callable[[object], None]]]] = {}

    def make(self, state: State) -> None:
        items, *layouts = self.wanted
        self.wanted, self._count = [], self._count + 1
        setters = state.setters_of(items)
        state.release()
        if type(items) is GrowingList:
            if id(items) not in self._made or self._count > _MOST_SETTLING:
                raise NotCompilable("it adds items of another type to a list that has grown")
            layouts.append(items._layout)
            items = self._made.pop(id(items))[1]
        layouts += set(map(Layout.of, items))
        if not layouts:
            raise NotCompilable("it changes a list of other things than numbers and arrays")
        layout = layouts[0]
        for other in layouts:
            layout = layout.widened(other)
        growing = GrowingList(self._arrays.recorder.trace, layout)
        for assign in setters:
            assign(growing)
        twin: list[object] = []  # It has just the references that `items` should have.
        is_held_elsewhere = sys.getrefcount(items) > sys.getrefcount(twin)
        self._made[id(growing)] = growing, items, setters
        if is_held_elsewhere:
            raise NotCompilable("it changes a list that another function can reach too")
        self._fill(growing, items)

    def _fill(self, growing: GrowingList, items: list[object]) -> None:
        arrays = self._arrays
        if len(items) < _SHORTEST_COPIED or not Table.suits(items):
            return growing.extend(items)
        table, count = Table(arrays, items), integer(len(items))

        def copy(counter: Entry) -> tuple[()]:
            growing._write(
                arrays, counter, table[stand_in(growing._trace, Number(counter, (INT,)))], count
            )
            return ()

        arrays.repeat(len(items), copy)
        growing.length = len(items)
        return None

    def undo(self) -> None:
        for _, items, setters in self._made.values():
            for assign in setters:
                assign(items)
