import numpy as np
import pytest
import scipy.fft
from transform_checks import check_derivatives, check_references, check_values, normal

import nnvm

KINDS = ["fft", "ifft", "rfft", "irfft"]


@pytest.mark.parametrize("library", [np.fft, scipy.fft])
@pytest.mark.parametrize("kind", KINDS)
def test_lengths_axes_norms_and_dtypes(library, kind):
    one, two, many = (getattr(library, kind + suffix) for suffix in ("", "2", "n"))

    def transforms(x):
        found = one(x), one(x, 3, 0, "ortho"), one(x, n=9, axis=1, norm="forward"), one(x, 1)
        return *found, two(x), two(x, (3, 8), (2, 0)), many(x), many(x, (-1, 3), (0, 1), "ortho")

    for dtype in "fdlg" if kind == "rfft" else "fFdDl":
        check_values(transforms, normal((4, 5, 6), dtype))


@pytest.mark.parametrize("n", [4, 7])
@pytest.mark.parametrize("kind", KINDS)
def test_derivatives(kind, n):
    x = normal((5, 2), float if kind == "rfft" else complex)
    check_derivatives(lambda x: getattr(np.fft, kind)(x, n, axis=0), x)


def test_derivatives_of_a_real_filter():
    check_derivatives(lambda x: np.fft.irfft2(np.fft.rfft2(x) ** 2) + np.fft.fft(x), normal((3, 4)))


@pytest.mark.parametrize("library", [np.fft, scipy.fft])
def test_shifts(library):
    def shifts(x):
        return library.fftshift(x), library.ifftshift(x), library.fftshift(x, axes=-1)

    check_values(shifts, normal((4, 1, 5)))


def test_strided_and_empty_stacks():
    check_values(np.fft.rfft, normal((9, 16))[::-2, ::2])
    check_values(lambda x: np.fft.fft(x, 4), normal((0, 3)))
    check_values(lambda x: np.fft.fft(x, 4) + 1, normal((2, 1)))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: np.fft.rfft(x * 1j), TypeError),
        (lambda x: np.fft.fft(x, 0), ValueError),
        (lambda x: np.fft.fft(x, norm="unit"), ValueError),
        (lambda x: np.fft.fft(x, axis=1), IndexError),
    ],
)
def test_refusals_are_numpys(function, error):
    with pytest.raises(error):
        function(np.ones(3))
    with pytest.raises(error) as raised:
        nnvm.jit(function)(np.ones(3))
    assert isinstance(raised.value, nnvm.NNVMError)


@pytest.mark.parametrize("kind", KINDS)
def test_references_that_fold_constants_and_find_nans_agree(kind):
    check_references(lambda x: getattr(np.fft, kind)(x, 5), normal((2, 4)))
