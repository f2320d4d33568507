"""The stand-in for a captured dict, for globals, and for the `__dict__` of a captured object."""

from collections.abc import Callable, Hashable, MutableMapping
from typing import Any

from nnvm.errors import TraceError
from nnvm.frontend.capture.capture import Capture
from nnvm.frontend.capture.holders import Holder, Items
from nnvm.frontend.capture.lists import view_class
from nnvm.frontend.capture.tape import MISSING, is_plain


def _on_copy(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(self.copy(), name)(*args)


class DictView(view_class(dict, {})):  # type: ignore[misc]
    """Reads a mapping key by key, so that entries the function ignores cost nothing.

    C code turns to the methods of a dict that overrides `__iter__`. The globals of a library's
    module are `_fixed`, and need no guards.
    """

    _capture: Capture
    _holder: Holder
    _real: Any
    _is_fixed = False

    def _real_key(self, key: Any) -> Hashable:
        if type(key) is tuple:
            return tuple(map(self._real_key, key))
        if self._capture.is_traced(key) or self._capture.is_foreign_stand_in(key):
            hash(key)
            key = key._concrete()
        real: Hashable = self._capture.real_behind(key)
        return real

    def get(self, key: object, default: object = None) -> Any:
        key = key if type(key) is str else self._real_key(key)
        if self._is_fixed and key in self._real and not dict.__contains__(self, key):
            return self._capture.view_constant(self._real[key], lambda: self._holder.get(key))
        if is_plain(key) or self._capture.knows(key):
            value = self._holder.get(key)
        else:  # It may be equal to one of the keys, by code that has to be followed.
            value = self.copy().get(key, MISSING)
        return default if value is MISSING else value

    def __getitem__(self, key: object) -> Any:
        value = self.get(key, MISSING)
        if value is MISSING:
            raise KeyError(key)
        return self._capture.as_named(value)

    def __contains__(self, key: object) -> bool:
        key = self._real_key(key)
        if not is_plain(key) or key in self._holder.contents():
            return self.get(key, MISSING) is not MISSING
        tape = self._capture.tape
        return bool(self._capture.branch(tape.read(type(self._real).__contains__, self._real, key)))

    def __setitem__(self, key: object, value: object) -> None:
        key = self._real_key(key)
        if not (is_plain(key) or self._capture.knows(key)):
            raise TraceError(
                f"the function puts a {type(key).__name__} as a key in a captured dict"
            )
        self._holder.insert(key, value)

    def __delitem__(self, key: object) -> None:
        if key not in self:
            raise KeyError(key)
        self[key] = MISSING

    def __len__(self) -> int:
        if self._holder.contents():
            return len(self._keys())
        return int(self._capture.guard(len, self._real))

    def _keys(self) -> list[Hashable]:
        capture = self._capture
        keys = capture.load_items(capture.tape.read(tuple, self._real))
        return self._holder.merged_keys(tuple(map(capture.real_behind, keys)))

    def __iter__(self) -> Any:
        return map(self._capture.view, self._keys())

    def keys(self) -> Any:
        return dict.fromkeys(iter(self)).keys()

    def copy(self) -> dict[Any, Any]:
        return {self._capture.view(key): self._holder.get(key) for key in self._keys()}

    def pop(self, key: object, *default: object) -> object:
        value = self.get(key, *default) if default else self[key]
        if key in self:
            del self[key]
        return value

    def popitem(self) -> tuple[object, object]:
        key, _ = self.copy().popitem()
        return key, self.pop(key)

    def clear(self) -> None:
        for key in list(self):
            del self[key]

    def __eq__(self, other: object) -> bool:
        return self.copy() == other

    def __ne__(self, other: object) -> bool:
        return self.copy() != other

    def __or__(self, other: Any) -> dict[Any, Any]:
        return {**self, **other}

    def __ror__(self, other: Any) -> dict[Any, Any]:
        return {**other, **self}

    def __ior__(self, other: Any) -> "DictView":
        self.update(other)
        return self

    update, setdefault = MutableMapping.update, MutableMapping.setdefault
    values = _on_copy("values")
    items = _on_copy("items")
    __reversed__ = _on_copy("__reversed__")
    __repr__ = _on_copy("__repr__")
    __class__: Any = dict


def view_mapping(capture: Capture, real: Any, holder: Holder | None = None) -> DictView:
    """With a `holder`, it shows the same values as another stand-in."""
    view: DictView = capture.remember(real, dict.__new__(DictView))
    view._capture, view._real = capture, real
    view._holder = holder or Items(capture, real, view)
    return view
