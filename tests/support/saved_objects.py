"""Writes what a user may have saved, for later releases to open in tests/test_saved_objects.py.

With the release under test installed, `python tests/support/saved_objects.py <archive>` writes a
zip archive. It has a pickle of each object, a `.nnvm` file and graph JSON of each model, and the
results that the release gave. It needs the package onnx.

tests/saved_objects_1.zip was written by commit e3170c4, with Python 3.11 and NumPy 2. Never write
it again: add another archive.
"""

import io
import json
import pickle
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import nnvm
from nnvm import symbol as sym

X = np.linspace(-1, 2, 12).reshape(3, 4)


def register_operators():
    twice = nnvm.register_op(
        "saved_twice", lambda x: 2 * x, shape_rule="elementwise", derivative=lambda g, x, y: 2 * g
    )
    return twice, nnvm.register_op("saved_cube", lambda x: x**3, inline=True)


def energy(x):
    return np.sum(np.sin(x) * x)


def running_sums(x):
    return nnvm.scan(lambda total, row: (np.tanh(total + row), total * row), x[0], x)[1]


def halve_until_small(x):
    small = nnvm.while_loop(lambda y: np.abs(y).max() > 0.1, lambda y: y / 2, x)
    return nnvm.cond(small.sum() > 0, np.exp, np.negative, small)


def results_of(saved):
    """Arrays that tell whether an object is whole."""
    if isinstance(saved, sym.Symbol | sym.Group | nnvm.graph.Graph):
        saved = nnvm.compile(saved)
    if isinstance(saved, nnvm.variables.VariableSpace):
        return list(saved.arrays().values())
    if isinstance(saved, nnvm.variables.Variable):
        return [saved.array]
    if isinstance(saved, nnvm.ndarray.NDArray):
        return [saved.asnumpy()]
    results = saved(x=X) if hasattr(saved, "variables") else saved(X)
    return list(results) if isinstance(results, tuple) else [results]


def _mxnet_model(folder):
    nodes = [
        {"op": "null", "name": "x", "inputs": []},
        {"op": "Reshape", "name": "y", "attrs": {"shape": "(0, -4, 2, -1)"}, "inputs": [[0, 0, 0]]},
        {"op": "softmax", "name": "z", "inputs": [[1, 0, 0]]},
    ]
    path = folder / "m-symbol.json"
    path.write_text(json.dumps({"nodes": nodes, "arg_nodes": [0], "heads": [[2, 0, 0]]}))
    return nnvm.load(path)


def _onnx_model(folder):
    import onnx.parser

    text = """
        <ir_version: 8, opset_import: ["" : 18]>
        model (double[n, m] x) => (double[m] total, double[n, m] rows, double[k] flat)
        <int64[1] first = {0}, int64[1] any = {-1}> {
            start = ReduceMax<keepdims = 0>(x, first)
            total, rows = Scan<num_scan_inputs = 1, body = step (double[m] a, double[m] row)
                => (double[m] b, double[m] c) { b = Add(a, row) c = Tanh(b) }>(start, x)
            lower = Trilu<upper = 0>(x)
            flat = Reshape(lower, any)
        }
    """
    onnx.save(onnx.parser.parse_model(text), folder / "m.onnx")
    return nnvm.load(folder / "m.onnx")


def _models(folder, twice, cube):
    x, named = sym.Variable("x"), sym.Variable("x", ("n", 4), "float64")
    weights = {"fc_weight": X[:2], "fc_bias": X[2, :2]}
    return {
        "layer": nnvm.compile(sym.dense(named, units=2, name="fc"), weights),
        "numpy_functions": nnvm.compile(sym.Group([np.cumsum(x, 0), np.var(x[:, 1:], axis=1)])),
        "computed_attribute": nnvm.compile(sym.reshape(named, (sym.shape(named)[0], 2, -1))),
        "gradient": nnvm.compile(sym.gradients(np.median(x) * energy(x), [x])),
        "scan": nnvm.compile(nnvm.jit(running_sums).graph(X)),
        "scan_gradient": nnvm.compile(nnvm.grad(lambda x: running_sums(x).sum()).graph(X)),
        "while_and_cond": nnvm.compile(nnvm.jit(halve_until_small).graph(X)),
        "custom_operators": nnvm.compile(sym.gradients(np.sum(twice(cube(x))), [x])),
        "mxnet": _mxnet_model(folder),
        "onnx": _onnx_model(folder),
    }


def _other_objects(layer, twice):
    x = sym.Variable("x", ("n", 4), "float64")
    return {
        "symbol": np.sort(x, axis=None),
        "group": sym.Group([x + 1, np.diff(x)]),
        "graph": nnvm.graph.create(np.exp(x)).apply(["InferShape", "InferType"]),
        "variable": layer.variables["fc_weight"],
        "variable_space": layer.variables,
        "eager_array": nnvm.ndarray.array(X),
        "custom_operator": twice,
        "jit": nnvm.jit(running_sums),
        "grad": nnvm.value_and_grad(energy),
        "hessian": nnvm.hessian(energy),
        "vmap": nnvm.vmap(nnvm.grad(energy), 1),
        "vjp": nnvm.vjp(running_sums, X)[1],
    }


def write(path):
    twice, cube = register_operators()
    with (
        tempfile.TemporaryDirectory() as temporary,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        folder = Path(temporary)
        models = _models(folder, twice, cube)
        for name, model in models.items():
            model.save(folder / "m.nnvm")
            archive.writestr(f"{name}.nnvm", (folder / "m.nnvm").read_bytes())
            if name != "layer":  # JSON has no weights
                archive.writestr(f"{name}.json", model.graph.json())
        for name, saved in (models | _other_objects(models["layer"], twice)).items():
            archive.writestr(f"{name}.pickle", pickle.dumps(saved))
            np.savez(results := io.BytesIO(), *results_of(saved))
            archive.writestr(f"{name}.npz", results.getvalue())


if __name__ == "__main__":
    import saved_objects  # so that the pickles do not name the module __main__

    saved_objects.write(sys.argv[1])
