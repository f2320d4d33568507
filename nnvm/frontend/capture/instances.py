"""Stand-ins for captured instances of the user's classes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nnvm.frontend.capture import layout
from nnvm.frontend.capture.classes import needs_shadow, shadow_of
from nnvm.frontend.capture.effects import HIDDEN, refused
from nnvm.frontend.capture.tape import MISSING

if TYPE_CHECKING:
    from nnvm.frontend.capture.capture import Capture

# These take the fields straight from the storage, for the copy module.
_READ_EVERY_FIELD = ("__reduce_ex__", "__reduce__", "__getstate__", "__replace__")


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


def is_all_fields(real: object) -> bool:
    """Whether it is of a user's class, with no state but its fields and a tuple's items."""
    return needs_shadow(type(real)) and layout.builtin_base(type(real)) in (object, tuple)


def view_instance(capture: Capture, real: Any) -> Any:
    cls = capture.guard(type, real)  # Reloading in a notebook assigns __class__.
    capture.view(cls)
    stand_in = layout.guarded_blank(capture, real, shadow_of(capture, cls))
    if stand_in is None:
        return refused(capture, real, HIDDEN)
    capture.remember(real, stand_in)
    capture.instances[id(stand_in)] = CapturedInstance(capture, real, stand_in)
    return stand_in
