"""Whatever a round changes is carried, or else the loop is left to Python."""

import collections
import dataclasses
import functools
import itertools

import numpy as np
import pytest
from as_python import check, normal

X = normal(30)


def late_binding(x):
    getters = []
    for i in range(10):
        getters.append(lambda: i)  # noqa: B023
    return x * getters[0]()


def one_array_appended_often(x):
    total, history = np.zeros(30), []
    for i in range(100):
        total[i % 30] += x[i % 30]
        history.append(total)
    return history[0] + history[-1]


def write_to_an_item_of_a_list(x):
    rows = []
    for i in range(100):
        rows.append(x * i)
    rows[3] += 1
    return rows[3] + rows[4]


def write_through_a_chosen_view(x):
    y = x.copy()
    view = y[:5]
    for i in range(20):
        if y[i] > 1:
            view = y[i : i + 5]
    view[0] = 99
    return y


def changed_while_iterated(x):
    total = 0.0
    for i, value in enumerate(x):
        if i < 29:
            x[i + 1] += value
        total += value
    return total


def class_of_a_number(x):
    count = 0
    for value in x:
        weight = 1 if value > 0 else 0.5
        count += (1 if isinstance(weight, int) else 100) + (type(weight) is float)
    return count


def array_of_mixed_numbers(x):
    total = np.zeros(2)
    for value in x:
        weight = 1 if value > 0 else 0.5
        total = total + np.array([weight, value]) + np.array([weight, 1]).dtype.kind.count("i")
    return total


def bound_method_of_an_iterator(x):
    following = itertools.count().__next__
    return sum(value * following() for value in x)


def attribute_of_a_function(x):
    def tick():
        tick.count += 1
        return tick.count

    tick.count = 0
    return sum(value * tick() for value in x)


def attribute_of_a_class(x):
    class Clock:
        count = 0

        def tick(self):
            Clock.count += 1
            return self.count

    clock = Clock()
    return sum(value * clock.tick() for value in x)


def default_of_a_keyword(x):
    def accumulate(value, *, total=[0.0]):  # noqa: B006
        total[0] += value
        return total[0]

    return sum(accumulate(value) for value in x)


def cached_function(x):
    calls = 0

    @functools.lru_cache
    def double(n):
        nonlocal calls
        calls += 1
        return 2 * n

    return sum(double(3) * value for value in x), calls


def dict_that_grows(x):
    totals = collections.defaultdict(float)
    for i in range(20):
        totals[i % 3] += x[i]
    return totals[0] - totals[2]


@dataclasses.dataclass
class Point:
    level: float
    history: np.ndarray


def object_with_two_names(x):
    point = first = Point(0.0, np.zeros(3))
    for value in x:
        point.level += value
        point.history[1] += first.level
        if value > 1:
            point = Point(point.level * 2, point.history)
    return point.level, first.level, first.history


def rows_that_are_one_list(x):
    grid = [[0.0] * 5] * 5
    for i in range(25):
        grid[i // 5][i % 5] += x[i]
    return np.array(grid)


def swapped_lists(x):
    a, b = [0.0, 1.0], [2.0, 3.0]
    for value in x:
        a[0] += value
        a, b = b, a
    return a, b


def error_caught_outside_the_loop(x):
    y = np.zeros(30)
    try:
        for i in range(40):
            y[i] = x[i]
    except IndexError:
        y[0] = i
    return y


def recursion(x):
    def halvings(value):
        return 0 if value < 0.1 else 1 + halvings(value / 2)

    return halvings(abs(x[1]) * 90)


@pytest.mark.parametrize(
    "function",
    [
        late_binding,
        one_array_appended_often,
        write_to_an_item_of_a_list,
        write_through_a_chosen_view,
        changed_while_iterated,
        class_of_a_number,
        array_of_mixed_numbers,
        bound_method_of_an_iterator,
        attribute_of_a_function,
        attribute_of_a_class,
        default_of_a_keyword,
        cached_function,
        dict_that_grows,
        object_with_two_names,
        rows_that_are_one_list,
        swapped_lists,
        error_caught_outside_the_loop,
        recursion,
    ],
)
def test_the_result_is_pythons(function):
    check(function, (X,), (-X,), strict=False)
