from nnvm._core.backend.backend cimport Backend
from nnvm._core.loops.ir cimport Function


cpdef Function legalize(Function function, Backend backend)
