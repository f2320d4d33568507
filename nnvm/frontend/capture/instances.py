"""Stand-ins for captured instances of the user's classes."""

import threading
from typing import Any

from nnvm.frontend.capture import layout
from nnvm.frontend.capture.capture import Capture
from nnvm.frontend.capture.classes import needs_shadow, shadow_of
from nnvm.frontend.capture.holders import Attributes, Fields
from nnvm.frontend.capture.tape import MISSING


def is_all_fields(real: object) -> bool:
    """Whether it is of a user's class, with no state but its fields and a tuple's items."""
    return needs_shadow(type(real)) and layout.builtin_base(type(real)) in (object, tuple)


def view_instance(capture: Capture, real: Any) -> Any:
    cls = capture.guard(type, real)  # Reloading in a notebook assigns __class__.
    capture.view(cls)
    stand_in = capture.guarded_blank(real, shadow_of(capture, cls))
    if stand_in is None:
        return capture.substitutes.foreign(capture.tape.hold(real))
    capture.remember(real, stand_in)
    capture.instances[id(stand_in)] = Fields(capture, real, stand_in)
    return stand_in


def view_thread_local(capture: Capture, real: threading.local) -> object:
    holder = Attributes(capture, real, {})

    class Local:
        __class__: Any = threading.local

        def __getattr__(self, name: str) -> object:
            if (value := holder.get(name)) is MISSING:
                raise AttributeError(f"'_thread._local' object has no attribute '{name}'")
            return value

        def __setattr__(self, name: str, value: object) -> None:
            holder.assign(name, value)

        def __delattr__(self, name: str) -> None:
            getattr(self, name)
            holder.assign(name, MISSING)

    return Local()
