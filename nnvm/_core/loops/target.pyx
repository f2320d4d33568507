"""What the loop IR is shaped for: the width of vectors, and whether there is a back end."""

cimport cython

import functools
import os
import platform

from nnvm._core.kernels import LEVEL
from nnvm._core.runtime.system import ExecutableMemory
from nnvm.errors import InvalidValueError

# Bytes in a vector, and vector registers. Wide vectors spread the interpreter's cost per operation.
cdef dict _VECTORS = {"baseline": (512, 32), "avx2": (32, 16), "avx512": (64, 32)}

# Whether LOOK_UP and SCALE cost no more than a product.
HAS_TABLES = LEVEL == "avx512"

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
HAS_FMA = LEVEL != "baseline" or not IS_X86


@cython.final
cdef class Target:
    def __cinit__(self, str level not None, bint is_interpreted):
        self.level, self.masks_bytes = level, level == "avx512"
        self.vector_bytes, self.vector_registers = _VECTORS[level]
        self.is_interpreted = is_interpreted or level == "baseline"


def current_target():
    setting = os.environ.get("NNVM_CODEGEN") or "1"
    if setting not in ("0", "1"):
        raise InvalidValueError(f"NNVM_CODEGEN is 0 or 1, not '{setting}'")
    return Target(LEVEL, setting == "0" or not _may_execute())


@functools.cache
def _may_execute():
    try:
        ExecutableMemory(b"\0")
    except PermissionError:
        return False
    return True
