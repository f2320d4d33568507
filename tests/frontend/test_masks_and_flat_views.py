"""Masks that select from many rows, and `.flat` as an operand."""

import numpy as np
import pytest
from transform_checks import check_derivatives, check_values, normal

import nnvm


@pytest.mark.parametrize("count", [0, 1, 5, 19])
def test_a_mask_selects_from_each_of_many_rows(count):
    mask = (np.arange(20) * 7 % 20 < count).reshape(4, 5)
    check_values(lambda x: (x[:, mask], x[::-1, mask[:, 0], 1]), normal((6, 4, 5)))
    check_derivatives(lambda x: x[:, mask] + x.sum(), normal((6, 4, 5)))


def test_a_mask_that_is_used_twice_is_counted_once():
    def swap(x, mask):
        x = x.copy()
        x[:, mask] = x[:, mask][::-1]
        return x

    compiled, x = nnvm.jit(swap), normal((3, 4, 5))
    for mask in (x[0] > 0, x[1] > 1, x[0, ::-1] > 0):
        np.testing.assert_array_equal(compiled(x, mask), swap(x, mask))
    assert "stage 3" not in str(compiled.explain(x, mask))


def test_a_mask_that_has_changed_is_counted_again():
    def select(x):
        mask = x[0] > 0
        first = x[:, mask]
        mask[:] = True
        return first, x[:, mask]

    check_values(select, normal((3, 8)))


def test_flat_views_are_operands():
    def combine(x, index):
        y = x.copy()
        y[0] = x[:1].flat
        sums = np.bincount(index.flat, x.flat), np.exp(x.flat), np.array(x.T.flat)
        return y, x.ravel() * x.T.flat, x.ravel()[index.flat], *sums

    check_values(combine, normal((2, 3)), np.array([[0, 2, 2], [5, 1, 0]]))


@pytest.mark.parametrize("density", [0, 0.002, 0.1, 0.5, 1])
@pytest.mark.parametrize("length", [31, 64, 1001, 20_003])
def test_positions_and_items_under_masks_of_any_density(length, density):
    rng = np.random.default_rng(length)
    x = rng.random(length)
    # Any byte but 0 is true.
    mask = ((x < density) * rng.integers(1, 256, length)).astype(np.uint8).view(bool)
    select = nnvm.jit(lambda x, mask: (np.flatnonzero(mask), x[mask]))
    for each in (mask, mask[::-1]):
        positions, items = select(x, each)
        expected = np.flatnonzero(each.view(np.uint8))
        np.testing.assert_array_equal(positions, expected)
        np.testing.assert_array_equal(items, x[expected])
