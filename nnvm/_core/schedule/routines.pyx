"""Forms as kernels. A nest with hundreds of elementary functions calls them instead of inlining.

That keeps its code, and the time to write it, within a small multiple of its count of operators.
"""

cimport cython
from numpy cimport npy_intp

from nnvm._core.backend.compiler cimport Compiler
from nnvm._core.kernels.kernel cimport Kernel, new_kernel
from nnvm._core.loops.builder cimport Builder
from nnvm._core.loops.ir cimport INDEPENDENT, INVARIANT, Function, Opcode, Type
from nnvm._core.runtime.loop cimport BUFFERS_FIELD, CHUNK_FIELD, Frame, Loop
from nnvm._core.runtime.task cimport CACHE_LINE, whole_lines
from nnvm._core.schedule.nest cimport APPLY, CALL, OUTPUT, Nest, Term, code_size

from nnvm.errors import PassError

cdef enum:
    MOST_INLINED = 4096  # instructions of a nest
    LONG_FORM = 24
    FRAME_BYTES = 65536


cdef Nest with_routines(Nest nest):
    cdef Term term, call
    if sum([code_size(term) for term in nest.terms if _is_long(term)]) <= MOST_INLINED:
        return nest
    terms, nest.terms = nest.terms, []
    for term in terms:
        if _is_long(term):
            call = nest.add(CALL, term.operands, term.how, None, None, term.cost)
            term.kind, term.operands, term.how, term.cost = OUTPUT, (call,), None, 0
        nest.terms.append(term)
    return nest


cdef bint _is_long(Term term) except -1:
    """Whether it is a long function of floats."""
    if term.kind != APPLY or code_size(term) < LONG_FORM or term.dtype.char not in "fd":
        return False
    return all([(<Term>operand).dtype == term.dtype for operand in term.operands])


@cython.final
cdef class Routines:
    """Those of one program."""

    def __cinit__(self, Compiler compiler not None):
        self.compiler, self.kernels = compiler, {}

    cdef Kernel find(self, Function form, int type, tuple steps):
        """`steps` are those of the operands, and then of the result."""
        cdef Kernel kernel = self.kernels.get((form, steps))
        cdef Loop loop
        if kernel is None:
            loop = Loop()
            if self.compiler.compile(_loop_over(form, type, steps), loop) > FRAME_BYTES:
                raise PassError("a form keeps too many values alive")
            kernel = self.kernels[form, steps] = new_kernel(_run_routine, <void*>loop, loop)
            kernel.name = "routine"
        return kernel


cdef Function _loop_over(Function form, int type, tuple steps):
    """Its frame has the kernel's pointers as the buffers, and its count as the chunk."""
    cdef Builder builder = Builder()
    cdef int pointers = builder.load(Type.I64, builder.frame(), BUFFERS_FIELD, INVARIANT)
    cdef int count = builder.load(Type.I64, builder.frame(), CHUNK_FIELD, INVARIANT)
    cdef int item = builder.begin_for(builder.constant(Type.I64, 0), count, 1, INDEPENDENT)
    cdef list addresses = []
    for slot, step in enumerate(steps):
        start = builder.load(Type.I64, pointers, 8 * slot, INVARIANT)
        distance = builder.with_number(Opcode.MULTIPLY, item, step)
        addresses.append(builder.apply(Opcode.ADD, start, distance))
    operands = [builder.load(type, address, 0) for address in addresses[:-1]]
    builder.store(addresses[-1], 0, builder.inline_form(form, operands)[0])
    builder.end()
    return builder.finish([])


cdef void _run_routine(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* loop
) noexcept nogil:
    cdef char memory[FRAME_BYTES + CACHE_LINE]
    cdef Frame* frame = <Frame*>whole_lines(<Py_ssize_t>&memory[0])
    frame.buffers, frame.chunk = args, sizes[0]
    (<Loop>loop).entry(frame, (<Loop>loop).data)
