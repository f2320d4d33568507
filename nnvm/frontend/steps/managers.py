"""Enters and leaves foreign context managers, so that a call that fails can still close them."""

import contextlib
from typing import Any

from nnvm._core.calls.journal import Journal


def enter(journal: Journal, manager: Any) -> object:
    value = type(manager).__enter__(manager)
    journal.managers.append(manager)
    return value


def leave(journal: Journal, manager: Any, error: BaseException | None) -> object:
    journal.managers[:] = [each for each in journal.managers if each is not manager]
    details = (None, None, None) if error is None else (type(error), error, error.__traceback__)
    return type(manager).__exit__(manager, *details)


def leave_all(journal: Journal, error: BaseException) -> None:
    """For an error that ends the call, whatever they answer."""
    with contextlib.ExitStack() as stack:
        for manager in journal.managers:
            stack.callback(leave, journal, manager, error)


enter.__qualname__, leave.__qualname__ = "with", "end of with"
