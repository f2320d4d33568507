"""Lets one call at a time read and write the state of a model.

A plan takes its lock by an instruction of its tape, and lets go of it with the values of the call.
Locks that one plan needs together are merged for good. So no call waits for a lock while it holds
another, and calls cannot block each other for ever.
"""

cimport cython

import threading

from nnvm._support.concurrency import after_fork

cdef unsigned long _forks = 0


def _count_fork():
    global _forks
    _forks += 1


after_fork(_count_fork)


@cython.final
@cython.no_gc
cdef class Hold:
    """A lock is held for as long as this lives, or to the end of its `with` block."""

    cdef object lock

    cdef release(self):
        lock, self.lock = self.lock, None
        if lock is not None:
            lock.release()

    def __enter__(self):
        pass

    def __exit__(self, *error):
        self.release()

    def __dealloc__(self):
        self.release()


@cython.final
cdef class StateLock:
    """A re-entrant lock that is free in a forked child, and can be merged with others."""

    cdef object lock
    cdef StateLock merged_into
    cdef unsigned long forks

    def __cinit__(self):
        self.lock, self.forks = threading.RLock(), _forks

    cpdef StateLock root(self):
        """The lock that stands for all that this one was merged with."""
        while self.merged_into is not None:
            self = self.merged_into
        return self

    cpdef Hold hold(self):
        cdef StateLock root
        while True:
            root = self.root()
            hold = root.hold_alone()
            if root.merged_into is None:
                return hold
            del hold

    cdef Hold hold_alone(self):
        if self.forks != _forks:
            self.lock, self.forks = threading.RLock(), _forks
        cdef Hold hold = Hold.__new__(Hold)
        lock = self.lock
        lock.acquire()
        hold.lock = lock
        return hold


def merge(locks):
    """Makes one lock of several, once no call holds any. The caller must hold none itself."""
    cdef StateLock root
    while len(roots := sorted({lock.root() for lock in locks}, key=id)) > 1:
        holds = [(<StateLock>each).hold_alone() for each in roots]
        if all([(<StateLock>each).merged_into is None for each in roots]):
            for root in roots[1:]:
                root.merged_into = roots[0]
        del holds
