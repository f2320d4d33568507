import pytest

from nnvm import NNVMError, graph
from nnvm import symbol as sym
from nnvm._core.graph.node import Node
from nnvm._core.graph.values import Attrs
from nnvm.ir.registry import OPERATORS

x = sym.Variable("x", (3,), "float64")


def by_hand(name, *inputs, **attrs):
    return graph.Graph([Node(OPERATORS[name], inputs, Attrs(attrs), "bad")])


def test_what_the_standard_passes_make_is_well_formed():
    g = graph.create(sym.gradients(sym.dense(x, units=2).max(), x))
    for name in ("DeclareInputs", "Decompose", "Simplify", "Fuse", "InferShape"):
        g = g.apply(name)
        graph.verify(g)


@pytest.mark.parametrize(
    ("g", "text"),
    [
        (by_hand("add", x), "add 'bad'.*takes the inputs"),
        (by_hand("sum", x, axis=0, dtype=None, keepdims=False), "sum 'bad'.*attributes"),
        (by_hand("sin", x, colour=1), "sin 'bad'.*colour"),
        (by_hand("assign", -x, x), "assign 'bad'.*must be a variable"),
        (by_hand("add", x, sym.Variable("y", (2,))), "add 'bad'.*broadcast"),
        (by_hand("add", x, sym.Variable("x", (1,))), "declared twice"),
        (graph.Graph(x.entries, {"shape": [(3,), (3,)]}), "'shape' must be a list of 1"),
    ],
)
def test_malformed_graph_is_refused(g, text):
    with pytest.raises(NNVMError, match=text):
        graph.verify(g)
