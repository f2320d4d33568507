cdef class Dispatcher:
    cdef readonly dict _roots
    cdef readonly set _plain_keys
    cdef public object _plain
    cdef public bint _is_always_plain

    cdef object run(self, key, list values, tuple args, dict kwargs)


cdef object describe(tuple args, dict kwargs, list leaves, bint* has_eager)
cdef int unwrap_eager(list leaves) except -1
