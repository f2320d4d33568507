"""Every example runs as a script, at a small size, and prints the right result."""

import runpy
import tempfile

import numpy as np
import pytest
from checkout import ROOT, output_of
from numpy.testing import assert_allclose

import nnvm

EXAMPLES = ROOT / "examples"


def check_fit(script):
    lines = output_of(script, "--points", "20000").splitlines()
    rows = [line.split()[1:] for line in lines if line.startswith("b[")]
    assert len(rows) == 8
    with_nnvm, with_numpy, true = np.array(rows, dtype=float).T
    assert_allclose(with_nnvm, with_numpy, rtol=1e-5, atol=2e-6)
    assert_allclose(with_nnvm, true, rtol=0.01)


def rows_of(script, *arguments):
    """The words of each line that the script prints, under the first of them."""
    lines = map(str.split, output_of(script, *arguments).splitlines())
    return {words[0]: words[1:] for words in lines}


def check_reaction_diffusion(script):
    rows = rows_of(script, "--side", "12")
    with_nnvm, with_numpy = (np.array(rows[name][2:6:3], float) for name in ("nnvm", "NumPy"))
    assert_allclose(with_nnvm, with_numpy, rtol=1e-4)
    # Each unknown meets itself, the other species and its neighbours.
    assert int(rows["288"][1]) == 2 * (2 * 12 * 12 + 4 * 12 * 11)


def check_ode_fit(script):
    rows = rows_of(script, "--steps", "150")
    true, with_nnvm, with_numpy = (np.array(row[:4], float) for row in rows.values())
    assert_allclose(with_nnvm, with_numpy, rtol=1e-4)
    assert_allclose(with_nnvm, true, rtol=0.02)


def check_wave(script):
    rows = rows_of(script, "--side", "31", "--steps", "40")
    assert rows["NumPy"][0] == rows["jit"][0]
    assert_allclose(float(rows["grad"][0]), float(rows["differences"][0]), rtol=1e-6)


def check_inversion(script):
    rows = rows_of(script, "--cells", "30", "--shots", "6", "--iterations", "15")
    assert float(rows["misfit"][2]) < 0.01 * float(rows["misfit"][0])
    assert float(rows["error"][2]) < 0.6 * float(rows["error"][0])


def check_dynamics(script):
    rows = rows_of(script, "--side", "4", "--steps", "3")
    assert rows["Python"][0] == rows["first"][0] == rows["again"][0]


def check_digits(script):
    with tempfile.TemporaryDirectory() as folder:
        rows = rows_of(script, "--epochs", "5", "--save", f"{folder}/digits.onnx")
        model = nnvm.load(f"{folder}/digits.onnx")
    assert float(rows["accuracy"][0]) > 0.93
    images, labels = pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    scores = model(images=(images / 16).astype(np.float32).reshape(-1, 1, 8, 8))
    assert np.mean(scores.argmax(axis=1) == labels) > 0.93


CHECKS = {
    "fit_a_million_points.py": check_fit,
    "fit_an_ode.py": check_ode_fit,
    "molecular_dynamics.py": check_dynamics,
    "reaction_diffusion.py": check_reaction_diffusion,
    "recover_wave_speed.py": check_inversion,
    "train_on_digits.py": check_digits,
    "wave_stencil.py": check_wave,
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_example_gives_the_right_result(name):
    assert name in CHECKS, "every example needs an entry in CHECKS"
    CHECKS[name](EXAMPLES / name)


def test_both_sides_of_the_fit_compute_the_same_value_and_gradient():
    example = runpy.run_path(str(EXAMPLES / "fit_a_million_points.py"))
    x = np.linspace(1.0, 250.0, 500)
    arguments = example["START"], x, example["model"](example["TRUE_PARAMETERS"], x)
    value, gradient = nnvm.value_and_grad(example["loss"])(*arguments)
    value_by_hand, gradient_by_hand = example["loss_and_gradient_by_hand"](*arguments)
    assert_allclose(value, value_by_hand, rtol=1e-12)
    assert_allclose(gradient, gradient_by_hand, rtol=1e-10)
