"""The gradient of a real loss by x + iy is dL/dx + i dL/dy."""

import numpy as np
import pytest
from transform_checks import check_derivatives, normal

import nnvm

# One in each quadrant, inside and outside the unit circle, away from every branch cut.
Z = np.array([0.3 + 0.4j, -1.3 + 0.7j, -0.4 - 0.2j, 1.2 - 1.6j, -0.2 + 1.7j, -1.4 - 1.2j])
UFUNCS = {f for f in vars(np).values() if isinstance(f, np.ufunc) and f.signature is None}


def takes_complex(ufunc):
    return any(loop.startswith("D") and loop[-1] in "dD" for loop in ufunc.types)


def test_the_gradient_points_uphill():
    assert nnvm.grad(lambda z: 2 * z.real + 3 * z.imag)(1 + 1j) == 2 + 3j
    assert nnvm.grad(lambda z: abs(z) ** 2)(3 + 4j) == pytest.approx(6 + 8j)


@pytest.mark.parametrize("ufunc", sorted(filter(takes_complex, UFUNCS), key=str), ids=str)
def test_ufuncs(ufunc):
    check_derivatives(ufunc, *[Z, np.roll(Z, 1)][: ufunc.nin])


@pytest.mark.parametrize("ufunc", [np.add, np.multiply, np.divide, np.power, np.float_power])
def test_a_real_operand_beside_a_complex_one(ufunc):
    check_derivatives(lambda x, z: (ufunc(x, z), ufunc(z, x)), Z.real, np.roll(Z, 1))


@pytest.mark.parametrize(
    "function",
    [
        lambda z: (z.real, z.imag, z.conj(), z**2, z**-1, z**0.5, z**3, 2**z, (-2) ** z),
        lambda z: (z.sum(0), z.prod(1), z.mean(), np.multiply.accumulate(z, 1), z.max()),
        lambda z: (z @ z.T, z[0] @ z.T, np.vecdot(z, z[0]), np.outer(z[0], z[1])),
        lambda z: (z[[1, 1, 0]], np.where(z.real > 0, z, z.imag), z.real.astype(complex)),
    ],
)
def test_other_operators(function):
    check_derivatives(function, normal((2, 3), complex))
