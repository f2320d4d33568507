"""Graphs, which passes work on."""

from nnvm.errors import ArgumentError
from nnvm.formats import dot  # noqa: F401 - registers the pass that draws
from nnvm.formats.graph_json import load_json
from nnvm.ir.variables import index_by_name
from nnvm.symbolic.attribute_types import register_attr_type
from nnvm.symbolic.graph import Graph
from nnvm.symbolic.symbol import Composable

__all__ = ["Graph", "create", "load_json", "register_attr_type", "verify"]


def create(symbol: Composable) -> Graph:
    """The graph whose outputs are those of a Symbol or Group."""
    if not isinstance(symbol, Composable):
        raise ArgumentError(f"a graph is made of a Symbol or Group, not a {type(symbol).__name__}")
    return Graph(index_by_name(symbol.entries))


def verify(graph: Graph) -> None:
    """Raises an error that names the node, if the graph is not well formed."""
    graph.apply("Verify")
