"""What a pass declares is enforced."""

from unittest import mock

import numpy as np
import pytest
from checkout import ROOT

from nnvm import graph, passes
from nnvm import symbol as sym
from nnvm.errors import ArgumentError, PassError
from nnvm.ir.registry import OPERATORS

x, y = sym.Variable("x"), sym.Variable("y")


@pytest.fixture
def g():
    return graph.create(np.sin(x) + y)


def test_pass_is_described_by_its_docstring_and_leaves_its_input_alone(g):
    @passes.register("Count", provides=["count"])
    def count(g):
        """Counts nodes."""
        g.attrs["count"] = len(g.index.nodes)
        return g

    assert passes.get_pass("Count").description == "Counts nodes."
    assert (g.apply("Count").attrs, g.attrs) == ({"count": 4}, {})
    with pytest.raises(PassError, match="already registered"):
        passes.register("Count")(count)


def test_missing_graph_attribute_names_its_provider(g):
    with pytest.raises(PassError, match="'dtype'; apply InferType first"):
        g.apply(["InferShape", "PlanMemory"])


def test_missing_operator_attribute_names_the_operator(g):
    passes.register("Price", op_attrs=["price"])(lambda g: g)
    add, sin = OPERATORS["add"], OPERATORS["sin"]
    with mock.patch.dict(add.extra_attrs), mock.patch.dict(sin.extra_attrs):
        passes.set_op_attr("add", "price", 0)
        with pytest.raises(PassError, match="'price', which these lack: sin;"):
            g.apply("Price")
        passes.set_op_attr("sin", "price", 9)
        assert g.apply("Price").outputs == g.outputs
        assert passes.get_op_attr("sin", "price") == 9


@pytest.mark.parametrize(
    ("declaration", "body", "text"),
    [
        ({"provides": ["old"]}, lambda g: g, "provides 'old', and did not"),
        ({}, lambda g: g.with_outputs([x]), "change_graph=False"),
        ({}, lambda g: None, "not a Graph"),
    ],
)
def test_broken_promise_names_the_pass(g, declaration, body, text):
    passes.register("Liar", **declaration)(body)
    g.attrs["old"] = 1
    with pytest.raises(PassError, match=f"Liar .*{text}"):
        g.apply("Liar")


@pytest.mark.parametrize(
    "body",
    [
        lambda g: g.with_outputs([y - x]),
        lambda g: graph.Graph((y - x).entries, g.attrs),
        lambda g: g.apply("InferType").with_outputs([y - x]),
    ],
)
def test_new_structure_drops_stale_attributes_and_reorders_inputs(g, body):
    @passes.register("Mark", provides=["marks"])
    def mark(g):
        g.attrs["marks"] = [0] * g.index.num_entries
        return g

    passes.register("Change", change_graph=True)(body)
    g.attrs.update(shape_inputs=[(1,), (2,)], note="kept")
    result = g.apply(["InferShape", "Mark", "Change"])
    assert result.attrs == {"shape_inputs": [(2,), (1,)], "note": "kept"}


def test_unknown_name_suggests_the_nearest(g):
    with pytest.raises(PassError, match="did you mean 'InferShape'"):
        g.apply("infershape")
    with pytest.raises(ArgumentError, match="list of names"):
        g.apply(None)


def test_every_standard_pass_is_described_and_in_the_manual():
    page = (ROOT / "docs" / "graphs.md").read_text(encoding="utf-8")
    for each in map(passes.get_pass, passes.list_passes()):
        if each.body.__module__.startswith("nnvm."):
            assert each.description
            assert f"| `{each.name}` |" in page


def test_fields_of_a_definition_are_operator_attributes():
    assert passes.get_op_attr("add", "pure") and passes.get_op_attr("add", "commutative")
    assert passes.get_op_attr("matmul", "core_ranks") == (2, 2)
    assert passes.get_op_attr("add", "core_ranks", "none") == "none"
    assert passes.get_op_attr("add", "count") is None
