"""A failure is one line and a status, and changes no file."""

import errno
from pathlib import Path

import numpy as np
import pytest
from checkout import output_of, run_python

import nnvm


@pytest.fixture
def bad_files(layer):
    Path("cut.nnvm").write_bytes(Path("layer.nnvm").read_bytes()[:200])
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-5])
    Path("rows.csv").write_text("1,2,3,4\n")
    Path("list.json").write_text("[]")
    Path("y.npy").write_text("an earlier result")
    Path("folder.npy").mkdir()
    np.save("wide.npy", np.zeros((2, 5), np.float32))
    np.save("objects.npy", np.array([{}]))
    np.save("words.npy", np.array(["a"]))
    np.savez("none.npz")
    np.savez("tuned.npz", **{"fc.w": np.ones((3, 4), "f"), "fc_bias": np.ones(3, "f")})


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("inspect absent.nnvm", "absent.nnvm: No such file"),
        ("inspect cut.nnvm", "cut.nnvm: "),
        ("inspect list.json", "list.json: "),
        ("inspect x.npy", "must end in"),
        ("inspect layer.nnvm --shape z=1,4", "no input 'z'"),
        ("inspect layer.nnvm --shape 1,5", "[1,5]"),
        ("inspect layer.nnvm --params absent.npz", "absent.npz: No such file"),
        ("run layer.nnvm x.npy -o y.npy --params tuned.npz", "did you mean 'fc_weight'"),
        ("convert layer.nnvm m.nnvm --params tuned.npz", "pass --ignore-unused"),
        ("inspect layer.nnvm --params x.npy", "without a name"),
        ("run layer.nnvm x.npy -o y.npy --no-params", "holds its weights"),
        ("run layer.nnvm x.npy tuned.npz -o y.npy", "no input 'fc.w'"),
        ("inspect layer.nnvm --shape 1,4 --shape x=2,4", "given twice"),
        ("profile layer.nnvm x.npy --shape 2,4", "[2,4] and given [10,4]"),
        ("run layer.nnvm cut.npy -o y.npy", "cut.npy: "),
        ("run layer.nnvm rows.csv -o y.npy", "neither an .npy nor an .npz"),
        ("run layer.nnvm objects.npy -o y.npy", "dtype object"),
        ("run layer.nnvm words.npy -o y.npy", "text, not numbers"),
        ("run layer.nnvm wide.npy -o y.npy", "[2,5]"),
        ("run layer.nnvm none.npz -o y.npy", "the model also needs x"),
        ("run layer.nnvm z=x.npy -o y.npy", "no input 'z'"),
        ("run layer.nnvm x.npy x=x.npy -o y.npy", "given twice"),
        ("run layer.nnvm x.npy -o ./x.npy", "also read by this command"),
        ("run layer.nnvm x.npy -o y.csv", "must end in"),
        ("run layer.nnvm x.npy -o absent/y.npy", "folder does not exist"),
        ("run layer.nnvm x.npy -o folder.npy", "folder.npy"),
        ("convert layer.nnvm layer.nnvm", "also read by this command"),
        ("convert layer.nnvm m.nnvm --shape 1,4", "give shapes for .onnx"),
        ("profile layer.nnvm --shape 999999999999999,4", "out of memory"),
    ],
)
def test_bad_input(line, cause, bad_files, failure):
    assert cause in failure(line)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "fly",
        "run m.nnvm x.npy",
        "run m.nnvm x.npy -o y.npy -b 0",
        "draw m.nnvm --shape -1x3",
        "draw m.nnvm --shape 1,,3",
        "inspect m.nnvm --params a.npz --params b.npz",
        "run m.nnvm x.npy -o y.npy -o z.npy",
    ],
)
def test_wrong_usage(line, failure):
    assert "--help" in failure(line, status=2)


def test_a_batch_size_that_the_model_cannot_take(save, failure):
    save(lambda x: x + 1, x=(4,))
    np.save("x.npy", np.ones(4))
    assert "fixes the batch size" in failure("run m.nnvm x.npy -o y.npy -b 2")


def test_several_inputs_and_outputs_need_names(save, failure):
    save(lambda a, b: (a + b, a - b), a=(2,), b=(2,))
    np.save("x.npy", np.ones(2))
    assert "need an .npz file" in failure("run m.nnvm a=x.npy b=x.npy -o y.npy")
    assert "NAME=x.npy" in failure("run m.nnvm x.npy -o y.npz")


def test_all_that_cannot_be_exported_is_on_one_line_with_the_option_that_helps(save, failure):
    pytest.importorskip("onnx")
    save(lambda x: np.spacing(x) + np.median(x), x=("n",))
    message = failure("convert m.nnvm m.onnx")
    assert "spacing" in message and "median (it needs fixed sizes, which --shape can" in message


@pytest.mark.parametrize(
    ("error", "status", "cause"),
    [
        (OSError(errno.ENOSPC, "No space left"), 1, "No space"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_a_write_that_stops_half_way(error, status, cause, bad_files, failure, monkeypatch):
    def save_half(file, *_, **options):
        file.write(b"\x93NUMPY")
        raise error

    monkeypatch.setattr(np, "save", save_half)
    assert cause in failure("run layer.nnvm x.npy -o y.npy", status)


def test_as_a_process(layer):
    process = run_python("-m", "nnvm", "inspect", "absent.nnvm")
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (1, "", 1)
    nnvm.compile(nnvm.symbol.Variable("größe", (1,)) + 1).save("m.nnvm")
    assert "gr\\xf6\\xdfe" in output_of("-m", "nnvm", "inspect", "m.nnvm", PYTHONIOENCODING="ascii")
