"""Keeps BLAS to one thread while tasks run, and leaves its setting as it was."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator

import threadpoolctl  # type: ignore[import-untyped]

from nnvm._support.concurrency import after_fork, fork_safe_lock


@functools.cache
def _libraries() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def _in_a_new_thread(action: Callable[[], None]) -> None:
    """From threadpoolctl 3.8, no other thread can set OpenBLAS while the last to do so lives."""
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


class _ProcessLimit:
    """For libraries with one setting for all threads: from the first task in to the last out."""

    def __init__(self) -> None:
        self._lock, self._running = fork_safe_lock(), 0
        self._lowered: list[tuple[threadpoolctl.LibController, int]] = []
        after_fork(self._forget_tasks)

    def __enter__(self) -> None:
        with self._lock:
            if not self._running:
                _in_a_new_thread(self._lower)
            self._running += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._running = max(self._running - 1, 0)
            self._restore_if_idle()

    def _forget_tasks(self) -> None:
        self._running = 0
        self._restore_if_idle()

    def _restore_if_idle(self) -> None:
        if self._lowered and not self._running:
            _in_a_new_thread(self._restore)

    def _lower(self) -> None:
        for library in _libraries().lib_controllers:
            before = library.num_threads
            library.set_num_threads(1)
            if library.num_threads != before:
                self._lowered.append((library, before))

    def _restore(self) -> None:
        while self._lowered:
            library, before = self._lowered.pop()
            if library.num_threads == 1:  # or else the user has chosen another count since
                library.set_num_threads(before)


_PROCESS_LIMIT = _ProcessLimit()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    with _PROCESS_LIMIT:
        # What still has more threads has a setting for each thread, or obeys only this one.
        others = [each.filepath for each in _libraries().lib_controllers if each.num_threads != 1]
        with _libraries().select(filepath=others).limit(limits=1):
            yield
