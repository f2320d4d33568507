"""Moves interleaved components, such as the x, y and z of points, in one pass and not one each."""

from nnvm._core.runtime.instruction cimport LANES, Instruction, Operand, new_instruction
from nnvm._core.runtime.task cimport SCRATCH

from nnvm._core.kernels.kernel import tuned_kernel

cdef enum:
    MOST_COMPONENTS = 4


cdef list merge_interleaved(list instructions):
    """A merged load takes the place of the first of its copies, and a store that of the last."""
    cdef dict families = {}, merged = {}
    cdef Instruction instruction
    cdef Operand stream
    for position, instruction in enumerate(instructions):
        if (stream := _interleaved_stream(instruction)) is not None:
            is_load = stream is instruction.operands[0]
            key = (is_load, stream.buffer, stream.storage, stream.strides, stream.itemsize)
            families.setdefault(key, {}).setdefault(stream.offset, position)
    if not families:
        return instructions

    accesses = _accesses(instructions)
    for (is_load, buffer, storage, _, itemsize), by_offset in families.items():
        if (not is_load, buffer, storage) in accesses:
            continue  # its loads and stores must keep their order
        stream = _interleaved_stream(instructions[next(iter(by_offset.values()))])
        for offset in sorted(by_offset):
            offsets = range(offset, offset + stream.lane_stride, itemsize)
            if all([each in by_offset for each in offsets]):
                positions = [by_offset.pop(each) for each in offsets]
                merged.update(dict.fromkeys(positions))
                copies = [instructions[position] for position in positions]
                merged[min(positions) if is_load else max(positions)] = _merge(copies, is_load)
    kept = [merged.get(position, instruction) for position, instruction in enumerate(instructions)]
    return [instruction for instruction in kept if instruction is not None]


cdef Operand _interleaved_stream(Instruction instruction):
    """That of a copy between a register and every second, third or fourth item; or None."""
    if instruction.kernel.name != "copy" or not instruction.span & LANES:
        return None
    cdef Operand register = instruction.operands[0], stream = instruction.operands[1]
    if stream.buffer == SCRATCH:
        register, stream = stream, register
    if register.buffer != SCRATCH or not register.span == stream.span == instruction.span:
        return None
    count, rest = divmod(stream.lane_stride, stream.itemsize)
    return stream if 2 <= count <= MOST_COMPONENTS and not rest and stream.itemsize <= 8 else None


cdef set _accesses(list instructions):
    """`(is_load, buffer, storage)` for all that the instructions read and write."""
    cdef set accesses = set()
    cdef Instruction instruction
    cdef Operand operand
    for instruction in instructions:
        inputs = len(instruction.operands) - instruction.results
        for slot, operand in enumerate(instruction.operands):
            accesses.add((slot < inputs, operand.buffer, operand.storage))
    return accesses


cdef Instruction _merge(list copies, bint is_load):
    cdef Instruction first = copies[0], copy
    sources = [copy.operands[0] for copy in copies]
    targets = [copy.operands[1] for copy in copies]
    chars = {1: "B", 2: "H", 4: "I", 8: "Q"}[(<Operand>sources[0]).itemsize] * len(copies)
    kernel = tuned_kernel("deinterleave" if is_load else "interleave", f"{chars}->{chars}")
    return new_instruction(kernel, (*sources, *targets), first.span)
