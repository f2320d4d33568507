"""Stand-ins for captured instances of the user's classes."""

from typing import Any

from nnvm.frontend.capture import layout
from nnvm.frontend.capture.capture import Capture, CapturedInstance
from nnvm.frontend.capture.classes import needs_shadow, shadow_of
from nnvm.frontend.capture.effects import HIDDEN
from nnvm.frontend.capture.refusals import refused


def is_all_fields(real: object) -> bool:
    """Whether it is of a user's class, with no state but its fields and a tuple's items."""
    return needs_shadow(type(real)) and layout.builtin_base(type(real)) in (object, tuple)


def view_instance(capture: Capture, real: Any) -> Any:
    cls = capture.guard(type, real)  # Reloading in a notebook assigns __class__.
    capture.view(cls)
    stand_in = capture.guarded_blank(real, shadow_of(capture, cls))
    if stand_in is None:
        return refused(capture, real, HIDDEN)
    capture.remember(real, stand_in)
    capture.instances[id(stand_in)] = CapturedInstance(capture, real, stand_in)
    return stand_in
