"""Stand-ins for captured lists and sets.

A list is first taken to stay as it is. Once traced code changes it, the trace starts again with a
stand-in that can follow that.
"""

import operator
from collections.abc import Hashable, Iterable
from typing import Any, NoReturn

from nnvm.errors import TraceError
from nnvm.frontend.capture.approach import Restart
from nnvm.frontend.capture.capture import Capture
from nnvm.frontend.capture.holders import ListItems

_LONGEST_EDITED = 256
_APPENDING = ("append", "extend", "__iadd__")
_EDITING = "clear insert pop remove reverse sort __setitem__ __delitem__ __imul__"
_CHANGING_A_SET = """add clear discard pop remove update difference_update intersection_update
    symmetric_difference_update __ior__ __iand__ __isub__ __ixor__"""


def _restart_growing(self: Any, *args: object, **kwargs: object) -> NoReturn:
    self._capture.approach.growing.add(self._place)
    self._capture.stop(Restart())
    raise AssertionError


def _restart_edited(self: Any, *args: object, **kwargs: object) -> NoReturn:
    self._capture.approach.edited.add(self._place)
    self._capture.stop(Restart())
    raise AssertionError


def _refuse_set(self: object, *args: object, **kwargs: object) -> NoReturn:
    raise TraceError("the function changes a captured set")


def view_class(builtin: Any, methods: dict[str, object]) -> Any:
    """A subclass, so that C code accepts it. Calling it makes the builtin, as copying code does."""
    namespace = methods | {
        "__class__": builtin,
        "__new__": lambda cls, *args, **kwargs: builtin(*args, **kwargs),
        "__reduce_ex__": lambda self, protocol: (builtin, (self.copy(),)),
    }
    return type(builtin.__name__, (builtin,), namespace)


_ListView = view_class(
    list,
    dict.fromkeys(_APPENDING, _restart_growing) | dict.fromkeys(_EDITING.split(), _restart_edited),
)
_SetView = view_class(set, dict.fromkeys(_CHANGING_A_SET.split(), _refuse_set))
# A copy of a set need not iterate in the order of the original.
_SetView.__iter__ = lambda self: iter(self._items)


def view_collection(capture: Capture, real: Any) -> Any:
    """All items are read at once, because C code takes them without asking."""
    builtin: Any = type(real)
    place = capture.place_of(real)
    if place in capture.approach.edited:
        return _edited_list(capture, real, place)
    if place in capture.approach.growing:
        return _GrowingView(capture, real, place)
    view = capture.remember(real, builtin.__new__(_ListView if builtin is list else _SetView))
    view._capture, view._place = capture, place
    view._items = capture.load_items(capture.tape.read(tuple, real))
    builtin.__init__(view, view._items)
    if builtin is list:
        capture.watch("a list", lambda: dict(enumerate(view)))  # heapq goes round the methods.
    return view


def _edited_list(capture: Capture, real: list[object], place: Hashable) -> list[object]:
    if len(real) > _LONGEST_EDITED:
        raise TraceError(
            f"the function changes a captured list of over {_LONGEST_EDITED} items, other than by "
            "appending to it"
        )
    tape = capture.tape
    length = capture.branch(tape.read(len, real))
    slots = [tape.read(operator.getitem, real, index) for index in range(length)]
    initial = tuple(capture.load_variable(slot) for slot in slots)
    items: list[object] = ListItems(capture, real, initial, grows=False).items
    return items


class _GrowingView:
    """Of a list such as a history, whose old items no plan should depend on."""

    __hash__ = None  # type: ignore[assignment]
    __class__: Any = list

    def __init__(self, capture: Capture, real: list[object], place: Hashable) -> None:
        self._capture, self._real, self._place = capture, real, place
        self._holder = ListItems(capture, real, (), grows=True)

    def append(self, item: object) -> None:
        self._holder.items.append(item)

    def extend(self, items: Iterable[object]) -> None:
        self._holder.items.extend(items)

    def __iadd__(self, items: Iterable[object]) -> "_GrowingView":  # type: ignore[misc]
        self.extend(items)
        return self

    def _traced_length(self) -> Any:
        added, capture = self._holder.items, self._capture
        count = len(added) if type(added) is list else added.length
        return capture.load_variable(capture.tape.read(len, self._real)) + count

    def __len__(self) -> int:
        return operator.index(self._traced_length())

    def __bool__(self) -> bool:
        return bool(self._traced_length())

    def __getitem__(self, key: object) -> object:
        added, capture = self._holder.items, self._capture
        if type(key) is not int or type(added) is not list or capture.is_in_region():
            _restart_edited(self)
        if -len(added) <= key < 0:
            return added[key]
        if key >= 0 and not capture.branch(capture.tape.read(_has_item, self._real, key)):
            return added[key - capture.branch(capture.tape.read(len, self._real))]
        index = key + len(added) if key < 0 else key
        return capture.load_variable(capture.tape.read(operator.getitem, self._real, index))

    def __getattr__(self, name: str) -> object:
        if hasattr(list, name):
            _restart_edited(self)
        raise AttributeError(f"'list' object has no attribute '{name}'")

    __iter__ = __reversed__ = __contains__ = __eq__ = __ne__ = __repr__ = _restart_edited
    __setitem__ = __delitem__ = __add__ = __radd__ = __mul__ = __array__ = _restart_edited


def _has_item(items: list[object], index: int) -> bool:
    return index < len(items)
