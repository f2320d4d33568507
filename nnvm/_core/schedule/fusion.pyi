from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.values import TensorType
from nnvm._core.schedule.schedule import Schedule

def fuse(index: IndexedGraph, types: list[TensorType]) -> Schedule: ...
