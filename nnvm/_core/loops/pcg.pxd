from nnvm._core.loops.builder cimport Builder


cdef struct Advance:  # values of the loop IR
    int state
    int low
    int high
    int word


cdef Advance advance(Builder builder, int stream) except *
cdef int commit(Builder builder, Advance following) except -1
cdef int uniform_of(Builder builder, int word) except -1
cdef tuple normal_of(Builder builder, int word, int tables)
