"""Programs of plain Python loops. numba runs the same source, with `prange` as its own."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

prange = range


class Program(NamedTuple):
    function: Callable
    arguments: Callable  # from a random generator


def edit_distance(a, b):
    above, row = np.arange(b.size + 1), np.empty(b.size + 1, np.int64)
    for i in range(a.size):
        row[0] = i + 1
        for j in range(b.size):
            change = 0 if a[i] == b[j] else 1
            row[j + 1] = min(above[j + 1] + 1, row[j] + 1, above[j] + change)
        above, row = row, above
    return above[-1]


def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1)
    for item in range(weights.size):
        for room in range(capacity, weights[item] - 1, -1):
            best[room] = max(best[room], best[room - weights[item]] + values[item])
    return best[-1]


def shortest_paths(lengths):
    paths = lengths.copy()
    for k in range(len(paths)):
        for i in range(len(paths)):
            for j in range(len(paths)):
                if paths[i, k] + paths[k, j] < paths[i, j]:
                    paths[i, j] = paths[i, k] + paths[k, j]
    return paths


def lu_factors(matrix):
    a, n = matrix.copy(), len(matrix)
    for k in range(n):
        for i in prange(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]
    return a


def cholesky(a):
    lower = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i):
            lower[i, j] = (a[i, j] - lower[i, :j] @ lower[j, :j]) / lower[j, j]
        lower[i, i] = math.sqrt(a[i, i] - lower[i, :i] @ lower[i, :i])
    return lower


def barrier_option(shocks, barrier):
    total = 0.0
    for path in prange(shocks.shape[0]):
        price = 100.0
        for step in range(shocks.shape[1]):
            price *= math.exp(-0.0002 + 0.02 * shocks[path, step])
            if price > barrier:
                price = 0.0
                break
        total += max(price - 100.0, 0.0)
    return total / shocks.shape[0]


def ising_sweeps(start, chances, beta):
    spins, n = start.copy(), len(start)
    for sweep in range(len(chances)):
        for i in range(n):
            for j in range(n):
                around = spins[i - 1, j] + spins[(i + 1) % n, j]
                around += spins[i, j - 1] + spins[i, (j + 1) % n]
                cost = 2 * spins[i, j] * around
                if cost <= 0 or chances[sweep, i, j] < math.exp(-beta * cost):
                    spins[i, j] = -spins[i, j]
    return spins


def distance_to_scene(x, y, z):
    ball = math.sqrt(x * x + y * y + (z - 3) * (z - 3)) - 1
    return min(ball, y + 1 + 0.1 * math.sin(3 * x))


def march_rays(across, up):
    depths = np.zeros((up.size, across.size))
    for i in prange(up.size):
        for j in range(across.size):
            t = 0.0
            for _ in range(64):
                gap = distance_to_scene(across[j] * t, up[i] * t, t)
                t += 0.7 * gap
                if gap < 1e-3 or t > 20:
                    break
            depths[i, j] = t
    return depths


def checksum(data, table):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = table[(crc ^ int(byte)) & 0xFF] ^ (crc >> 8)
    return crc ^ 0xFFFFFFFF


def breadth_first(neighbours):
    depth, queue = np.full(len(neighbours), -1), np.empty(len(neighbours), np.int64)
    depth[0], queue[0], head, tail = 0, 0, 0, 1
    while head < tail:
        node = queue[head]
        head += 1
        for other in neighbours[node]:
            if depth[other] < 0:
                depth[other] = depth[node] + 1
                queue[tail] = other
                tail += 1
    return depth


def life(start, steps):
    cells, following = start.copy(), np.zeros_like(start)
    for _ in range(steps):
        for i in prange(1, cells.shape[0] - 1):
            for j in range(1, cells.shape[1] - 1):
                count = cells[i - 1, j - 1] + cells[i - 1, j] + cells[i - 1, j + 1]
                count += cells[i, j - 1] + cells[i, j + 1]
                count += cells[i + 1, j - 1] + cells[i + 1, j] + cells[i + 1, j + 1]
                following[i, j] = count == 3 or (count == 2 and cells[i, j] == 1)
        cells, following = following, cells
    return cells


def cavity(start, steps):
    u, v, p = start.copy(), np.zeros_like(start), np.zeros_like(start)
    for _ in range(steps):
        source = 0.5 * (u[1:-1, 2:] - u[1:-1, :-2] + v[2:, 1:-1] - v[:-2, 1:-1])
        for _ in range(30):
            old = p.copy()
            p[1:-1, 1:-1] = 0.25 * (
                old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1] - source
            )
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[:, 0] = p[:, 1]
            p[-1, :] = 0
        u[1:-1, 1:-1] -= 0.5 * (p[1:-1, 2:] - p[1:-1, :-2])
        v[1:-1, 1:-1] -= 0.5 * (p[2:, 1:-1] - p[:-2, 1:-1])
        u[-1, :] = 1
    return u + v


def nearest_centres(points, centres):
    labels = np.empty(len(points), np.int64)
    for i in prange(len(points)):
        least = np.inf
        for k in range(len(centres)):
            distance = 0.0
            for d in range(points.shape[1]):
                distance += (points[i, d] - centres[k, d]) ** 2
            if distance < least:
                least, labels[i] = distance, k
    return labels


def multiply(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in prange(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def histogram(x, bins):
    counts = np.zeros(bins, np.int64)
    for value in x:
        if 0 <= value < 1:
            counts[int(value * bins)] += 1
    return counts


def _positive_definite(rng, n):
    m = rng.normal(size=(n, n))
    return m @ m.T + n * np.eye(n)


PROGRAMS = {
    "edit_distance": Program(edit_distance, lambda r: tuple(r.integers(0, 4, (2, 1500)))),
    "knapsack": Program(knapsack, lambda r: (r.integers(1, 99, 300), r.random(300), 8000)),
    "shortest_paths": Program(shortest_paths, lambda r: (r.uniform(1, 99, (200, 200)),)),
    "lu_factors": Program(lu_factors, lambda r: (_positive_definite(r, 300),)),
    "cholesky": Program(cholesky, lambda r: (_positive_definite(r, 300),)),
    "barrier_option": Program(barrier_option, lambda r: (r.normal(size=(10_000, 100)), 130.0)),
    "ising_sweeps": Program(
        ising_sweeps, lambda r: (r.choice([-1, 1], (128, 128)), r.random((20, 128, 128)), 0.4)
    ),
    "march_rays": Program(march_rays, lambda r: tuple(np.sort(r.uniform(-1, 1, (2, 300))))),
    "checksum": Program(
        checksum, lambda r: (r.integers(0, 256, 10**6, np.uint8), r.integers(0, 2**32, 256))
    ),
    "breadth_first": Program(breadth_first, lambda r: (r.integers(0, 10**5, (10**5, 6)),)),
    "life": Program(life, lambda r: (r.integers(0, 2, (400, 400), np.uint8), 30)),
    "cavity": Program(cavity, lambda r: (r.normal(size=(101, 101)), 20)),
    "nearest_centres": Program(
        nearest_centres, lambda r: (r.normal(size=(20_000, 8)), r.normal(size=(30, 8)))
    ),
    "multiply": Program(multiply, lambda r: tuple(r.normal(size=(2, 200, 200)))),
    "histogram": Program(histogram, lambda r: (r.normal(0.5, 0.3, 10**6), 100)),
}
