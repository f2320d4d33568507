"""Graphs, their index and their typed attributes."""

import copy
import json
import pickle
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest

from nnvm import NNVMError, graph
from nnvm import symbol as sym
from nnvm.symbolic.attribute_types import ATTR_TYPES

x = sym.Variable("x")
parts = sym.divmod(x, x, name="d")


@pytest.fixture
def g():
    return graph.create(sym.add(parts[1], x, name="a"))


def test_index_numbers_nodes_entries_and_edges(g):
    index = g.index
    assert [node.name for node in index.nodes] == ["x", "d", "a"]
    assert (index.node_id(parts[1]), index.entry_id(parts[1])) == (1, 2)
    assert [index.inputs(n).tolist() for n in range(3)] == [[], [0, 0], [2, 0]]
    assert [index.consumers(e).tolist() for e in range(4)] == [[1, 1, 2], [], [2], []]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("node_row_ptr", [0, 1, 3, 4]),
        ("entry_nodes", [0, 1, 1, 2]),
        ("input_nodes", [0]),
        ("input_entries", [0, 0, 2, 0]),
        ("output_entries", [3]),
        ("consumer_nodes", [1, 1, 2, 2]),
    ],
)
def test_index_arrays_are_read_only(g, name, expected):
    array = getattr(g.index, name)
    assert array.tolist() == expected
    with pytest.raises(ValueError, match="WRITEABLE"):
        array.setflags(write=True)


@pytest.mark.parametrize(
    "pair",
    [
        ["str", 'é "\n'],
        ["int", -(2**70)],
        ["size_t", 2**64 - 1],
        ["bool", True],
        ["float", 0.1],
        ["float", "-inf"],
        ["list_int", [1, -2]],
        ["list_float", [-0.0, "nan"]],
        ["list_str", []],
        ["list_layout", ["NCHW"]],
        ["list_shape", [[], [0, None, "n"], None]],
        ["list_dtype", ["float32", None]],
        ["dict_str_int", {"a": 1}],
        ["list_node_entry", [[1, 1, 0], [0, 0, 0]]],
    ],
    ids=lambda pair: pair[0],
)
def test_attribute_keeps_its_type_and_value(g, pair):
    g.set_json_attr("key", json.dumps(pair))
    for form in (g, graph.load_json(g.json()), pickle.loads(pickle.dumps(g)), g.apply("Verify")):
        assert form.get_json_attr("key") == json.dumps(pair)


@pytest.mark.parametrize(
    ("value", "pair"),
    [
        (True, ["bool", True]),
        (np.arange(2), ["list_int", [0, 1]]),
        ([1, 0.5], ["list_float", [1.0, 0.5]]),
        ([(2, 3)], ["list_shape", [[2, 3]]]),
        (parts, ["list_node_entry", [[1, 0, 0], [1, 1, 0]]]),
    ],
)
def test_python_value_finds_its_type(g, value, pair):
    g.attrs["key"] = value
    assert g.get_json_attr("key") == json.dumps(pair)


@pytest.mark.parametrize("value", [object(), [2**60 + 1, 0.5]])
def test_value_without_an_exact_form_is_refused(g, value):
    g.attrs["key"] = value
    with pytest.raises(NNVMError, match=r"'key'.*register_attr_type"):
        g.json()


def test_missing_key_gives_none(g):
    assert g.get_json_attr("absent") is None


@pytest.mark.parametrize(
    "text",
    [
        '["integer", 1]',
        '["int", 1.0]',
        '["int", true]',
        '["size_t", -1]',
        '["list_int", [1, "2"]]',
        '["list_shape", [[-2]]]',
        '["dtype", "a,b,("]',
        '["dict_str_int", {"a": 1, "a": 2}]',
        '["list_node_entry", [[1, 2, 0]]]',
        '["int"]',
        "[",
    ],
)
def test_bad_text_is_refused_and_changes_nothing(g, text):
    g.set_json_attr("key", '["size_t", 7]')
    with pytest.raises(NNVMError, match="'key'"):
        g.set_json_attr("key", text)
    assert g.get_json_attr("key") == '["size_t", 7]'


@mock.patch.dict(ATTR_TYPES)
def test_users_add_types(g):
    graph.register_attr_type("ratio", Fraction, str, Fraction)
    g.attrs["key"] = Fraction(1, 3)
    assert g.get_json_attr("key") == '["ratio", "1/3"]'
    assert graph.load_json(g.json()).attrs["key"] == Fraction(1, 3)
    with pytest.raises(NNVMError, match="already registered"):
        graph.register_attr_type("int", int, int, int)


def test_copy_shares_nodes_and_not_attributes(g):
    g.attrs["key"] = [1]
    other = copy.copy(g)
    other.attrs["key"].append(2)
    assert other.outputs == g.outputs
    assert g.attrs == {"key": [1]}
