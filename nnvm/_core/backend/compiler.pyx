"""The passes from a function of the loop IR to a task that runs it, in their order."""

cimport cython

from nnvm._core.backend.legalizer cimport legalize
from nnvm._core.loops.interpreter cimport Interpreter, interpret
from nnvm._core.loops.ir cimport Function
from nnvm._core.loops.target cimport Target
from nnvm._core.loops.vectorizer cimport vectorize
from nnvm._core.runtime.loop cimport Entry, Loop
from nnvm._core.runtime.system cimport ExecutableMemory

import os

from nnvm._core.backend.avx2 import AVX2
from nnvm._core.backend.avx512 import AVX512
from nnvm._core.loops.printer import format_function
from nnvm._core.loops.verifier import verify

cdef dict _BACKENDS = {"avx2": AVX2, "avx512": AVX512}


@cython.final
cdef class Compiler:
    """For the functions of one program, which share their pages of code.

    If `listings` is a list, the name of each pass and the text of its result are appended to it.
    """

    def __cinit__(self, Target target not None, list listings=None):
        self.target, self.listings, self.entries = target, listings, []
        self.backend = None if target.is_interpreted else _BACKENDS[target.level]()
        self.verifies = os.environ.get("NNVM_VERIFY") == "1"

    cdef Py_ssize_t compile(self, Function function, Loop loop) except -1:
        """Returns the size of the frame. The loop can run once `link` has been called."""
        function = self._after("lower", function)
        function = self._after("vectorize", vectorize(function, self.target))
        cdef Interpreter interpreter
        if self.backend is None:
            interpreter = Interpreter(function)
            loop.entry, loop.data = interpret, <void*>interpreter
            loop.owners.append(interpreter)
            return interpreter.frame_bytes
        function = self._after("legalize", legalize(function, self.backend))
        self.entries.append((loop, self.backend.compile(function)))
        loop.owners.append(function.objects)
        return self.backend.frame_bytes

    cdef link(self):
        if not self.entries:
            return
        cdef ExecutableMemory code = ExecutableMemory(self.backend.machine_code())
        cdef Loop loop
        for loop, start in self.entries:
            loop.entry = <Entry>(code.address + <size_t>start)
            loop.owners.append(code)

    cdef Function _after(self, str name, Function function):
        if self.verifies:
            verify(function)
        if self.listings is not None:
            self.listings.append((name, format_function(function)))
        return function
