"""Allocates arrays. Large ones start on a page, and reuse the blocks of dead ones.

The system hands out a large block as untouched pages, and faulting those in takes longer than
most loops that fill them. NumPy calls these functions with the GIL held.
"""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF, PyTypeObject
from libc.stdint cimport uint8_t
from libc.stdlib cimport free, realloc
from libc.string cimport memmove, memset, strcpy
from numpy cimport npy_intp

from nnvm._core.runtime.system cimport advise_huge_pages

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void* context, size_t size) noexcept
        void* (*calloc)(void* context, size_t count, size_t size) noexcept
        void* (*realloc)(void* context, void* data, size_t size) noexcept
        void (*free)(void* context, void* data, size_t size) noexcept

    ctypedef struct PyDataMem_Handler:
        char name[127]
        uint8_t version
        PyDataMemAllocator allocator

    object PyDataMem_SetHandler(object handler)
    object PyArray_NewFromDescr(
        PyTypeObject* subtype, cnp.dtype descr, int rank, npy_intp* shape, npy_intp* strides,
        void* data, int flags, void* parent,
    )


cdef enum:
    # NumPy's large arrays start 16 bytes into a page. A result that ran just ahead of them within
    # the page would make the CPU hold back each load for the store before it.
    PAGE = 4096
    LARGE_BYTES = 32 * 1024
    HUGE_PAGES_FROM_BYTES = 4 * 1024 * 1024
    KEPT_BLOCKS = 32
    KEPT_BYTES = 256 * 1024 * 1024


cdef struct Header:
    void* allocation
    size_t size

# Dead blocks, the oldest first.
cdef void* kept[KEPT_BLOCKS]
cdef int kept_count = 0
cdef size_t kept_bytes = 0


cdef object new_array(
    cnp.dtype dtype, int rank, npy_intp* shape, npy_intp* strides, Py_ssize_t size
):
    """An array of `size` bytes that owns its memory like any other."""
    previous = PyDataMem_SetHandler(_HANDLER) if size >= LARGE_BYTES else None
    try:
        Py_INCREF(dtype)  # the array takes this reference over
        return PyArray_NewFromDescr(
            <PyTypeObject*>cnp.ndarray, dtype, rank, shape, strides, NULL, 0, NULL
        )
    finally:
        if previous is not None:
            PyDataMem_SetHandler(previous)


def release_memory():
    """Gives the blocks that are kept for reuse back to the system."""
    while kept_count:
        _drop_oldest()


cdef inline Header* _header(void* data) noexcept:
    return <Header*>data - 1


cdef void* _take_kept(int position) noexcept:
    global kept_count, kept_bytes
    cdef void* data = kept[position]
    cdef int later
    kept_count -= 1
    kept_bytes -= _header(data).size
    for later in range(position, kept_count):
        kept[later] = kept[later + 1]
    return data


cdef void _drop_oldest() noexcept:
    free(_header(_take_kept(0)).allocation)


cdef void* _allocate(void* context, size_t size) noexcept:
    cdef int position
    for position in range(kept_count - 1, -1, -1):
        if size <= _header(kept[position]).size <= size + size // 8:
            return _take_kept(position)
    # As much is given back as is taken, so that keeping blocks does not raise the peak.
    cdef size_t goal = kept_bytes - min(size, kept_bytes)
    while kept_bytes > goal and size >= LARGE_BYTES:
        _drop_oldest()
    return _from_system(NULL, size)


cdef void* _from_system(void* data, size_t size) noexcept:
    """The system grows a large block by moving its pages, so no second copy takes memory."""
    cdef Header old = _header(data)[0] if data else Header(NULL, 0)
    cdef size_t offset = <size_t>data - <size_t>old.allocation
    cdef char* allocation = <char*>realloc(old.allocation, size + sizeof(Header) + PAGE)
    if allocation == NULL:
        return NULL
    cdef size_t start = <size_t>allocation + sizeof(Header)
    data = <void*>(start + -start % PAGE)
    if data != allocation + offset:
        memmove(data, allocation + offset, min(size, old.size))
    _header(data)[0] = Header(allocation, size)
    if size >= HUGE_PAGES_FROM_BYTES:
        advise_huge_pages(allocation, size + sizeof(Header) + PAGE)
    return data


cdef void* resize_block(void* data, size_t size) noexcept:
    """Takes NULL for a new one. If it gives NULL, the old block is as it was."""
    return _from_system(data, size) if data else _allocate(NULL, size)


cdef void release_block(void* data) noexcept:
    _release(NULL, data, 0)


cdef void _release(void* context, void* data, size_t size) noexcept:
    global kept_count, kept_bytes
    if data == NULL:
        return
    size = _header(data).size
    if not LARGE_BYTES <= size <= KEPT_BYTES:
        free(_header(data).allocation)
        return
    while kept_count == KEPT_BLOCKS or kept_bytes + size > KEPT_BYTES:
        _drop_oldest()
    kept[kept_count] = data
    kept_count += 1
    kept_bytes += size


cdef void* _allocate_zeros(void* context, size_t count, size_t size) noexcept:
    cdef void* data = _allocate(context, count * size)
    return memset(data, 0, count * size) if data else NULL


cdef void* _reallocate(void* context, void* data, size_t size) noexcept:
    return resize_block(data, size)


cdef PyDataMem_Handler _handler
strcpy(_handler.name, b"nnvm")
_handler.version = 1
_handler.allocator = PyDataMemAllocator(NULL, _allocate, _allocate_zeros, _reallocate, _release)
cdef object _HANDLER = PyCapsule_New(&_handler, b"mem_handler", NULL)
