"""Lets Python write the statements of a region in the loop IR.

A value is a number in the builder. An item of an array is a list of those: its parts.
"""

cimport cython
from libc.stdint cimport int64_t

from nnvm._core.kernels.callback cimport Callback, PythonCall
from nnvm._core.kernels.kernel cimport Kernel
from nnvm._core.loops cimport pcg
from nnvm._core.loops.builder cimport Builder
from nnvm._core.loops.callouts cimport KernelCall, call_kernel, grow_rows
from nnvm._core.loops.forms cimport part_types
from nnvm._core.loops.ir cimport (
    FEW_LANES,
    INDEPENDENT,
    INVARIANT,
    NONE,
    PRIVATE_LANES,
    SAFE,
    Function,
    Instruction,
    Opcode,
    Type,
    instruction,
    size_of,
)
from nnvm._core.loops.samplers cimport FIRST_PARAMETER, Sampler
from nnvm._core.runtime.growing cimport CAPACITY_FIELD, DATA_FIELD, WANTED_FIELD
from nnvm._core.runtime.loop cimport (
    EXCHANGE,
    PRIVATE_FIELD,
    RANGE_BYTES,
    START_FIELD,
    STOP_FIELD,
    Loop,
)
from nnvm._core.runtime.program cimport ArrayLayout
from nnvm._core.runtime.task cimport ARENA
from nnvm._core.schedule.address_space cimport Layout
from nnvm._core.schedule.call_site cimport CallSite
from nnvm._core.schedule.emitter cimport Emitter
from nnvm._core.schedule.lowering cimport Lowering

from nnvm._core.runtime.growing import GrowingTable
from nnvm._core.schedule.address_space import Place
from nnvm._core.schedule.schedule import compact_strides

# How many rounds of a loop with lanes may each need a copy of its temporary arrays.
LANE_COPIES = PRIVATE_LANES

cdef enum:
    ITEM_BYTES = 32  # of the largest dtype


@cython.final
cdef class StatementWriter:
    cdef CallSite site
    cdef Lowering lowering
    cdef Emitter emitter, parent
    cdef Builder builder
    cdef Py_ssize_t arguments, private_start, outer_peak

    def __cinit__(self, CallSite site not None):
        self.site, self.lowering = site, site.lowering
        self.emitter = self.lowering.open_function()
        self.builder = self.emitter.builder
        self.emitter.sync_all()
        self.lowering.depth += 1

    def finish(self, double work):
        self.emitter.loop.work += work
        self.lowering.depth -= 1

    # Values.

    def integer(self, int64_t number):
        return self.builder.constant(Type.I64, number)

    def constant(self, number):
        """The parts of one of NumPy's scalars."""
        cdef tuple types = part_types(number.dtype)
        cdef bytes data = number.tobytes()
        cdef int size = size_of(types[0])
        return [
            self.builder.constant(types[0], int.from_bytes(data[n:n + size], "little", signed=True))
            for n in range(0, len(data), size)
        ]

    def inline(self, Function form not None, list arguments not None):
        return self.builder.inline_form(form, arguments)

    def apply(self, int opcode, int a, int b):
        return self.builder.apply(opcode, a, b)

    def select(self, int condition, int a, int b):
        return self.builder.select(condition, a, b)

    def is_below(self, int value, int limit):
        """Whether it is from 0 up to the limit."""
        value = self.builder.convert(Opcode.BITCAST, Type.U64, value)
        limit = self.builder.convert(Opcode.BITCAST, Type.U64, limit)
        return self.builder.apply(Opcode.LESS, value, limit)

    def is_within(self, int address, int start, int64_t size):
        return self.is_below(self.apply(Opcode.SUBTRACT, address, start), self.integer(size))

    def lane(self, int counter):
        """Which of the rounds that run side by side this one is."""
        return self.builder.convert(Opcode.LANE, Type.I64, counter)

    def call_kernel(self, Kernel kernel not None, list operands not None, list dtypes not None):
        """On one item of each operand. `dtypes` are theirs, and then those of the results."""
        cdef Builder builder = self.builder
        cdef int start = self.reserve(ITEM_BYTES * len(dtypes))
        addresses = [self.address(start, [], ITEM_BYTES * n) for n in range(len(dtypes))]
        for address, parts in zip(addresses, operands):
            self.store(address, parts)
        for slot, value in enumerate([self.integer(1), *addresses]):
            builder.store(builder.frame(), EXCHANGE + 8 * slot, value)
        arguments = builder.with_number(Opcode.ADD, builder.frame(), EXCHANGE)
        self.emitter.call(<size_t>call_kernel, KernelCall(kernel, [0] * len(dtypes)), arguments)
        self.emitter.loop.may_raise |= kernel.may_raise
        return [self.load(*pair) for pair in list(zip(addresses, dtypes))[len(operands):]]

    # Memory.

    def address_of(self, place):
        return self.address(self.emitter.pointer(place.buffer), [], place.offset)

    def reserve(self, Py_ssize_t size):
        """The address of bytes that last until they are released."""
        return self.address_of(Place(*self.site.workspace(size), None))

    @property
    def reserved_bytes(self):
        return self.lowering.memory.used_bytes

    def release(self, Py_ssize_t reserved_bytes):
        self.lowering.release(reserved_bytes)

    def address(self, int base, list terms not None, int64_t offset):
        """Adds each `(value, factor)`, from the outermost loop's, so that sums are hoisted."""
        cdef Builder builder = self.builder
        cdef int value
        if len(terms) > 1:
            terms = sorted(terms, key=self._depth_of_term)
        for value, factor in terms:
            value = builder.with_number(Opcode.MULTIPLY, value, factor)
            base = builder.apply(Opcode.ADD, base, value)
        return builder.with_number(Opcode.ADD, base, offset)

    def _depth_of_term(self, tuple term):
        return self.builder.links[<int>term[0]].depth

    def load(self, int address, dtype, bint is_safe=False):
        cdef tuple types = part_types(dtype)
        cdef int type = Type.U8 if types[0] == Type.BOOL else types[0], number
        cdef list parts = [
            self.builder.load(type, address, number * size_of(type), SAFE if is_safe else 0)
            for number in range(len(types))
        ]
        if types[0] == Type.BOOL:
            return [self.builder.with_number(Opcode.NOT_EQUAL, parts[0], 0)]
        return parts

    def store(self, int address, list parts not None, bint is_harmless=False):
        """One that `is_harmless` may be made by idle lanes too, as masks slow a store down."""
        cdef int number, part, flags = SAFE if is_harmless else 0
        for number, part in enumerate(parts):
            part = self._as_stored(part)
            self.builder.store(address, number * size_of(self.builder.code[part].type), part, flags)

    cdef int _as_stored(self, int part) except -1:
        cdef Builder builder = self.builder
        if builder.code[part].type != Type.BOOL:
            return part
        return builder.select(part, builder.constant(Type.U8, 1), builder.constant(Type.U8, 0))

    def growing_memory(self, key, dtype, tuple shape not None, bytes filler):
        """The address of one that the program owns. All its regions get the same for a `key`."""
        memory = self.lowering.memory
        if key not in memory.growing:
            memory.growing[key] = memory.add_buffer(GrowingTable(dtype, shape, filler))
        return self.emitter.pointer(memory.growing[key])

    def rows(self, int owner, count):
        """The start of a `GrowingMemory`, once it has room for `count` rows, if that is given."""
        cdef Builder builder = self.builder
        if count is not None:
            capacity = builder.load(Type.I64, owner, CAPACITY_FIELD)
            self.begin_branch(builder.apply(Opcode.LESS, capacity, count))
            builder.store(owner, WANTED_FIELD, count)
            self.emitter.call(<size_t>grow_rows, None, owner)
            self.otherwise()
            builder.end()
        return builder.load(Type.I64, owner, DATA_FIELD)

    # Whole arrays.

    def place(self, int address, ArrayLayout layout not None):
        buffer = self.lowering.memory.add_buffer(layout)
        self.emitter.pointers[buffer] = address
        return Place(buffer, 0, layout)

    def workspace(self, dtype, tuple shape not None):
        """The place of a new array in C order."""
        layout = ArrayLayout(dtype, shape, compact_strides(shape, dtype.itemsize))
        return Place(*self.site.workspace(layout.byte_range()[1]), layout)

    def copy(self, source, target):
        for nest in self.site.copy(source, target):
            self.lowering.add(nest)
        self.emitter.sync_all()

    def run_graph(self, Layout layout not None, dict inputs not None, list outputs not None):
        """An input is a place or the parts of a scalar. The parts of an output that has no place
        are returned."""
        cdef Py_ssize_t used_bytes = self.lowering.memory.used_bytes
        cdef dict addresses = {}
        cdef int part
        for node, given in inputs.items():
            addresses[node] = self.site.workspace(ITEM_BYTES) if type(given) is list else given[:2]
            for number, part in enumerate(given if type(given) is list else ()):
                part, (buffer, offset) = self._as_stored(part), addresses[node]
                offset += number * size_of(self.builder.code[part].type)
                self.emitter.write(buffer, offset, part)
        layout.bind(self.lowering.memory, addresses, [place and place[:2] for place in outputs])
        self.lowering.add_steps(layout)
        scalars = [
            self._read(layout.locate(entry))
            for entry, place in zip(layout.schedule.index.outputs, outputs) if place is None
        ]
        self.lowering.release(used_bytes)
        self.emitter.sync_all()
        return scalars

    cdef list _read(self, place):
        cdef tuple types = part_types(place.layout.dtype)
        cdef int type = Type.U8 if types[0] == Type.BOOL else types[0]
        cdef list parts = [
            self.emitter.read(place.buffer, place.offset + number * size_of(type), type)
            for number in range(len(types))
        ]
        if types[0] == Type.BOOL:
            return [self.builder.with_number(Opcode.NOT_EQUAL, parts[0], 0)]
        return parts

    # Errors and signals.

    def trap(self, int holds, int reported, describe):
        reported = self.builder.convert(Opcode.BITCAST, Type.I64, reported)
        cdef Instruction made = instruction(Opcode.TRAP, Type.VOID, 1, holds, NONE, reported)
        made.immediate = <size_t><void*>describe
        self.builder.objects.append(describe)
        cdef const Instruction* test = &self.builder.code[holds]
        if test.opcode != Opcode.CONSTANT or not test.immediate:
            self.builder.add(made)

    def call_python(
        self, function, list operands not None, list dtypes not None, list arrays not None,
        list outputs not None,
    ):
        """The function gets NumPy's scalars for the operands, and then copies of the arrays.

        An output is a place, or the dtype of a scalar, whose parts are returned.
        """
        places = [self.workspace(dtype, ()) for dtype in dtypes]
        for place, parts in zip(places, operands):
            self.store(self.address_of(place), parts)
        targets = [x if isinstance(x, Place) else self.workspace(x, ()) for x in outputs]
        call = PythonCall(function, is_statement=True)
        self.emitter.call_task(Callback(call, places + arrays, targets, None, 0))
        return [
            self.load(self.address_of(place), place.layout.dtype)
            for place, output in zip(targets, outputs) if place is not output
        ]

    def draw(self, Sampler sampler not None, list operands not None, dtype, out, Py_ssize_t count):
        """The operands are a stream and parameters. Without an address `out`, it gives one draw."""
        if out is not None or not sampler.is_inlined:
            return self._call_sampler(sampler, operands, dtype, out, count)
        cdef pcg.Advance following = pcg.advance(self.builder, operands[0])
        if sampler.tables is None:
            pcg.commit(self.builder, following)
            return [pcg.uniform_of(self.builder, following.word)]
        self.builder.objects.append(sampler)
        tables = self.integer(sampler.tables.ctypes.data)
        draw, is_accepted = pcg.normal_of(self.builder, following.word, tables)
        self.begin_branch(is_accepted)
        pcg.commit(self.builder, following)
        self.otherwise()
        return self.end_branch([draw], self._call_sampler(sampler, operands, dtype, None, 1))

    cdef _call_sampler(self, Sampler sampler, list operands, dtype, out, Py_ssize_t count):
        cdef int start = self.reserve(8 * (FIRST_PARAMETER + len(operands)))
        cdef int target = self.address(start, [], 8 * (FIRST_PARAMETER + len(operands) - 1))
        words = [operands[0], target if out is None else out, self.integer(count), *operands[1:]]
        for position, word in enumerate(words):
            self.builder.store(start, 8 * position, word)
        self.emitter.call(sampler.callout, sampler, start)
        return self.load(target, dtype) if out is None else None

    def poll(self, int work):
        self.emitter.poll(work)

    # Loops and branches.

    def begin_for(self, int start, int stop, bint has_lanes, bint has_private_arrays):
        flags = INDEPENDENT | (FEW_LANES if has_private_arrays else 0) if has_lanes else 0
        return self.builder.begin_for(start, stop, 1, flags)

    def begin_loop(self):
        self.builder.add(instruction(Opcode.LOOP, Type.VOID, 1, NONE, NONE, NONE))

    def leave_unless(self, int condition):
        self.builder.add(instruction(Opcode.WHILE, Type.VOID, 1, condition, NONE, NONE))

    def phis(self, list initial not None):
        return [self.builder.phi(value) for value in initial]

    def shared_count(self, int initial):
        """A phi that goes on counting in the lanes that have left the loop."""
        cdef int phi = self.builder.phi(initial)
        self.builder.code[phi].flags |= SAFE
        return phi

    def count_round(self, int phi):
        cdef int following = self.builder.with_number(Opcode.ADD, phi, 1)
        self.builder.code[phi].operands[1] = following

    def result(self, int phi):
        return self.builder.result(phi)

    def end_loop(self, list phis not None, list following not None):
        for phi, value in zip(phis, following, strict=True):
            self.builder.code[<int>phi].operands[1] = value
        self.builder.end()
        return [self.builder.result(phi) for phi in phis]

    def begin_branch(self, int condition):
        self.builder.add(instruction(Opcode.BRANCH, Type.VOID, 1, condition, NONE, NONE))

    def otherwise(self):
        self.builder.add(instruction(Opcode.OTHERWISE, Type.VOID, 1, NONE, NONE, NONE))

    def end_branch(self, list if_true not None, list if_false not None):
        cdef Builder builder = self.builder
        builder.end()
        return [
            builder.add(instruction(Opcode.MERGE, builder.code[<int>a].type, 1, a, b, NONE))
            for a, b in zip(if_true, if_false, strict=True)
        ]

    # Threads.

    def begin_threads(self, int start, int stop, int64_t work, list captured not None):
        """What follows is a function that each thread runs on a part of the range.

        Returns that part, and the captured values as the function has them. What it reserves is
        its thread's own. `work` is that of one round.
        """
        cdef Builder outer = self.builder
        cdef list values = [start, stop, outer.constant(Type.I64, work), *captured]
        self.arguments = self.site.workspace(8 * len(values))[1]
        cdef int address = self.address_of(Place(ARENA, self.arguments, None)), number
        for number in range(len(values)):
            self.store(outer.with_number(Opcode.ADD, address, 8 * number), [values[number]])

        memory = self.lowering.memory
        self.parent, self.emitter = self.emitter, Emitter(memory)
        self.lowering.emitter, self.lowering.is_in_thread = self.emitter, True
        self.private_start, self.outer_peak = memory.used_bytes, memory.step_peak
        memory.step_peak = memory.used_bytes
        cdef Builder builder = self.emitter.builder
        self.builder, address = builder, self.address_of_arena(self.arguments + RANGE_BYTES)
        self.emitter.pointers[ARENA] = builder.with_number(
            Opcode.ADD, self.emitter.field(PRIVATE_FIELD), -self.private_start
        )
        cdef list inside = []
        cdef int type
        for number in range(len(captured)):
            type = outer.code[<int>captured[number]].type
            if type == Type.BOOL:
                value = builder.load(Type.U8, address, 8 * number, INVARIANT)
                inside.append(builder.with_number(Opcode.NOT_EQUAL, value, 0))
            else:
                inside.append(builder.load(type, address, 8 * number, INVARIANT))
        return self.emitter.field(START_FIELD), self.emitter.field(STOP_FIELD), inside

    cdef int address_of_arena(self, Py_ssize_t offset) except -1:
        return self.emitter.builder.with_number(Opcode.ADD, self.emitter.pointer(ARENA), offset)

    def end_threads(self, int64_t granule):
        """Threads take multiples of `granule` rounds."""
        memory = self.lowering.memory
        cdef Loop loop = self.emitter.loop
        loop.range_offset, loop.granule = self.arguments, granule
        loop.private_bytes = memory.step_peak - self.private_start
        loop.parallel = not loop.may_raise
        self.lowering._compile(self.emitter)
        loop.scratch_bytes += loop.private_bytes
        memory.step_peak = max(memory.step_peak, self.outer_peak)
        self.lowering.release(self.arguments)
        self.lowering.emitter = self.emitter = self.parent
        self.lowering.is_in_thread, self.builder, self.parent = False, self.parent.builder, None
        self.emitter.call_task(loop)
