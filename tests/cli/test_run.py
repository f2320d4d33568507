"""`nnvm run` gives what one call on all the rows gives, or nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nnvm
from nnvm import symbol as sym

ROWS = np.arange(20.0).reshape(10, 2) % 7


@pytest.mark.parametrize("batches", ["", "-b 1", "-b 3", "-b 10", "-b 99"])
def test_any_batch_size_gives_the_same(batches, layer, command):
    printed = command(f"run layer.nnvm x.npy -o y.npy {batches}")
    assert_allclose(np.load("y.npy"), layer, atol=1e-5, strict=True)
    assert printed == ("wrote y.npy\n  fc_output  float32  [10,3]\n", "")


@pytest.mark.parametrize(
    "given", ["x=x.npy", "named.npz", "bare.npz", "x=bare.npz", "odd=name.npy"]
)
def test_ways_to_give_an_input(given, layer, command):
    x = np.load("x.npy")
    np.savez_compressed("named.npz", x=x)
    np.savez("bare.npz", x)
    np.save("odd=name.npy", np.asfortranarray(x, ">f4"))
    command(f"run layer.nnvm {given} -o y.npz -b 4")
    with np.load("y.npz") as file:
        assert_allclose(file["fc_output"], layer, atol=1e-5)


def test_only_inputs_with_rows_are_cut_and_outputs_join_along_their_own_axis(save, command):
    save(lambda w, x, s: ((w * x).T + s, w + 1), w=("k",), x=("n", "k"), s=())
    np.savez("in.npz", w=[2.0, 3.0], x=ROWS, s=0.5)
    command("run m.nnvm in.npz -o y.npz -b 3")
    with np.load("y.npz") as file:
        first, second = file.values()
    assert_array_equal(first, (ROWS * [2, 3]).T + 0.5)
    assert_array_equal(second, [3, 4])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean(axis=0),
        lambda x: x.sum(),
        lambda x: x[::-1],
        lambda x: x @ x.T,
        lambda x: np.cumsum(x, 0),
        lambda x: x / np.maximum(x.max(), 99),
    ],
)
def test_rows_that_affect_each_other_are_not_batched(function, save, command, failure):
    save(function, x=("n", 2))
    np.save("x.npy", ROWS)
    assert "leave out --batch-size" in failure("run m.nnvm x.npy -o y.npy -b 4")
    command("run m.nnvm x.npy -o y.npy")
    assert_allclose(np.load("y.npy"), function(ROWS))


def test_a_fixed_batch_size_is_followed(save, command, failure):
    save(lambda x: x * 2, x=(5, 2))
    np.save("x.npy", ROWS)
    np.save("seven.npy", ROWS[:7])
    command("run m.nnvm x.npy -o y.npy")
    assert_array_equal(np.load("y.npy"), ROWS * 2)
    assert "at 5" in failure("run m.nnvm x.npy -o y.npy -b 2")
    assert "batches of 5, and it has 7 rows" in failure("run m.nnvm seven.npy -o y.npy")


def test_no_rows_give_no_rows(layer, command):
    np.save("x.npy", np.zeros((0, 4), np.float32))
    command("run layer.nnvm x.npy -o y.npy -b 3 --progress")
    assert np.load("y.npy").shape == (0, 3)


def test_the_progress_bar_goes_from_none_to_all_of_the_rows(layer, command):
    bar = command("run layer.nnvm x.npy -o y.npy -b 3 --progress").err
    _, first, *_, last = bar.split("\r")
    assert " 0/10 rows" in first and "#" not in first
    assert "#] 10/10 rows" in last and last.endswith("\n")


def test_a_narrower_dtype_needs_a_cast(layer, command, failure):
    np.save("x.npy", np.load("x.npy") * np.float64(1 + 1e-12))
    assert "--cast" in failure("run layer.nnvm x.npy -o y.npy")
    command("run layer.nnvm x.npy -o y.npy --cast")
    assert_allclose(np.load("y.npy"), layer, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("value", "dtype"), [(1e300, "f"), (1j, "f"), (0.5, "i"), (np.nan, "i"), (300, "B"), (-1, "L")]
)
def test_a_cast_changes_no_value(value, dtype, failure):
    nnvm.compile(sym.Variable("x", (2,), dtype) + 1).save("m.nnvm")
    np.save("x.npy", [1, value])
    assert f"cannot hold {value}" in failure("run m.nnvm x.npy -o y.npy --cast")


def test_weights_from_another_file(layer, command):
    np.savez("w.npz", fc_weight=np.zeros((3, 4), "f"), fc_bias=np.float32([1, 2, 3]))
    command("run layer.nnvm x.npy -o y.npy --params w.npz")
    assert_array_equal(np.load("y.npy"), [[1, 2, 3]] * 10)


def test_an_mxnet_model_before_and_after_conversion(graph_file, command):
    pytest.importorskip("onnx")
    path = graph_file("lenet-2015")
    with np.load(path.with_name("expected.npz")) as file:
        np.save("x.npy", np.concatenate([file["in:data"]] * 3))
        expected = np.concatenate([file["out:0"]] * 3)
    command(f"convert '{path}' m.onnx")
    command(f"convert '{path}' m.nnvm")
    for model in (path, "m.onnx", "m.nnvm"):
        command(f"run '{model}' x.npy -o y.npy -b 4")
        assert_allclose(np.load("y.npy"), expected, atol=1e-5, strict=True)


def test_unused_params_are_left_out_on_request(layer, command):
    np.savez("w.npz", fc_weight=np.zeros((3, 4), "f"), fc_bias=np.ones(3, "f"), head=np.ones(1))
    command("run layer.nnvm x.npy -o y.npy --params w.npz --ignore-unused")
    assert np.array_equal(np.load("y.npy"), np.ones((10, 3)))


@pytest.mark.parametrize("function", [lambda x: x / x.sum(), np.cumsum], ids=["shares", "cumsum"])
def test_a_fixed_axis_that_is_no_batch_is_cut_only_on_request(function, save, command, failure):
    save(function, x=(3,))
    np.save("x.npy", x := np.arange(1.0, 7))
    assert "--batch-size 3" in failure("run m.nnvm x.npy -o y.npy")
    command("run m.nnvm x.npy -o y.npy --batch-size 3")
    assert np.allclose(np.load("y.npy"), np.concatenate([function(x[:3]), function(x[3:])]))
