"""Read-only stand-ins for captured lists, sets and dicts.

Each is a subclass of the builtin, so that C code accepts it. Calling its class makes the builtin,
for code that copies with `type(value)(items)`.
"""

from collections.abc import Callable
from typing import Any, NoReturn

from nnvm.frontend.capture.capture import Capture
from nnvm.frontend.capture.effects import WRITE
from nnvm.frontend.capture.tape import MISSING, is_plain


def _read_only(builtin: Any, mutators: str) -> Any:
    def refuse(self: Any, *args: object, **kwargs: object) -> NoReturn:
        self._capture.refuse(f"this {builtin.__name__}", WRITE)
        raise AssertionError

    namespace: dict[str, object] = dict.fromkeys(mutators.split(), refuse)
    namespace["__class__"] = builtin
    namespace["__new__"] = lambda cls, *args, **kwargs: builtin(*args, **kwargs)
    namespace["__reduce_ex__"] = lambda self, protocol: (builtin, (self.copy(),))
    return type(builtin.__name__, (builtin,), namespace)


_ListView = _read_only(
    list,
    "append clear extend insert pop remove reverse sort __setitem__ __delitem__ __iadd__ __imul__",
)
_SetView = _read_only(
    set,
    """add clear discard pop remove update difference_update intersection_update
    symmetric_difference_update __ior__ __iand__ __isub__ __ixor__""",
)
# A copy of a set need not iterate in the order of the original.
_SetView.__iter__ = lambda self: iter(self._items)
_ReadOnlyDict = _read_only(dict, "clear pop popitem update __setitem__ __delitem__ __ior__")


def view_collection(capture: Capture, real: list[Any] | set[Any]) -> Any:
    """All items are read at once, because C code takes them without asking."""
    builtin: Any = type(real)
    view = capture.remember(real, builtin.__new__(_ListView if builtin is list else _SetView))
    view._capture = capture
    view._items = capture.load_items(capture.tape.read(tuple, real))
    builtin.__init__(view, view._items)
    if builtin is list:
        capture.watch("a list", lambda: dict(enumerate(view)))  # heapq goes round the methods.
    return view


def _on_copy(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(self.copy(), name)(*args)


class DictView(_ReadOnlyDict):  # type: ignore[misc, valid-type]
    """Reads a mapping key by key, so that entries the function ignores cost nothing.

    Its own storage stays empty: C code turns to the methods of a dict that overrides __iter__.
    """

    _capture: Capture
    _real: Any
    _copy: dict[Any, Any] | None = None

    def get(self, key: object, default: object = None) -> Any:
        if not is_plain(key):
            # A tracer or a stand-in can only be compared with other stand-ins.
            return self._whole().get(key, default)
        value = dict.get(self, key, MISSING)  # A global that traced code has assigned.
        if value is MISSING:
            value = self._capture.read(type(self._real).get, self._real, key, MISSING)
        return default if value is MISSING else value

    def __getitem__(self, key: object) -> Any:
        value = self.get(key, MISSING)
        if value is MISSING:
            raise KeyError(key)
        return self._capture.substitute_if_called(value) or value

    def __contains__(self, key: object) -> bool:
        if not is_plain(key):
            return key in self._whole()
        return bool(self._capture.guard(type(self._real).__contains__, self._real, key))

    def __len__(self) -> int:
        return int(self._capture.guard(len, self._real))

    def __iter__(self) -> Any:
        return iter(self._capture.load_items(self._capture.tape.read(tuple, self._real)))

    def setdefault(self, key: object, default: object = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def keys(self) -> Any:
        return dict.fromkeys(iter(self)).keys()

    def copy(self) -> dict[Any, Any]:
        return self._whole().copy()

    def _whole(self) -> dict[Any, Any]:
        if self._copy is None:
            tape = self._capture.tape
            values = tape.call(tuple, tape.read(type(self._real).values, self._real))
            self._copy = dict(zip(self, self._capture.load_items(values), strict=True))
        return self._copy

    def __eq__(self, other: object) -> bool:
        return self._whole() == other

    def __ne__(self, other: object) -> bool:
        return self._whole() != other

    def __or__(self, other: Any) -> dict[Any, Any]:
        return {**self, **other}

    def __ror__(self, other: Any) -> dict[Any, Any]:
        return {**other, **self}

    values = _on_copy("values")
    items = _on_copy("items")
    __reversed__ = _on_copy("__reversed__")
    __repr__ = _on_copy("__repr__")
    __class__: Any = dict


def view_mapping(capture: Capture, real: Any) -> DictView:
    view: DictView = capture.remember(real, dict.__new__(DictView))
    view._capture = capture
    view._real = real

    def stored() -> dict[Any, Any]:
        # Assigning to a global goes round __setitem__. Python keeps notes under dunder names.
        storage: dict[Any, Any] = view
        return {key: value for key, value in dict.items(storage) if not str(key).startswith("__")}

    capture.watch("a module", stored)
    return view
