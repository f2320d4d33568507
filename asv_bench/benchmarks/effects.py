"""Functions with steps in Python, with state of their own, and with random draws."""

import io
import math
import time
import warnings
import zlib
from functools import partial

import numpy as np

import nnvm

LOG, SEEN = io.StringIO(), set()


def no_step(x):
    return x * 2 + 1


def clock(x):
    y = x * 2
    time.perf_counter()
    return y + 1


def printing(x):
    y = x * 2
    print(y[0], file=LOG)
    return y + 1


def checksum(x):
    y = x * 2
    return y + zlib.crc32(y)


def whole_fallback(x):
    SEEN.add(1)
    return x * 2 + 1


def clock_in_loop(count):
    total = 0.0
    for _ in range(count):
        total += time.perf_counter()
    return total


class Wave:
    def __init__(self, size):
        self.height, self.speed, self.time = np.hanning(size), np.zeros(size), 0.0

    def step(self, dt):
        height = self.height
        self.speed[1:-1] += dt * (height[2:] - 2 * height[1:-1] + height[:-2])
        self.height += dt * self.speed
        self.time += dt


def metropolis(rng, count):
    position, chain = 0.0, np.empty(count)
    for i in range(count):
        proposal = position + rng.normal(0.0, 0.5)
        if rng.random() < math.exp((position**2 - proposal**2) / 2):
            position = proposal
        chain[i] = position
    return chain


def ising_sites(rng, spins, count, beta):
    n = len(spins)
    for _ in range(count):
        i, j = rng.integers(0, n), rng.integers(0, n)
        field = spins[(i + 1) % n, j] + spins[i - 1, j] + spins[i, (j + 1) % n] + spins[i, j - 1]
        cost = 2 * spins[i, j] * field
        if cost <= 0 or rng.random() < math.exp(-beta * cost):
            spins[i, j] = -spins[i, j]


def ising_sweeps(rng, spins, count, beta):
    n = len(spins)
    for _ in range(count):
        for i in range(n):
            for j in range(n):
                along = spins[i, (j + 1) % n] + spins[i, j - 1]
                cost = 2 * spins[i, j] * (spins[(i + 1) % n, j] + spins[i - 1, j] + along)
                if rng.random() < math.exp(-beta * cost):
                    spins[i, j] = -spins[i, j]


def darts(rng, count):
    hits = 0
    for _ in range(count):
        x, y = rng.random(), rng.random()
        hits += x * x + y * y < 1
    return hits


def _on_lattice(count):
    return lambda: (np.random.default_rng(0), np.ones((64, 64), int), count, 0.4)


# Each has a function, and what makes its arguments.
STEPS = {
    **{
        function.__name__: (function, lambda: (np.ones(8),))
        for function in (no_step, clock, printing, checksum, whole_fallback)
    },
    "clock_in_loop": (clock_in_loop, lambda: (1000,)),
    "wave, small": (Wave.step, lambda: (Wave(100), 0.01)),
    "wave, large": (Wave.step, lambda: (Wave(1_000_000), 0.01)),
}
SAMPLERS = {
    "metropolis": (metropolis, lambda: (np.random.default_rng(0), 1_000_000)),
    "ising_sites": (ising_sites, _on_lattice(1_000_000)),
    "ising_sweeps": (ising_sweeps, _on_lattice(250)),
    "darts": (darts, lambda: (np.random.default_rng(0), 1_000_000)),
}


def warmed_up(function, arguments):
    call = partial(function, *arguments())
    with warnings.catch_warnings(action="ignore", category=nnvm.errors.FallbackWarning):
        call()
        call()
    return call


class Effects:
    params = ([*STEPS, *SAMPLERS],)
    param_names = ("program",)

    def setup(self, name):
        function, arguments = (STEPS | SAMPLERS)[name]
        self.call = warmed_up(nnvm.jit(function), arguments)

    def time_call(self, name):
        self.call()
