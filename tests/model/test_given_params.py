"""Each key of `params` takes effect, or is an error."""

import json

import numpy as np
import pytest

import nnvm
from nnvm import symbol as sym
from nnvm.errors import ArgumentError
from nnvm.variables import Variable, VariableSpace

X = np.ones((1, 2), "f")
OLD, NEW = np.ones((1, 2), "f"), np.full((1, 2), 5, "f")
MXNET_NODES = [
    {"op": "null", "name": "x", "inputs": []},
    {"op": "null", "name": "fc_weight", "inputs": []},
    {"op": "broadcast_mul", "name": "y", "inputs": [[0, 0], [1, 0]]},
]


@pytest.fixture(params=["m.nnvm", "m.json", "m.onnx", "m-symbol.json"])
def path(request, tmp_path):
    """A file that multiplies `x` by `fc_weight`."""
    path = tmp_path / request.param
    y = sym.Variable("x", (1, 2), "f") * sym.Variable("fc_weight", (1, 2), "f")
    if request.param == "m-symbol.json":
        path.write_text(json.dumps({"nodes": MXNET_NODES, "arg_nodes": [0, 1], "heads": [[2, 0]]}))
        nnvm.variables.save(tmp_path / "m-0000.params", {"arg:fc_weight": OLD, "arg:cut": OLD})
    elif path.suffix == ".json":
        path.write_text(nnvm.graph.create(y).json())
    elif path.suffix == ".onnx":
        onnx = pytest.importorskip("onnx")
        text = """<ir_version: 10, opset_import: ["" : 18]>
        m (float[1, 2] x) => (float[1, 2] y) <float[1, 2] fc_weight = {1, 1}, int64[2] to = {1, 2}>
        { product = Mul (x, fc_weight)  y = Reshape (product, to) }"""
        onnx.save(onnx.parser.parse_model(text), path)
    else:
        nnvm.compile(y, {"fc_weight": OLD}).save(path)
    return path


@pytest.fixture(params=["mapping", "space", ".npz", ".params"])
def given(request, tmp_path):
    def in_its_form(arrays):
        if request.param in ("mapping", "space"):
            return arrays if request.param == "mapping" else VariableSpace(arrays)
        nnvm.variables.save(file := tmp_path / f"tuned{request.param}", arrays)
        return file

    return in_its_form


@pytest.mark.parametrize("key", ["fc_weight", "arg:fc_weight", "aux:fc_weight"])
def test_a_key_replaces_the_weight_with_or_without_a_prefix(path, given, key):
    assert nnvm.load(path, given({key: NEW}))(x=X).tolist() == [[5, 5]]


@pytest.mark.parametrize("ignore_unused", [False, True])
def test_a_key_that_matches_nothing_is_an_error_with_the_nearest_name(path, given, ignore_unused):
    with pytest.raises(ArgumentError, match=r"'fc\.w' \(did you mean 'fc_weight'"):
        nnvm.load(path, given({"fc.w": NEW}), ignore_unused=ignore_unused)


def test_unused_keys_are_left_out_only_on_request(path, given):
    params = given({"fc_weight": NEW, "head": OLD})
    with pytest.raises(ArgumentError, match=r"'head'.*ignore_unused=True"):
        nnvm.load(path, params)
    model = nnvm.load(path, params, ignore_unused=True)
    assert (model(x=X).tolist(), list(model.variables)) == ([[5, 5]], ["fc_weight"])


def test_an_array_without_a_name_is_an_error(path, tmp_path):
    np.save(tmp_path / "w.npy", NEW)
    with pytest.raises(ArgumentError, match="without a name"):
        nnvm.load(path, tmp_path / "w.npy")


def test_one_weight_under_two_prefixes_is_an_error(path, given):
    with pytest.raises(ArgumentError, match="'fc_weight' twice"):
        nnvm.load(path, given({"arg:fc_weight": NEW, "aux:fc_weight": OLD}))


def test_the_callers_variable_keeps_its_name_and_its_shared_memory(path):
    memory = NEW.copy()
    variable = Variable(memory, "arg:fc_weight", external=True)
    model = nnvm.load(path, VariableSpace([variable]))
    memory += 1
    assert (model(x=X).tolist(), variable.name) == ([[6, 6]], "arg:fc_weight")


@pytest.mark.parametrize("path", ["m.onnx"], indirect=True)
def test_an_initializer_that_became_a_constant_is_not_silently_kept(path, given):
    with pytest.raises(ArgumentError, match="'to'"):
        nnvm.load(path, given({"fc_weight": NEW, "to": np.array([2, 1])}))


@pytest.mark.parametrize("path", ["m-symbol.json"], indirect=True)
def test_a_checkpoint_found_beside_a_cut_graph_may_hold_more(path):
    assert nnvm.load(path)(x=X).tolist() == [[1, 1]]


def test_all_that_a_model_was_saved_with_may_be_given_back(tmp_path, given):
    space = VariableSpace({"w": OLD, "of_another_model": OLD})
    nnvm.compile(sym.Variable("x") * sym.Variable("w"), space).save(tmp_path / "m.nnvm")
    model = nnvm.load(tmp_path / "m.nnvm", given({"w": NEW, "of_another_model": NEW}))
    assert model(x=X).tolist() == [[5, 5]]


def test_a_variable_whose_own_name_has_a_prefix_is_matched(tmp_path, given):
    nnvm.compile(sym.Variable("arg:w") + 1, {"arg:w": OLD}).save(tmp_path / "m.nnvm")
    assert nnvm.load(tmp_path / "m.nnvm", given({"arg:w": NEW}))().tolist() == [[6, 6]]
