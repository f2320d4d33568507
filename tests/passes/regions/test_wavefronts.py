"""Tables whose items wait for their neighbours."""

import numpy as np
import pytest
from as_python import check, loop_notes, normal

OFFSETS = [(-1, 0), (0, -1), (-1, -1), (-1, 1), (-2, 1), (1, 0), (0, 1), (1, -1), (-1, 2), (2, -1)]


def smoothing(first, second):
    (a, b), (c, d) = first, second

    def fill(table, weights):
        for i in range(2, table.shape[0] - 2):
            weight = weights[i]
            for j in range(2, table.shape[1] - 2):
                x, y = table[i + a, j + b], table[i + c, j + d]
                near = x / (1 + x * x) + y / (2 + y * y)
                far = np.sqrt(1 + near * near) / np.sqrt(2 + x * x) / (3 + y * y)
                table[i, j] += weight * near if x < y else far

    return fill


@pytest.mark.parametrize("second", OFFSETS)
@pytest.mark.parametrize("first", OFFSETS[:2])
@pytest.mark.parametrize("shape", [(30, 61), (75, 29)])
def test_any_pair_of_neighbours_gives_pythons_bits(shape, first, second):
    check(smoothing(first, second), (normal(*shape), normal(shape[0], seed=1)))


@pytest.mark.parametrize(("second", "has_lanes"), [((-1, -1), True), ((-1, 1), False)])
def test_lanes_run_along_antidiagonals_that_need_only_earlier_ones(second, has_lanes):
    notes = loop_notes(smoothing((0, -1), second), normal(60, 60), normal(60))
    assert (notes[3] == "lanes") == has_lanes


def test_weights_that_are_a_column_of_the_table_are_read_in_order():
    fill = smoothing((0, -1), (-1, 0))
    check(lambda table: fill(table, table[:, 5]), (normal(40, 40),))
