"""Work on the components of points and pixels gives NumPy's values."""

import numpy as np
import pytest

import nnvm


def mix(x):
    return x * x[..., ::-1] + x[..., :1]


def rotate_components(x):
    return np.stack([x[..., k - 1] - x[..., k] for k in range(x.shape[-1])], -1)


def neighbours(x):
    return (x[1:] * x[:-1]).sum(-1, dtype=x.dtype)


def some_components(x):
    return x[..., 0] - x[..., -1]


def across_points(x):
    items, count = x.ravel(), x.shape[-1]
    return sum(items[k : k - 2 * count : count] for k in range(1, count + 2))


def twice_in_place(x):
    y = x * x[..., :1]
    y = y - y.max()
    return (y * y[..., -1:]).max(0)


@pytest.mark.parametrize(
    "function",
    [mix, rotate_components, neighbours, some_components, across_points, twice_in_place],
)
@pytest.mark.parametrize("dtype", "BhfdF")
def test_every_count_and_layout(function, dtype):
    rng, fast = np.random.default_rng(0), nnvm.jit(function)
    for count in (2, 3, 4):
        image = rng.integers(0, 9, (23, 301, count)).astype(dtype)
        for x in (image.reshape(-1, count), image[:, :37], image[::-1, ::2]):
            np.testing.assert_array_equal(fast(x), function(x), strict=True)
