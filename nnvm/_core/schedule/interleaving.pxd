cdef list merge_interleaved(list instructions)
