"""Takes the instructions of a loop from their plain form to the one that runs.

Nothing that decides the bits of a result depends on whether code is generated.
"""

from cpython.bytearray cimport PyByteArray_AS_STRING

from nnvm._core.codegen.generator cimport Generator
from nnvm._core.codegen.runs cimport gather_runs
from nnvm._core.schedule.body cimport Body
from nnvm._core.schedule.interleaving cimport merge_interleaved
from nnvm._core.runtime.instruction cimport (
    LANES,
    ROWS,
    Instruction,
    Operand,
    Tiling,
    new_instruction,
    new_register,
    number_operands,
    register_bytes,
    run_stride,
)
from nnvm._core.runtime.loop cimport Loop, assign_pointers
from nnvm._core.runtime.task cimport SCRATCH

from nnvm._core.kernels.kernel import tuned_kernel

# An array smaller than this is likely to be in the cache already.
cdef Py_ssize_t _PREFETCH_FROM_BYTES = 256 * 1024

cdef enum:
    LARGEST_ITEM = 32


cdef struct Lifetime:
    int first_use
    bint is_placed


cdef Loop finish_loop(Body body, Generator generator, cost):
    """`cost` is that of one element. `generator` may be None."""
    cdef Tiling tiling = body.tiling
    cdef list instructions = body.instructions
    cdef Instruction instruction
    if tiling.unrolled:
        instructions = _unroll_rows(tiling, instructions)
    instructions = _fold_products(merge_interleaved(instructions))
    if generator is not None:
        instructions = gather_runs(instructions, generator.shortest_scalar_run)
    _assign_registers(tiling, instructions)
    if tiling.tiles > 1:
        _add_prefetches(tiling, instructions)
    cursors = assign_pointers(tiling, instructions)
    for instruction in instructions:
        if instruction.members is not None:
            instruction.entry_point = generator.generate(tiling, instruction)
    return Loop(tiling, instructions, cursors, cost)


cdef list _unroll_rows(Tiling tiling, list instructions):
    """Gives each row its own instructions, so that all of them run along the lanes."""
    cdef list by_row = [_rows_of(tiling, operand) for operand in number_operands(instructions)]
    cdef list unrolled = []
    cdef Instruction instruction
    cdef Operand operand
    for instruction in instructions:
        for row in range(tiling.rows if instruction.span & ROWS else 1):
            operands = tuple([by_row[operand.number][row] for operand in instruction.operands])
            unrolled.append(new_instruction(instruction.kernel, operands, instruction.span & LANES))
    return unrolled


cdef list _rows_of(Tiling tiling, Operand operand):
    if not operand.span & ROWS:
        return [operand] * tiling.rows
    if operand.buffer == SCRATCH:
        return [
            new_register(tiling, operand.span & LANES, operand.itemsize) for _ in range(tiling.rows)
        ]
    cdef list rows = [operand.moved(row * operand.row_stride) for row in range(tiling.rows)]
    for operand in rows:
        operand.span, operand.row_stride = operand.span & LANES, 0
    return rows


cdef list _fold_products(list instructions):
    """A sum takes over a product that nothing else uses, if a factor comes from memory."""
    cdef Instruction instruction, fold
    cdef Operand operand
    cdef dict folds = {}
    for fold in instructions:
        if fold.kernel.walks_rows and fold.kernel.name in ("add.reduce", "add.reduce_rows"):
            folds[fold.operands[1]] = fold
    if not folds:
        return instructions

    cdef list mentions = [0] * len(number_operands(instructions)), kept = []
    for instruction in instructions:
        for operand in instruction.operands:
            mentions[operand.number] += 1
    cdef set merged = set()
    for instruction in instructions:
        if instruction in merged:
            continue
        operand = instruction.operands[len(instruction.operands) - 1]
        if operand in folds and operand.buffer == SCRATCH and mentions[operand.number] == 2:
            if (fold := _sum_of_products(instruction, folds[operand])) is not None:
                merged.add(folds[operand])
                instruction = fold
        kept.append(instruction)
    return kept


cdef Instruction _sum_of_products(Instruction product, Instruction fold):
    if product.kernel.name not in ("multiply", "square"):
        return None
    cdef Operand x = product.operands[0], y = product.operands[len(product.operands) - 2]
    if run_stride(x, fold.span) == 0:
        x, y = y, x
    if run_stride(y, fold.span) == 0 and fold.kernel.name == "add.reduce":
        return None
    if x is not y and x.buffer == y.buffer == SCRATCH:
        return None
    signature = fold.kernel.signature[0] + fold.kernel.signature
    kernel = tuned_kernel(fold.kernel.name + "_products", signature)
    return new_instruction(kernel, (fold.operands[0], x, y, fold.operands[2]), fold.span)


cdef _assign_registers(Tiling tiling, list instructions):
    """Walks backwards, so that a register is taken at its last use and freed where it is set."""
    cdef list operands = number_operands(instructions)
    cdef bytearray memory = bytearray(len(operands) * sizeof(Lifetime))
    cdef Lifetime* lives = <Lifetime*>PyByteArray_AS_STRING(memory)
    cdef Py_ssize_t position, end = 0
    cdef Instruction instruction
    cdef Operand operand
    for position in range(len(instructions) - 1, -1, -1):
        for operand in (<Instruction>instructions[position]).operands:
            lives[operand.number].first_use = position

    cdef list free = [[] for _ in range(4 * LARGEST_ITEM + 4)], slots
    for position in range(len(instructions) - 1, -1, -1):
        instruction = <Instruction>instructions[position]
        # The sole result of a kernel may overwrite an operand that is read for the last time.
        if instruction.members is None and instruction.results == 1:
            _release_if_new(instruction.operands[-1], position, lives, free)
        for operand in instruction.operands:
            if operand.buffer == SCRATCH and not lives[operand.number].is_placed:
                lives[operand.number].is_placed = True
                if slots := <list>free[4 * operand.itemsize + operand.span]:
                    operand.offset = slots.pop()
                else:
                    operand.offset = end = _aligned(end, operand)
                    end += register_bytes(tiling, operand)
        for operand in instruction.operands:
            _release_if_new(operand, position, lives, free)


cdef inline Py_ssize_t _aligned(Py_ssize_t offset, Operand register) noexcept:
    return (offset + 63) & ~63 if register.span else offset


cdef inline _release_if_new(Operand register, Py_ssize_t position, Lifetime* lives, list free):
    cdef Lifetime* life = &lives[register.number]
    if life.first_use == position and life.is_placed:
        life.first_use = -1
        (<list>free[4 * register.itemsize + register.span]).append(register.offset)


cdef _add_prefetches(Tiling tiling, list instructions):
    """Shares the next tile of the large streams among the kernels that compute the longest."""
    cdef Instruction instruction
    cdef Operand operand
    cdef list fetchers = [
        instruction for instruction in instructions
        if instruction.span & LANES and not instruction.members and instruction.kernel.prefetches
    ]
    if not fetchers:
        return
    cdef int axis = len(tiling.extents) - 1
    while tiling.blocks[axis] >= tiling.extents[axis]:
        axis -= 1
    cdef dict wanted = {}
    for operand in number_operands(instructions):
        if operand.buffer == SCRATCH or operand.lane_stride != operand.itemsize:
            continue
        span = max([abs(stride) * size for stride, size in zip(operand.strides, tiling.extents)])
        if span >= _PREFETCH_FROM_BYTES and operand.strides[axis]:
            # Neighbours in a stencil share their lines.
            key = (operand.buffer, (operand.offset + 128) // 256)
            wanted.setdefault(key, operand.moved(operand.strides[axis] * tiling.blocks[axis]))
    cdef list streams = list(wanted.values())
    for position, instruction in enumerate(fetchers):
        if share := streams[position::len(fetchers)][:2]:
            instruction.prefetched = (share[0], share[-1])
