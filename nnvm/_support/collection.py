"""Keeps the cycle collector out of work that makes many objects, such as one for each node."""

import contextlib
import gc
import threading
from collections.abc import Iterator

from nnvm._support.concurrency import after_fork

_pausing_threads: set[int] = set()


@contextlib.contextmanager
def collection_paused(lasting: bool = False) -> Iterator[None]:
    """None of those objects is garbage, and scanning them again and again doubles the time.

    If they are `lasting`, they are made old at the end, so that later work is spared a scan.
    """
    if not gc.isenabled():
        yield
        return
    try:
        _pausing_threads.add(threading.get_ident())
        gc.disable()
        yield
        if lasting and gc.get_freeze_count():  # what is frozen must stay so
            gc.collect(1)
        elif lasting:
            gc.freeze()
            gc.unfreeze()
    finally:
        gc.enable()
        _pausing_threads.discard(threading.get_ident())


def _end_pauses() -> None:
    """A forked child lacks the threads that would have ended them."""
    if _pausing_threads:
        _pausing_threads.clear()
        gc.enable()


after_fork(_end_pauses)
