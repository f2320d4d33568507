import numpy as np
import pytest
from as_python import check, integers, normal

X = normal(60)


def test_break_continue_and_else():
    def search(x, limit):
        skipped = 0
        for i in range(x.size):
            if x[i] < 0:
                skipped += 1
                continue
            if x[i] > limit:
                break
        else:
            i = -1
        return i, skipped

    assert check(search, (X, 0.0), (X, 1.2), (X, 9.0)).plan_count == 1


def test_while_with_else():
    def halve(x, n):
        while x > 1:
            x /= 2
            n -= 1
            if n == 0:
                break
        else:
            x = -x
        return x, n

    check(halve, (100.0, 3), (100.0, 30), (0.5, 1))


def test_a_return_from_nested_loops():
    def find(m, wanted):
        for i in range(m.shape[0]):
            for j in range(m.shape[1]):
                if m[i, j] == wanted:
                    return i, j
                m[i, j] = -1
        return -1, -1

    check(find, *[(integers(30, 8, 9), n) for n in (0, 7, 29, 99)])


def test_while_true():
    def root(a):
        x = a
        while True:
            better = 0.5 * (x + a / x)
            if abs(better - x) < 1e-12:
                return better
            x = better

    assert check(root, (2.0,), (1e10,)).plan_count == 1


def test_and_or_and_not_stop_early():
    def count(x, n):
        i = hits = 0
        while i < n and not x[i] > 5:
            if i == 0 or (x[i - 1] < x[i] <= 1 and 1 / x[i] > 2):
                hits += 1
            i += 1
        return i, hits, n and hits, hits or -1

    check(count, (X, 60), (X, 0), (X * 4, 60))


def test_insertion_sort():
    def sort(x):
        for i in range(1, len(x)):
            key, j = x[i], i - 1
            while j >= 0 and x[j] > key:
                x[j + 1] = x[j]
                j -= 1
            x[j + 1] = key

    check(sort, (X,), (integers(9, 100),))


def test_a_branch_on_whole_arrays():
    def step(x, y):
        if x.sum() > 0:
            z = x * 2
            y += 1
        elif x.max() > 1:
            z = y - x
        else:
            z = np.zeros_like(x)
        return z + y

    assert check(step, (abs(X), X + 1), (X - 0.5, X + 1), (-abs(X), X + 1)).plan_count == 1


def test_a_variable_that_only_some_paths_bind():
    def last_large(x):
        for v in x:
            if v > 1:
                found = v
        return found

    compiled = check(last_large, (X,))
    with pytest.raises(UnboundLocalError, match="found"):
        compiled(X * 0)


def test_a_result_that_may_be_none():
    def first_large(x):
        for i, v in enumerate(x):
            if v > 1:
                return i
        return None

    check(first_large, (X,), (X * 0,), strict=False)


def test_the_type_of_a_result_follows_its_path():
    def total(x, n):
        result = 0
        for i in range(n):
            result += x[i]
        return result

    check(total, (X, 0), (X, 10), (X.astype(np.float32), 10), (integers(9, 60), 10))


def test_a_test_that_assigns():
    def shrink(x):
        while (half := x / 2) > 1:
            x = half - 0.1
        return x, half

    assert check(shrink, (1e30,), (0.5,)).plan_count == 1


@pytest.mark.parametrize("step", [1, 3, -2])
def test_an_early_return_of_an_array_before_code_that_cannot_join_it(step):
    def widen(x):
        part = (x * 2)[::step]
        if x[0] > 0:  # noqa: SIM102 - so that this block may also run on
            if step:
                return part
        return np.concatenate([part, part])

    check(widen, (np.abs(X),), (-np.abs(X),), strict=False)


def test_an_array_that_a_loop_may_never_make():
    def last_row(x, count):
        for i in range(count):
            row = x * i
        return row[3] if count > 0 else 0.0

    check(last_row, (X, 100), (X, 0), (X, 70), strict=False)


def test_condition_of_an_inner_loop_keeps_its_last_write():
    def advance(cursor, x):
        cursor[0] += 1
        return x[cursor[0] % 60] > 0

    def runs(x):
        cursor, total = np.zeros(1, int), 0.0
        for item in x:
            while advance(cursor, x):
                total += item
        return total, cursor

    check(runs, (X,))
