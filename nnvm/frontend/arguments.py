"""The lists, dicts and dataclasses among the arguments, of which traced code gets copies."""

import itertools
import operator
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any

from nnvm._core.calls.trees import split
from nnvm.errors import TraceError
from nnvm.frontend.capture import Capture, layout
from nnvm.frontend.recording import Recording

Route = tuple[Hashable, ...]  # the keys that lead from `(args, kwargs)` to a container


def _contents_of(container: object) -> dict[Hashable, object]:
    parts = split(container)
    assert parts is not None
    (_, names), children = parts
    return dict(zip(names or range(len(children)), children, strict=True))


class Arguments:
    """`branch` makes a plan for each truth value of a slot."""

    def __init__(self, tape: Recording, branch: Callable[[int], bool]) -> None:
        self._tape, self._branch = tape, branch
        self._copies: dict[int, tuple[Any, Route, dict[Hashable, object]]] = {}
        self._slots: dict[Route, int] = {}

    def note(self, tree: object, is_stand_in: Callable[[object], bool], route: Route = ()) -> None:
        if is_stand_in(tree) or split(tree) is None:
            return
        contents = _contents_of(tree)
        if len(route) > 1 and not isinstance(tree, tuple):
            self._copies[id(tree)] = tree, route, contents
        for key, child in contents.items():
            self.note(child, is_stand_in, (*route, key))

    def real_slot(self, copy: object) -> Callable[[], int] | None:
        """What records the finding of the caller's own container."""
        found = self._copies.get(id(copy))
        return None if found is None else partial(self._slot_of, found[1])

    def _slot_of(self, route: Route) -> int:
        tape = self._tape
        if route not in self._slots:
            self._slots[route] = tape.call(_follow, tape.journal_slot(), tape.hold(route))
        return self._slots[route]

    def has_changed(self, copy: object) -> bool:
        before, now = self._copies[id(copy)][2], _contents_of(copy)
        return list(before) != list(now) or not all(
            map(operator.is_, before.values(), now.values())
        )

    def changes(self) -> Iterator[tuple[int, object]]:
        """The slot of each container that has changed, with what is new in it."""
        for copy, route, before in self._copies.values():
            if not self.has_changed(copy):
                continue
            self._check_given_once(copy, route)
            now = _contents_of(copy)
            if type(copy) is list:
                yield self._slot_of(route), list(now.values())
            else:
                yield self._slot_of(route), _difference(before, now)

    def have_changed(self) -> bool:
        return any(self.has_changed(copy) for copy, _, _ in self._copies.values())

    def check_not_captured(self, capture: Capture) -> None:
        """A write to the copy of an argument would not show in a captured twin, nor the reverse."""
        if not self._copies:
            return
        written = {id(holder.real) for holder in capture.holders if any(holder.changes())}
        if not (written or self.have_changed()):
            return
        captured = capture.found_objects()
        for copy, route, _ in self._copies.values():
            cls, is_changed = capture.real_behind(type(copy)), self.has_changed(copy)
            twins = [x for x in captured if type(x) is cls and (is_changed or id(x) in written)]
            if not twins:
                continue
            slot = self._tape.call(_is_among, self._slot_of(route), *map(capture.tape.hold, twins))
            if self._tape.value(slot):
                raise TraceError(
                    f"the function changes a {cls.__name__} that it both gets and has captured"
                )
            self._tape.expect(slot)

    def _check_given_once(self, copy: object, route: Route) -> None:
        others = [x for other, x, _ in self._copies.values() if type(other) is type(copy)]
        if len(others) > 1:
            slots = map(self._slot_of, itertools.chain([route], (x for x in others if x != route)))
            if self._branch(self._tape.call(_is_among, *slots)):
                raise TraceError(f"the function changes a {type(copy).__name__} that it got twice")


def _difference(
    before: dict[Hashable, object], now: dict[Hashable, object]
) -> tuple[dict[Hashable, object], tuple[Hashable, ...]]:
    """The items to set, and the keys to delete first."""
    kept = [key for key in before if key in now]
    if kept != list(now)[: len(kept)]:  # Some have moved.
        return now, tuple(before)
    new = {key: x for key, x in now.items() if key not in before or before[key] is not x}
    return new, tuple(key for key in before if key not in now)


def _follow(journal: Any, route: Route) -> object:
    found: Any = (journal.args, journal.kwargs)
    for key in route:
        is_indexed = isinstance(found, tuple | list | dict)
        found = found[key] if is_indexed else getattr(found, str(key))
    return found


def _is_among(container: object, *others: object) -> bool:
    return any(container is other for other in others)


def refill_argument(real: Any, _: object, contents: Any) -> None:
    if type(real) is list:
        real[:] = contents
        return
    new, gone = contents
    for key in gone:
        real.pop(key) if type(real) is dict else layout.delete_field(real, key)
    for key, value in new.items():
        real.__setitem__(key, value) if type(real) is dict else layout.set_field(real, key, value)
