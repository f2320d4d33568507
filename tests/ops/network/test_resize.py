"""Resizing against SciPy's interpolation and results worked out by hand."""

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal
from sample_arrays import random_array

import nnvm
from nnvm import nn
from nnvm import symbol as sym
from nnvm.errors import ArgumentError

RAMP = np.arange(4.0).reshape(1, 1, 4)


@pytest.mark.parametrize("size", [(7, 11), (3, 4), (5, 9)])
@pytest.mark.parametrize("coordinates", ["half_pixel", "align_corners"])
def test_linear_agrees_with_scipy(size, coordinates):
    x, on_grid = random_array((2, 3, 5, 6)), coordinates == "half_pixel"
    zoom = (1, 1, size[0] / 5, size[1] / 6)
    expected = scipy.ndimage.zoom(x, zoom, order=1, mode="nearest", grid_mode=on_grid)
    assert_allclose(nn.resize(x, size=size, mode="linear", coordinates=coordinates), expected)


def test_whole_scales_repeat_elements_of_any_dtype():
    x = random_array((2, 3, 4, 5), "B")
    assert_array_equal(nn.resize(x, scale=(2, 3)), x.repeat(2, 2).repeat(3, 3), strict=True)
    assert_array_equal(nn.resize(x, scale=2, axes=1), x.repeat(2, 1), strict=True)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"size": 2, "rounding": "half_down"}, [0, 2]),
        ({"size": 2, "rounding": "half_up"}, [1, 3]),
        ({"size": 3, "rounding": "ceil", "coordinates": "asymmetric"}, [0, 2, 3]),
        ({"size": 3, "rounding": "floor", "coordinates": "pixel_centre"}, [0, 2, 3]),
        ({"size": 1, "mode": "linear", "coordinates": "half_pixel_or_first"}, [0]),
        ({"scale": 0.625, "mode": "linear"}, [0.3, 1.9]),
        ({"scale": 0.625, "mode": "linear", "coordinates": "half_pixel_symmetric"}, [0.7, 2.3]),
        ({"size": 2, "mode": "linear", "antialias": True}, [5 / 8, 19 / 8]),
        (
            {"size": 2, "mode": "linear", "antialias": True, "exclude_outside": True},
            [5 / 7, 16 / 7],
        ),
    ],
)
def test_conventions_on_a_ramp(settings, expected):
    assert_allclose(nn.resize(RAMP, **settings).ravel(), expected)


def test_what_lies_outside_a_region_is_filled():
    settings = {"mode": "linear", "coordinates": "align_corners", "region": [(0.5, 1.5)]}
    assert nn.resize(RAMP, size=3, fill=9, **settings).ravel().tolist() == [1.5, 3, 9]


def test_the_cubic_kernel_of_keys_is_exact_on_a_parabola():
    x = np.arange(8.0).reshape(1, 1, 8) ** 2
    y = nn.resize(x, scale=4, mode="cubic", cubic_slope=-0.5, coordinates="asymmetric")
    assert_allclose(y.ravel()[4:24], (np.arange(4, 24) / 4) ** 2)


def test_another_symbol_may_give_the_size():
    x, like = sym.Variable("x", ("n", 3, 4, 4)), sym.Variable("like", ("h", 9))
    assert str(sym.resize(x, size=sym.shape(like)).shape) == "[n,3,h,9]"


def test_a_size_or_a_scale_is_needed():
    with pytest.raises(ArgumentError, match="a size or a scale"):
        nn.resize(RAMP)


def test_an_infinity_stays_one_where_a_tap_has_no_weight():
    x = np.array([[[1, np.inf, 3]]])
    y = nn.resize(x, size=5, mode="linear", coordinates="align_corners")
    assert y.ravel().tolist() == [1, np.inf, np.inf, np.inf, 3]


def test_antialiasing_a_long_axis_takes_few_nodes():
    x = np.linspace(0, 1, 20_000).reshape(1, 1, -1)
    shrink = nnvm.jit(lambda x: nn.resize(x, size=1, mode="linear", antialias=True))
    assert np.allclose(shrink(x), 0.5)  # by symmetry
    assert len(shrink.graph(x).index.nodes) < 50
