"""Models in .nnvm archives, and `nnvm.load`."""

import pathlib
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nnvm
from nnvm import symbol as sym
from nnvm import variables
from nnvm.errors import ArgumentError, FormatError, InvalidValueError

VERSION_1 = pathlib.Path(__file__).with_name("test_archive_version_1.nnvm")
X = np.array([[1.0, 2.0, 3.0]], "float32")
W = np.array([[0.5, -1.0, 0.25], [0.0, 0.125, 0.125]], "float32")


def example():
    y = sym.tanh(sym.dense(sym.Variable("x"), units=2, use_bias=False, name="fc"), name="y")
    calls = sym.Variable("calls")
    space = variables.VariableSpace({"calls": np.array(7), "labels": ["cat", "dog"]})
    space.add(variables.Variable(W, "fc_weight", id=4, read_only=True))
    space.add(variables.Variable(name="x", shape=("batch", 3), placeholder=True))
    return nnvm.compile(sym.Group([y, sym.assign(calls, calls + 1)]), space)


def check_example(model):
    for count in (8, 9):
        y, calls = model(x=X)
        assert_allclose(y, np.tanh(X @ W.T), rtol=1e-6, strict=True)
        assert calls == count
    assert model.variables[4].read_only
    assert model.variables["x"].placeholder and model.variables["x"].shape == ("batch", 3)
    assert model.variables["labels"].array.tolist() == ["cat", "dog"]


def rewritten(path, name, change):
    with zipfile.ZipFile(VERSION_1) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for member in old.namelist():
            data = change(old.read(member)) if member == name else old.read(member)
            if data is not None:
                new.writestr(member, data)
    return path


def test_saved_model_loads_and_saves_to_the_same_bytes(tmp_path):
    example().save(tmp_path / "a.nnvm")
    model = nnvm.load(tmp_path / "a.nnvm")
    model.save(tmp_path / "b.nnvm")
    assert (tmp_path / "a.nnvm").read_bytes() == (tmp_path / "b.nnvm").read_bytes()
    check_example(model)


def test_version_1_still_loads():
    check_example(nnvm.load(VERSION_1))


def test_params_replace_the_variables_of_the_file():
    assert_array_equal(nnvm.load(VERSION_1, {"fc_weight": 0 * W})(x=X)[0], [[0, 0]])
    with pytest.raises(ArgumentError, match="did you mean 'fc_weight'"):
        nnvm.load(VERSION_1, {"fc_wieght": W})


def test_graph_json_loads_with_a_file_of_params(tmp_path):
    graph = nnvm.graph.create(sym.Variable("x") * sym.Variable("w"))
    (tmp_path / "g.json").write_text(graph.json())
    variables.save(tmp_path / "w.npz", {"w": W})
    assert_array_equal(nnvm.load(tmp_path / "g.json", tmp_path / "w.npz")(x=X), X * W)


def test_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InvalidValueError, match=r"must end in \.nnvm"):
        example().save(tmp_path / "m.json")
    with pytest.raises(InvalidValueError, match=r"must end in \.nnvm"):
        nnvm.load(tmp_path / "m.pickle")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "change", "text"),
    [
        ("manifest.json", lambda data: data.replace(b"1", b"2"), "version: it is 2.*upgrade"),
        ("manifest.json", lambda data: b"[]", "manifest.json: format"),
        ("graph.json", lambda data: None, "graph.json: the member is missing"),
        ("graph.json", lambda data: data.replace(b"tanh", b"tanj"), "graph.json: node"),
        ("variables.json", lambda data: data.replace(b"true", b"3"), "variable 0: removable"),
        ("arrays/1.npy", lambda data: None, "variable 2: array: key"),
        (
            "arrays/1.npy",
            lambda data: data.replace(b"3), }" + b" " * 9, b"3000000000), }"),
            "1.npy",
        ),
    ],
)
def test_damage_is_named(tmp_path, name, change, text):
    with pytest.raises(FormatError, match=f"m.nnvm: .*{text}"):
        nnvm.load(rewritten(tmp_path / "m.nnvm", name, change))


def test_expansion_is_bounded(tmp_path):
    path = rewritten(tmp_path / "m.nnvm", "graph.json", lambda data: data + b" " * 10**6)
    with pytest.raises(FormatError, match="max_bytes"):
        nnvm.load(path, max_bytes=10**5)


def test_truncated_file_is_refused(tmp_path):
    data, path = VERSION_1.read_bytes(), tmp_path / "m.nnvm"
    for size in range(0, len(data), 53):
        path.write_bytes(data[:size])
        with pytest.raises(FormatError, match=r"m\.nnvm: "):
            nnvm.load(path)
