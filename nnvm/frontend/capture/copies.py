"""Stand-ins for library objects, such as a sparse matrix, a spline or a frozen distribution.

Their code is known to be pure, but their state is not: it is guarded in full, and the code runs on
a copy. The copy holds real arrays, because library code cannot take tracers.
"""

import array
import copy
import gc
from typing import Any

import numpy as np

from nnvm._core.calls.tape import has_contents
from nnvm.frontend.capture import layout
from nnvm.frontend.capture.capture import Capture
from nnvm.frontend.capture.origin import is_library, is_user_function, package_of
from nnvm.frontend.capture.tape import is_plain


def _contents(buffer: Any) -> tuple[tuple[object, ...], bytes]:
    array = np.asarray(buffer)
    return (array.dtype, array.shape, array.strides), array.tobytes("A")


def copy_buffer(capture: Capture, slot: int) -> Any:
    """A copy of the slot's array or other buffer, whose contents later calls must find again."""
    tape = capture.tape
    real = tape.value(slot)
    contents = map(tape.hold, _contents(real))
    tape.expect(tape.call(has_contents, tape.call(np.asarray, slot), *contents))
    duplicate = copy.copy(real)
    if isinstance(real, np.ndarray) and real.dtype == object:
        items = capture.tape.call(np.ndarray.tolist, capture.tape.call(np.ravel, slot))
        for index, item in zip(np.ndindex(real.shape), _copy_state(capture, items), strict=True):
            duplicate[index] = item
    before = _contents(duplicate)
    name = f"a {type(real).__name__}"
    capture.watch(name, lambda: {0: has_contents(np.asarray(duplicate), *before)})
    return duplicate


def _copy_state(capture: Capture, slot: int, may_change: bool = False) -> Any:
    tape = capture.tape
    value = tape.value(slot)
    cls = type(value)
    if issubclass(cls, np.ndarray):
        return copy_buffer(capture, slot)
    if package_of(cls.__module__) == "numpy" and "random" in cls.__module__:
        return value  # A distribution holds one, and draws from it only in a step.
    if cls not in (tuple, list, dict) or is_plain(value):
        return capture.load(slot)
    tape.expect(tape.call(type, slot))
    items = capture.load_items(tape.call(layout.items_of, slot), _copy_state)
    duplicate = layout.blank(cls, value, items)
    if not may_change:
        capture.watch(f"a {cls.__name__}", lambda: dict(enumerate(layout.items_of(duplicate))))
    return duplicate


def _copy_fields(capture: Capture, real: object, duplicate: object) -> None:
    tape = capture.tape
    fields = tape.read(layout.fields_of, real)
    values = []
    has_caches = package_of(type(real).__module__) != "nnvm"
    for name in tape.expect(tape.call(tuple, fields)):
        slot = tape.call(dict.get, fields, tape.hold(name))
        value = _copy_state(capture, slot, may_change=has_caches and name.startswith("_"))
        layout.set_field(duplicate, name, value)
        values.append((name, value))
    # A library may fill a cache: a private field that was absent or None.
    settled = {name for name, value in values if value is not None}

    def state() -> dict[str, Any]:
        current = layout.fields_of(duplicate)
        return {n: v for n, v in current.items() if n in settled or not n.startswith("_")}

    capture.watch(f"a {type(real).__name__}", state)


def _view_opaque(capture: Capture, real: object) -> Any:
    """An object whose state is in C is trusted only if it is of a kind that does not change."""
    cls = type(real)
    is_routine = callable(real) or hasattr(cls, "__get__")
    is_lock = cls.__module__ == "_thread"
    is_numerical = package_of(cls.__module__) in ("numpy", "scipy")
    hides_user_code = any(map(is_user_function, gc.get_referents(real)))
    capture.has_lock |= is_lock
    if (is_routine or is_lock or is_numerical) and not hides_user_code:
        return real
    return capture.substitutes.foreign(capture.tape.hold(real))


def _hashes_by_value(real: object) -> bool:
    method: object = type(real).__hash__
    try:
        hash(real)  # ctypes and memoryview define the method only to raise.
    except (TypeError, ValueError):
        return False
    return method is not object.__hash__


def view_copy(capture: Capture, real: Any) -> Any:
    cls = type(real)
    if cls in (bytearray, array.array):
        return copy_buffer(capture, capture.tape.hold(real))
    if cls is slice:
        return slice(*map(capture.view, (real.start, real.stop, real.step)))
    restricted = capture.view(cls) if is_library(cls.__module__) else cls
    if not isinstance(restricted, type):
        restricted = cls
    if not layout.is_container(real) and _hashes_by_value(real):  # So, by convention, immutable.
        return real
    duplicate = capture.guarded_blank(real, restricted)
    if duplicate is None:
        return _view_opaque(capture, real)
    if not (layout.fields_of(real) or layout.is_container(real)):
        return real  # A sentinel, which is known by its identity.
    capture.remember(real, duplicate)
    _copy_fields(capture, real, duplicate)
    return duplicate
