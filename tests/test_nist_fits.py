"""Plain NumPy models, fitted through SciPy with our derivatives, reach NIST's certified values."""

import numpy as np
import pytest
from nist import read_problem
from numpy.testing import assert_allclose
from scipy.optimize import least_squares, minimize

import nnvm


def misra1a(b, x):
    return b[0] * (1 - np.exp(-b[1] * x))


def gauss1(b, x):
    first_peak = b[2] * np.exp(-((x - b[3]) ** 2) / b[4] ** 2)
    second_peak = b[5] * np.exp(-((x - b[6]) ** 2) / b[7] ** 2)
    return b[0] * np.exp(-b[1] * x) + first_peak + second_peak


def enso(b, x):
    total = b[0]
    for period, cosine, sine in [(12, b[1], b[2]), b[3:6], b[6:9]]:
        angle = 2 * np.pi * x / period
        total = total + cosine * np.cos(angle) + sine * np.sin(angle)
    return total


def thurber(b, x):
    numerator = b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3
    return numerator / (1 + b[4] * x + b[5] * x**2 + b[6] * x**3)


def rat43(b, x):
    return b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3])


def eckerle4(b, x):
    return b[0] / b[1] * np.exp(-0.5 * ((x - b[2]) / b[1]) ** 2)


MODELS = {
    "Misra1a": misra1a,
    "Gauss1": gauss1,
    "ENSO": enso,
    "Thurber": thurber,
    "Rat43": rat43,
    "Eckerle4": eckerle4,
}


def fit_with_jacobian(model, x, y, start):
    """Levenberg-Marquardt. A row of the Jacobian is the gradient of the model at one point."""
    predict = nnvm.jit(model)
    jacobian_row = nnvm.grad(model)
    result = least_squares(
        lambda b: predict(b, x) - y,
        start,
        jac=lambda b: np.array([jacobian_row(b, point) for point in x]),
        method="lm",
        x_scale="jac",
        ftol=1e-15,
        xtol=1e-15,
        gtol=1e-15,
    )
    return result.x, 2 * result.cost


def fit_with_hessian(model, x, y, start):
    """Newton steps in a trust region. A row of the Hessian is the gradient of a gradient."""

    # A round trust region suits parameters of one magnitude, so they are multiples of the start.
    def sum_of_squares(multiples):
        return np.sum((model(multiples * start, x) - y) ** 2)

    gradient = nnvm.grad(sum_of_squares)
    hessian_row = nnvm.grad(lambda multiples, unit: gradient(multiples) @ unit)
    result = minimize(
        nnvm.value_and_grad(sum_of_squares),
        np.ones_like(start),
        jac=True,
        hess=lambda multiples: np.array([hessian_row(multiples, u) for u in np.eye(start.size)]),
        method="trust-exact",
        options={"gtol": 1e-12, "initial_trust_radius": 0.1},
    )
    return result.x * start, result.fun


@pytest.mark.parametrize("fit", [fit_with_jacobian, fit_with_hessian])
@pytest.mark.parametrize("start", [0, 1], ids=["far_start", "near_start"])
@pytest.mark.parametrize("name", MODELS)
def test_fit_reaches_the_certified_values(name, start, fit):
    problem = read_problem(name)
    parameters, sum_of_squares = fit(MODELS[name], problem.x, problem.y, problem.starts[start])
    assert_allclose(parameters, problem.certified_parameters, rtol=1e-6)
    assert_allclose(sum_of_squares, problem.certified_sum_of_squares, rtol=1e-9)


def test_a_fit_on_tuned_generated_and_borrowed_loops():
    """`exp` is tuned, the arithmetic is generated, and `tan` and `cumsum` are NumPy's loops."""
    problem = read_problem("Misra1a")

    def residuals(b):
        rise = 1 - np.exp(-np.tan(np.arctan(b[1] * problem.x)))
        totals = np.cumsum((b[0] * rise - problem.y)[problem.x > 0])
        return np.diff(totals, prepend=0)

    fast, jacobian = nnvm.jit(residuals), nnvm.jacobian(residuals)
    fit = least_squares(fast, problem.starts[1], jacobian, method="lm", x_scale="jac", xtol=1e-15)
    assert_allclose(fit.x, problem.certified_parameters, rtol=1e-6)
