"""Turns the steps of a schedule into the tasks of a program.

What a step does on one thread becomes one function of the loop IR. So does a whole loop or branch,
which calls as tasks only those parts of its body that take threads or are kernels of their own.
"""

cimport cython

from nnvm._core.backend.compiler cimport Compiler
from nnvm._core.runtime.task cimport ARENA, Task
from nnvm._core.schedule.address_space cimport AddressSpace, Layout
from nnvm._core.schedule.emitter cimport FORGET, Emitter
from nnvm._core.schedule.groups cimport nest_of_group
from nnvm._core.schedule.nest cimport Nest
from nnvm._core.schedule.nest_writer cimport write_nest
from nnvm._core.schedule.routines cimport Routines, with_routines
from nnvm._core.schedule.schedule cimport Step
from nnvm._core.schedule.stages cimport find_stages, lay_out_scratch
from nnvm._core.schedule.tiling cimport Tiling, choose_axes, choose_blocks, choose_unrolled_axes
from nnvm._core.schedule.totals cimport bypass_cache, pack_operands, prepare_totals

from nnvm._core.loops.target import current_target
from nnvm._core.runtime.program import Program


def lower(Layout layout not None, layouts, lower_call, list listings=None):
    """The program of a schedule, and the variables that it takes.

    `layouts` has those of the variables not in C order. `lower_call(lowering, layout, step)` gives
    the nests and tasks of a node that runs by itself. For `listings`, see `Compiler`.
    """
    cdef Lowering lowering = Lowering(lower_call, Compiler(current_target(), listings))
    cdef AddressSpace memory = lowering.memory
    layout.bind_program(memory, layouts)
    lowering.add_steps(layout)
    lowering.compiler.link()
    constants = bytes(memory.constants)
    program = Program(
        memory.inputs, memory.outputs, lowering.tasks, constants, memory.arena_bytes, memory.tables
    )
    return program, memory.variables


@cython.final
cdef class Lowering:
    """`depth` counts the loops and branches whose bodies are being added."""

    def __cinit__(self, lower_call, Compiler compiler not None):
        self.memory, self.compiler, self.lower_call = AddressSpace(), compiler, lower_call
        self.tasks, self.known_forms, self.routines = [], {}, Routines(compiler)

    cdef add_steps(self, Layout layout):
        cdef Py_ssize_t used_bytes = self.memory.used_bytes
        cdef Step step
        for step in layout.schedule.steps:
            earlier = len(self.tasks)
            if step.call is not None:
                for job in self.lower_call(self, layout, step):
                    self.add(job)
            if step.extents is not None and 0 not in step.extents:
                self.add_nest(nest_of_group(layout, step, self.known_forms))
            if self.depth == 0:
                self.close_function()
                self.memory.step_peak = used_bytes
            step.task_count = len(self.tasks) - earlier
            self.release(used_bytes)

    cdef release(self, Py_ssize_t used_bytes):
        """Frees the arena from this offset on."""
        if self.emitter is not None and self.memory.used_bytes > used_bytes:
            self.emitter.sync(ARENA, used_bytes, self.memory.used_bytes, FORGET)
        self.memory.used_bytes = used_bytes

    cdef add(self, job):
        if type(job) is Nest:
            self.add_nest(job)
        elif self.depth:
            self.emitter.call_task(job)
        else:
            self.close_function()
            self.tasks.append(<Task?>job)

    cdef add_nest(self, Nest nest):
        target = self.compiler.target
        nest = with_routines(nest.merged())
        nest = nest.unrolled(choose_unrolled_axes(nest, target, self.depth > 0))
        cdef Tiling tiling = choose_axes(nest)
        cdef list stages = find_stages(nest, tiling)
        if not stages:
            return
        choose_blocks(tiling, nest, target, lay_out_scratch(stages, nest, tiling, True))
        if self.is_in_thread:
            tiling.chunks, tiling.split_axis = 1, -1
        cdef Py_ssize_t frame_bytes = lay_out_scratch(stages, nest, tiling, False)
        before, after = prepare_totals(nest, tiling, self.memory)
        for other in before + pack_operands(nest, tiling, self.memory):
            self.add_nest(other)
        if self.depth == 0:
            bypass_cache(nest, tiling)

        cdef Emitter emitter = Emitter(self.memory) if tiling.chunks > 1 else self.open_function()
        emitter.builder.frame_bytes = max(emitter.builder.frame_bytes, frame_bytes)
        write_nest(emitter, nest, tiling, stages, self.routines)
        if tiling.chunks > 1:
            emitter.loop.chunks, emitter.loop.parallel = tiling.chunks, not emitter.loop.may_raise
            self.add(self._compile(emitter))
        for other in after:
            self.add_nest(other)

    cdef Emitter open_function(self):
        if self.emitter is None:
            self.emitter = Emitter(self.memory)
        return self.emitter

    cdef close_function(self):
        if self.emitter is not None:
            self.tasks.append(self._compile(self.emitter))
            self.emitter = None

    cdef Task _compile(self, Emitter emitter):
        emitter.sync_all()
        loop = emitter.loop
        cdef Py_ssize_t frame_bytes = self.compiler.compile(emitter.builder.finish([]), loop)
        if emitter.runs_tasks:
            self.memory.used_bytes = self.memory.step_peak
            loop.frame_buffer, loop.frame_offset = self.memory.reserve(frame_bytes)
        else:
            loop.scratch_bytes = frame_bytes
        return loop
