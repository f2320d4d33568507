cimport numpy as cnp
from numpy cimport npy_intp


cdef object new_array(
    cnp.dtype dtype, int rank, npy_intp* shape, npy_intp* strides, Py_ssize_t size
)
cdef void* resize_block(void* data, size_t size) noexcept
cdef void release_block(void* data) noexcept
