from nnvm._core.backend.backend import Backend
from nnvm._core.loops.ir import Function

def legalize(function: Function, backend: Backend) -> Function: ...
