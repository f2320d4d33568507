"""Derivatives follow the path that the values took, however a loop ends."""

import math

import numpy as np
import pytest
from loop_derivatives import (
    CHECKS,
)


def until_small(x):
    y, rounds = x * 1, 0
    while np.sum(y * y) > 1e-2:
        y = np.sin(y) * x
        rounds += 1
    return y.sum() * rounds


def break_and_continue(x):
    total = 0.0
    for i in range(len(x)):
        if x[i] < 0.3:
            continue
        total = total * 0.9 + x[i] ** 2
        if total > 3.3:
            break
    else:
        total = -total
    return total


def return_from_an_inner_loop(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i):
            total += x[i] * math.sin(x[j])
            if total > 90:
                return total * x[j]
    return total


def endless_with_a_break(x):
    y, i = x.copy(), 0
    while True:
        y[i % 70] *= y[(i + 3) % 70] + 0.5
        i += 1
        if i > 100 * x[0]:
            break
        y[0] += y[i % 70] / 100
    return y @ y


def _advance(y, i):
    y[i] = y[i] * y[i - 1] + 0.3
    return y[i] < 0.95 and i < 60


def condition_that_writes(x):
    y, i, total = x.copy(), 1, 0.0
    while _advance(y, i):
        total += y[i] ** 2
        i += 1
    return total + y @ x


def assignment_in_the_condition(x):
    total = 0.0
    for mean in x:
        angle = mean
        while abs(miss := angle - x[3] * math.sin(angle) - mean) > 1e-13:
            angle -= miss / (1 - x[3] * math.cos(angle))
        total += angle**2
    return total


def no_rounds(x):
    y, total = x * x, x[0]
    for i in range(int(x[0] > 5) * 100):
        y[i] = np.log(y[i] - 9)
        total *= y[i]
    while total > 5:
        y, total = np.sqrt(y - 9), total / 2
    return total * y.sum()


def steps_and_bounds_from_data(x):
    total = 1.0
    for i in range(len(x) - 1, 0, -3):
        for j in range(int(x[i] * 10), i, 2):
            total = total * 0.99 + x[j] * x[i]
    return total


def loops_in_a_row(x):
    y = np.empty_like(x)
    for i in range(len(x)):
        y[i] = x[i] * x[i - 1]
    scale = np.tanh(y).sum()
    for i in range(1, len(x)):
        y[i] += y[i - 1] * y[i] / scale
    y[::2] *= x[::2]
    while scale > 1:
        scale *= y[3] / 2
    return scale + y @ y


def running_extremes(x):
    best, at, low = -np.inf, 0, np.inf
    for i, item in enumerate(x):
        if item * x[i - 1] > best:
            best, at = item * x[i - 1], i
        low = min(low, item**2)
    return best * x[at] + low


def numbers_that_rotate(x):
    a, b, c = x[0], 1.0, 0.0
    for item in x:
        a, b, c = b, c, math.sin(a + item)
    return a * b


def comprehensions(x):
    return sum(a * b for a, b in zip(x, x[::-1], strict=True) if a > 0.4) * max(a * a for a in x)


def state_in_nested_whiles(x):
    u, time = x.copy(), 0.0
    while time < 3:
        change = 1.0
        while change > 0.02:
            change = 0.0
            for i in range(1, len(u) - 1):
                new = (u[i - 1] + u[i + 1] + x[i] * np.cos(time)) / 3
                change = max(change, abs(new - u[i]))
                u[i] = new
        time += 0.1 + u[5] ** 2
    return u @ u * time


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    "function",
    [
        until_small,
        break_and_continue,
        return_from_an_inner_loop,
        endless_with_a_break,
        condition_that_writes,
        assignment_in_the_condition,
        no_rounds,
        steps_and_bounds_from_data,
        loops_in_a_row,
        running_extremes,
        numbers_that_rotate,
        comprehensions,
        state_in_nested_whiles,
    ],
)
def test_derivatives_agree_with_differences(function, check):
    check(function)
