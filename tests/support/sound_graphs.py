"""Sound model files with their inputs, which between them hold every kind of operator."""

import contextlib
import copy
import json
import lzma
import runpy
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
from checkout import ROOT
from comparison import as_tuple
from example_calls import SMALL
from graph_mutations import graphs_in
from operator_examples import EXAMPLES

import nnvm
from nnvm import symbol as sym

MXNET_RECORDS = ROOT / "tests/formats/mxnet/recorded_outputs.json.xz"


class Sample(NamedTuple):
    document: object
    inputs: dict


def _loop(x):
    return nnvm.scan(lambda total, row: (np.sin(total) + row * x[0], total.sum()), x[1], x)


def _counted_loop(x):
    return nnvm.scan(lambda state, _: (state[::-1] * 0.5 + x[0], None), x[1], length=5)[0]


def _loop_that_writes(x):
    def step(state, position):
        state = state.copy()
        state[position] = state.max() + x[0, :2] @ state[1:]
        return state, np.concatenate([state[:1], state.reshape(1, 3).T[0]])

    return nnvm.scan(step, x[0], np.arange(3))


def _while_loop(x):
    return nnvm.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] * x[0]), (0, x[1]))[1]


def _branch(x):
    return nnvm.cond(x.sum() > 0, lambda a: np.exp(a) @ x, lambda a: _loop(a)[0] * a, x)


def _layers(x):
    images = nnvm.nn.convolution(x[None, None], x[None, None, :2, :2], padding=1)
    return nnvm.nn.relu(images + x[0, 0]), nnvm.nn.relu(x @ x + x[0])


_SPARSE = scipy.sparse.csr_array(np.eye(3))
FUNCTIONS = [
    *(_loop, _counted_loop, _loop_that_writes, _while_loop, _branch, _layers),
    nnvm.grad(lambda x: _loop(x)[1].sum() + _branch(x).sum()),
    *(np.linalg.eigh, np.linalg.eigvalsh, np.linalg.eigvals, np.linalg.svd, np.linalg.svdvals),
    *(np.linalg.pinv, np.linalg.inv, np.linalg.qr, np.linalg.cholesky, np.linalg.slogdet),
    *(np.fft.fft, np.fft.rfft, np.fft.irfft, np.argsort, np.argmax, np.cumsum, np.median),
    *(np.linalg.det, nnvm.grad(np.linalg.det), nnvm.grad(lambda x: x[x > 1].sum())),
    lambda x: np.linalg.solve(x, x[0]),
    lambda x: np.linalg.lstsq(x, x[0])[0],
    lambda x: scipy.linalg.solve_triangular(x, x[0]),
    lambda x: scipy.linalg.solve_banded((1, 1), x, x[0]),
    lambda x: _SPARSE @ x,
    lambda x: np.bincount(x[0].astype(int), minlength=9)[:2],
    lambda x: x + nnvm.random.normal(x[0, 0].astype(int), (3,)),
    lambda x: np.pad(x, 2)[::2] * np.tile(x[0, :1], 7),
    lambda x: nnvm.nn.lstm(x[None], np.tile(x, (4, 1)), np.tile(x, (4, 1))),
    lambda x: nnvm.nn.gru(x[None], np.tile(x, (3, 1)), np.tile(x, (3, 1))),
]


def _symbols():
    x, count = sym.Variable("x", (3, 3), float), sym.Variable("count", (), int)
    boxes = np.concatenate([x[:, :2], x[:, :2] + 1], 1)
    yield sym.non_max_suppression(boxes, x[0], limit=2)
    yield sym.roi_align(x[None, None], boxes, np.zeros(3, int), size=2)
    yield sym.resize(x[None, None], size=5, mode="cubic", antialias=True)
    yield sym.rnn(x[None], x, x, units=3)[0]
    yield sym.lstm(x[None], np.tile(x, (4, 1)), np.tile(x, (4, 1)), units=3)[0]
    yield sym.gru(x[None], np.tile(x, (3, 1)), np.tile(x, (3, 1)), units=3)[0]
    yield sym.dropout(x, count, train=True)
    yield x + sym.arange(stop=3) + sym.zeros(shape=(1, 3)) * sym.ones(shape=1)
    yield sym.sum(x, axis=count) + x[count]
    yield sym.reshape(x, shape=(count, -1))
    yield sym.gradients(np.sin(sym.Variable("x")).sum(), sym.Variable("x"))[0]
    yield sym.assign(x, x + 1)
    # These wait for the shape, with their arguments in one attribute.
    free = sym.Variable("x")
    yield from (np.pad(free, 2, "edge"), np.repeat(free, 2, 0), np.tile(free, (2, 1)))
    yield from (np.diff(free, 2), np.roll(free, 1, 0), np.quantile(free, 0.5, 1), np.tril(free, 1))
    yield from (np.linalg.matrix_power(free, 3), np.round(free, 2), np.fft.fft(free, 4))


def _graphs():
    square = np.eye(3) * 2 + 0.25
    for example in EXAMPLES:
        arrays = example.arrays(example.usual_dtype)
        variables = example.variables(
            lambda x, dtype=example.usual_dtype: (x.shape(SMALL), x.dtype or dtype)
        )
        outputs = sym.Group(as_tuple(example(*variables)))
        yield nnvm.graph.create(outputs), {f"x{n}": x for n, x in enumerate(arrays)}
    for function in FUNCTIONS:
        with contextlib.suppress(nnvm.NNVMError):  # a plan of several stages is no one graph
            graph = nnvm.jit(function).graph(square)
            graph.attrs.pop("assumptions", None)
            yield graph, {node.name: np.resize(square, node.shape) for node in graph.variables}
    for output in _symbols():
        yield nnvm.graph.create(output), {"x": square, "count": np.array(1)}
    argument = sym.Variable("a", ("n", 3))
    function = sym.Function("f", [argument], np.sin(argument).sum(0))
    graph = nnvm.graph.create(function(sym.Variable("x")))
    graph.attrs["function_library"] = sym.FunctionLibrary([function])
    yield graph, {"x": square}


def _by_operator(samples):
    found = defaultdict(list)
    for sample in samples:
        nodes = [node for graph in graphs_in(sample.document) for node in graph["nodes"]]
        for name in {node["op"] for node in nodes}:
            found[name].append(sample)
    return dict(sorted(found.items()))


def own_samples():
    """By operator: graphs as they are written, as primitives, and as they are planned."""
    samples = []
    for graph, inputs in _graphs():
        forms = [graph, graph.apply("Decompose")]
        if {op.name for op in forms[-1].index.operators} & {"matmul", "_correlation"}:
            forms.append(graph.apply(["SimplifyToRun", "FinishProducts"]))
        samples += [Sample(json.loads(text), inputs) for text in {x.json(): 0 for x in forms}]
    return _by_operator(samples)


def mxnet_samples():
    samples = []
    for record in json.loads(lzma.decompress(MXNET_RECORDS.read_bytes())):
        inputs = {
            name: np.array(values, dtype).reshape(shape)
            for name, (dtype, shape, values) in record["inputs"].items()
        }
        samples.append(Sample(record["graph"], inputs))
    return _by_operator(samples)


def onnx_samples():
    """The node tests of the onnx package, with all inputs but the first inside the file."""
    from onnx import numpy_helper

    cases = runpy.run_path(str(ROOT / "tools" / "run_onnx_node_tests.py"))["all_cases"]()
    found = defaultdict(list)
    for case in cases:
        model, (arrays, _) = copy.deepcopy(case.model), case.data_sets[0]
        is_plain = all(isinstance(x, np.ndarray | np.generic) for x in arrays)
        if not is_plain or "expanded" in case.name or sum(x.size for x in arrays) > 5000:
            continue
        model.ir_version = max(model.ir_version, 4)
        inputs = {x.name: np.asarray(y) for x, y in zip(model.graph.input, arrays, strict=True)}
        for name in list(inputs)[1:]:
            model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
        del model.graph.input[1:]
        found[model.graph.node[-1].op_type].append(Sample(model, inputs))
    return dict(sorted(found.items()))
