"""A file with an absurd or inconsistent attribute gives a result or one of our errors, quickly."""

import contextlib
import json
import os
import random
import signal
import traceback

import numpy as np
import pytest
from graph_mutations import mutated_json, mutated_onnx, use
from sound_graphs import mxnet_samples, onnx_samples, own_samples

import nnvm
from nnvm import symbol as sym
from nnvm.cli import main

pytestmark = pytest.mark.usefixtures("capped")

MUTATIONS = int(os.environ.get("NNVM_TEST_MUTATIONS", "150"))
MOST_PROCESSOR_SECONDS = 10
IMAGE = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)


class TooLong(BaseException):
    pass


@contextlib.contextmanager
def only_the_executor_may_take_long():
    """A mutation can make a sound loop that never ends, and Ctrl-C is the remedy for that."""

    def interrupt(*_):
        raise TooLong

    handler = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_PROCESSOR_SECONDS)
    try:
        yield
    except TooLong as error:
        if not any("runtime" in x.filename for x in traceback.extract_tb(error.__traceback__)):
            raise AssertionError("planning hangs") from error
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)


def use_mutations(samples, save, path):
    """Some must be refused at once, and some must get through every use."""
    reached = set()
    for seed in range(MUTATIONS):
        rng = random.Random(seed)
        operator = rng.choice(list(samples))
        document, inputs = rng.choice(samples[operator])
        save(document, rng, operator)
        with only_the_executor_may_take_long():
            reached.add(use(path, {name: x.copy() for name, x in inputs.items()}))
    assert {0, 4} <= reached


@pytest.mark.parametrize("find_samples", [own_samples, mxnet_samples])
def test_mutated_json_never_gives_a_foreign_error(find_samples, tmp_path):
    samples, path = find_samples(), tmp_path / "m.json"

    def save(document, rng, operator):
        path.write_text(json.dumps(mutated_json(document, rng, operator, list(samples))))

    use_mutations(samples, save, path)


def test_mutated_onnx_never_gives_a_foreign_error(tmp_path):
    onnx = pytest.importorskip("onnx")
    path = tmp_path / "m.onnx"
    use_mutations(
        onnx_samples(), lambda model, rng, _: onnx.save(mutated_onnx(model, rng), path), path
    )


@pytest.fixture
def saved(tmp_path):
    """Saves nodes as graph JSON, after a variable `x`, and gives the path."""

    def save(op, attrs, inputs=1, shape=None):
        declared = {"shape": json.dumps(shape), "dtype": "float32"} if shape else {}
        texts = {key: json.dumps(value) for key, value in attrs.items()}
        nodes = [
            {"op": "null", "name": "x", "inputs": [], "attrs": declared},
            {"op": op, "name": "odd", "inputs": [[0, 0]] * inputs, "attrs": texts},
        ]
        document = {"nodes": nodes, "arg_nodes": [0], "heads": [[1, 0]]}
        document["attrs"] = {"nnvm_format_version": ["int", 1]}
        (tmp_path / "m.json").write_text(json.dumps(document))
        return tmp_path / "m.json"

    return save


@pytest.mark.parametrize(
    ("op", "attrs", "inputs", "cause"),
    [
        ("max_pool", {"kernel": 2, "padding": 10**8}, 1, "padding of 100,000,000"),
        ("average_pool", {"kernel": 10**8, "padding": 10**8}, 1, "limit of 65,536"),
        ("max_pool", {"kernel": 2, "strides": 2**62, "rounding": "ceil_all"}, 1, "stride"),
        ("adaptive_max_pool", {"size": 10**8}, 1, "size of 100,000,000"),
        ("convolution", {"use_bias": False, "padding": 10**8}, 2, "padding"),
        ("convolution_transpose", {"use_bias": False, "strides": 10**8}, 2, "stride"),
        ("resize", {"scale": 1e300}, 1, "may grow"),
        ("broadcast_to", {"shape": [0, 2**62, 1, 1, 4, 4]}, 1, "too big"),
    ],
)
def test_an_absurd_setting_is_an_error_that_names_the_node(saved, op, attrs, inputs, cause):
    with pytest.raises(nnvm.NNVMError, match=f"'odd'.*{cause}"):
        nnvm.load(saved(op, attrs, inputs))(x=IMAGE)


def test_a_large_window_within_the_limits_gives_the_right_result(saved):
    attrs = {"kernel": [1, 60_001], "strides": 1, "padding": [0, 60_000]}
    result = nnvm.load(saved("max_pool", attrs))(x=IMAGE)
    rows, last = IMAGE[0, 0], IMAGE[0, 0, :, 3:]
    assert np.array_equal(result[0, 0], np.hstack([rows, last.repeat(60_000, 1)]))


@pytest.mark.parametrize(
    ("op", "attrs"), [("average_pool", {"kernel": 3, "padding": 1}), ("resize", {"scale": 1.5})]
)
def test_inspecting_takes_no_time_for_a_declared_size(saved, op, attrs, capsys):
    assert main(["inspect", str(saved(op, attrs, shape=[1, 1, 10**12]))]) == 0
    assert "at least" in capsys.readouterr().out


def test_a_formula_that_would_never_be_multiplied_out_is_only_a_name(saved):
    letters = "abcdefghijklmnopqrstuvwxyz"
    size = "*".join(f"({letter}+{letter.upper()})" for letter in letters)
    assert nnvm.load(saved("negative", {}, shape=[size]))(x=np.ones(2, "f")).tolist() == [-1, -1]


def loop_document():
    counted = nnvm.jit(lambda x: nnvm.scan(lambda c, _: (np.sin(c)[::-1], None), x, length=5)[0])
    document = json.loads(counted.graph(np.ones(3)).json())
    return document, next(node for node in document["nodes"] if node["op"] == "_scan")


def call(document):
    return nnvm.compile(nnvm.graph.load_json(json.dumps(document)))(x=np.ones(3))


def test_a_version_that_nothing_in_a_body_writes_is_refused():
    document, loop = loop_document()
    loop["subgraphs"][0]["nodes"][1]["inputs"][0][2] = 1
    with pytest.raises(nnvm.NNVMError, match=f"{loop['name']}.*after a write"):
        call(document)


def test_a_loop_that_would_run_for_years_is_refused():
    document, loop = loop_document()
    loop["attrs"]["length"] = str(10**18)
    with pytest.raises(nnvm.NNVMError, match=f"{loop['name']}.*steps"):
        call(document)


@pytest.mark.parametrize("key", ["function_library", "assumptions", "schedule"])
def test_a_standard_graph_attribute_of_another_type_is_refused(key):
    document, _ = loop_document()
    document["attrs"][key] = ["int", 3]
    with pytest.raises(nnvm.errors.FormatError, match=key):
        call(document)


@pytest.mark.parametrize("function", [np.array_split, np.vander, np.polyint])
def test_a_count_that_would_take_a_node_each_is_refused(function):
    with pytest.raises(nnvm.NNVMError, match="limit of 10,000"):
        function(sym.Variable("x", (3,), float), 10**8)


@pytest.mark.parametrize("function", [np.diff, np.polyder])
def test_an_order_beyond_the_data_leaves_nothing(function):
    assert nnvm.jit(lambda x: function(x, 10**8))(np.ones(3)).shape == (0,)
