"""Scratch arrays that are made once, before a loop whose rounds all use them."""

import numpy as np
import pytest
from as_python import check, loop_notes, normal
from loop_derivatives import CHECKS

SIZE = 40  # more than can stay in registers


def whole(scratch, row):
    scratch[:] = row * row


def by_items(scratch, row):
    for k in range(SIZE):
        scratch[k] = row[k]
        scratch[k] *= row[SIZE - 1 - k]


def in_halves(scratch, row):
    scratch[:7] = row[:7]
    for k in range(SIZE - 1, 6, -1):
        scratch[k] = row[k] * scratch[3]


def on_both_sides(scratch, row):
    for k in range(SIZE):
        if row[k] > 0.5:
            scratch[k] = row[k] * row[k]
        else:
            scratch[k] = -row[k]


def by_recurrence(scratch, row):
    scratch[0], scratch[1] = row[0], row[1]
    for k in range(2, SIZE):
        scratch[k] = row[k] + 0.5 * scratch[k - 1] - 0.25 * scratch[k - 2]


def all_but_the_last(scratch, row):
    scratch[:-1] = row[:-1]
    scratch[-1] += row[-1]


def every_other(scratch, row):
    scratch[::2] = row[::2]
    for k in range(SIZE - 1):
        scratch[k + 1] += 0.5 * scratch[k]


def even_rounds(scratch, row):
    for k in range(SIZE // 2):
        scratch[2 * k] = row[k]
    scratch[-1] = row[0]
    scratch[5] += row[1]


def on_one_side(scratch, row):
    for k in range(SIZE):
        if row[k] > 0.5:
            scratch[k] = row[k] * row[k]


def recurrence_without_a_start(scratch, row):
    scratch[1] = row[1]
    for k in range(2, SIZE):
        scratch[k] = row[k] + 0.5 * scratch[k - 2]
    scratch[0] = row[0]


def reading_ahead(scratch, row):
    scratch[0], scratch[-1] = row[0], row[-1]
    for k in range(1, SIZE - 1):
        scratch[k] = row[k] + 0.5 * scratch[k + 1]


def as_far_as_the_data_say(scratch, row):
    for k in range(int(abs(row[0]) * 5) + 1):
        scratch[k] = row[k]


def where_the_data_say(scratch, row):
    for k in range(SIZE):
        place = int(abs(row[k]) * 30) % SIZE
        scratch[place] = 0.5 * scratch[place] + row[k]


def until_the_data_stop(scratch, row):
    for k in range(SIZE):
        if row[k] > 0.85:
            break
        scratch[k] = row[k]


COMPLETE = [whole, by_items, in_halves, on_both_sides, by_recurrence]
PARTIAL = [
    all_but_the_last,
    every_other,
    even_rounds,
    on_one_side,
    recurrence_without_a_start,
    reading_ahead,
    as_far_as_the_data_say,
    where_the_data_say,
    until_the_data_stop,
]


def scores_with(fill):
    def scores(rows):
        scratch, found = np.ones(SIZE), np.empty(len(rows))
        for i in range(len(rows)):
            fill(scratch, rows[i])
            total = 0.0
            for k in range(SIZE):
                total += scratch[k] * rows[i, k]
            found[i] = total
        return found

    return scores


@pytest.mark.parametrize("fill", COMPLETE + PARTIAL)
def test_rounds_are_independent_only_if_each_fills_the_scratch(fill):
    scores, rows = scores_with(fill), normal(3000, SIZE)
    check(scores, (rows,))
    assert ("another may use" in loop_notes(scores, rows)[2]) == (fill in PARTIAL)


@pytest.mark.parametrize("check_derivative", CHECKS)
@pytest.mark.parametrize("fill", [in_halves, by_recurrence, all_but_the_last, reading_ahead])
def test_derivatives_pass_through_scratch(fill, check_derivative):
    rows = np.random.default_rng(0).uniform(0.2, 0.9, (70, SIZE))
    check_derivative(lambda rows: np.sum(np.sin(scores_with(fill)(rows))), rows)


def filled(scratch, rows):
    total = 0.0
    for row in rows:
        scratch[:] = row * row
        total += scratch @ row
    return total


def test_scratch_that_is_an_argument_keeps_the_last_round():
    check(filled, (np.zeros(SIZE), normal(100, SIZE)), tolerance=1e-12)


@pytest.mark.parametrize("check_derivative", CHECKS)
def test_scratch_that_is_read_afterwards_keeps_the_last_round(check_derivative):
    def loss(rows):
        scratch = np.zeros(SIZE)
        return filled(scratch, rows) * np.sum(scratch) + np.sum(scratch > 0.3)

    check_derivative(loss, np.random.default_rng(0).uniform(0.2, 0.9, (70, SIZE)))


@pytest.mark.parametrize("check_derivative", CHECKS)
def test_scratch_that_is_only_compared_afterwards_keeps_the_last_round(check_derivative):
    def loss(rows):
        scratch = np.zeros(SIZE)
        return filled(scratch, rows) * np.sum(scratch > 0.3)

    check_derivative(loss, np.random.default_rng(0).uniform(0.2, 0.9, (70, SIZE)))


def test_a_matrix_is_not_filled_by_its_diagonal():
    def sums(rows):
        scratch, found = np.zeros((SIZE, SIZE)), np.empty(len(rows))
        for i in range(len(rows)):
            for k in range(SIZE):
                scratch[k, k] = rows[i, k]
            found[i] = scratch[3, 4] + scratch[5, 5]
            scratch[3, 4] = rows[i, 0]
        return found

    check(sums, (normal(3000, SIZE),))
