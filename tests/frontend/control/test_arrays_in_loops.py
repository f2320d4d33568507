import numpy as np
import pytest
from as_python import check, integers, normal

import nnvm

X = normal(100)
SIZES = pytest.mark.parametrize("n", [3, 12, 70])


def positive_definite(n):
    m = normal(n, n)
    return m @ m.T + n * np.eye(n)


@SIZES
def test_cholesky_by_slices_whose_length_varies(n):
    def cholesky(a):
        a[0, 0] = np.sqrt(a[0, 0])
        for i in range(1, a.shape[0]):
            for j in range(i):
                a[i, j] -= a[i, :j] @ a[j, :j]
                a[i, j] /= a[j, j]
            a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))

    check(cholesky, (positive_definite(n),), tolerance=1e-12)


@SIZES
def test_elimination_with_pivots(n):
    def factor(a):
        for k in range(len(a) - 1):
            pivot = k + np.argmax(np.abs(a[k:, k]))
            if pivot != k:
                a[[k, pivot]] = a[[pivot, k]]
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
        return a

    check(factor, (normal(n, n),))


@SIZES
def test_gram_schmidt(n):
    def orthogonalize(a):
        q, r = np.zeros_like(a), np.zeros((a.shape[1], a.shape[1]))
        for k in range(a.shape[1]):
            r[k, k] = np.sqrt(np.dot(a[:, k], a[:, k]))
            q[:, k] = a[:, k] / r[k, k]
            for j in range(k + 1, a.shape[1]):
                r[k, j] = np.dot(q[:, k], a[:, j])
                a[:, j] -= q[:, k] * r[k, j]
        return q, r

    check(orthogonalize, (normal(2 * n, n),), tolerance=1e-11)


@SIZES
def test_durbin(n):
    def durbin(r):
        y = np.zeros_like(r)
        alpha, beta = -r[0], 1.0
        y[0] = -r[0]
        for k in range(1, r.shape[0]):
            beta *= 1.0 - alpha * alpha
            alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
            y[:k] += alpha * np.flip(y[:k])
            y[k] = alpha
        return y

    check(durbin, (normal(n) / 50,), tolerance=1e-12)


@SIZES
def test_stencils_that_write_what_they_read(n):
    def smooth(a, b, steps):
        for _ in range(steps):
            b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) / 3
            a[1:-1] += b[:-2] - a[2:]
            a[0], a[-1] = a[1], b[-2]
            b[:] = b[::-1]

    check(smooth, (normal(n), normal(n, seed=1), 9), (normal(n, n), normal(n, n, seed=1), 5))


@SIZES
def test_a_value_keeps_what_it_was_computed_from(n):
    def shuffle(x, y, steps):
        for i in range(steps):
            old, doubled, total = x.copy(), 2 * y, x.max()
            x[i % 3] = total + i
            y[:] = x - old
            for j in range(len(x)):
                x[j] += doubled[j] / 8
            y += old / 4
        return x + y

    check(shuffle, (normal(n), normal(n, seed=1), 7))


@SIZES
def test_swapped_arrays(n):
    def diffuse(u, steps):
        v = np.zeros_like(u)
        for _ in range(steps):
            for i in range(1, len(u) - 1):
                v[i] = 0.5 * (u[i - 1] + u[i + 1])
            u, v = v, u
        return u.copy()

    check(diffuse, *[(normal(n), steps) for steps in (0, 1, 6, 7)])


@SIZES
def test_new_arrays_in_each_round(n):
    def leap(u, steps):
        older, old = u * 0.5, u * 0.25
        for i in range(steps):
            new = u + old[::-1] - older
            if i % 3 == 0:
                new = new / 2
            older, old, u = old, u, new
        return older + old * u

    check(leap, *[(normal(n), steps) for steps in (0, 1, 2, 11)])


def test_a_result_that_may_be_an_argument():
    def advance(u, steps):
        for _ in range(steps):
            u = u * 2
        u[0] = 5
        return u.sum()

    check(advance, (X, 0), (X, 3), tolerance=1e-13)


@pytest.mark.parametrize("shift", [0, 1, -1, 9])
def test_overlapping_arguments(shift):
    def accumulate(a, b):
        for i in range(a.size):
            a[i] += b[i]

    compiled = nnvm.jit(accumulate, strict=True)
    for _ in range(2):
        ours, theirs = X.copy(), X.copy()
        compiled(ours[10:90], ours[10 + shift : 90 + shift])
        accumulate(theirs[10:90], theirs[10 + shift : 90 + shift])
        np.testing.assert_array_equal(ours, theirs)


def test_negative_indices():
    def wrap(x, picks):
        out = np.zeros(x.size)
        for i in range(x.size):
            out[i] = x[i - 1] + x[-i] + x[picks[i]]
        return out

    check(wrap, (X, integers(200, 100) - 100))


@pytest.mark.parametrize("n", [1, 2, 3, 4, 6])
def test_tiny_matrices(n):
    def filter_(a, b):
        x, total = np.ones(n), 0.0
        for m in a:
            x = np.linalg.solve(m, x) + np.linalg.inv(m).T @ b
            x /= np.linalg.norm(x)
            total += np.linalg.det(m @ m.T) + np.trace(m) + x @ x
        return x, total

    check(filter_, (normal(30, n, n), normal(n)), tolerance=1e-9)


def test_a_singular_tiny_matrix():
    def invert(a):
        total = np.zeros((2, 2))
        for m in a:
            total += np.linalg.inv(m)
        return total

    a = normal(30, 2, 2)
    a[17] = [[1, 2], [2, 4]]
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        nnvm.jit(invert, strict=True)(a)


@pytest.mark.parametrize("n", [2, 7, 8, 9, 17, 36])
def test_tiny_sums_have_numpys_bits(n):
    def sums(m):
        out = np.zeros(len(m))
        for i in range(len(m)):
            out[i] = m[i].sum()
        return out

    check(sums, (normal(40, n),))


def test_rows_of_forces():
    def forces(x):
        f = np.zeros_like(x)
        for i in range(len(x)):
            for j in range(i + 1, len(x)):
                d = x[i] - x[j]
                pull = d / np.sqrt(np.sum(d * d)) ** 3
                f[i] -= pull
                f[j] += pull
        return f

    check(forces, (normal(30, 3),), tolerance=1e-12)


def test_windows_and_gathers():
    def filter_(x, kernel, picks):
        out = np.empty(x.size - 40)
        for i in range(out.size):
            out[i] = (x[i : i + 40] * kernel).max() + x[picks[i]].min() + np.sort(x[i : i + 5])[2]
        return out

    check(filter_, (X, normal(40), integers(100, 60, 6)))


def test_sparse_rows_by_slices():
    def multiply(starts, columns, values, x):
        y = np.empty(starts.size - 1)
        for i in range(y.size):
            y[i] = values[starts[i] : starts[i + 1]] @ x[columns[starts[i] : starts[i + 1]]]
        return y

    starts = np.sort(integers(300, 40))
    check(multiply, (starts, integers(100, 300), normal(300), X), tolerance=1e-13)


def test_reshapes_are_views():
    def fill(a):
        for i in range(20):
            flat = a.reshape(-1)
            flat[3 * i] = a[i % 10, 1] + a.T[2, i % 10]
        return a

    check(fill, (normal(10, 10),))


def test_large_products_and_transforms():
    def iterate(a, x):
        for _ in range(12):
            x = np.fft.irfft(np.fft.rfft(a @ x))
            x = x / np.abs(x).max()
            a = (a + a.T @ a / 100) / 2
        return x

    check(iterate, (normal(50, 50), normal(50)), tolerance=1e-10)


def test_masks():
    def clip(x):
        for k in range(10):
            x[x > 1 - k / 10] *= 0.5
            x = np.where(x < -1, x / 2, x)
        return x

    check(clip, (X,))


def test_state_in_an_object():
    class Particles:
        def __init__(self, x):
            self.x, self.v, self.time = x.copy(), np.zeros(100), 0.0

        def step(self):
            self.v -= 0.1 * self.x
            self.x = self.x + 0.1 * self.v
            self.time += 0.1

    def run(x, steps):
        particles = Particles(x)
        for _ in range(steps):
            particles.step()
        return particles.x, particles.v, particles.time

    check(run, (X, 50), (X, 7))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.float16, np.float32, np.complex64])
def test_items_of_each_dtype(dtype):
    def rotate(x):
        out = np.zeros_like(x)
        for i in range(x.size):
            if x[i]:
                out[i] = x[(i + 1) % x.size] * x[i]
        return out

    check(rotate, (integers(4, 203).astype(dtype),))


def test_an_array_from_its_class():
    def fill(x):
        out = np.ndarray((10, 10), dtype=np.float32)
        for i in range(10):
            out[i] = x[i : i + 10]
        return out

    check(fill, (X,))


def test_a_large_table_with_a_few_numbers_set():
    def accumulate(x):
        table = np.full((200, 100), np.inf)
        table[0, 0] = 0
        table[1:, -1] = 2
        table[5][3] = 7
        for i in range(1, 100):
            table[0, i] = table[0, i - 1] + x[i]
        return table

    check(accumulate, (X,))
