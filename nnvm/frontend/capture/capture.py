"""Remembers the stand-in for each object that traced code reaches, and guards what it reads."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from types import CodeType, MappingProxyType, MethodType
from typing import Any, NoReturn, TypeVar

import numpy as np

from nnvm._support.lazy_arrays import is_chunked
from nnvm.errors import TraceError
from nnvm.frontend.capture import effects, layout, origin
from nnvm.frontend.capture.callee import is_loaded_to_be_called
from nnvm.frontend.capture.tape import MISSING, Recorder, Substitutes, Tape, is_plain

T = TypeVar("T")
State = dict[Any, Any]

# These take the fields straight from the storage, for the copy module.
_READ_EVERY_FIELD = ("__reduce_ex__", "__reduce__", "__getstate__", "__replace__")


def _is_array(value: object) -> bool:
    cls = type(value)
    if issubclass(cls, np.ndarray) or is_chunked(value):
        return True
    return origin.package_of(cls.__module__) in ("pandas", "xarray") and hasattr(cls, "__array__")


class Capture(ABC):
    """The stand-ins of one trace.

    `substitutes` tells what traced code gets in the place of a library's objects. The tracer
    needs `view`, `unwrap`, `knows`, `is_stand_in`, `finish` and `close`; the rest serves the
    stand-ins. `StandInCapture` chooses the kind of stand-in for each object.
    """

    def __init__(self, recorder: Recorder, substitutes: Substitutes) -> None:
        self.tape = Tape(recorder)
        self.is_traced = recorder.is_traced
        self.codes: list[CodeType] = []
        self.instances: dict[int, CapturedInstance] = {}
        self._recorder = recorder
        self.substitutes = substitutes
        # Each of these keeps alive the objects whose ids are the keys of the other.
        self._stand_ins: dict[int, Any] = {}
        self._reals: dict[int, Any] = {}
        self._made: dict[object, Any] = {}
        self._watched: list[tuple[str, Callable[[], State], State]] = []

    def view(self, value: Any) -> Any:
        """The stand-in through which traced code reaches an object. The caller guards its id."""
        if id(value) in self._stand_ins:
            return self._stand_ins[id(value)]
        if value is MISSING or is_plain(value) or id(value) in self._reals or self.is_traced(value):
            return value
        if _is_array(value):
            return self._load_array(self.tape.hold(value))
        stand_in = self._make_stand_in(value)
        # A cycle through an immutable object makes its stand-in twice. The first one stays.
        return self._stand_ins[id(value)] if self.knows(value) else self.remember(value, stand_in)

    def substitute_if_called(self, value: Any) -> Any:
        """A class must stay itself in `isinstance(x, float)` and `dtype=np.float32`."""
        if issubclass(type(value), type) and origin.is_library(value.__module__):
            value = self._reals.get(id(value), value)
        substitute = self.substitutes.for_call(value) if type(value) is type else None
        return substitute if substitute and is_loaded_to_be_called() else None

    @abstractmethod
    def unwrap(self, value: Any) -> Any:
        """The real object behind a stand-in. An instance made in the trace gets its real class."""

    def finish(self) -> None:
        """Raise for a write that could not be refused on the spot."""
        for owner, read_state, before in self._watched:
            after = read_state()
            for name in (*after, *before):
                old, new = before.get(name, MISSING), after.get(name, MISSING)
                if old is new or (is_plain(old) and is_plain(new) and old == new):
                    continue
                subject = f"`{name}` of {owner}" if isinstance(name, str) else owner
                if line := next(origin.assignment_lines(self.codes, name), None):
                    subject += f", assigned at {line},"
                self.refuse(subject, effects.WRITE)

    def close(self) -> None:
        """Lets go of the real objects. Stand-ins form cycles, so they outlive the trace."""
        for table in (self._stand_ins, self._reals, self._made, self.instances, self._watched):
            table.clear()

    def refuse(self, subject: str, effect: effects.Effect) -> NoReturn:
        raise TraceError(f"{subject} {effect.problem}. {effect.remedy}")

    def watch(self, owner: str, read_state: Callable[[], State]) -> State:
        """Have `finish` check that the state is still the one returned here."""
        state = read_state()
        self._watched.append((owner, read_state, state))
        return state

    def knows(self, real: object) -> bool:
        return id(real) in self._stand_ins

    def is_stand_in(self, value: object) -> bool:
        return self._reals.get(id(value), value) is not value

    def remember(self, real: object, stand_in: T) -> T:
        self._stand_ins[id(real)] = stand_in
        self._reals[id(stand_in)] = real
        return stand_in

    def once(self, key: object, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made

    def guard(self, function: Callable[..., Any], *arguments: object) -> Any:
        """The function's real result, which later calls must find again."""
        return self.tape.expect(self.tape.read(function, *arguments))

    def read(self, function: Callable[..., Any], *arguments: object) -> Any:
        """The stand-in for the function's result."""
        return self.load(self.tape.read(function, *arguments))

    def class_attribute(self, cls: type, name: str) -> Any:
        namespace = self.once(("namespace", cls), lambda: layout.class_dict(cls))
        return self.read(MappingProxyType.get, namespace, name, MISSING)

    def load(self, slot: int) -> Any:
        """Guard a slot, and return the stand-in for its value."""
        value = self.tape.value(slot)
        if _is_array(value):
            return self._load_array(slot)
        if type(value) is tuple and not is_plain(value):
            # By item, so that a new tuple of similar arrays needs no new trace.
            self.tape.expect(self.tape.call(type, slot))
            return self.once(("tuple", slot), lambda: self.load_items(slot))
        if type(value) is MethodType:  # By its parts, as each access makes a new one.
            self.tape.expect(self.tape.call(type, slot))
            for name in ("__func__", "__self__"):
                self.load(self.tape.call(getattr, slot, self.tape.hold(name)))
        elif self._is_read_on_each_call(value):
            self.tape.expect_address(slot)
        else:
            self.tape.expect(slot)
        if not is_plain(value):
            self.tape.find_in(slot)
        return self.view(value)

    def part(self, real: object, name: str) -> Any:
        """The stand-in for an attribute that never changes."""
        if self.tape.was_found(real):
            return self.read(getattr, real, name)
        value = getattr(real, name)
        return tuple(map(self.view, value)) if type(value) is tuple else self.view(value)

    def load_items(
        self, slot: int, load: Callable[[Capture, int], Any] | None = None
    ) -> tuple[Any, ...]:
        """The stand-ins for the items of a slot that always holds a tuple."""
        tape = self.tape
        if is_plain(tape.value(slot)):
            return tuple(tape.expect(slot))
        length = tape.expect(tape.call(len, slot))
        slots = [tape.call(operator.getitem, slot, tape.hold(index)) for index in range(length)]
        return tuple((load or Capture.load)(self, item) for item in slots)

    def guarded_blank(self, real: object, cls: type) -> object | None:
        """`layout.blank` for a captured object: its items are guarded, and may not be written."""
        if not layout.is_container(real):
            empty: object | None = layout.blank(cls, real, ())
            return empty
        items = self.load_items(self.tape.read(layout.items_of, real))
        copy: object | None = layout.blank(cls, real, items)
        if copy is not None:
            if isinstance(real, defaultdict):
                factory = self.read(getattr, real, "default_factory")
                object.__setattr__(copy, "default_factory", factory)
            self.watch(f"a {cls.__name__}", lambda: dict(enumerate(layout.items_of(copy))))
        return copy

    def _load_array(self, slot: int) -> Any:
        # Two names for one array share a tracer for as long as they remain so.
        first = self.once(("array", id(self.tape.value(slot))), lambda: slot)
        if first != slot:
            self.tape.expect(self.tape.call(operator.is_, first, slot))
        return self.once(("tracer", first), lambda: self._recorder.array(first))

    @abstractmethod
    def _make_stand_in(self, value: object) -> object: ...

    @abstractmethod
    def _is_read_on_each_call(self, value: object) -> bool:
        """Whether its stand-in guards all that it tells, so that an equal object would do."""


class CapturedInstance:
    """Moves the fields of a real instance to its stand-in as traced code asks for them."""

    def __init__(self, capture: Capture, real: object, stand_in: object) -> None:
        self.real = real
        self.fields = capture.watch(f"a {type(real).__name__}", lambda: layout.fields_of(stand_in))
        self._capture = capture
        self._stand_in = stand_in
        self._slots = layout.slots_of(type(real))
        self._seen = {"__class__"}

    def load(self, name: str) -> None:
        if name in self._seen:
            return
        self._seen.add(name)
        if name in _READ_EVERY_FIELD:
            self.load_all()
            return
        tape = self._capture.tape
        if name in self._slots:
            slot = tape.read(getattr, self.real, name, MISSING)
        elif type(self.real).__dictoffset__:
            storage = tape.read(vars, self.real)
            slot = tape.call(dict.get, storage, tape.hold(name), tape.hold(MISSING))
        else:
            return
        value = self._capture.load(slot)
        if value is not MISSING:
            self.fields[name] = value
            layout.set_field(self._stand_in, name, value)

    def load_all(self) -> None:
        tape = self._capture.tape
        for name in tape.expect(tape.call(tuple, tape.read(layout.fields_of, self.real))):
            self.load(name)
