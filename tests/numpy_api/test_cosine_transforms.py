import numpy as np
import pytest
import scipy.fft
from transform_checks import check_derivatives, check_values, normal

import nnvm

NAMES = ["dct", "idct", "dst", "idst"]


@pytest.mark.parametrize("kind", [1, 2, 3, 4])
@pytest.mark.parametrize("name", NAMES)
def test_lengths_axes_norms_and_dtypes(name, kind):
    one, many = getattr(scipy.fft, name), getattr(scipy.fft, f"{name}n")

    def transforms(x):
        resized = [one(x, kind, n) for n in range(1 + (kind == 1), 8)]
        scaled = [one(x, kind, axis=0, norm=norm) for norm in ("ortho", "forward")]
        skewed = one(x, kind, norm="ortho", orthogonalize=False), one(x, kind, orthogonalize=True)
        return *resized, *scaled, *skewed, many(x, kind), many(x, kind, axes=0, norm="ortho")

    for dtype in "fdl":
        check_values(transforms, normal((4, 5), dtype))


@pytest.mark.parametrize("kind", [1, 2, 3, 4])
@pytest.mark.parametrize("name", NAMES)
def test_derivatives(name, kind):
    check_derivatives(lambda x: getattr(scipy.fft, name)(x, kind, axis=0) ** 2, normal((5, 2)))


def test_complex_values_are_left_to_scipy():
    x = normal(6, complex)
    np.testing.assert_array_equal(nnvm.jit(scipy.fft.dct)(x), scipy.fft.dct(x))
