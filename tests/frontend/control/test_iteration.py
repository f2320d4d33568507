import itertools

import numpy as np
import pytest
from as_python import check, integers, normal

X, M = normal(50), normal(9, 7)


@pytest.mark.parametrize("step", [1, 2, 7, -1, -3])
def test_range_with_any_step(step):
    def walk(x, start, stop):
        total, i = 0.0, -99
        for i in range(start, stop, step):
            total = total * 0.5 + x[i]
        return total, i

    check(walk, *[(X, a, b) for a in (0, 3, 49, -20) for b in (0, 3, 50, -30)])


def test_a_step_that_data_give():
    def sieve(n):
        is_prime = np.ones(500, bool)
        for i in range(2, n):
            if is_prime[i]:
                for j in range(i * i, n, i):
                    is_prime[j] = False
        return is_prime

    check(sieve, (500,), (100,), (0,))


def test_new_trip_counts_and_paths_make_no_new_plan():
    def steps(x, n):
        for _ in range(n):
            x = x / 2 if x > 1 else 3 * x + 0.1
        return x

    assert check(steps, *[(x, n) for x in (0.3, 7.0) for n in (5, 0, 1, 1000)]).plan_count == 1


def test_items_rows_enumerate_zip_and_reversed():
    def mix(x, m):
        total = 0.0
        for value in x:
            total = total / 2 + value
        for number, row in enumerate(m, 3):
            total += number * row[2]
        for a, (n, b) in zip(reversed(x), enumerate(m[:, 0]), strict=False):
            total = total * a - b * n
        for i in reversed(range(1, 40, 3)):
            total += x[i]
        return total, value, number, i

    check(mix, (X, M))


def test_ndindex_product_and_ndenumerate():
    def visit(m):
        out = np.zeros(m.shape)
        total = 0.0
        for i, j in np.ndindex(m.shape):
            total = 0.9 * total + m[i, j]
            out[i, j] = total
        for i, j in itertools.product(range(1, 9), range(0, 7, 2)):
            out[i, j] -= out[i - 1, j]
        for index, value in np.ndenumerate(m):
            out[index] *= value
        return out

    check(visit, (M,))


def test_rows_are_views():
    def scale(m):
        for n, row in enumerate(m):
            row *= n
            row[0] = row[-1]

    check(scale, (M,), (normal(20, 100),), (np.asfortranarray(normal(20, 100)),))


def test_a_progress_bar():
    tqdm = pytest.importorskip("tqdm")

    def decay(x, n):
        for _ in tqdm.tqdm(range(n), disable=True):
            x = x * 0.999 + 0.01
        for i in tqdm.trange(1, n, 2, disable=True):
            x += i
        return x

    assert check(decay, (1.0, 10_000), (2.0, 500)).plan_count == 1


def test_bounds_from_data_and_from_an_outer_loop():
    def segments(x, starts):
        out = np.zeros(starts.size - 1)
        for row in range(out.size):
            for k in range(starts[row], starts[row + 1]):
                for j in range(row, k):
                    out[row] += x[k] * x[j]
        return out

    check(segments, (X, np.sort(integers(50, 12))), (X, integers(50, 12)))


def test_comprehensions_and_generators():
    def gather(x, n):
        squares = np.array([x[i] * x[i] for i in range(n) if x[i] > 0])
        total = sum(a * b for a, b in zip(x, x[2:], strict=False))
        largest = max(abs(v) for v in x)
        return squares, total, largest, any(v > 1.5 for v in x), all(v > -1 for v in x)

    check(gather, (X, 50), (X, 20), (X / 10, 30))


def test_a_list_that_is_appended_to():
    def orbit(x, limit):
        path, states = [x], []
        while x < limit:
            x = x * 1.01 + 0.1
            path.append(x)
            states.append(np.array([x, -x]))
        return np.array(path), np.array(states), len(path), path

    check(orbit, (1.0, 50.0), (1.0, 1e30), (2.0, 3.0))


def test_a_long_list_of_numbers():
    weights = [0.5 * n for n in range(40)]

    def horner(x):
        out = np.empty_like(x)
        for i in range(x.size):
            total = 0.0
            for weight in weights:
                total = total * x[i] + weight
            out[i] = total + weights[i % 40]
        return out

    check(horner, (X,))


def test_called_functions_methods_and_lambdas():
    class Spring:
        def __init__(self, k):
            self.k = k

        def force(self, x):
            if x > 0:
                return -self.k * x
            return -2 * self.k * x

    spring = Spring(0.3)
    clip = lambda v: v if -1 < v < 1 else 0.0  # noqa: E731

    def swing(x, v):
        for _ in range(1000):
            v = clip(v + 0.1 * spring.force(x))
            x += 0.1 * v
        return x, v

    check(swing, (1.0, 0.0), (-3.0, 0.5))


def test_a_function_without_source():
    namespace = {}
    exec(
        "def f(x):\n t = 0.0\n for v in x:\n  if v > 0:\n   t += v\n return t",
        namespace,
    )
    check(namespace["f"], (X[:5],), (-X[:5],), strict=False)


def test_pythons_own_sum_max_and_min_of_an_array():
    def reduce_(x, n):
        out = np.zeros(n)
        for i in range(1, n):
            out[i] = sum(x[:i]) + max(x[i : 2 * i])
        return sum(x, 0.5), max(x), min(x), out

    check(reduce_, (normal(5000), 90))
