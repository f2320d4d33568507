from nnvm._core.loops.ir import Function
from nnvm._core.loops.target import Target

def vectorize(function: Function, target: Target) -> Function: ...
