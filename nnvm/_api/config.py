"""The thread count, and a report of what this installation runs on."""

import functools
import operator
import os

import numpy as np
import threadpoolctl  # type: ignore[import-untyped]

from nnvm._core import kernels
from nnvm._core.runtime import thread_pool
from nnvm._support.cgroups import cpu_quota
from nnvm._support.concurrency import after_fork
from nnvm._support.context import ACTIVE_TRACE
from nnvm.errors import InvalidValueError


def set_num_threads(count: int) -> None:
    """Sets how many threads a large loop may use. Results do not depend on it."""
    if operator.index(count) < 1:
        raise InvalidValueError(f"the thread count is at least 1, not {count}")
    thread_pool.set_thread_count(min(count, thread_pool.MAX_THREADS))


def get_num_threads() -> int:
    """How many threads a large loop may use."""
    count = thread_pool.get_thread_count()
    if (trace := ACTIVE_TRACE.get()) is not None:
        trace.depend_on_setting(thread_pool.get_thread_count, count, int)
    return count


def show_config() -> None:
    """Prints the versions, CPU level and thread count in use."""
    print(f"nnvm {installed_version()}, NumPy {np.__version__}")
    print(f"CPU level: {kernels.LEVEL} (this machine runs {', '.join(kernels.LEVELS)})")
    print(f"threads: {get_num_threads()}")


@functools.cache
def installed_version() -> str:
    from importlib import metadata  # slow to import

    try:
        return metadata.version("nnvm")
    except metadata.PackageNotFoundError:  # as in a frozen application
        return "unknown"


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """How threadpoolctl lists and limits the pool. It finds a library by its file and a symbol."""

    user_api = internal_api = "nnvm"
    filename_prefixes = ("thread_pool.",)
    check_symbols = ("PyInit_thread_pool",)

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        set_num_threads(max(num_threads, 1))  # BLAS libraries take 0, so callers may give it

    def get_version(self) -> str:
        return installed_version()


def _default_thread_count() -> int:
    own = os.environ.get("NNVM_NUM_THREADS", "").strip()
    if own:
        if not own.isdecimal() or int(own) < 1:
            raise InvalidValueError(f"NNVM_NUM_THREADS is a positive integer, not '{own}'")
        return int(own)
    # Other libraries read this one too, so a value that we cannot use is not ours to refuse.
    shared = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if shared.isdecimal() and int(shared) > 0:
        return int(shared)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cpus, cpu_quota() or cpus)


set_num_threads(_default_thread_count())
after_fork(thread_pool.forget_workers)
threadpoolctl.register(_Controller)
