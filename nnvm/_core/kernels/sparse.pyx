"""The product of a sparse matrix and a dense one. No index can make it leave its arrays."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset
from numpy cimport npy_intp

from nnvm._core.kernels.kernel cimport Kernel, new_kernel
from nnvm._core.runtime.task cimport Fault

ctypedef fused number:
    float
    double
    float complex
    double complex
    uint64_t

ctypedef fused index_t:
    int32_t
    int64_t


# Steps count items. `height` and `width` are those of a block.
cdef struct Product:
    char* values
    char* columns
    char* x
    npy_intp value_step, column_step, row_step, x_row_step, x_column_step
    npy_intp count, matrix_rows, matrix_columns, vectors, height, width
    bint is_transposed


# It adds to a result in C order that starts as zeros, and tells whether the indices were valid.
ctypedef bint (*Multiply)(const Product* p, void* result, const void* rows) noexcept nogil


cdef inline bint _is_outside(int64_t index, npy_intp size) noexcept nogil:
    return <uint64_t>index >= <uint64_t>size


# For one vector, where all steps are 1.

cdef bint _gather_vector(const Product* p, number* result, const index_t* starts) noexcept nogil:
    cdef const number* values = <number*>p.values
    cdef const number* x = <number*>p.x
    cdef const index_t* columns = <index_t*>p.columns
    cdef npy_intp row, end, first, second, item = starts[0], size = p.matrix_columns
    cdef number total
    if item < 0:
        return False
    for row in range(p.matrix_rows):
        end, total = starts[row + 1], 0
        if not item <= end <= p.count:
            return False
        while item + 1 < end:
            first, second = columns[item], columns[item + 1]
            if _is_outside(first, size) or _is_outside(second, size):
                return False
            total = total + values[item] * x[first] + values[item + 1] * x[second]
            item += 2
        if item < end:
            first = columns[item]
            if _is_outside(first, size):
                return False
            total += values[item] * x[first]
        result[row], item = total, end
    return True


cdef bint _scatter_vector(const Product* p, number* result, const index_t* starts) noexcept nogil:
    cdef const number* values = <number*>p.values
    cdef const index_t* columns = <index_t*>p.columns
    cdef npy_intp row, end, first, second, item = starts[0], size = p.matrix_columns
    cdef number factor
    if item < 0:
        return False
    for row in range(p.matrix_rows):
        end, factor = starts[row + 1], (<number*>p.x)[row]
        if not item <= end <= p.count:
            return False
        while item + 1 < end:
            first, second = columns[item], columns[item + 1]
            if _is_outside(first, size) or _is_outside(second, size):
                return False
            result[first] += values[item] * factor
            result[second] += values[item + 1] * factor
            item += 2
        if item < end:
            first = columns[item]
            if _is_outside(first, size):
                return False
            result[first] += values[item] * factor
        item = end
    return True


cdef bint _coordinates_by_vector(
    const Product* p, number* result, const index_t* rows
) noexcept nogil:
    cdef const number* values = <number*>p.values
    cdef const number* x = <number*>p.x
    cdef const index_t* columns = <index_t*>p.columns
    cdef npy_intp item, row, column, height = p.matrix_rows, width = p.matrix_columns
    if p.is_transposed:
        rows, columns, height, width = columns, rows, width, height
    for item in range(p.count):
        row, column = rows[item], columns[item]
        if _is_outside(row, height) or _is_outside(column, width):
            return False
        result[row] += values[item] * x[column]
    return True


# For any steps.

cdef inline void _add_multiple(
    number* result, const number* x, number value, npy_intp length, npy_intp step
) noexcept nogil:
    cdef npy_intp lane = 0
    cdef number a, b, c, d
    if step == 1:
        # Loaded before any store, so that the compiler can use vector registers.
        while lane + 4 <= length:
            a, b, c, d = x[lane], x[lane + 1], x[lane + 2], x[lane + 3]
            result[lane] += value * a
            result[lane + 1] += value * b
            result[lane + 2] += value * c
            result[lane + 3] += value * d
            lane += 4
    while lane < length:
        result[lane] += value * x[lane * step]
        lane += 1


cdef inline void _add_row(
    const Product* p, number* result, number value, npy_intp row, npy_intp column
) noexcept nogil:
    """Adds what one element of the sparse matrix contributes."""
    if p.is_transposed:
        row, column = column, row
    cdef const number* x = <number*>p.x + column * p.x_row_step
    _add_multiple(result + row * p.vectors, x, value, p.vectors, p.x_column_step)


cdef bint _compressed_rows(const Product* p, number* result, const index_t* starts) noexcept nogil:
    cdef npy_intp row, end, column, item = starts[0]
    for row in range(p.matrix_rows):
        end = starts[(row + 1) * p.row_step]
        if not 0 <= item <= end <= p.count:
            return False
        while item < end:
            column = (<index_t*>p.columns)[item * p.column_step]
            if _is_outside(column, p.matrix_columns):
                return False
            _add_row(p, result, (<number*>p.values)[item * p.value_step], row, column)
            item += 1
    return True


cdef inline void _add_block(
    const Product* p, number* result, const number* block, npy_intp row, npy_intp column
) noexcept nogil:
    cdef npy_intp i, j
    cdef number total
    if p.vectors > 1 or p.is_transposed:
        for i in range(p.height):
            for j in range(p.width):
                _add_row(p, result, block[(i * p.width + j) * p.value_step], row + i, column + j)
        return
    for i in range(row, row + p.height):
        total = result[i]
        for j in range(column, column + p.width):
            total += block[0] * (<number*>p.x)[j * p.x_row_step]
            block += p.value_step
        result[i] = total


cdef bint _block_rows(const Product* p, number* result, const index_t* starts) noexcept nogil:
    cdef npy_intp row, end, column, item = starts[0], area = p.height * p.width
    cdef npy_intp block_columns = p.matrix_columns // p.width
    cdef const number* block
    for row in range(p.matrix_rows // p.height):
        end = starts[(row + 1) * p.row_step]
        if not 0 <= item <= end <= p.count:
            return False
        while item < end:
            column = (<index_t*>p.columns)[item * p.column_step]
            if _is_outside(column, block_columns):
                return False
            block = <number*>p.values + item * area * p.value_step
            _add_block(p, result, block, row * p.height, column * p.width)
            item += 1
    return True


cdef bint _coordinates(const Product* p, number* result, const index_t* rows) noexcept nogil:
    cdef npy_intp item, row, column
    for item in range(p.count):
        row, column = rows[item * p.row_step], (<index_t*>p.columns)[item * p.column_step]
        if _is_outside(row, p.matrix_rows) or _is_outside(column, p.matrix_columns):
            return False
        _add_row(p, result, (<number*>p.values)[item * p.value_step], row, column)
    return True


@cython.final
cdef class _Plan:
    cdef Product product
    cdef Multiply general, by_vector
    cdef npy_intp value_bytes, index_bytes, result_bytes
    cdef object describe


cdef void _choose(_Plan plan, bint is_compressed, number* value, index_t* index) noexcept:
    """The last two arguments only name the types."""
    if not is_compressed:
        plan.general = <Multiply>_coordinates[number, index_t]
        plan.by_vector = <Multiply>_coordinates_by_vector[number, index_t]
        return
    plan.general = <Multiply>_compressed_rows[number, index_t]
    if plan.product.height * plan.product.width > 1:
        plan.by_vector = plan.general = <Multiply>_block_rows[number, index_t]
    elif plan.product.is_transposed:
        plan.by_vector = <Multiply>_scatter_vector[number, index_t]
    else:
        plan.by_vector = <Multiply>_gather_vector[number, index_t]


cdef void _choose_for(_Plan plan, bint is_compressed, str code, index_t* index) noexcept:
    if code == "d":
        _choose(plan, is_compressed, <double*>NULL, index)
    elif code == "f":
        _choose(plan, is_compressed, <float*>NULL, index)
    elif code == "D":
        _choose(plan, is_compressed, <double complex*>NULL, index)
    elif code == "F":
        _choose(plan, is_compressed, <float complex*>NULL, index)
    else:
        _choose(plan, is_compressed, <uint64_t*>NULL, index)


cdef void _sparse_product(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* plan
) noexcept nogil:
    cdef npy_intp value_bytes = (<_Plan>plan).value_bytes, index_bytes = (<_Plan>plan).index_bytes
    cdef Product p = (<_Plan>plan).product
    p.value_step, p.x_row_step = steps[6] // value_bytes, steps[9] // value_bytes
    p.x_column_step = steps[10] // value_bytes
    p.column_step, p.row_step = steps[7] // index_bytes, steps[8] // index_bytes
    cdef Multiply multiply = (<_Plan>plan).general
    if p.vectors == p.value_step == p.column_step == p.row_step == p.x_row_step == 1:
        multiply = (<_Plan>plan).by_vector
    cdef npy_intp turn
    cdef char* result
    for turn in range(sizes[0]):
        p.values, p.columns = args[1] + turn * steps[1], args[2] + turn * steps[2]
        p.x, result = args[4] + turn * steps[4], args[5] + turn * steps[5]
        memset(result, 0, (<_Plan>plan).result_bytes)
        if not multiply(&p, result, args[3] + turn * steps[3]):
            (<Fault*>args[0])[0] = Fault(<void*>(<_Plan>plan).describe, 0, 0)


def sparse_product_kernel(
    dtype, npy_intp index_bytes, tuple block, bint is_transposed, tuple sizes not None, describe
):
    """`(values, columns, rows, x)` to the product. `dtype` is inexact, or an integer of 64 bits.

    With a `block` shape, `rows` holds where each row of blocks starts, and otherwise the row of
    each value. `sizes` counts the stored blocks, the matrix's rows and columns, and x's columns.
    """
    cdef _Plan plan = _Plan()
    cdef Product* p = &plan.product
    p.count, p.matrix_rows, p.matrix_columns, p.vectors = sizes
    p.height, p.width = block or (1, 1)
    p.is_transposed = is_transposed
    plan.describe, plan.value_bytes, plan.index_bytes = describe, dtype.itemsize, index_bytes
    cdef npy_intp result_rows = p.matrix_columns if is_transposed else p.matrix_rows
    plan.result_bytes = result_rows * p.vectors * plan.value_bytes
    if index_bytes == 4:
        _choose_for(plan, block is not None, dtype.char, <int32_t*>NULL)
    else:
        _choose_for(plan, block is not None, dtype.char, <int64_t*>NULL)
    cdef Kernel kernel = new_kernel(_sparse_product, <void*>plan, plan)
    kernel.reports = True
    work = (p.count * p.height * p.width + result_rows) * p.vectors
    return kernel.with_core((1, 1, 1, 2, 2), sizes, work)
