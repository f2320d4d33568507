"""The captured objects that traced code may write to. Its writes wait for the end of the call."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from types import CellType, MappingProxyType
from typing import Any, NamedTuple, Protocol

from nnvm.frontend.capture import layout
from nnvm.frontend.capture.origin import cell_contents
from nnvm.frontend.capture.tape import MISSING, Tape, is_plain

Store = Callable[[Any, Any, Any], object]


class Loader(Protocol):
    tape: Tape
    holders: list["Holder"]

    def load(self, slot: int, place: Hashable = None) -> Any: ...


class Change(NamedTuple):
    """`store(real, key, value)` makes it. The value `MISSING` deletes.

    `place` is given if the plan depends on the value that was there.
    """

    store: Store
    real: object
    key: Hashable
    value: object
    place: Hashable = None


class Holder(ABC):
    """`storage` has the values that traced code has written, and perhaps some that it has read."""

    kind: str

    def __init__(self, loader: Loader, real: Any) -> None:
        self.real, self._loader = real, loader
        self._originals: dict[Hashable, object] = {}
        self._deleted: set[Hashable] = set()
        self._moved: set[Hashable] = set()
        loader.holders.append(self)

    @abstractmethod
    def _read(self, key: Any) -> int:
        """The slot of the real value, or of `MISSING`."""

    @abstractmethod
    def _storage(self) -> dict[Any, Any]: ...

    def _put(self, key: Any, value: object) -> None:
        _store_item(self._storage(), key, value)

    @staticmethod
    @abstractmethod
    def store(real: Any, key: Any, value: object) -> None: ...

    def original(self, key: Hashable) -> Any:
        """The stand-in for the value at the start of the call."""
        if key not in self._originals:
            self._originals[key] = self._loader.load(self._read(key), (self.kind, key))
        return self._originals[key]

    def get(self, key: Hashable) -> Any:
        value = self._storage().get(key, MISSING)
        return self.original(key) if value is MISSING and key not in self._deleted else value

    def assign(self, key: Hashable, value: object) -> None:
        (self._deleted.add if value is MISSING else self._deleted.discard)(key)
        self._put(key, value)

    def insert(self, key: Hashable, value: object) -> None:
        """As `assign`, but a key that has been deleted comes back at the end."""
        if key in self._deleted:
            self._moved.add(key)
        self.assign(key, value)

    def contents(self) -> dict[Hashable, object]:
        return dict.fromkeys(self._deleted, MISSING) | self._storage()

    def changes(self) -> Iterator[Change]:
        for key, new in self.contents().items():
            if key in self._moved:
                yield Change(self.store, self.real, key, MISSING)
            if key not in self._originals:
                yield Change(self.store, self.real, key, new)
            elif key in self._moved or not _are_same(self._originals[key], new):
                yield Change(self.store, self.real, key, new, (self.kind, key))

    def merged_keys(self, real_keys: tuple[Hashable, ...]) -> list[Hashable]:
        contents = self.contents()
        keys = dict.fromkeys([*(key for key in real_keys if key not in self._moved), *contents])
        return [key for key in keys if contents.get(key) is not MISSING]


def _are_same(old: object, new: object) -> bool:
    return old is new or (is_plain(old) and is_plain(new) and repr(old) == repr(new))


def _store_item(real: Any, key: object, value: object) -> None:
    if value is MISSING:
        real.pop(key, None)
    else:
        real[key] = value


class Items(Holder):
    """Of a mapping. Python assigns to a global straight in the `view`'s own storage."""

    kind = "dict"
    store = staticmethod(_store_item)

    def __init__(self, loader: Loader, real: Any, view: dict[Any, Any]) -> None:
        super().__init__(loader, real)
        self._view = view
        self.is_namespace = False

    def _read(self, key: object) -> int:
        return self._loader.tape.read(type(self.real).get, self.real, key, MISSING)

    def get(self, key: Hashable) -> Any:
        value = dict.get(self._view, key, MISSING)
        return self.original(key) if value is MISSING and key not in self._deleted else value

    def _storage(self) -> dict[Any, Any]:
        items = dict.items(self._view)
        if self.is_namespace:  # Python keeps notes under dunder names.
            return {key: value for key, value in items if not str(key).startswith("__")}
        return dict(items)

    def _put(self, key: object, value: object) -> None:
        if value is MISSING:
            dict.pop(self._view, key, None)
        else:
            dict.__setitem__(self._view, key, value)


class Fields(Holder):
    """Of an instance. They move to its `stand_in` as traced code asks for them."""

    def __init__(self, loader: Loader, real: object, stand_in: object) -> None:
        super().__init__(loader, real)
        self.kind, self._stand_in = type(real).__qualname__, stand_in
        self._slots = layout.slots_of(type(real))

    def _read(self, name: str) -> int:
        tape = self._loader.tape
        if name in self._slots:
            return tape.read(getattr, self.real, name, MISSING)
        if not type(self.real).__dictoffset__:
            return tape.hold(MISSING)
        return tape.call(dict.get, tape.read(vars, self.real), tape.hold(name), tape.hold(MISSING))

    def _storage(self) -> dict[Any, Any]:
        return layout.fields_of(self._stand_in) if self._slots else layout.own_dict(self._stand_in)

    def _put(self, name: str, value: object) -> None:
        self.store(self._stand_in, name, value)

    @staticmethod
    def store(real: object, name: str, value: object) -> None:
        if value is MISSING:
            layout.delete_field(real, name)
        else:
            layout.set_field(real, name, value)

    def fetch(self, name: str) -> None:
        if (value := self.get(name)) is not MISSING:
            self._put(name, value)

    def real_names(self) -> tuple[str, ...]:
        tape = self._loader.tape
        return tuple(tape.expect(tape.call(tuple, tape.read(layout.fields_of, self.real))))


class Attributes(Holder):
    """Of an object that keeps them in a way of its own, such as a function."""

    @staticmethod
    def store(real: object, name: str, value: object) -> None:
        if value is not MISSING:
            setattr(real, name, value)
        elif hasattr(real, name):
            delattr(real, name)

    def __init__(self, loader: Loader, real: object, storage: dict[str, object]) -> None:
        super().__init__(loader, real)
        self.kind, self._own = getattr(real, "__qualname__", type(real).__name__), storage

    def _read(self, name: str) -> int:
        return self._loader.tape.read(getattr, self.real, name, MISSING)

    def _storage(self) -> dict[Any, Any]:
        return self._own


class ClassAttributes(Attributes):
    def __init__(self, loader: Loader, real: type) -> None:
        super().__init__(loader, real, {})
        self._namespace = layout.class_dict(real)

    def _read(self, name: str) -> int:
        return self._loader.tape.read(MappingProxyType.get, self._namespace, name, MISSING)


class Cell(Holder):
    """Of a closure. Its one key is the variable's name."""

    kind = "cell"

    def __init__(self, loader: Loader, real: CellType, cell: CellType, name: str) -> None:
        super().__init__(loader, real)
        self._cell, self._name = cell, name
        self._put(name, self.original(name))

    def _read(self, name: str) -> int:
        if cell_contents(self.real) is MISSING:
            return self._loader.tape.read(cell_contents, self.real)
        return self._loader.tape.read(getattr, self.real, "cell_contents")

    def _storage(self) -> dict[Any, Any]:
        return {self._name: cell_contents(self._cell)}

    def _put(self, name: str, value: object) -> None:
        self.store(self._cell, name, value)

    @staticmethod
    def store(real: CellType, name: str, value: object) -> None:
        real.cell_contents = value
        if value is MISSING:
            del real.cell_contents


class ListItems(Holder):
    """Its one value is a list of traced code's own, which starts with the `initial` items.

    That takes the place of the real list's items, or else follows them if the list `grows`.
    """

    kind = "list"
    KEY = "items"

    def __init__(
        self, loader: Loader, real: list[object], initial: tuple[object, ...], grows: bool
    ) -> None:
        super().__init__(loader, real)
        self.initial, self._grows = initial, grows
        self._own: dict[str, Any] = {self.KEY: list(initial)}

    @property
    def items(self) -> Any:
        return self._own[self.KEY]

    def _read(self, key: object) -> int:
        raise KeyError(key)

    def _storage(self) -> dict[Any, Any]:
        return self._own

    @staticmethod
    def store(real: list[object], grows: bool, items: Any) -> None:
        real[len(real) if grows else 0 :] = items

    def changes(self) -> Iterator[Change]:
        items, initial = self.items, self.initial
        is_alike = type(items) is list and len(items) == len(initial)
        if not (is_alike and all(map(operator.is_, items, initial))):
            yield Change(
                self.store, self.real, self._grows, items[:] if type(items) is list else items
            )
