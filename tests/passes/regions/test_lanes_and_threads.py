import math

import numpy as np
import pytest
from as_python import check, integers, loop_notes, normal
from thread_counts import threads

import nnvm
from nnvm._core.loops.target import current_target

X, M = normal(100_003), normal(203, 211)
HAS_VECTORS = current_target().vector_bytes >= 32


def check_on_threads(function, *arguments, tolerance=0.0):
    for count in (1, 2, 7):
        with threads(count):
            check(function, arguments, tolerance=tolerance)


def escape(c):
    counts = np.zeros(c.size, int)
    for i in range(c.size):
        z = 0.0
        while abs(z) < 2 and counts[i] < 20:
            z = z * z + c[i]
            counts[i] += 1
    return counts


def running_sums(m):
    for j in range(m.shape[1]):
        for i in range(1, m.shape[0]):
            m[i, j] += m[i - 1, j]


def private_arrays(m):
    out = np.empty(m.shape[1])
    for j in range(m.shape[1]):
        work = np.empty(len(m))
        for i in range(len(m)):
            work[i] = m[i, j] / (1 + i)
        total = 0.0
        for i in range(len(m)):
            total = total / 3 + work[i] * work[-1 - i]
        out[j] = total
    return out


def triangle(m):
    for i in range(len(m)):
        for j in range(i):
            m[i, j] = math.sqrt(abs(m[i, j])) if m[i, j] < 1 else -1.0


def counts(x):
    large = mask = 0
    for i in range(x.size):
        if x[i] * x[i] > 1:
            large += 1
        mask ^= i
    return large, mask


def packed(x):
    out, k = np.zeros(3 * x.size), 0
    for v in x:
        out[k] = v
        out[k + 2] = -v
        k += 3
    return out, k


def ordered_sum(x):
    total = 0.0
    for v in x:
        total += math.sqrt(abs(v)) / (1 + v * v) / (2 + v * v)
    return total


def scatter(x, places):
    out = np.zeros(50)
    for i in range(x.size):
        out[places[i]] += math.sqrt(abs(x[i])) / (1 + x[i] * x[i])
    return out


def red_black(x):
    for i in range(1, x.size - 1, 2):
        x[i] = x[i - 1] + x[i + 1]


def shifted(x, shift):
    for i in range(x.size - 10):
        x[i] = x[i + shift[0]] * 0.5


def by_rows(m):
    for i in range(len(m)):
        m[i] = (m[i] - m[i].max()) * m[i, ::-1]


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (escape, (X[:20_003],)),
        (running_sums, (M,)),
        (private_arrays, (M,)),
        (triangle, (M,)),
        (counts, (X,)),
        (packed, (X,)),
        (ordered_sum, (X,)),
        (scatter, (X, integers(100, X.size) - 50)),
        (red_black, (X,)),
        (by_rows, (M,)),
        *[(shifted, (X, np.array([n]))) for n in (-3, -1, 0, 1, 10)],
    ],
)
def test_pythons_bits_on_any_count_of_threads(function, arguments):
    check_on_threads(function, *arguments)


@pytest.mark.skipif(not HAS_VECTORS, reason="narrow vectors gain too little")
@pytest.mark.parametrize(
    ("function", "argument", "line", "expected"),
    [
        (escape, X, 2, "lanes and threads"),
        (running_sums, M, 1, "lanes"),
        (private_arrays, M, 2, "lanes"),
        (triangle, M, 2, "lanes"),
        (counts, X, 2, "lanes"),
        (packed, X, 2, "threads"),
        (red_black, X, 1, "threads"),
        (ordered_sum, X, 2, "for a part of each round"),
        (by_rows, normal(2000, 300), 1, "threads"),
    ],
)
def test_independent_rounds_are_spread(function, argument, line, expected):
    assert expected in loop_notes(function, argument)[line].split("; ")[0].removeprefix(
        "no lanes or threads"
    )


def test_explain_names_the_line_of_a_dependence():
    line = running_sums.__code__.co_firstlineno + 3
    note = loop_notes(running_sums, M)[2]
    cause = f"what one round writes (line {line}) another may use (line {line})"
    assert note == f"no lanes or threads, as {cause}"


def test_the_first_error_is_the_one_that_python_meets():
    def gather(x, places):
        out = np.empty(x.size)
        for i in range(x.size):
            out[i] = math.sin(x[places[i]])
        return out

    places = np.zeros(X.size, int)
    places[[30_000, 90_000]] = 777_777, 888_888
    with threads(4), pytest.raises(IndexError, match="777777"):
        nnvm.jit(gather, strict=True)(X, places)


def test_a_guarded_operation_does_not_run_ahead():
    def guarded(x, places):
        out = np.zeros(50)
        for i in range(x.size):
            k = places[i]
            if k < 50:
                out[k] += math.sqrt(x[k] + 9) / (1 + x[i] * x[i]) + 7 // (int(k) - 60)
        return out

    check_on_threads(guarded, X[:20_000], integers(70, 20_000) ** 3)
