"""The task that multiplies matrices, whose rows may be windows of an image.

A tile is a block of rows times a panel of columns. One thread sums all of it, in a fixed order, so
the result does not depend on the thread count.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset
from numpy cimport npy_intp

from nnvm._core.kernels.blocks cimport BLOCK_ROWS, Finish, Panel, PanelKernel
from nnvm._core.runtime.task cimport (
    SCRATCH,
    Context,
    Task,
    count_work,
    raise_pending_error,
    whole_lines,
)
from nnvm._core.runtime.thread_pool cimport chunk_start, run_chunks, threads_for

import math

from nnvm._core.kernels import PRODUCTS

ROWS_AT_ONCE = BLOCK_ROWS

cdef enum:
    PACKED_STRIP = 8

ctypedef fused word:
    uint32_t
    uint64_t


cdef class FinishedTask(Task):
    """A task that sums products of two arrays into a third, and finishes them on the way."""

    cdef Address address(self, place) except *:
        if place is None:
            return Address(-1, 0)
        layout = place.layout
        self.touch(place.buffer, place.offset, layout.dtype.itemsize, layout.shape, layout.strides)
        return Address(place.buffer, place.offset)

    cdef set_operands(self, a, b, out, finish):
        self.a, self.b, self.out = self.address(a), self.address(b), self.address(out)
        self.scale, self.shift = self.address(finish.scale), self.address(finish.shift)
        self.residual = self.address(finish.residual)
        self.low, self.high = finish.low, finish.high

    cdef Operands bind(self, char** buffers) noexcept nogil:
        cdef Operands bound
        bound.a, bound.b = _pointer(buffers, self.a), _pointer(buffers, self.b)
        bound.out = _pointer(buffers, self.out)
        bound.finish = Finish(
            _pointer(buffers, self.scale),
            _pointer(buffers, self.shift),
            _pointer(buffers, self.residual) - bound.out if self.residual.buffer >= 0 else 0,
            self.low > -INFINITY or self.high < INFINITY,
            self.low,
            self.high,
        )
        return bound


cdef inline char* _pointer(char** buffers, Address address) noexcept nogil:
    return buffers[address.buffer] + address.offset if address.buffer >= 0 else NULL


@cython.final
cdef class Product(FinishedTask):
    """`plan` is a ProductPlan. A task that runs this one on its own memory gives None for that."""

    def __cinit__(self, plan, a, b, out, finish):
        self.set_operands(a, b, out, finish)
        cdef Geometry* g = &self.geometry
        dtype, left, right, tiles = b.layout.dtype, plan.left, plan.right, plan.tiles
        g.kernel = <PanelKernel><size_t>PRODUCTS.KERNELS["multiply", dtype.char]
        g.itemsize, g.lanes = dtype.itemsize, PRODUCTS.VECTOR_SIZE // dtype.itemsize
        g.batches, g.rows = math.prod(left.batch.extents), math.prod(left.rows.extents)
        g.a_batch, g.a_rows = self.copy_axes(left.batch), self.copy_axes(left.rows)
        g.taps, g.depth, g.step = self.copy_integers(left.taps), left.depth, left.step
        g.b_batch, g.columns = self.copy_axes(right.batch), right.columns
        g.b_stride, g.b_step, g.panel_stride = right.stride, right.step, right.panel_stride
        g.panel_columns, g.packs, g.prefetches = right.panel_columns, right.packs, right.is_packed
        g.out_stride, g.out_batch_stride, g.finish_batch_stride = plan.result
        g.row_block, g.chunks, g.panels_outermost = tiles.rows, tiles.chunks, tiles.panels_outermost
        g.sweep_count = len(tiles.sweeps)
        g.sweeps = <Sweep*>self.copy_integers([n for sweep in tiles.sweeps for n in sweep])

        self.scratch_bytes = whole_lines(g.row_block * sizeof(npy_intp))
        if g.packs:
            longest = max([sweep[1] * sweep[3] for sweep in tiles.sweeps])
            self.scratch_bytes += longest * g.panel_columns * g.itemsize
        self.work, self.parallel = plan.work, g.chunks > 1

    cdef Axes copy_axes(self, axes) except *:
        extents, strides = axes
        return Axes(len(extents), self.copy_integers(extents), self.copy_integers(strides))

    cdef int run(self, char** buffers, Context* context) except -1 nogil:
        cdef Operands operands = self.bind(buffers)
        multiply(
            &self.geometry, &operands, self.geometry.rows, buffers[SCRATCH], context,
            threads_for(self.work, context.threads), True,
        )
        return raise_pending_error() if context.cancelled else 0


cdef struct Job:
    const Geometry* geometry
    const Operands* operands
    char* scratch
    Context* context
    npy_intp rows, blocks, panels, chunks
    bint counts_work


cdef void multiply(
    const Geometry* geometry, const Operands* operands, npy_intp rows, char* scratch,
    Context* context, int threads, bint counts_work,
) noexcept nogil:
    """The first `rows` of the product. Only the program's own thread may count work."""
    cdef Job job = Job(geometry, operands, scratch, context, rows, 0, 0, 0, counts_work)
    job.blocks = _count_parts(rows, geometry.row_block)
    job.panels = _count_parts(geometry.columns, geometry.panel_columns)
    job.chunks = min(geometry.chunks, geometry.batches * job.blocks * job.panels)
    run_chunks(_run_tiles, &job, job.chunks, threads, context)


@cython.cdivision(True)
cdef inline npy_intp _count_parts(npy_intp total, npy_intp part) noexcept nogil:
    return (total + part - 1) // part


@cython.cdivision(True)
cdef inline npy_intp _offset_of(const Axes* axes, npy_intp number) noexcept nogil:
    cdef npy_intp offset = 0
    cdef int axis
    for axis in range(axes.rank - 1, 0, -1):
        offset += number % axes.extents[axis] * axes.strides[axis]
        number //= axes.extents[axis]
    return offset + number * axes.strides[0]


@cython.cdivision(True)
cdef void _list_rows(
    const Axes* axes, npy_intp first, npy_intp count, npy_intp* offsets
) noexcept nogil:
    cdef npy_intp length = axes.extents[axes.rank - 1], stride = axes.strides[axes.rank - 1]
    cdef npy_intp done = 0, run, start, row
    while done < count:
        start = _offset_of(axes, first + done)
        run = min(count - done, length - (first + done) % length)
        for row in range(run):
            offsets[done + row] = start + row * stride
        done += run


@cython.cdivision(True)
cdef void _run_tiles(void* argument, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef const Geometry* g = job.geometry
    cdef npy_intp* rows = <npy_intp*>(job.scratch + thread * job.context.scratch_bytes)
    cdef npy_intp each = job.blocks * job.panels, total = g.batches * each
    cdef npy_intp tile, batch, block, number, first, column, listed = -1
    cdef Panel panel
    panel.rows, panel.step, panel.out_stride = <Py_ssize_t*>rows, g.step, g.out_stride
    panel.prefetches = g.prefetches
    cdef npy_intp end = chunk_start(total, chunk + 1, job.chunks)
    for tile in range(chunk_start(total, chunk, job.chunks), end):
        batch = tile // each
        if g.panels_outermost:
            number, block = tile % each // job.blocks, tile % job.blocks
        else:
            block, number = tile % each // job.panels, tile % job.panels
        first, column = block * g.row_block, number * g.panel_columns
        panel.row_count = min(g.row_block, job.rows - first)
        panel.columns = min(g.panel_columns, g.columns - column)
        if block != listed:
            _list_rows(&g.a_rows, first, panel.row_count, rows)
            listed = block
        panel.out = job.operands.out + batch * g.out_batch_stride + first * g.out_stride
        panel.out += column * g.itemsize
        _run_sweeps(
            g, &panel, job.operands.a + _offset_of(&g.a_batch, batch),
            job.operands.b + _offset_of(&g.b_batch, batch) + number * g.panel_stride,
            _moved(job.operands.finish, batch * g.finish_batch_stride + column * g.itemsize),
            <char*>rows + whole_lines(g.row_block * sizeof(npy_intp)),
        )
        if thread == 0 and job.counts_work:
            count_work(job.context, <double>panel.row_count * panel.columns * g.depth)
        if job.context.cancelled:
            return


cdef inline Finish _moved(Finish finish, npy_intp distance) noexcept nogil:
    if finish.scale != NULL:
        finish.scale += distance
    if finish.shift != NULL:
        finish.shift += distance
    return finish


cdef inline void _run_sweeps(
    const Geometry* g, Panel* panel, const char* a, const char* b, Finish finish, char* packed
) noexcept nogil:
    """Goes through the inner axis in parts whose share of the panel stays in the cache."""
    cdef const Sweep* sweep
    cdef npy_intp number, length
    for number in range(g.sweep_count):
        sweep = &g.sweeps[number]
        length = sweep.tap_count * sweep.depth
        panel.a, panel.taps = a + sweep.start * g.step, <Py_ssize_t*>g.taps + sweep.first_tap
        panel.tap_count, panel.depth = sweep.tap_count, sweep.depth
        panel.b, panel.b_stride = b, g.b_stride
        if g.packs:
            panel.b, panel.b_stride = packed, g.panel_columns * g.itemsize
            if g.itemsize == 4:
                _pack(g, b, length, panel.columns, <uint32_t*>packed)
            else:
                _pack(g, b, length, panel.columns, <uint64_t*>packed)
        panel.continues = number > 0
        panel.finish = finish if number == g.sweep_count - 1 else Finish(NULL, NULL, 0, False, 0, 0)
        g.kernel(panel)
        b += length * g.b_stride


cdef void _pack(
    const Geometry* g, const char* b, npy_intp length, npy_intp columns, word* packed
) noexcept nogil:
    cdef npy_intp width = g.panel_columns, stride = g.b_stride, step = g.b_step, row, column
    if columns & (g.lanes - 1):
        memset(packed, 0, length * width * sizeof(word))
    if step == sizeof(word):
        for row in range(length):
            memcpy(packed + row * width, b + row * stride, columns * sizeof(word))
        return
    # In strips, so that the lines being read stay in the cache even at an awkward stride.
    cdef npy_intp strip, first
    for strip in range(_count_parts(columns, PACKED_STRIP)):
        first = strip * PACKED_STRIP
        for row in range(length):
            for column in range(first, min(first + PACKED_STRIP, columns)):
                packed[row * width + column] = (<const word*>(b + row * stride + column * step))[0]
