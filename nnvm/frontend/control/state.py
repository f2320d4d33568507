"""The Python objects that a block can reach, so that what it changes is seen and can be undone."""

import collections
import contextlib
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping
from types import CellType, FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from nnvm.frontend.capture import Capture, layout
from nnvm.frontend.capture.classes import ShadowType
from nnvm.frontend.capture.holders import Holder, ListItems
from nnvm.frontend.capture.origin import package_of
from nnvm.frontend.capture.tape import MISSING
from nnvm.frontend.control.reach import is_local, parts_of
from nnvm.frontend.control.signals import NeedsMemory, NotCompilable
from nnvm.frontend.syntax import HELPER


class _Unbound:
    def __repr__(self) -> str:
        return "<unbound>"


UNBOUND = _Unbound()

_SIMPLE = frozenset([int, float, bool, str, complex, type(None), _Unbound, range, bytes])
# These may be read, and a change to one cannot be compiled.
_COPIED = (set, collections.deque, bytearray)
_IMMUTABLE_TYPE = 1 << 8  # the flag of a class that is written in C

Contents = Mapping[Hashable, object]


class Slot(NamedTuple):
    """A variable, an item or an attribute. `owner` is the id of the cell or container."""

    owner: int
    key: Hashable = None


class Stateful:
    """One of nnvm's stand-ins, whose attributes in `_carried` change as a variable does."""

    __slots__ = ()
    _carried: tuple[str, ...] = ()


class Round:
    """A round of an unrolled loop as the side of a branch. `roots` lead to its state."""

    def __init__(self, run: Callable[[], Any], roots: tuple[object, ...]) -> None:
        self._run, self.roots = run, roots

    def __call__(self) -> Any:
        return self._run()


class State:
    """It stops at the stand-ins for captured objects, and watches their holders instead."""

    def __init__(self, roots: Iterable[object], capture: Capture) -> None:
        self._holders, is_stand_in = capture.holders, capture.is_stand_in
        self.cells: dict[str, Slot] = {}
        self._owners: dict[int, tuple[object, Contents]] = {}
        self._copies: list[tuple[object, object]] = []
        pending = [root for root in roots if root is not None]
        for root in pending:
            if type(root) is Round:
                pending += root.roots
            if type(root) is FunctionType:
                cells = zip(root.__code__.co_freevars, root.__closure__ or (), strict=True)
                self.cells |= {name: Slot(id(cell)) for name, cell in cells if name != HELPER}
        pending += self._holders
        seen: set[int] = set()
        while pending:
            value = pending.pop()
            if type(value) not in _SIMPLE and id(value) not in seen and not is_stand_in(value):
                seen.add(id(value))
                pending += self._enter(value)

    def _enter(self, value: object) -> Iterable[object]:
        kind = type(value)
        if (contents := _contents_of(value)) is not None:
            self._owners[id(value)] = value, contents
            bases = value.__bases__ if issubclass(kind, type) else ()  # type: ignore[attr-defined]
            return (*contents.values(), kind, *bases)
        if issubclass(kind, _COPIED) or kind is np.ndarray:
            self._copies.append((value, value.copy()))  # type: ignore[attr-defined]
            return list(value) if issubclass(kind, set | collections.deque) else ()  # type: ignore[call-overload]
        return parts_of(value)

    def find_holders(self) -> None:
        """Captured state is loaded as it is used. What is new to a holder was there before."""
        for holder in self._holders:
            if id(holder) not in self._owners and type(holder) is ListItems:
                self._owners[id(holder)] = holder, holder.contents()
                self._owners[id(holder.items)] = holder.items, dict(enumerate(holder.initial))
            before = self._owners.get(id(holder), (holder, {}))[1]
            if new := [key for key in holder.contents() if key not in before]:
                self._owners[id(holder)] = (
                    holder,
                    {**before, **{x: holder.original(x) for x in new}},
                )

    def holds(self, value: object) -> bool:
        return id(value) in self._owners

    def before(self, slot: Slot) -> object:
        return self._owners[slot.owner][1].get(slot.key, UNBOUND)

    def get(self, slot: Slot) -> object:
        contents = _contents_of(self._owners[slot.owner][0])
        assert contents is not None
        return contents.get(slot.key, UNBOUND)

    def set(self, slot: Slot, value: object) -> None:
        _assign(self._owners[slot.owner][0], slot.key, value)

    def keep(self, slot: Slot, value: object) -> None:
        """Sets it, and takes that as how it was."""
        self.set(slot, value)
        owner = self._owners[slot.owner][0]
        self._owners[slot.owner] = owner, _contents_of(owner) or {}

    def changes(self, layout_of: Callable[[object], object]) -> list[Slot]:
        """`layout_of` describes an item that a list has gained."""
        self.find_holders()
        changed = []
        for number, (owner, before) in self._owners.items():
            now = _contents_of(owner) or {}
            if any((x is MISSING) != (now.get(key) is MISSING) for key, x in before.items()):
                raise NotCompilable("it adds to a captured object, or removes from it", True)
            if len(now) != len(before) or (
                type(owner) is not CellType and now.keys() != before.keys()
            ):
                if type(owner) is list:
                    raise NeedsMemory(owner, *map(layout_of, owner[len(before) :]))
                raise NotCompilable(
                    f"it adds to a {type(owner).__name__}, or removes from it", True
                )
            changed += [Slot(number, key) for key, old in before.items() if now[key] is not old]
        for value, copy in self._copies:
            if not _are_equal(value, copy):
                raise NotCompilable(f"it changes a {type(value).__name__}")
        return changed

    def restore(self) -> None:
        self.find_holders()
        for owner, before in self._owners.values():
            if issubclass(type(owner), list):
                list.__setitem__(owner, slice(None), before.values())  # type: ignore[call-overload]
                continue
            now = _contents_of(owner) or {}
            for key in now.keys() - before.keys():
                _assign(owner, key, UNBOUND)
            for key, old in before.items():
                if now.get(key, UNBOUND) is not old:
                    _assign(owner, key, old)
        for value, copy in self._copies:
            _refill(value, copy)

    def setters_of(self, value: object) -> list[Callable[[object], None]]:
        """One for each variable, item or attribute that held it."""
        return [
            functools.partial(_assign, owner, key)
            for owner, contents in self._owners.values()
            for key, held in contents.items()
            if held is value
        ]

    def release(self) -> None:
        """Lets go of all that it has seen, so that other references can be counted."""
        self._owners.clear()
        self._holders = []


def _contents_of(value: object) -> Contents | None:
    if type(value) is CellType:
        try:
            return {None: value.cell_contents}
        except ValueError:
            return {None: UNBOUND}
    kind = type(value)
    if issubclass(kind, Holder):
        return value.contents()  # type: ignore[attr-defined, no-any-return]
    if issubclass(kind, Stateful):
        return {name: getattr(value, name) for name in kind._carried}
    if issubclass(kind, list):
        return dict(enumerate(list.__iter__(value)))  # type: ignore[arg-type]
    if issubclass(kind, dict):
        return dict(dict.items(value))  # type: ignore[arg-type]
    if issubclass(kind, type):
        return dict(vars(value)) if is_local(value) else None  # type: ignore[arg-type, return-value]
    has_fields = kind.__dictoffset__ or layout.slots_of(kind)
    is_ours = package_of(kind.__module__) == "nnvm" and not isinstance(kind, ShadowType)
    if has_fields and not is_ours and _is_plain(kind):
        return layout.fields_of(value)  # type: ignore[return-value]
    return None


def _is_plain(kind: type) -> bool:
    """Whether its instances hold nothing but their attributes."""
    written_in_c = [x for x in kind.__mro__ if x.__flags__ & _IMMUTABLE_TYPE]
    return written_in_c in ([object], [SimpleNamespace, object])


def _assign(owner: object, key: Hashable, value: object) -> None:
    if type(owner) is CellType:
        owner.cell_contents = value
        if value is UNBOUND:
            del owner.cell_contents
    elif issubclass(type(owner), Holder):
        owner.assign(key, MISSING if value is UNBOUND else value)  # type: ignore[attr-defined]
    elif issubclass(type(owner), list | dict):
        base: Any = list if issubclass(type(owner), list) else dict
        if value is UNBOUND:
            base.__delitem__(owner, key)
        else:
            base.__setitem__(owner, key, value)
    elif issubclass(type(owner), type):
        if value is UNBOUND:
            delattr(owner, str(key))
        else:
            setattr(owner, str(key), value)
    elif value is UNBOUND:
        with contextlib.suppress(AttributeError):
            object.__delattr__(owner, str(key))
    else:
        layout.set_field(owner, str(key), value)


def _are_equal(value: object, copy: object) -> bool:
    if isinstance(value, np.ndarray) and isinstance(copy, np.ndarray):
        return value.tobytes() == copy.tobytes()
    if isinstance(value, collections.deque) and isinstance(copy, collections.deque):
        return list(map(id, value)) == list(map(id, copy))
    return value == copy


def _refill(value: object, copy: object) -> None:
    if _are_equal(value, copy):
        return
    if isinstance(value, np.ndarray | bytearray):
        value[:] = copy  # type: ignore[call-overload]
    elif isinstance(value, set | collections.deque):
        value.clear()
        (value.update if isinstance(value, set) else value.extend)(copy)  # type: ignore[arg-type]
