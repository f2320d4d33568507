"""Derivatives through writes in place, swaps, views and small matrices."""

import numpy as np
import pytest
from loop_derivatives import CHECKS, ROUNDS


def swapped_grids(x):
    u, v = x.copy(), np.zeros_like(x)
    for _ in range(ROUNDS + 1):
        v[1:-1] = u[1:-1] + 0.2 * x[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2])
        u, v = v, u
    return u @ u + v[3]


def three_levels(x):
    old, now, new = x * 0.9, x.copy(), np.zeros_like(x)
    for step in range(ROUNDS):
        for i in range(1, len(x) - 1):
            new[i] = 2 * now[i] - old[i] + 0.1 * x[i] * (now[i + 1] - 2 * now[i] + now[i - 1])
        new[step] += x[0]
        old, now, new = now, new, old
    return now @ old


def two_names_for_one_array(x):
    a, b = x.copy(), x * 2
    for i in range(ROUNDS):
        c = a if x[i] > 0.5 else b
        c[i] = a[i - 1] * b[i] + c[i - 2] / 2
    return a @ b


def overlapping_slices(x):
    y = x.copy()
    for _ in range(ROUNDS):
        y[1:] += 0.02 * y[:-1] * y[::-1][1:]
        y[:] = np.sin(y[::-1])
    return y @ x


def swapped_items(x):
    y = x * x
    for i in range(len(y)):
        j = i
        while j > 0 and y[j - 1] > y[j]:
            y[j - 1], y[j] = y[j], y[j - 1]
            j -= 1
    return y @ np.arange(70.0) * y[3]


def reshapes_and_transposes(x):
    y = x.copy()
    grid = y.reshape(7, 10)
    for i in range(ROUNDS):
        grid.T[i % 10] *= 0.9 + y[i] / 9
        y[i] = np.sin(grid[i % 7].reshape(2, 5)[1, 2] + grid.ravel()[i - 1])
    return np.sum(grid**2)


def writes_to_the_argument(x):
    for i in range(1, len(x)):
        x[i] = x[i] * x[i - 1] + 0.3
    return x @ x


def indirect_positions(x):
    bins, order = np.zeros(5), np.argsort(x)
    for i in range(len(x)):
        bins[int(x[i] * 5)] += x[order[i]] * np.cos(bins[i % 5])
    return bins @ bins


def repeated_fancy_positions(x):
    y, at = x.copy(), np.array([3, 3, 8])
    for i in range(ROUNDS):
        y[(at + i) % 70] = np.sin(y[at] + x[i]) * np.array([1, 2, 3])
    return y @ y


def slices_that_vary(x):
    y = x.copy()
    for i in range(1, len(x)):
        y[i] = (x[i] + y[:i] @ x[:i]) / (1 + np.sum(y[:i] ** 2)) + np.max(y[:i]) / 9
        y[i + 1 :] *= 1 - y[i] / 100
    return y @ y


def temporary_in_each_round(x):
    total = 0.0
    for i in range(ROUNDS):
        work = np.zeros(50)
        work[i % 50] = x[i]
        for j in range(1, 50):
            work[j] += work[j - 1] * x[j]
        total += work @ work
    return total


def value_read_before_a_write(x):
    y, total = x.copy(), 0.0
    for i in range(ROUNDS):
        before = y * y
        y[i] = np.cos(total)
        total += before @ y / 100
    return total


def tiny_linear_algebra(x):
    matrix, state, total = np.eye(3) + x[:9].reshape(3, 3) / 9, x[9:12] * 1, 0.0
    for item in x:
        spread = matrix @ matrix.T + np.eye(3) * item
        state = np.linalg.solve(spread, state + item) + np.cross(state, x[:3]) / 9
        total += np.log(np.linalg.det(spread)) + np.linalg.inv(spread)[0, 1]
        total += np.linalg.norm(state) + np.linalg.cholesky(spread)[2, 1]
    return total


def products_of_larger_matrices(x):
    weights, state = np.outer(x[:12], x[12:24]) / 5, np.zeros(12)
    for item in x:
        state = np.tanh(weights @ state + item)
        weights[3] *= 0.99 + state / 100
    return state.sum()


def complex_numbers(x):
    z, field = 0.1j, x * (1 + 0.5j)
    for i in range(len(x)):
        z = z * z * 0.3 + complex(x[i], x[i - 1]) / 2
        field[i] *= np.exp(1j * x[i]) * z.conjugate() + field[i - 1] / 9
    return abs(z) + np.sum(field.real * field.imag)


def broadcast_stores(x):
    grid = np.zeros((ROUNDS, 40))
    for i in range(ROUNDS):
        grid[i] = x[i]
        grid[:, i % 40] += grid[i - 1, 3] * x[i] / 9
    return np.sum(grid**2)


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    "function",
    [
        swapped_grids,
        three_levels,
        two_names_for_one_array,
        overlapping_slices,
        swapped_items,
        reshapes_and_transposes,
        writes_to_the_argument,
        indirect_positions,
        repeated_fancy_positions,
        slices_that_vary,
        temporary_in_each_round,
        value_read_before_a_write,
        tiny_linear_algebra,
        products_of_larger_matrices,
        complex_numbers,
        broadcast_stores,
    ],
)
def test_derivatives_agree_with_differences(function, check):
    check(function)
