"""A function of the loop IR that is being written, with the program's buffers as it sees them."""

cimport cython

from nnvm._core.loops.builder cimport Builder
from nnvm._core.loops.callouts cimport run_task
from nnvm._core.loops.ir cimport INVARIANT, NONE, Instruction, Opcode, Type, instruction, size_of
from nnvm._core.runtime.loop cimport BUFFERS_FIELD, POLL_BUDGET, Loop
from nnvm._core.runtime.task cimport CACHE_LINE, CONSTANTS, SCRATCH, Task
from nnvm._core.schedule.address_space cimport AddressSpace


@cython.final
cdef class Emitter:
    """`pointers` has the addresses of the buffers that a loop moves.

    Items at fixed places are `held` as values, like lines in a cache that writes back: that is how
    tiny arrays stay in registers. Whatever else touches memory must `sync` its range first.
    """

    def __cinit__(self, AddressSpace memory not None):
        self.builder, self.memory, self.loop = Builder(), memory, Loop()
        self.pointers, self.held = {}, {}

    cdef int field(self, Py_ssize_t offset) except -1:
        """One of those in the frame that do not change."""
        return self.builder.load(Type.I64, self.builder.frame(), offset, INVARIANT)

    cdef int pointer(self, Py_ssize_t buffer) except -1:
        if buffer == SCRATCH:
            return self.builder.frame()
        if buffer in self.pointers:
            return self.pointers[buffer]
        return self.builder.load(Type.I64, self.field(BUFFERS_FIELD), 8 * buffer, INVARIANT)

    # Items that are held.

    cdef int read(self, Py_ssize_t buffer, Py_ssize_t offset, int type) except -1:
        cdef int size = size_of(type), value
        if buffer == CONSTANTS:
            bits = int.from_bytes(
                self.memory.constants[offset:offset + size], "little", signed=True
            )
            return self.builder.constant(type, bits)
        line = self.held.get((buffer, offset // CACHE_LINE))
        if line and offset in line and self.builder.code[<int>line[offset][0]].type == type:
            return line[offset][0]
        self.sync(buffer, offset, offset + size, WRITE_BACK | FORGET)
        self.loop.touch(buffer, offset, size, (), ())
        value = self.builder.load(type, self.pointer(buffer), offset)
        self.hold(buffer, offset, value, False)
        return value

    cdef int write(self, Py_ssize_t buffer, Py_ssize_t offset, int value) except -1:
        cdef int size = size_of(self.builder.code[value].type)
        line = self.held.get((buffer, offset // CACHE_LINE))
        held = line.get(offset) if line else None
        if held is not None and size_of(self.builder.code[<int>held[0]].type) <= size:
            del line[offset]
        if line:
            self.sync(buffer, offset, offset + size, WRITE_BACK | FORGET)
        return self.hold(buffer, offset, value, True)

    cdef int hold(self, Py_ssize_t buffer, Py_ssize_t offset, int value, bint is_dirty) except -1:
        self.held.setdefault((buffer, offset // CACHE_LINE), {})[offset] = value, is_dirty
        return 0

    cdef int sync(self, Py_ssize_t buffer, low, high, int action) except -1:
        """For the bytes from `low` up to `high`. No item that is written lies across two lines."""
        if not self.held:
            return 0
        first, end = low // CACHE_LINE, (high - 1) // CACHE_LINE + 1
        if end - first < len(self.held):
            keys = [(buffer, line) for line in range(first, end)]
        else:
            keys = [key for key in self.held if key[0] == buffer]
        for key in keys:
            self._sync_line(key, low, high, action)
        return 0

    cdef int sync_all(self) except -1:
        for key in list(self.held):
            self._sync_line(key, -2**63, 2**63, WRITE_BACK | FORGET)
        return 0

    cdef int _sync_line(self, tuple key, low, high, int action) except -1:
        cdef dict line = self.held.get(key)
        cdef int value, size
        if line is None:
            return 0
        for offset, (value, is_dirty) in list(line.items()):
            size = size_of(self.builder.code[value].type)
            if offset >= high or offset + size <= low:
                continue
            if is_dirty and action & WRITE_BACK:
                self.loop.touch(key[0], offset, size, (), ())
                self.builder.store(self.pointer(key[0]), offset, value)
                line[offset] = value, False
            if action & FORGET:
                del line[offset]
        if not line:
            del self.held[key]
        return 0

    # Calls.

    cdef int call(self, size_t callout, callee, int argument) except -1:
        cdef Instruction made = instruction(Opcode.CALL, Type.VOID, 1, argument, NONE, NONE)
        made.immediate, made.step = callout, <size_t><void*>callee
        self.builder.objects.append(callee)
        return self.builder.add(made)

    cdef int call_task(self, Task task) except -1:
        cdef Builder builder = self.builder
        for buffer, (low, high) in task.reach.items():
            self.sync(buffer, low, high, WRITE_BACK | FORGET)
            self.loop.touch(buffer, low, high - low, (), ())
        for buffer, pointer in self.pointers.items():
            if buffer in task.reach:
                builder.store(self.field(BUFFERS_FIELD), 8 * buffer, pointer)
        self.loop.scratch_bytes = max(self.loop.scratch_bytes, task.scratch_bytes)
        self.loop.parallel |= task.parallel
        self.loop.work += task.work
        self.runs_tasks = True
        return self.call(<size_t>run_task, task, builder.frame())

    cdef int poll(self, int work) except -1:
        """Signals are handled each time that enough work has been done."""
        return self.builder.add(instruction(Opcode.POLL, Type.VOID, 1, work, NONE, NONE))

    cdef int spend(self, double work) except -1:
        work = min(max(work, 1), POLL_BUDGET + 1)
        return self.poll(self.builder.constant(Type.I64, <Py_ssize_t>work))
