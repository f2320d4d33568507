from nnvm._core.schedule.body cimport Body
from nnvm._core.codegen.generator cimport Generator
from nnvm._core.runtime.loop cimport Loop


cdef Loop finish_loop(Body body, Generator generator, cost)
