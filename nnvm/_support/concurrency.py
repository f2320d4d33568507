"""State that threads share, kept so that a process may fork at any moment."""

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


def after_fork(reset: Callable[[], object]) -> None:
    """Has each forked child call `reset`."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def fork_safe_lock() -> "threading.RLock":
    """A lock that a fork waits for, since no thread of the child would ever release it.

    It lives as long as the process. Of two such locks, the newer must be taken first.
    """
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


class cached_property(Generic[Value]):
    """That of `functools`, without the lock that it holds in Python 3.11 and a fork inherits."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
