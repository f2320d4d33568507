"""Spells a function as text, one instruction a line."""

from libc.stdint cimport int64_t

from nnvm._core.loops cimport ir
from nnvm._core.loops.ir cimport NONE, Function, Instruction, is_access, is_float, size_of

import numpy as np

from nnvm._core.loops.callouts import KernelCall, Library
from nnvm._core.loops.ir import Opcode, Rounding, Type

cdef dict _KEYWORDS = {Opcode.BRANCH: "if", Opcode.OTHERWISE: "else"}


def format_function(Function function not None):
    """Constants are written where they are used."""
    cdef const Instruction* made
    cdef int position, depth = 0
    lines = []
    for position in range(function.size):
        made = &function.code[position]
        if made.opcode in (ir.CONSTANT, ir.FRAME):
            continue
        depth -= made.opcode in (ir.OTHERWISE, ir.END)
        lines.append("  " * depth + _format_instruction(function, position))
        depth += made.partner > position
    if function.results:
        lines.append("return " + ", ".join([_name(function, value) for value in function.results]))
    return "\n".join(lines)


cdef str _format_instruction(Function function, int position):
    cdef Instruction* made = &function.code[position]
    operands = [_name(function, value) for value in made.operands if value != NONE]
    words = [_KEYWORDS.get(made.opcode) or Opcode(made.opcode).name.lower()]
    if made.opcode == ir.FOR:
        order = " in any order" if made.flags & ir.INDEPENDENT else ""
        order += " unless indexed" if made.flags & ir.UNLESS_INDEXED else ""
        return f"for %{position} from {operands[0]} to {operands[1]} by {made.immediate}{order}"
    if is_access(made.opcode):
        address = _format_address(function, made)
        operands = [address]
        if made.opcode >= ir.STORE:
            operands.append(_name(function, made.operands[2]))
        if made.operands[3] != NONE:
            operands.append(f"where {_name(function, made.operands[3])}")
    if detail := _format_detail(function, made):
        operands.append(detail)
    if made.count != made.lanes:
        operands.append(f"{made.count} lanes")
    text = " ".join([*words, ", ".join(operands)]).rstrip()
    if made.type == ir.VOID or made.opcode in (ir.STORE, ir.SCATTER):
        return text
    lanes = f"x{made.lanes}" if made.lanes > 1 else ""
    return f"%{position}: {Type(made.type).name.lower()}{lanes} = {text}"


cdef str _format_address(Function function, const Instruction* made):
    address = _name(function, made.operands[0])
    if made.operands[1] != NONE:
        address += f" + {_name(function, made.operands[1])}"
        address += f" * {made.scale}" if made.scale > 1 else ""
    if made.immediate:
        address += f" {'+' if made.immediate > 0 else '-'} {abs(made.immediate)}"
    is_strided = made.step not in (0, size_of(made.type))
    return f"[{address}]" + (f" every {made.step} bytes" if is_strided else "")


cdef str _format_detail(Function function, const Instruction* made):
    if made.opcode == ir.ROUND:
        return Rounding(made.immediate).name.lower()
    if made.opcode == ir.FOLD:
        return Opcode(made.immediate).name.lower()
    if made.opcode == ir.FALLBACK:
        return Library(made.immediate).name.lower()
    if made.opcode == ir.CALL:
        callee = {id(each): each for each in function.objects}[made.step]
        if callee is None:
            return "grow"
        return repr(callee) if type(callee) is KernelCall else type(callee).__name__
    if made.opcode in (ir.SELECT_IF, ir.TRAP, ir.BRANCH, ir.WHILE) and made.operands[1] != NONE:
        return Opcode(made.step).name.lower()
    has_count = made.opcode in (ir.SHIFT_LEFT, ir.SHIFT_RIGHT) and made.operands[1] == NONE
    if has_count or made.opcode in (ir.PARAMETER, ir.LANE_INDEX, ir.HALF, ir.ZIP):
        return str(made.immediate)
    return ""


cdef str _name(Function function, int value):
    cdef const Instruction* made = &function.code[value]
    cdef int64_t bits = made.immediate
    if made.opcode != ir.CONSTANT:
        return "frame" if made.opcode == ir.FRAME else f"%{value}"
    if not is_float(made.type):
        return str(bits)
    number = np.frombuffer((<char*>&bits)[:size_of(made.type)], f"f{size_of(made.type)}")[0]
    return str(number) if np.isfinite(number) or np.isinf(number) else hex(bits % 2**64)
