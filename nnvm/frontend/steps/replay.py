"""Runs the plain function after some of its steps have run, and leaves those out."""

import functools
from collections.abc import Callable
from types import CellType, FunctionType, MethodType, TracebackType
from typing import Any

import numpy as np

from nnvm._core.calls.dispatch import Dispatcher
from nnvm._core.calls.journal import Journal
from nnvm._core.calls.steps import mutables_in, refill
from nnvm.errors import TraceError
from nnvm.frontend.capture.stand_ins import is_foreign_class
from nnvm.frontend.steps.kept import Contents
from nnvm.frontend.steps.managers import enter, leave
from nnvm.frontend.syntax import HELPER, replaying_code

_MOST_COMPARISONS = 1000  # before calls, so that a long run stays as quick as it is


def run_plain(function: Callable[..., object], journal: Journal) -> object:
    journal.rewind()
    if not journal.entries:
        return function(*journal.args, **journal.kwargs)
    replay = _Replay(journal)
    result = replay.call(function, *journal.args, **journal.kwargs)
    replay.check()
    return result


class _Replay:
    """The helper of functions whose calls, and nothing else, have been rewritten.

    What foreign code kept in the first run has a twin in this one, so neither may change.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal, self._cell = journal, CellType(self)
        steps = {step for step, _, _, _ in journal.entries}
        self._routes = frozenset[str]().union(*(step.route for step in steps))
        self._twins: list[tuple[Any, Any]] = []
        self._contents: list[Contents] = []
        self._comparisons, self._have_parted = 0, False

    def callee(self, function: Any) -> Any:
        if (self._twins or self._contents) and self._comparisons < _MOST_COMPARISONS:
            self._compare_twins()
        return functools.partial(self.call, function) if self._journal.is_replaying() else function

    def entering(self, manager: object) -> object:
        is_manager = hasattr(type(manager), "__exit__")
        return _Manager(self, manager) if is_manager and self._journal.is_replaying() else manager

    def call(self, function: Any, /, *args: object, **kwargs: object) -> Any:
        if self._journal.is_next(function):
            return self._again(function, (*args, *kwargs.values()))
        if not self._journal.is_replaying():
            return function(*args, **kwargs)
        if isinstance(function, type) and self._is_on_route(function.__init__):  # type: ignore[misc]
            instance = function.__new__(function, *args, **kwargs)
            self.call(instance.__init__, *args, **kwargs)  # type: ignore[misc]
            return instance
        return self._entered(function)(*args, **kwargs)

    def _is_on_route(self, function: object) -> bool:
        return type(function) is FunctionType and function.__code__.co_qualname in self._routes

    def _entered(self, function: Any) -> Any:
        kind = type(function)
        if kind is MethodType:
            return functools.partial(self.call, function.__func__, function.__self__)
        if isinstance(function, functools.partial):
            return functools.partial(self.call, function.func, *function.args, **function.keywords)
        if isinstance(function, Dispatcher) and function._plain is not None:
            return functools.partial(self.call, function._plain)
        if kind is not FunctionType and self._is_on_route(getattr(kind, "__call__", None)):  # noqa: B004
            return functools.partial(self.call, kind.__call__, function)
        if not self._is_on_route(function) or HELPER in function.__code__.co_freevars:
            return function
        return self._rewritten(function)

    def _rewritten(self, function: FunctionType) -> FunctionType:
        code = replaying_code(function.__code__, function.__globals__)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        cells[HELPER] = self._cell
        closure = tuple(cells[name] for name in code.co_freevars)
        twin = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
        twin.__kwdefaults__ = function.__kwdefaults__
        return twin

    def _again(self, function: object, operands: tuple[object, ...]) -> object:
        (outline, changed, kept), result, changes, those_kept = self._journal.replay(function)
        mutables: list[Any] = mutables_in(operands)
        for position, (earlier, contents) in zip(changed, changes, strict=True):
            for target in (earlier, *mutables[position : position + 1]):
                refill(target, contents)
        for position, earlier in zip(kept, those_kept, strict=True):
            if position >= len(mutables) or earlier is mutables[position]:
                continue
            if isinstance(earlier, np.ndarray):
                self._twins.append((earlier, mutables[position]))
            elif isinstance(earlier, list | dict):
                self._contents += Contents(earlier), Contents(mutables[position])
        if outline[0] == "raised":
            raise result
        is_operand = outline[0] == "operand" and outline[1] < len(mutables)
        return mutables[outline[1]] if is_operand else result

    def _compare_twins(self) -> None:
        self._comparisons += 1
        self._have_parted |= any(a.tobytes() != b.tobytes() for a, b in self._twins)
        self._have_parted |= any(each.have_changed() for each in self._contents)

    def check(self) -> None:
        self._compare_twins()
        if self._have_parted:
            raise TraceError(
                "an array, list or dict changes after foreign code has kept it; give that a copy"
            )
        if self._journal.is_replaying():
            raise TraceError("the function took another path when it was run again, in Python")


class _Manager:
    def __init__(self, replay: _Replay, manager: Any) -> None:
        self._replay, self._manager = replay, manager
        self._is_foreign = False

    def __enter__(self) -> object:
        replay, manager = self._replay, self._manager
        journal = replay._journal
        self._is_foreign = journal.is_next(enter) and is_foreign_class(type(manager))
        if self._is_foreign:
            return replay.call(enter, journal, manager)
        return replay.call(type(manager).__enter__, manager)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> object:
        replay, manager = self._replay, self._manager
        if self._is_foreign:
            return replay.call(leave, replay._journal, manager, error)
        return replay.call(type(manager).__exit__, manager, kind, error, traceback)
