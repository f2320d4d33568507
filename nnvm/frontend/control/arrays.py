"""Reads and writes of arrays in a region, as loads and stores."""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Protocol

from nnvm._core.graph.node import Entry
from nnvm._core.graph.source import user_source
from nnvm._core.graph.values import TensorType
from nnvm._core.schedule.schedule import Placement
from nnvm.frontend.control.facts import HIGHEST
from nnvm.frontend.control.kinds import Kind, Number
from nnvm.frontend.control.numbers import Numbers
from nnvm.frontend.control.recorder import Recorder
from nnvm.frontend.control.windows import Indexer, Size, Window, size_entry
from nnvm.frontend.memory import Memory
from nnvm.frontend.paths import Indexed, Path, Placed, Reshaped, Strided
from nnvm.frontend.scalar import ScalarTracer
from nnvm.frontend.tracer import Tracer
from nnvm.ir.dtypes import DType
from nnvm.ir.dynamic_attributes import Slice
from nnvm.ir.regions.affine import Affine
from nnvm.ir.regions.statements import Alias, Allocate, Buffer, For, Join, Load, Shape, Store, View
from nnvm.ops.fancy_indexing import ARRAY
from nnvm.ops.region import ZERO, new_index, new_value, through, whole

# Of a temporary array whose sizes vary. Only the part that is used takes memory.
_MOST_BYTES = 2**32


class Formula(Protocol):
    """An array whose items are computed from memory when they are asked for."""

    def _reads(self, written: Window) -> bool: ...

    def _materialize(self) -> Window: ...


class Arrays:
    """`formulas` have to be computed before what they read changes, or a block begins.

    The region of a transformed function is a value in the `enclosing` one, if there is one.
    """

    def __init__(self, recorder: Recorder, numbers: Numbers, enclosing: "Arrays | None") -> None:
        self.recorder, self.numbers, self.enclosing = recorder, numbers, enclosing
        self.indexer = Indexer(recorder, numbers)
        self.formulas: weakref.WeakValueDictionary[int, Formula] = weakref.WeakValueDictionary()
        self.copies_from_outside: dict[Buffer, Memory] = {}
        self._aliases: set[Buffer] = set()
        self.pointers: set[Buffer] = set()  # which may be the memory of any other buffer

    # From tracers to views, and back.

    def is_in_memory(self, memory: Memory) -> bool:
        return memory in self.recorder.buffers or memory.serial <= self.recorder.scopes[-1].serial

    def is_held_outside(self, memory: Memory) -> bool:
        is_copy = memory in self.copies_from_outside.values()
        return self.enclosing is not None and not is_copy and self.enclosing.is_in_memory(memory)

    def _read_outside(self, memory: Memory, path: Path) -> Entry:
        """From the enclosing region, ahead of this one."""
        outer = self.enclosing
        assert outer is not None
        outer.recorder.inner = None
        try:
            view = outer.view_at(memory, path)
            return outer.load(view, Window.of(view).is_safe)
        finally:
            outer.recorder.inner = self.recorder

    def _copy_from_outside(self, memory: Memory, path: Path) -> Memory:
        trace, contents = self.recorder.trace, self._read_outside(memory, path)
        copy = Memory(trace.to_primitives, contents.type, contents, self.recorder.scopes[0].serial)
        self.copies_from_outside[self.recorder.buffer_of(copy)] = copy
        return copy

    def window_of(self, tracer: Tracer) -> Window:
        tracer._check_read()
        return Window.of(self.view_at(tracer._own_memory(), tracer._steps()))

    def view_at(self, memory: Memory, path: Path) -> View:
        if self.is_held_outside(memory):
            return self._view_of_outer(memory, path)
        view = whole(self.recorder.buffer_of(memory))
        for depth, step in enumerate(path, 1):
            if isinstance(step, Strided):
                view = through(view, step.window, step.shape)
            elif isinstance(step, Placed):
                view = step.view
            elif isinstance(step, Reshaped):
                view = whole(self._reshaped(memory, path[:depth], view))
            else:
                view = self._indexed(view, step)
        return view

    def _view_of_outer(self, memory: Memory, path: Path) -> View:
        """This region gets a copy of what the enclosing one has placed, and may only read it."""
        recorder = self.recorder
        placed = {n: step.view for n, step in enumerate(path) if isinstance(step, Placed)}
        last = max(placed, default=-1)
        if placed and (copy := self.copies_from_outside.get(placed[last].buffer)):
            return self.view_at(copy, path[last:])
        if placed and placed[last].buffer in self._aliases:
            recorder.refuse("it indexes a reshaped array from outside a transform")
        outer_path = path[: last + 1]
        copy = recorder.per_region(
            (memory, outer_path), lambda: self._copy_from_outside(memory, outer_path)
        )
        return self.view_at(copy, path[last + 1 :])

    def _reshaped(self, memory: Memory, path: Path, view: View) -> Buffer:
        recorder, shape = self.recorder, path[-1].shape
        is_fixed = Window.of(view).is_safe and not any(isinstance(x, Placed) for x in path)
        key = (view, shape)
        if isinstance(found := recorder.recall(key), Buffer):
            return found
        placement = Placement(0, 0, view.strides()).reshaped(view.shape, shape)
        if placement is None:
            recorder.refuse("it reshapes an array that is not in C order")
        alias = Buffer(view.buffer.dtype, shape, placement.strides)
        home = (recorder.home_of(memory) or recorder.scopes[0]) if is_fixed else recorder.scopes[-1]
        home.statements.append(Alias(alias, view))
        home.known[key] = alias
        self.pointers.add(alias)
        self._aliases.add(alias)
        return alias

    def _indexed(self, view: View, step: Indexed) -> View:
        if any(x.shape for x in step.arrays):
            self.recorder.refuse("it uses a view whose items do not lie evenly apart")
        numbers = (ScalarTracer(self.recorder.trace, x) for x in step.arrays)
        items = (slice(*x) if isinstance(x, Slice) else x for x in step.template)
        key = [next(numbers) if item == ARRAY else item for item in items]
        return self.indexer.select(Window.of(view), key).view

    def tracer_for(self, buffer: Buffer) -> Tracer:
        trace, known = self.recorder.trace, TensorType(buffer.shape, buffer.dtype)
        tracer = Tracer(trace, None, known)
        memory = tracer._memory = Memory(trace.to_primitives, known, None, tracer._serial)
        memory.strides = buffer.strides
        self.recorder.adopt(memory, buffer)
        return tracer

    def allocate(self, dtype: DType, sizes: Sequence[Size]) -> Window:
        shape: Shape = tuple(map(self.indexer.limit, sizes))
        if math.prod(shape) * dtype.itemsize > _MOST_BYTES and shape != tuple(sizes):
            self.recorder.refuse("it makes an array whose size has no known limit")
        buffer = Buffer(dtype, shape)
        self.recorder.emit(Allocate(buffer))
        moves = tuple((-1, 0) if size == 1 else (dim, 1) for dim, size in enumerate(sizes))
        return Window(View(buffer, (ZERO,) * len(shape), moves, shape), tuple(sizes))

    # Loads and stores.

    def load(self, view: View, is_safe: bool = False) -> Entry:
        result = new_value(view.buffer.dtype, view.shape)
        self.recorder.emit(Load(result, view, user_source(), is_safe))
        return result

    def load_item(self, view: View, is_safe: bool = False) -> Number:
        return Number(self.load(view, is_safe), (Kind(view.buffer.dtype, False),))

    def store(self, window: Window, value: Entry) -> None:
        self.prepare_write(window)
        self.recorder.emit(Store(window.view, value, user_source(), window.is_safe))

    def may_overlap(self, a: Window, b: Window) -> bool:
        first, second = a.view.buffer, b.view.buffer
        if first is second:
            return not self.indexer.are_apart(a, b)
        shares_inputs = self.recorder.trace.control.shares_arguments
        return shares_inputs or first in self.pointers or second in self.pointers

    def prepare_write(self, window: Window) -> None:
        for formula in list(self.formulas.values()) if self.formulas else ():
            if formula._reads(window):
                formula._materialize()

    def materialize_all(self) -> None:
        for formula in list(self.formulas.values()) if self.formulas else ():
            formula._materialize()

    def repeat(
        self,
        count: Size,
        step: Callable[..., Sequence[Entry]],
        initial: Sequence[Entry] = (),
        any_order: bool = False,
    ) -> list[Entry]:
        """Records a loop of `carried = step(counter, *carried)`, and returns the last values."""
        recorder, counter = self.recorder, new_index()
        limit = min(self.indexer.limit(count), HIGHEST)
        itself = Affine(0, {counter: 1})
        room = self.indexer.affine(count) - itself - 1
        recorder.facts.define(counter, 0, max(limit - 1, 0), room)
        currents = [new_value(x.dtype) for x in initial]
        scope = recorder.open()
        try:
            following = step(counter, *currents)
        finally:
            recorder.close()
        results = [new_value(x.dtype) for x in initial]
        joins = list(map(Join, results, initial, following, currents))
        stop, source = size_entry(count), user_source()
        recorder.emit(For(counter, ZERO, stop, scope.statements, joins, limit, source, any_order))
        return list(results)

    def for_each(self, sizes: Sequence[Size], visit: Callable[[list[Entry]], None]) -> None:
        """Records loops over all the indices of an array, in C order."""

        def enter(indices: list[Entry]) -> Sequence[Entry]:
            if len(indices) == len(sizes):
                visit(indices)
            elif sizes[len(indices)] == 1:
                enter([*indices, ZERO])
            else:
                self.repeat(sizes[len(indices)], lambda counter: enter([*indices, counter]))
            return ()

        enter([])
