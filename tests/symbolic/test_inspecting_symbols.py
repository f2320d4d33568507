import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nnvm
from nnvm import errors, graph
from nnvm import symbol as sym

x = sym.Variable("x", ("batch", 3), "float32")
fc = sym.dense(x, units=2, name="fc")
net = sym.tanh(fc, name="act")


def test_internals_are_listed_in_order_and_selected_by_name():
    internals = net.get_internals()
    assert internals.list_output_names() == ["x", "fc_weight", "fc_bias", "fc_output", "act_output"]
    assert internals["fc_output"].node is internals[-2].node is fc.node
    assert internals.shape[1:3] == ((2, 3), (2,))
    assert internals.dtype == (np.float32,) * 5
    assert internals[1:3].list_output_names() == ["fc_weight", "fc_bias"]


def test_children_are_the_direct_inputs():
    assert net.get_children().list_output_names() == ["fc_output"]
    assert x.get_children() is None


def test_groups_flatten_and_several_outputs_are_numbered():
    group = sym.Group([sym.divmod(x, 2, name="d"), x])
    assert group.list_output_names() == ["d_output0", "d_output1", "x"]
    assert_array_equal(nnvm.compile(group["d_output1"])(x=np.full((1, 3), 5, "f")), [[1, 1, 1]])


@pytest.mark.parametrize(
    ("which", "kind", "text"),
    [
        ("fc_ouput", errors.MissingNameError, "did you mean 'fc_output'"),
        (5, errors.IndexingError, "5 outputs"),
        (1.5, errors.ArgumentError, "position or by name"),
    ],
)
def test_missing_output_is_refused(which, kind, text):
    with pytest.raises(kind, match=text):
        net.get_internals().get_output(which)


def test_ambiguous_name_is_refused():
    with pytest.raises(errors.InvalidValueError, match="2 outputs are named"):
        sym.Group([sym.sin(x, name="a"), sym.cos(x, name="a")])["a_output"]


def test_user_attributes_go_on_a_copy():
    marked = net.with_attr(rate=2)
    assert (marked.attr("rate"), net.attr("rate")) == ("2", None)
    assert (-marked).list_attr(recursive=True) == {"act$rate": "2"}


def test_control_dependency_joins_the_graph_and_keeps_the_value():
    a, b = sym.Variable("a"), sym.Variable("b")
    for value, expected in ((a, 3), (-a, -3)):
        later = value.with_control_deps(b * 2)
        assert later.list_input_names() == ["a", "b"]
        assert nnvm.compile(later)(a=3, b=1) == expected


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
)
def test_copies_keep_names_marks_order_and_sharing(clone):
    group = sym.Group([net.with_attr(a="b").with_control_deps(-x), fc])
    assert graph.create(clone(group)).json() == graph.create(group).json()


def test_symbol_has_no_value():
    with pytest.raises(errors.TraceError, match=r"nnvm\.compile"):
        bool(x > 0)


def test_shapes_print_what_is_known():
    shapes = [sym.Variable("v", shape).shape for shape in [("n", None, 3), (), None]]
    assert list(map(str, shapes)) == ["[n,?,3]", "[]", "?"]
    assert [shape.rank for shape in shapes] == [3, 0, None]
