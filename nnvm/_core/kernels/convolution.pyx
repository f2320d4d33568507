"""The convolutions that are no plain product. Channels are the last axis, and adjacent."""

cimport cython
from numpy cimport npy_intp

from nnvm._core.kernels.blocks cimport Finish, Patch, PatchKernel, Run, RunKernel
from nnvm._core.kernels.product cimport Address, FinishedTask, Operands, Product, multiply
from nnvm._core.runtime.task cimport SCRATCH, Context, count_work, raise_pending_error, whole_lines
from nnvm._core.runtime.thread_pool cimport chunk_start, run_chunks, threads_for

import math

from nnvm._core.kernels import PRODUCTS

cdef enum:
    AXES = 3
    MOST_CHUNKS = 32
    CHUNK_WORK = 60_000
    PATCH_CHUNKS = 8


cdef struct Slide:
    npy_intp kernel, stride, dilation, before, size, positions, x_stride


cdef struct Job:
    void* task
    Operands operands
    char** buffers
    Context* context
    npy_intp first, count, chunks
    char* transformed


@cython.final
@cython.cdivision(True)
cdef class Depthwise(FinishedTask):
    """Filters each channel alone. A slide is (kernel, stride, dilation, before, after)."""

    cdef RunKernel kernel
    cdef Slide slides[AXES]
    cdef npy_intp channels, pixel_bytes, batch_stride, lines, chunks, taps

    def __cinit__(self, x, weights, out, finish, slides):
        self.set_operands(x, weights, out, finish)
        shape, missing = out.layout.shape, AXES - len(slides)
        self.kernel = <RunKernel><size_t>PRODUCTS.KERNELS["filter", out.layout.dtype.char]
        for axis in range(AXES):
            self.slides[axis] = Slide(1, 1, 1, 0, 1, 1, 0)
        for axis, (kernel, stride, dilation, before, _) in enumerate(slides, 1):
            self.slides[missing + axis - 1] = Slide(
                kernel, stride, dilation, before, x.layout.shape[axis], shape[axis],
                x.layout.strides[axis],
            )
        self.channels, self.batch_stride = shape[-1], x.layout.strides[0]
        self.pixel_bytes = self.channels * out.layout.dtype.itemsize
        self.lines, self.taps = math.prod(shape[:-2]), math.prod(weights.layout.shape[:-2])
        self.scratch_bytes = 2 * self.taps * sizeof(Py_ssize_t)
        self.work = math.prod(shape) * (1 + self.taps / 4)
        self.chunks = max(min(<npy_intp>(self.work / CHUNK_WORK), self.lines, MOST_CHUNKS), 1)
        self.parallel = self.chunks > 1

    cdef int run(self, char** buffers, Context* context) except -1 nogil:
        cdef Job job = Job(<void*>self, self.bind(buffers), buffers, context, 0, 0, 0, NULL)
        cdef int threads = threads_for(self.work, context.threads)
        run_chunks(_filter_lines, &job, self.chunks, threads, context)
        count_work(context, self.work)
        return raise_pending_error() if context.cancelled else 0

    cdef void filter_lines(self, const Job* job, npy_intp chunk, int thread) noexcept nogil:
        cdef const Slide* along = &self.slides[AXES - 1]
        cdef Py_ssize_t* taps = <Py_ssize_t*>(
            job.buffers[SCRATCH] + thread * job.context.scratch_bytes
        )
        cdef npy_intp reach = (along.kernel - 1) * along.dilation, line, rest, start
        cdef npy_intp position[AXES]
        cdef Run run
        run.weights, run.taps, run.weight_taps = job.operands.b, taps, taps + self.taps
        run.step, run.channels = along.stride * along.x_stride, self.channels
        run.finish = job.operands.finish
        cdef npy_intp end = chunk_start(self.lines, chunk + 1, self.chunks)
        for line in range(chunk_start(self.lines, chunk, self.chunks), end):
            run.out = job.operands.out + line * along.positions * self.pixel_bytes
            rest, position[1] = line // self.slides[1].positions, line % self.slides[1].positions
            position[0], position[2] = rest % self.slides[0].positions, 0
            run.x = job.operands.a + rest // self.slides[0].positions * self.batch_stride
            while position[2] < along.positions:
                # A pixel at the border is a run of its own.
                start, run.pixels = position[2] * along.stride - along.before, 1
                if 0 <= start < along.size - reach:
                    run.pixels += (along.size - 1 - reach - start) // along.stride
                run.tap_count = self.list_taps(position, taps, taps + self.taps)
                self.kernel(&run)
                run.out += run.pixels * self.pixel_bytes
                position[2] += run.pixels

    cdef npy_intp list_taps(
        self, const npy_intp* position, Py_ssize_t* taps, Py_ssize_t* weight_taps
    ) noexcept nogil:
        """Those that fall within the image. Returns their count."""
        cdef npy_intp count = 0, i, j, k, deep, high, wide
        cdef const Slide* s = self.slides
        for i in range(s[0].kernel):
            deep = _source(&s[0], position[0], i)
            for j in range(s[1].kernel if deep >= 0 else 0):
                high = _source(&s[1], position[1], j)
                for k in range(s[2].kernel if high >= 0 else 0):
                    wide = _source(&s[2], position[2], k)
                    if wide < 0:
                        continue
                    taps[count] = deep * s[0].x_stride + high * s[1].x_stride + wide * s[2].x_stride
                    weight_taps[count] = (i * s[1].kernel + j) * s[2].kernel + k
                    weight_taps[count] *= self.pixel_bytes
                    count += 1
        return count


cdef inline npy_intp _source(const Slide* slide, npy_intp position, npy_intp tap) noexcept nogil:
    """The index that a tap reads, or a negative number if it lies in the padding."""
    cdef npy_intp index = position * slide.stride + tap * slide.dilation - slide.before
    return index if index < slide.size else -1


cdef void _filter_lines(void* job, Py_ssize_t chunk, int thread) noexcept nogil:
    (<Depthwise>(<Job*>job).task).filter_lines(<Job*>job, chunk, thread)


@cython.final
@cython.cdivision(True)
cdef class Winograd(FinishedTask):
    """A 3x3 convolution that makes squares of `size` outputs a side with fewer multiplications.

    The squares go in slabs, of as many as `product` has rows, through a transform, that product
    and a transform back. With `shared` memory for one slab, the threads work on each together.
    Without it, each thread takes whole slabs. `corner` is the padding above and to the left.
    """

    cdef Product product
    cdef PatchKernel spread, gather
    cdef Address zeros, shared
    cdef npy_intp size, top, left, across, down, patches, slab, slabs, chunks
    cdef npy_intp x_shape[4]
    cdef npy_intp x_strides[4]
    cdef npy_intp out_shape[4]

    def __cinit__(
        self, x, weights, out, finish, Product product not None, npy_intp size, corner, zeros,
        shared,
    ):
        self.set_operands(x, weights, out, finish)
        self.product, self.size = product, size
        self.zeros, self.shared = self.address(zeros), self.address(shared)
        self.spread = <PatchKernel><size_t>PRODUCTS.KERNELS[f"spread_{size}", "f"]
        self.gather = <PatchKernel><size_t>PRODUCTS.KERNELS[f"gather_{size}", "f"]
        self.x_shape, self.x_strides = x.layout.shape, x.layout.strides
        self.out_shape = out.layout.shape
        self.top, self.left = corner
        self.down = (self.out_shape[1] + size - 1) // size
        self.across = (self.out_shape[2] + size - 1) // size
        self.patches, self.slab = self.out_shape[0] * self.down * self.across, product.geometry.rows
        self.slabs = (self.patches + self.slab - 1) // self.slab
        self.chunks = min(self.slabs, 4 * MOST_CHUNKS)
        self.scratch_bytes = whole_lines(product.scratch_bytes)
        if shared is None:
            self.scratch_bytes += self.slab * (self.patch_stride() + product.geometry.out_stride)
        self.work, self.parallel = product.work * self.slabs, True

    cdef inline npy_intp patch_stride(self) noexcept nogil:
        return self.product.geometry.a_rows.strides[0]

    cdef int run(self, char** buffers, Context* context) except -1 nogil:
        cdef Job job = Job(<void*>self, self.bind(buffers), buffers, context, 0, 0, 0, NULL)
        cdef npy_intp slab
        if self.shared.buffer < 0:
            run_chunks(_run_own_slabs, &job, self.chunks, context.threads, context)
        else:
            job.transformed = buffers[self.shared.buffer] + self.shared.offset
            for slab in range(self.slabs):
                self.run_slab(job, slab, 0, context.threads)
        return raise_pending_error() if context.cancelled else 0

    cdef void run_own_slabs(self, Job job, npy_intp chunk, int thread) noexcept nogil:
        cdef npy_intp slab, end = chunk_start(self.slabs, chunk + 1, self.chunks)
        job.transformed = job.buffers[SCRATCH] + thread * job.context.scratch_bytes
        job.transformed += whole_lines(self.product.scratch_bytes)
        for slab in range(chunk_start(self.slabs, chunk, self.chunks), end):
            self.run_slab(job, slab, thread, 1)

    cdef void run_slab(self, Job job, npy_intp slab, int thread, int threads) noexcept nogil:
        if job.context.cancelled:
            return
        job.first = slab * self.slab
        job.count = min(self.slab, self.patches - job.first)
        job.chunks = min(job.count, PATCH_CHUNKS) if threads > 1 else 1
        cdef Operands inner = Operands(
            job.transformed, job.operands.b, job.transformed + self.slab * self.patch_stride(),
            Finish(NULL, NULL, 0, False, 0, 0),
        )
        run_chunks(_spread_patches, &job, job.chunks, threads, job.context)
        multiply(
            &self.product.geometry, &inner, job.count,
            job.buffers[SCRATCH] + thread * job.context.scratch_bytes, job.context, threads,
            thread == 0,
        )
        run_chunks(_gather_patches, &job, job.chunks, threads, job.context)

    cdef void spread_patches(self, const Job* job, npy_intp chunk) noexcept nogil:
        cdef npy_intp side = self.size + 2, number, index, row, column, top, left
        cdef char* zeros = job.buffers[self.zeros.buffer] + self.zeros.offset
        cdef char* image
        cdef Patch patch
        patch.channels, patch.stride = self.x_shape[3], self.product.geometry.a_batch.strides[0]
        cdef npy_intp end = chunk_start(job.count, chunk + 1, job.chunks)
        for number in range(chunk_start(job.count, chunk, job.chunks), end):
            index = job.first + number
            image = job.operands.a + index // (self.down * self.across) * self.x_strides[0]
            top = index // self.across % self.down * self.size - self.top
            left = index % self.across * self.size - self.left
            for row in range(top, top + side):
                for column in range(left, left + side):
                    patch.pixels[(row - top) * side + column - left] = (
                        image + row * self.x_strides[1] + column * self.x_strides[2]
                        if 0 <= row < self.x_shape[1] and 0 <= column < self.x_shape[2] else zeros
                    )
            patch.transformed = job.transformed + number * self.patch_stride()
            self.spread(&patch)

    cdef void gather_patches(self, const Job* job, npy_intp chunk) noexcept nogil:
        cdef npy_intp height = self.out_shape[1], width = self.out_shape[2]
        cdef npy_intp pixel = self.out_shape[3] * sizeof(float)
        cdef npy_intp number, index, row, column, top, left
        cdef char* products = job.transformed + self.slab * self.patch_stride()
        cdef char* image
        cdef Patch patch
        patch.channels, patch.stride = self.out_shape[3], self.product.geometry.out_batch_stride
        patch.finish = job.operands.finish
        cdef npy_intp end = chunk_start(job.count, chunk + 1, job.chunks)
        for number in range(chunk_start(job.count, chunk, job.chunks), end):
            index = job.first + number
            image = job.operands.out + index // (self.down * self.across) * height * width * pixel
            top = index // self.across % self.down * self.size
            left = index % self.across * self.size
            for row in range(top, top + self.size):
                for column in range(left, left + self.size):
                    patch.pixels[(row - top) * self.size + column - left] = (
                        image + (row * width + column) * pixel
                        if row < height and column < width else NULL
                    )
            patch.transformed = products + number * self.product.geometry.out_stride
            self.gather(&patch)


cdef void _run_own_slabs(void* job, Py_ssize_t chunk, int thread) noexcept nogil:
    (<Winograd>(<Job*>job).task).run_own_slabs((<Job*>job)[0], chunk, thread)


cdef void _spread_patches(void* job, Py_ssize_t chunk, int thread) noexcept nogil:
    (<Winograd>(<Job*>job).task).spread_patches(<Job*>job, chunk)


cdef void _gather_patches(void* job, Py_ssize_t chunk, int thread) noexcept nogil:
    (<Winograd>(<Job*>job).task).gather_patches(<Job*>job, chunk)
