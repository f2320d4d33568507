import linecache
import random

import numpy as np
import pytest
from as_python import check, loop_notes, normal
from thread_counts import threads

from nnvm.passes.regions import time_tiling


@pytest.fixture(autouse=True)
def small_caches(monkeypatch):
    monkeypatch.setattr(time_tiling, "SMALLEST_BYTES", 0)
    monkeypatch.setattr(time_tiling, "TILE_BYTES", 200_000)
    monkeypatch.setattr(time_tiling, "_UNTILED", 100)


def in_place(a, b, steps):
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) / 3
        a[2:-1] += 0.1 * (b[:-3] - b[3:])


def renewed(a, b, steps):
    old, u = a.copy(), a * 0.5
    for _ in range(steps):
        new = np.zeros_like(u)
        new[1:-1] = 2 * u[1:-1] - old[1:-1] + 0.1 * b[1:-1] * (u[2:] - u[:-2])
        old, u = u, new
    return old + u


def swapped(a, b, steps):
    for _ in range(steps):
        b[1:-1] = 0.5 * (a[2:] + a[:-2])
        a, b = b, a
    return a * 2


def with_edges(a, b, steps):
    for t in range(steps):
        a[0] = t * 0.1
        a[1:] -= 0.5 * (b[1:] - b[:-1])
        b[:-1] -= 0.7 * (a[1:] - a[:-1])
        b[-1] = b[-2] * 0.5


def periodic(a, b, steps):
    for _ in range(steps):
        a[1:-1] = 0.5 * (a[2:] + a[:-2])
        a[0] = a[-2]


def with_a_total(a, b, steps):
    for _ in range(steps):
        a[1:-1] = (a[2:] + a[:-2]) / np.abs(a).max()


def is_tiled(function, *arguments):
    return any("tiles" in note for note in loop_notes(function, *arguments).values())


@pytest.mark.parametrize("function", [in_place, renewed, swapped, with_edges])
@pytest.mark.parametrize("shape", [(301, 203), (1000, 20), (150, 70, 3)])
def test_tiles_give_numpys_bits(function, shape):
    a, b = normal(*shape), normal(*shape, seed=1)
    assert is_tiled(function, a, b, 50)
    with threads(3):
        check(function, *[(a, b, steps) for steps in (50, 0, 1, 5, 6, 7, 97)])


@pytest.mark.parametrize("function", [periodic, with_a_total])
def test_a_step_that_reaches_across_the_grid_is_not_tiled(function):
    a = normal(301, 203)
    assert not is_tiled(function, a, a + 1, 50)
    check(function, (a, a + 1, 50))


def random_stencil(random):
    def cut(before, after):
        return f"{before}:{-after or ''}"

    def statement():
        lost = [random.randint(0, 3) for _ in range(2)]
        edges = [random.choice([None, None, None, None, 1, -1]) for _ in range(2)]

        def part():
            axes = [
                cut(n := random.randint(0, count), count - n)
                if edge is None
                else str(random.randint(0, 2) if edge > 0 else -random.randint(1, 3))
                for count, edge in zip(
                    lost, edges if None in edges else [None, edges[1]], strict=True
                )
            ]
            return f"{random.choice('ab')}[{', '.join(axes)}]"

        value = random.choice([f"0.5 * {part()} + 0.25 * {part()}", f"0.5 * {part()} - t", "0.5"])
        return f"        {part()} {random.choice(['=', '=', '-='])} {value}\n"

    text = "def stencil(a, b, steps):\n    for t in range(steps):\n"
    text += "".join(statement() for _ in range(random.randint(1, 4)))
    name, namespace = f"<stencil {hash(text)}>", {}
    linecache.cache[name] = (len(text), None, text.splitlines(True), name)
    exec(compile(text, name, "exec"), namespace)
    return namespace["stencil"]


@pytest.mark.parametrize("seed", range(60))
def test_random_stencils(seed):
    check(random_stencil(random.Random(seed)), (normal(230, 310), normal(230, 310, seed=1), 21))
