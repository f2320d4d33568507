"""Turns what traced code holds into real objects, for a result, a store or a step."""

import enum
import inspect
import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from nnvm._core.calls.targets import window_at
from nnvm._core.calls.trees import MAX_NESTING, join, split
from nnvm._core.graph.node import Entry, as_entry
from nnvm._core.graph.values import NUMERIC_KINDS
from nnvm.errors import TraceError
from nnvm.frontend.capture import layout
from nnvm.frontend.capture.classes import ShadowType
from nnvm.frontend.capture.origin import is_library, is_user_class, package_of
from nnvm.frontend.capture.tape import MISSING, is_plain
from nnvm.frontend.context import TraceContext
from nnvm.frontend.memory import Memory
from nnvm.frontend.number import TracedNumber
from nnvm.frontend.paths import Order, Strided, order_of
from nnvm.frontend.scalar import ScalarTracer, TracedTruth
from nnvm.frontend.traced import Traced
from nnvm.frontend.tracer import Tracer
from nnvm.ops.views import strong, transpose

# Once the outputs are in their slots, it records the making of the object and gives its slot.
Recipe = Callable[[], int]

_UNCHANGING = (range, slice, type, np.dtype, enum.Enum, BaseException)
_TO_PYTHON = operator.methodcaller("item")


class Deferred:
    """An object that `build(*parts)` makes on each call, from the real objects of the parts."""

    def __init__(self, build: Any, *parts: Any) -> None:
        self.build, self.parts = build, parts

    def __getattr__(self, name: str) -> Any:
        raise TraceError("a sparse Jacobian can only be returned; use it outside the function")


class InSlot:
    """An object that the tape has already."""

    def __init__(self, slot: int) -> None:
        self.slot = slot


class Exports:
    """`outputs` are the entries to compute. After `bind`, the recipes put the rest on the tape.

    An array whose order in memory is known is computed as the transpose that is in C order.
    `in_c_order` has the positions of those outputs. `sources` has the tracer behind each slot of
    an array, `passed` the entries of those that need no computing, and `objects` the objects and
    functions of the user's that it has met. `twins` has the libraries' objects of which traced code
    holds one copy and the recipes give another.
    """

    def __init__(self, trace: TraceContext[Tracer]) -> None:
        self.outputs: list[Entry] = []
        self.in_c_order: list[int] = []
        self.sources: dict[int, Tracer] = {}
        self.objects: list[object] = []
        self.twins: list[object] = []
        self.passed: list[Entry] = []
        self.output_slots: list[int] = []  # of those that are not scalars
        self._trace, self._tape = trace, trace.tape
        self._orders: dict[int, Order] = {}
        self._slots: list[int] = []
        self._recipes: dict[int, tuple[object, Recipe]] = {}
        self._depth = 0
        trace.on_exit.append(self.close)

    def close(self) -> None:
        """Its recipes refer back to it, and that cycle would keep what it has handed out alive."""
        vars(self).clear()

    def add(self, value: object) -> Recipe:
        """An object that is met twice is made once."""
        if value is MISSING or is_plain(value):
            return partial(self._tape.hold, value)
        if id(value) not in self._recipes:
            self._depth += 1
            if self._depth > MAX_NESTING:
                raise TraceError("the function hands out an object that contains itself")
            self._recipes[id(value)] = value, _once(self._add(value))
            self._depth -= 1
        return self._recipes[id(value)][1]

    def add_entry(self, entry: Entry) -> Recipe:
        position = len(self.outputs)
        self.outputs.append(entry)
        return lambda: self._slots[position]

    def bind(self, first_output: int) -> None:
        """Turns the outputs back that were transposed."""
        self._slots = slots = list(range(first_output, first_output + len(self.outputs)))
        self.output_slots = [slot for slot, x in zip(slots, self.outputs, strict=True) if x.shape]
        for position, order in self._orders.items():
            axes = self._tape.hold(tuple(map(order.index, range(len(order)))))
            slots[position] = self._tape.call(np.ndarray.transpose, slots[position], axes)
            self.output_slots.append(slots[position])

    def _made_by(self, build: Callable[..., object], parts: Sequence[object]) -> Recipe:
        recipes = list(map(self.add, parts))
        return lambda: self._tape.call(build, *[recipe() for recipe in recipes])

    def _add(self, value: Any) -> Recipe:
        trace, kind = self._trace, type(value)
        if hasattr(kind, "_as_result") and (other := value._as_result()) is not value:
            return self.add(other)
        if kind is InSlot:
            return lambda: value.slot
        if kind is Deferred:
            return self._made_by(value.build, value.parts)
        if is_array(value):
            return self._add_array(value)
        if kind is TracedNumber and value._trace is trace:
            return lambda: value._slot
        if (real := trace.capture.real_behind(value)) is not value:
            return self._add_captured(value, real)
        if (argument := trace.arguments.real_slot(value)) is not None:
            return self._add_argument(value, argument)
        return self._add_new(value)

    def _add_captured(self, stand_in: Any, real: object) -> Recipe:
        if not is_library(getattr(real, "__module__", None)) or type(real) in (MethodType, partial):
            self.objects.append(real)
        elif not isinstance(real, type | ModuleType) and not inspect.isroutine(real):
            self.twins.append(real)
        return partial(self._trace.capture.tape.hold, real)

    def _add_argument(self, container: object, slot: Recipe) -> Recipe:
        return self._add_new(container)

    def _add_new(self, value: Any) -> Recipe:
        """For an object that traced code has made."""
        capture, kind = self._trace.capture, type(value)
        if (parts := split(value)) is not None:
            (cls, names), children = parts
            if names and not is_plain(names):
                return self._made_by(_dict_of, layout.items_of(value))
            return self._made_by(partial(join, (capture.real_behind(cls), names)), children)
        if kind is slice:
            return self._made_by(slice, (value.start, value.stop, value.step))
        if capture.knows(value) or _is_constant(value):
            return partial(capture.tape.hold, value)
        if kind is np.ndarray and all(map(is_plain, value.flat if value.dtype.hasobject else ())):
            return partial(self._tape.call, np.ndarray.copy, self._tape.hold(value.copy("K")))
        cls = capture.real_behind(kind)
        is_ours = package_of(cls.__module__) == "nnvm"
        if is_ours or (is_user_class(cls) and cls is kind) or layout.blank(cls, value, ()) is None:
            name = "function" if kind is FunctionType else value.__class__.__name__
            raise TraceError(f"the function hands out a {name} that it has made")
        (self.objects if isinstance(kind, ShadowType) else self.twins).append(value)
        fields = layout.fields_of(value)
        build = partial(
            _rebuilt, layout.blank(cls, value, ()), getattr(value, "default_factory", 0)
        )
        return self._made_by(build, (list(layout.items_of(value)), fields))

    # Arrays.

    def _add_array(self, array: Any) -> Recipe:
        if (recipe := self._as_callers(array)) is None:
            recipe = self._as_output(array)
        elif self._trace.is_differentiating or not self._trace.runs_here:
            self.passed.append(array.to_entry())

        def record() -> int:
            slot = recipe()
            if type(array) is not np.ndarray and not isinstance(array, ScalarTracer):
                self.sources[slot] = array
            return slot

        return record

    def _is_up_to_date(self, memory: Memory) -> bool:
        """Whether the real array behind it is what the object should be made of."""
        return not memory.version and self._trace.block_serial < 0

    def _as_callers(self, array: Any) -> Recipe | None:
        memory = array._memory if type(array) is Tracer else None
        if memory is None or memory.slot is None or not self._is_up_to_date(memory):
            return None
        slot, path = memory.slot, array._steps()
        if not path:
            is_itself = memory.whole() is array
            return (lambda: slot) if is_itself else partial(self._tape.call, np.ndarray.view, slot)
        if len(path) == 1 and isinstance(path[0], Strided) and array._writable and array.size:
            window, shape = map(self._tape.hold, (path[0].window, path[0].shape))
            return partial(self._tape.call, window_at, slot, window, shape)
        return None

    def _add_output(self, array: Any, entry: Entry) -> Recipe:
        trace = self._trace
        if len(entry.shape) > 1 and trace.runs_here and (order := self._order_of(array)):
            self.in_c_order.append(len(self.outputs))
            if order != tuple(sorted(order)):
                self._orders[len(self.outputs)] = order
                entry = trace.to_primitives(transpose(entry, axes=order))
        return self.add_entry(entry)

    def _as_output(self, array: Any) -> Recipe:
        tape, entry = self._tape, self._trace.to_primitives(strong(as_entry(array)))
        output = self._add_output(array, entry)
        if not issubclass(type(array), ScalarTracer | np.generic):
            return output if entry.shape else lambda: tape.call(np.array, output())
        if type(array) is TracedTruth or as_entry(array).type.weak:
            return lambda: tape.call(_TO_PYTHON, output())
        return output

    def _order_of(self, array: Any) -> Order | None:
        if type(array) is np.ndarray:
            return order_of(array.shape, array.strides)
        order: Order | None = array._order(self._trace.keeps_default_order)
        return order


def is_array(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.dtype.kind in NUMERIC_KINDS
    return issubclass(type(value), Tracer)


def _is_constant(value: object) -> bool:
    """An object of a library's that hashes by its value does not change, by convention."""
    kind = type(value)
    if issubclass(kind, Traced) or (
        isinstance(kind, ShadowType) and not issubclass(kind, enum.Enum)
    ):
        return False
    if issubclass(kind, _UNCHANGING):
        return True
    if kind in (FunctionType, MethodType, partial) or layout.is_container(value):
        return False
    is_theirs = is_library(kind.__module__) and package_of(kind.__module__) != "nnvm"
    is_compiled = (callable(value) and not kind.__dictoffset__) or kind is np.ufunc
    return is_theirs and (is_compiled or kind.__hash__ not in (None, object.__hash__))


def _once(recipe: Recipe) -> Recipe:
    slots: list[int] = []

    def record() -> int:
        if not slots:
            slots.append(recipe())
        return slots[0]

    return record


def _dict_of(*items: object) -> dict[object, object]:
    return dict(zip(items[::2], items[1::2], strict=True))


def _rebuilt(
    model: object, factory: object, items: list[object], fields: dict[str, object]
) -> object:
    instance = layout.blank(type(model), model, tuple(items))
    if factory:
        instance.default_factory = factory
    for name, value in fields.items():
        layout.set_field(instance, name, value)
    return instance
