"""Remembers the stand-in for each object that traced code reaches, and guards what it reads."""

from __future__ import annotations

import operator
import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable
from types import MethodType, ModuleType
from typing import Any, TypeVar

import numpy as np

from nnvm._support.lazy_arrays import is_chunked
from nnvm.errors import TraceError
from nnvm.frontend.capture import layout, origin
from nnvm.frontend.capture.approach import REAL_CLASSES, Approach
from nnvm.frontend.capture.holders import Change, ClassAttributes, Fields, Holder
from nnvm.frontend.capture.scalar_classes import ScalarClass, is_scalar_class, is_unseen
from nnvm.frontend.capture.tape import MISSING, Recorder, Substitutes, Tape, is_plain

T = TypeVar("T")
State = dict[Any, Any]

_NUMBERS = (int, float, complex, np.number)


def _is_array(value: object) -> bool:
    return type(value) in (np.ndarray, np.memmap) or is_chunked(value)


def _itself(value: Hashable) -> Hashable:
    return value


class Capture(ABC):
    """The stand-ins of one trace.

    `substitutes` tells what traced code gets in the place of a library's objects. The tracer
    needs `view`, `unwrap`, `knows`, `is_stand_in`, `changes` and `close`; the rest serves the
    stand-ins. `StandInCapture` chooses the kind of stand-in for each object.
    """

    def __init__(self, recorder: Recorder, substitutes: Substitutes, approach: Approach) -> None:
        self.tape, self.approach = Tape(recorder), approach
        self.is_traced, self.is_in_region = recorder.is_traced, recorder.is_in_region
        self.stop = recorder.stop
        self.holders: list[Holder] = []
        self.instances: dict[int, Fields] = {}
        self.has_lock = False
        self._places: dict[int, Hashable] = {}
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
        if self._is_foreign_data(value) and not is_chunked(value):
            return self._load_foreign(self.tape.hold(value))
        if _is_array(value):
            return self._load_array(self.tape.hold(value))
        stand_in = self._make_stand_in(value)
        # A cycle through an immutable object makes its stand-in twice. The first one stays.
        return self._stand_ins[id(value)] if self.knows(value) else self.remember(value, stand_in)

    def view_constant(self, value: object, read: Callable[[], object]) -> Any:
        """A library's functions, constants and submodules stay put, so `np.sin` needs no guard."""
        is_fixed = callable(value) or is_plain(value) or isinstance(value, ModuleType)
        return self.view(value) if is_fixed else read()

    def as_named(self, value: Any) -> Any:
        """What the code that is looking up a global or an attribute of a module gets for it."""
        is_replaced = REAL_CLASSES in self.approach.abandoned and is_scalar_class(value)
        if is_replaced and is_unseen(sys._getframe(2)):
            convert = self.substitutes.callee(value)
            return self.once(("scalar", value), lambda: ScalarClass(value, convert))
        return value

    @abstractmethod
    def follow(self, function: Callable[..., Any]) -> Any:
        """A function of a library's, rebuilt over stand-ins as the user's are."""

    def real_behind(self, value: object) -> Any:
        """The captured object that it stands for, or else itself."""
        return self._reals.get(id(value), value)

    @abstractmethod
    def unwrap(self, value: Any) -> Any:
        """The real object behind a stand-in. An instance made in the trace gets its real class."""

    def changes(self) -> list[Change]:
        """What traced code has written. It raises for a write that cannot be made for it."""
        for owner, read_state, before in self._watched:
            after = read_state()
            for name in (*after, *before):
                old, new = before.get(name, MISSING), after.get(name, MISSING)
                if old is new or (is_plain(old) and is_plain(new) and old == new):
                    continue
                subject = f"`{name}` of {owner}" if isinstance(name, str) else owner
                raise TraceError(f"the function changes {subject}, which it has captured")
        changes = [change for holder in self.holders for change in holder.changes()]
        if changes and self.has_lock:
            raise TraceError("the function changes captured state under a lock")
        return changes

    def close(self) -> None:
        """Lets go of the real objects. Stand-ins form cycles, so they outlive the trace."""
        for table in (self._stand_ins, self._reals, self._made, self.instances, self._watched):
            table.clear()
        self.holders.clear()

    def watch(self, owner: str, read_state: Callable[[], State]) -> State:
        """Have `changes` check that the state is still the one returned here."""
        state = read_state()
        self._watched.append((owner, read_state, state))
        return state

    def knows(self, real: object) -> bool:
        return id(real) in self._stand_ins

    def found_objects(self) -> list[object]:
        """The real objects that traced code has reached."""
        reals = (*self._reals.values(), *(holder.real for holder in self.holders))
        return list({id(real): real for real in reals if self.tape.was_found(real)}.values())

    def is_stand_in(self, value: object) -> bool:
        return self._reals.get(id(value), value) is not value and type(value) is not list

    def is_foreign_stand_in(self, value: object) -> bool:
        return hasattr(type(value), "_stands_for_foreign")

    def place_of(self, real: object) -> Hashable:
        return self._places.get(id(real), id(real))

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

    def branch(self, slot: int, outcome: Callable[[Any], Hashable] = _itself) -> Any:
        """As `tape.expect`, for a value that is likely to change and to come back."""
        if slot >= 0:
            self.once(("branch", slot, outcome), lambda: self._recorder.branch(slot, outcome))
        return self.tape.value(slot)

    def class_attributes(self, cls: type) -> ClassAttributes:
        return self.once(("attributes", cls), lambda: ClassAttributes(self, cls))

    def load_variable(self, slot: int) -> Any:
        """As `load`, for a value that the function itself replaces."""
        return self.once(("variable", slot), lambda: self._load_variable(slot))

    def _load_variable(self, slot: int) -> Any:
        tape, value = self.tape, self.tape.value(slot)
        cls = type(self.branch(slot, type))
        if cls is tuple:
            self.branch(tape.call(len, slot))
            return self.load_items(slot, Capture.load_variable, by_value=False)
        if cls in (bool, str, np.bool):
            return self.branch(slot)
        if issubclass(cls, _NUMBERS) and is_plain(value) and not issubclass(cls, np.timedelta64):
            return self._recorder.number(slot)
        is_object = cls in (list, dict) or (origin.is_user_class(cls) and not callable(value))
        if is_object and not self.knows(value) and not self._is_foreign_data(value):
            tape.find_in(slot)  # All that is used of it is read through this slot.
            return self.view(value)
        return self.load(slot)

    def load(self, slot: int, place: Hashable = None) -> Any:
        """Guard a slot, and return the stand-in for its value."""
        value = self.tape.value(slot)
        if type(value) is list and place is not None:
            self._places.setdefault(id(value), place)
        if place in self.approach.variables:
            return self.load_variable(slot)
        if self._is_foreign_data(value) and not is_chunked(value):
            return self._load_foreign(slot)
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
            self._expect_alias(slot)
        else:
            self.tape.expect(slot)
            self._expect_alias(slot)
        if not is_plain(value):
            self.tape.find_in(slot)
        return self.view(value)

    def _expect_alias(self, slot: int) -> None:
        """An object that was first found in a variable has not been guarded by its identity."""
        value = self.tape.value(slot)
        if self.approach.variables and self.tape.was_found(value):
            first = self.tape.hold(value)
            if first != slot and ("variable", first) in self._made:
                self.tape.expect(self.tape.call(operator.is_, first, slot))

    def _load_foreign(self, slot: int) -> Any:
        self.tape.expect(self.tape.call(type, slot))
        return self.once(("foreign", slot), lambda: self.substitutes.foreign(slot))

    def part(self, real: object, name: str) -> Any:
        """The stand-in for an attribute that never changes."""
        if self.tape.was_found(real):
            return self.read(getattr, real, name)
        value = getattr(real, name)
        return tuple(map(self.view, value)) if type(value) is tuple else self.view(value)

    def load_items(
        self, slot: int, load: Callable[[Capture, int], Any] | None = None, by_value: bool = True
    ) -> tuple[Any, ...]:
        """The stand-ins for the items of a slot that always holds a tuple."""
        tape = self.tape
        if by_value and is_plain(tape.value(slot)):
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
    def _is_foreign_data(self, value: object) -> bool: ...

    @abstractmethod
    def _is_read_on_each_call(self, value: object) -> bool:
        """Whether its stand-in guards all that it tells, so that an equal object would do."""
