cpdef tuple part_types(dtype)
