import math
import os
import random

import numpy as np
import pytest
from log_budgets import log_budget
from random_loops import LoopProgram

import nnvm

pytest.importorskip("scipy.sparse")

PROGRAMS = int(os.environ.get("NNVM_TEST_PROGRAMS", "12"))
FIRST = int(os.environ.get("NNVM_FIRST_PROGRAM", "0"))
SIZE = 100


def point(seed=0, size=SIZE):
    return np.random.default_rng(seed).normal(size=size)


def differences(function, x, *more, step=1e-6):
    columns = [
        np.ravel(function(x + unit, *more)) - np.ravel(function(x - unit, *more))
        for unit in step * np.eye(x.size)
    ]
    return np.transpose(columns) / (2 * step)


def stored(matrix):
    ones = matrix.copy()
    ones.data = np.ones(matrix.nnz)
    return ones.toarray() != 0


def band(below, above, size=SIZE):
    return np.tri(size, k=above, dtype=bool) & ~np.tri(size, k=-below - 1, dtype=bool)


def check_values(compiled, function, *arguments):
    found = compiled(*arguments)
    expected = differences(function, *arguments)
    np.testing.assert_allclose(found.toarray(), expected, rtol=1e-5, atol=1e-6)
    return found


def sparse_jacobian(function):
    return nnvm.jacobian(function, sparse=True, strict=True)


def bratu(u):
    out = np.empty_like(u)
    for i in range(len(u)):
        left = u[i - 1] if i > 0 else 0.0
        right = u[i + 1] if i < len(u) - 1 else 0.0
        out[i] = left - 2 * u[i] + right + math.exp(u[i])
    return out


def diffusion(u):
    u = u.copy()
    for _ in range(7):
        u[1:-1] += 0.2 * np.sin(u[2:] - 2 * u[1:-1] + u[:-2])
    return u


def swapped_grids(u):
    old, new = u.copy(), u.copy()
    for _ in range(6):
        for i in range(1, len(u) - 1):
            new[i] = np.sin(old[i - 1]) + 0.5 * old[i + 1]
        old, new = new, old
    return old


def tiny_products(x):
    rows, out = x.reshape(-1, 4), np.empty((len(x) // 4, 2))
    for i in range(len(rows)):
        matrix = rows[i].reshape(2, 2)
        out[i] = np.linalg.solve(matrix @ matrix.T + np.eye(2), matrix[0])
    return out


def constant_matrix(x):
    pairs, out = x.reshape(-1, 2), np.empty((len(x) // 2, 2))
    for i in range(len(pairs)):
        out[i] = np.array([[1.0, 0.0], [2.0, 3.0]]) @ pairs[i] ** 2
    return out


def window_norms(x):
    out = np.zeros(len(x) - 45)
    for i in range(len(out)):
        out[i] = np.sum(x[i : i + 45] ** 2)
    return out


def running_total(x):
    out, total = np.empty_like(x), 0.0
    for i in range(len(x)):
        total += x[i] ** 2
        out[i] = total
    return out


def overwritten(x):
    out = x * np.sum(x)
    for i in range(len(x)):
        out[i] = x[len(x) - 1 - i] ** 2
    return out


def doubling_strides(x):
    x, stride = x.copy(), 1
    while stride < 4:
        for i in range(len(x) - stride):
            x[i] += np.sin(x[i + stride])
        stride *= 2
    return x


@pytest.mark.parametrize(
    "function",
    [
        bratu,
        diffusion,
        swapped_grids,
        tiny_products,
        constant_matrix,
        window_norms,
        running_total,
        overwritten,
        doubling_strides,
    ],
)
def test_only_true_dependences_are_stored(function):
    found = check_values(sparse_jacobian(function), function, point())
    dense = nnvm.jacobian(function, strict=True)(point())
    np.testing.assert_array_equal(stored(found), dense.reshape(found.shape) != 0)


def test_a_long_loop_has_its_three_diagonals():
    u = point(size=100_000)
    found = sparse_jacobian(bratu)(u)
    assert found.nnz == 3 * len(u) - 2
    np.testing.assert_allclose(found.diagonal(), np.exp(u) - 2, atol=1e-12)
    assert np.all(found.diagonal(1) == 1) and np.all(found.diagonal(-1) == 1)


def edge_products(x, edges):
    out = np.empty(len(edges))
    for k in range(len(edges)):
        out[k] = x[edges[k, 0]] * x[edges[k, 1]]
    return out


def test_new_indices_get_a_pattern_of_their_own():
    compiled, x = sparse_jacobian(edge_products), point(size=5000)
    for seed in range(2):
        edges = np.random.default_rng(seed).permutation(len(x)).reshape(-1, 2)
        found, rows = compiled(x, edges), np.arange(len(edges))
        assert found.nnz == edges.size
        np.testing.assert_array_equal(found[rows, edges[:, 0]], x[edges[:, 1]])
        np.testing.assert_array_equal(found[rows, edges[:, 1]], x[edges[:, 0]])


def test_an_index_out_of_range_raises():
    edges = np.arange(200).reshape(-1, 2)
    edges[70, 1] = 10**12
    with pytest.raises(IndexError):
        sparse_jacobian(edge_products)(point(size=200), edges)


def test_a_search_that_leaves_its_array_raises():
    def first_marked(x, marks):
        k = 0
        while marks[k] == 0:
            k += 1
        return x * x[k]

    with pytest.raises(IndexError):
        sparse_jacobian(first_marked)(point(), np.zeros(SIZE, int))


def test_an_error_keeps_a_loop_from_running_for_ever():
    def strided_sums(x, strides):
        out = np.zeros(len(strides))
        for i in range(len(strides)):
            if strides[i] <= 0:
                raise ValueError(f"the stride is {strides[i]}")
            k = 0
            while k < len(x):
                out[i] += x[k]
                k += strides[i]
        return out

    with pytest.raises(ValueError, match="the stride is 0"):
        sparse_jacobian(strided_sums)(point(), np.arange(SIZE)[::-1])


def test_a_new_count_of_steps_widens_the_band():
    def advect(u, steps):
        u = u.copy()
        for _ in range(steps):
            u[1:] += np.sin(u[:-1])
        return u

    compiled = sparse_jacobian(advect)
    for steps in (5, 8, 0):
        found = check_values(compiled, advect, point(), steps)
        np.testing.assert_array_equal(stored(found), band(steps, 0))


def test_integers_that_decide_nothing_share_a_plan():
    def weighted(x, counts):
        out = np.empty_like(x)
        for i in range(len(x)):
            out[i] = counts[i] * x[i] ** 2
        return out

    compiled = sparse_jacobian(weighted)
    check_values(compiled, weighted, point(), np.arange(SIZE))
    plans = compiled.plan_count
    check_values(compiled, weighted, point(), np.arange(SIZE) % 7)
    assert compiled.plan_count == plans


def upwind(u):
    out = np.zeros_like(u)
    for i in range(1, len(u) - 1):
        if u[i] > 0:
            out[i] = u[i] * (u[i] - u[i - 1])
        else:
            out[i] = u[i] * (u[i + 1] - u[i])
    return out


def flagged_before(u):
    is_positive, out = u > 0, np.zeros_like(u)
    for i in range(1, len(u) - 1):
        out[i] = u[i - 1] ** 2 if is_positive[i] else u[i + 1] ** 2
    return out


def newton_by_rows(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        root = 0.0
        while abs(miss := root**3 + root - x[i]) > 1e-13:
            root -= miss / (3 * root**2 + 1)
        out[i] = root
    return out


def newton_on_arrays(x):
    root = np.zeros_like(x)
    while np.max(np.abs(root**3 + root - x)) > 1e-14:
        root = root - (root**3 + root - x) / (3 * root**2 + 1)
    return root


def chosen_arrays(x):
    pairs, out = x.reshape(-1, 2), np.empty((len(x) // 2, 2))
    for i in range(len(pairs)):
        pair = pairs[i] if pairs[i, 0] > 0 else np.sin(pairs[i][::-1])
        out[i] = pair**2
    return out


def largest_in_rows(x):
    rows, out = x.reshape(-1, 2), np.zeros((len(x) // 2, 2))
    for i in range(len(rows)):
        j = np.argmax(rows[i])
        out[i, 1 - j] = rows[i, j] ** 2
    return out


def delayed(x):
    out = np.empty_like(x)
    for i in range(2, len(x)):
        a, b, c, level = 0.0, x[i - 1], x[i - 2], x[i]
        while level > 0:
            a, b, c, level = b, c, 0.0, level - 1
        out[i] = a
    out[:2] = 0
    return out


@pytest.mark.parametrize(
    ("function", "below", "above"),
    [
        (upwind, 1, 1),
        (flagged_before, 1, 1),
        (newton_by_rows, 0, 0),
        (newton_on_arrays, 0, 0),
        (chosen_arrays, 1, 1),
        (largest_in_rows, 1, 1),
        (delayed, 2, 0),
    ],
)
def test_one_sparse_plan_serves_every_path_that_floats_decide(function, below, above):
    compiled = sparse_jacobian(function)
    for x in (-np.abs(point()), np.abs(point(1)), point(2)):
        found = check_values(compiled, function, x)
        assert not np.any(stored(found) & ~band(below, above))
    assert compiled.plan_count == 1


def compacted(x):
    out, count = np.zeros_like(x), 0
    for i in range(len(x)):
        if x[i] > 0:
            out[count] = x[i] ** 2
            count += 1
    return out


def until_large(x):
    out = np.zeros_like(x)
    for i in range(len(x)):
        if x[i] > 1.5:
            break
        out[i] = x[i] * x[i - 1]
    return out


def written_through_a_choice(x):
    first, second = x.copy(), x[::-1].copy()
    for i in range(1, len(x)):
        target = first if x[i] > 0 else second
        target[i] = np.sin(first[i - 1]) + 0.5 * second[i - 1]
    return first - 2 * second


def listed(x):
    kept = [x[0]]
    for i in range(len(x)):
        if x[i] > 0:
            kept.append(x[i] * kept[-1])
    return np.sin(kept[len(kept) // 2]) + x


@pytest.mark.parametrize("function", [compacted, until_large, written_through_a_choice, listed])
def test_places_that_floats_decide_lose_no_entry(function):
    compiled = sparse_jacobian(function)
    for x in (-np.abs(point()), point(1), point(2)):
        check_values(compiled, function, x)


def test_a_side_that_is_never_taken_may_be_out_of_range():
    def far(x, places):
        out = x.copy()
        for i in range(len(x)):
            if x[i] > 100:
                out[places[i]] = x[places[i] + 1]
        return out

    found = sparse_jacobian(far)(point(), np.arange(SIZE) * 10**10)
    np.testing.assert_array_equal(found.toarray(), np.eye(SIZE))


def test_a_dense_row_leaves_the_others_sparse():
    def constrained(x):
        out = np.zeros(len(x) + 1)
        for i in range(len(x)):
            out[i] = x[i] ** 2
            out[-1] += x[i]
        return out

    x = point(size=20_000)
    found = sparse_jacobian(constrained)(x)
    assert found.nnz == 2 * len(x)
    np.testing.assert_allclose(found @ np.ones(len(x)), [*(2 * x), len(x)])


def chain(x):
    total = 0.0
    for i in range(len(x) - 1):
        total += (x[i + 1] - x[i] ** 2) ** 2
    return total


def robust_chain(x):
    total = 0.0
    for i in range(len(x) - 1):
        gap = x[i + 1] - x[i]
        if abs(gap) < 1:
            total += math.exp(gap) * x[i]
        else:
            total += math.log(abs(gap))
    return total


@pytest.mark.parametrize("function", [chain, robust_chain])
def test_the_hessian_of_a_chain_has_three_diagonals(function):
    compiled = nnvm.hessian(function, sparse=True, strict=True)
    for seed in range(2):
        found = check_values(compiled, nnvm.grad(function, strict=True), point(seed))
        np.testing.assert_array_equal(stored(found), band(1, 1))


def test_the_hessian_of_roots_found_row_by_row_is_diagonal():
    compiled = nnvm.hessian(lambda x: np.sum(newton_by_rows(x)), sparse=True, strict=True)
    for x in (np.zeros(SIZE), 10 * point()):
        found, root = compiled(x), newton_by_rows(x)
        assert found.nnz == SIZE
        np.testing.assert_allclose(found.diagonal(), -6 * root / (3 * root**2 + 1) ** 3, atol=1e-9)


def test_a_few_long_rows_take_few_runs():
    def moments(x):
        out = np.zeros(2)
        for i in range(len(x)):
            out[i % 2] += x[i] ** 2
        return out

    x = point(size=200_000)
    found = sparse_jacobian(moments)(x).toarray()
    np.testing.assert_array_equal(found, 2 * x * (np.arange(len(x)) % 2 == [[0], [1]]))


@pytest.mark.parametrize("count", [1, 3, 16, 17])
def test_few_and_many_directions_give_the_same_columns(count):
    def powers(coefficients, times):
        out = np.zeros_like(times)
        for i in range(len(times)):
            for k in range(len(coefficients)):
                out[i] += coefficients[k] ** 2 * times[i] ** k
        return out

    coefficients, times = point(size=count), np.linspace(0.1, 1, 600)
    expected = 2 * coefficients * times[:, None] ** np.arange(count)
    np.testing.assert_allclose(nnvm.jacobian(powers, strict=True)(coefficients, times), expected)


def test_a_batch_of_loops_has_a_block_for_each_member():
    def rows(x):
        return nnvm.vmap(bratu)(x.reshape(2, -1))

    found = check_values(sparse_jacobian(rows), nnvm.jit(rows), point(size=2 * SIZE))
    np.testing.assert_array_equal(stored(found), np.kron(np.eye(2), band(1, 1)))


def test_a_loop_inside_a_scan_widens_the_band_in_each_step():
    def twice(x):
        return nnvm.scan(lambda u, _: (np.sin(bratu(u)), None), x, np.arange(2))[0]

    found = check_values(sparse_jacobian(twice), nnvm.jit(twice), point())
    np.testing.assert_array_equal(stored(found), band(2, 2))


def random_function(seed):
    """Of a vector, and of a matrix and integers that are not differentiated."""
    program = LoopProgram(random.Random(seed))
    print(program.text)
    function, size = program.function, program.size
    picks, n = program.arguments(seed)[3:5]

    def results(v, m, picks, n):
        m = m * v[:size]
        x, y, z, _, _, vector = function(v[:size].copy(), v[size:-1].copy(), m, picks, n, v[-1])
        return np.concatenate([np.array([x, y, z]), vector, m[0], m[:, 2]])

    calls = [(point(k, 2 * size + 1), point(k + 3, (size, size)), picks, n) for k in range(3)]
    return results, calls


def check_against_dense(transform, function, calls):
    sparse, dense = (transform(function, sparse=flag, strict=True) for flag in (True, False))
    for arguments in calls:
        try:
            expected = dense(*arguments)
        except IndexError:
            continue
        if (scale := np.abs(expected).max()) < 1e8:
            found = sparse(*arguments).toarray()
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11 * scale)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + PROGRAMS))
def test_random_loops_give_the_dense_jacobian_for_new_data(seed):
    check_against_dense(nnvm.jacobian, *random_function(seed))


@pytest.mark.parametrize("seed", range(FIRST + 10_000, FIRST + 10_000 + PROGRAMS // 4))
def test_random_loops_give_the_dense_hessian_for_new_data(seed):
    function, calls = random_function(seed)
    with log_budget([None, 3000][seed % 2]):
        check_against_dense(nnvm.hessian, lambda *given: np.sum(function(*given) ** 2), calls)
