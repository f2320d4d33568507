"""Moves the atoms of a Lennard-Jones fluid in plain loops, which nnvm compiles as they are."""

import argparse
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

import nnvm

Array = NDArray[np.float64]

SPACING, CUTOFF, TIME_STEP = 1.2, 2.5, 0.005


def forces(x: Array, box: float) -> Array:
    total = np.zeros_like(x)
    for i in range(len(x)):
        for j in range(len(x)):
            apart = x[i] - x[j]
            apart -= box * np.rint(apart / box)
            square = np.sum(apart * apart)
            if i != j and square < CUTOFF**2:
                sixth = 1 / (square * square * square)
                total[i] += 24 * sixth * (2 * sixth - 1) / square * apart
    return total


def kinetic_energy_after(x: Array, v: Array, box: float, steps: int) -> float:
    for _ in range(steps):
        v = v + TIME_STEP * forces(x, box)
        x = x + TIME_STEP * v
    return 0.5 * np.sum(v * v)


def report(name: str, run: Callable[..., float], *args: object) -> None:
    began = time.perf_counter()
    energy = run(*args)
    print(f"{name:<8}{energy:>18.10e}  in {1e3 * (time.perf_counter() - began):.1f} ms")


def main(side: int, steps: int) -> None:
    x = SPACING * np.indices((side,) * 3, float).reshape(3, -1).T.copy()
    v = np.random.default_rng(0).normal(size=x.shape)
    compiled = nnvm.jit(kinetic_energy_after, strict=True)
    report("Python", kinetic_energy_after, x, v, side * SPACING, steps)
    report("first", compiled, x, v, side * SPACING, steps)
    report("again", compiled, x, v, side * SPACING, steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=6, help="the atoms along a side of the box")
    parser.add_argument("--steps", type=int, default=10, help="the steps in time")
    arguments = parser.parse_args()
    main(arguments.side, arguments.steps)
