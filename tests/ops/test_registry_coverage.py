"""Nothing is registered without an example, and each operator's reference is right."""

import numpy as np
from comparison import as_tuple, assert_agrees
from example_calls import SMALL, numpy_result
from operator_examples import EXAMPLES, examples

import nnvm
from nnvm.ir.registry import OPERATORS
from nnvm.numpy_api.dispatch import FUNCTIONS
from nnvm.ops.ufunc_family import UFUNC_OPERATORS

REMEDY = "add a row to tests/support/operator_examples.py"


def symbolic_graph(example):
    variables = example.variables(lambda x: (x.shape(SMALL), x.dtype or example.usual_dtype))
    return nnvm.graph.create(nnvm.symbol.Group(as_tuple(example(*variables))))


def evaluate_by_reference(graph, arrays):
    values = {node: arrays[int(node.name[1:])] for node in graph.variables}
    for node in graph.index.nodes:
        if node.op.name == "constant":
            values[node] = node.attrs["value"].value
        elif node.inputs:
            results = node.op.reference(*[values[x] for x in node.inputs], **node.attrs)
            values.update(zip(node.outputs, as_tuple(results), strict=True))
    return [values[output] for output in graph.outputs]


def test_every_numpy_function_has_an_example():
    # Foreign ufuncs join the registry when they are first met, in any test.
    numpys = [f for f in vars(np).values() if isinstance(f, np.ufunc)]
    ours = {f for f in UFUNC_OPERATORS if f in numpys}
    ours |= {f for f, implementation in FUNCTIONS.items() if implementation.builder}
    missing = ours - {example.target for example in EXAMPLES}
    assert not missing, REMEDY


def test_every_operator_is_built_by_an_example():
    # The tests of derivatives and of Python numbers reach these two, which no call builds.
    built = {"_expand", "_as_weak"}
    built |= {"_gradient", "arange", "assign", "call", "ones", "zeros"}  # tested on symbols
    built |= {"_cond", "_overwrite", "_scan", "_uniform", "_while"}  # tested on functions
    # These need well-conditioned or sparse matrices, and have tests of their own.
    built |= {name for name in OPERATORS if name.startswith(("_linalg_", "_fft", "_sparse_"))}
    built |= {"_checked_integer"}  # tested in frontend/test_integer_errors.py
    built |= {"_from_parts", "_region"}  # tested in frontend/control
    built |= {"_derived_region", "_is_not_minus_zero"}  # tested in passes/derived_regions
    built |= {"_at_kink", "_derivative", "_limit", "_mend"}  # tested in passes/limits
    built |= {"_only_when", "_unless_tied"}  # likewise
    built |= {"dropout"}  # tested on eager arrays
    built |= {"_argsort", "_checked_count", "_numpy"}  # tested in tests/numpy_api
    built |= {"gru", "lstm", "non_max_suppression", "rnn", "roi_align"}  # tested in network/
    built |= {"_finished_correlation", "_finished_matmul"}  # made in planning
    built |= {"_convert_in_numpy", "_fused_scatter", "_positions", "_reduce_in_numpy"}  # likewise
    for example in EXAMPLES:
        graph = symbolic_graph(example)
        for form in (graph, graph.apply("Decompose")):
            built.update(node.op.name for node in form.index.nodes)
    later = ("_ufunc_", "_dynamic_", "_onnx_", "_mxnet_", "test_")  # registered when first used
    missing = {name for name in OPERATORS.keys() - built if not name.startswith(later)}
    assert not missing, REMEDY


@examples()
def test_references_that_fold_constants_agree_with_numpy(example):
    arrays = example.arrays(example.usual_dtype)
    graph = symbolic_graph(example)
    for form in (graph, graph.apply("Decompose")):
        actual = numpy_result(evaluate_by_reference, form, arrays)
        assert not isinstance(actual, Exception), actual
        assert_agrees(actual, numpy_result(example, *arrays), example.precision, terms=60)
