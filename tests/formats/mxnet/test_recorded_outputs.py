"""Each operator gives what MXNet 1.9.1 gave. tools/record_mxnet_outputs.py writes the files."""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nnvm
from nnvm.formats.mxnet import importer  # noqa: F401
from nnvm.formats.mxnet.translation import TRANSLATIONS

FIXTURE = Path(__file__).with_name("recorded_outputs.json.xz")
RECORDS = json.loads(lzma.decompress(FIXTURE.read_bytes()))
EDGES = json.loads(lzma.decompress(FIXTURE.with_name("recorded_edges.json.xz").read_bytes()))
TOLERANCES = {"float16": 1e-3, "float32": 1e-5, "float64": 1e-5}


def operator_of(record):
    return record["graph"]["nodes"][-1]["op"]


def as_array(dtype, shape, values):
    return np.array(values, dtype).reshape(shape)


def check(record, folder):
    path = folder / "m-symbol.json"
    path.write_text(json.dumps(record["graph"]))
    inputs = {name: as_array(*each) for name, each in record["inputs"].items()}
    expected = [as_array(*each) for each in record["outputs"]]
    model = nnvm.load(path)

    # Shapes follow from those of the data alone, also after a trip through our own JSON.
    graph = nnvm.graph.load_json(model.graph.json())
    graph.attrs["shape_inputs"] = {name: x.shape for name, x in inputs.items() if name[0] == "x"}
    shapes = graph.apply("InferShape").attrs["shape"]
    found = {node.name: shapes[graph.index.entry_id(node)] for node in graph.variables}
    assert found == {name: x.shape for name, x in inputs.items()}
    assert [shapes[graph.index.entry_id(y)] for y in graph.outputs] == [y.shape for y in expected]

    results = model(**inputs)
    for ours, theirs in zip(results if len(expected) > 1 else [results], expected, strict=True):
        tolerance = TOLERANCES.get(theirs.dtype.name, 0)
        described = str(record["graph"]["nodes"][-1])
        assert_allclose(ours, theirs, tolerance, tolerance, err_msg=described, strict=True)


@pytest.mark.parametrize("operator", sorted(set(map(operator_of, RECORDS))))
def test_values_dtypes_and_shapes(operator, tmp_path):
    for record in RECORDS:
        if operator_of(record) == operator:
            check(record, tmp_path)


@pytest.mark.parametrize("operator", sorted(set(map(operator_of, EDGES))))
def test_extreme_values_ties_and_indices_out_of_range(operator, tmp_path):
    for record in EDGES:
        if operator_of(record) == operator:
            check(record, tmp_path)


def test_every_translation_is_recorded():
    recorded = {TRANSLATIONS[operator_of(record)].name for record in RECORDS}
    assert {each.name for each in TRANSLATIONS.values()} - recorded == {
        "_label",
        "_softmax_of_samples",
    }
