from nnvm._core.loops.ir cimport Function
from nnvm._core.loops.target cimport Target


cpdef Function vectorize(Function function, Target target)
