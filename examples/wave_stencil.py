"""Simulates a ripple on a square drum with a stencil that assigns to slices.

The same loop runs as plain NumPy, and compiled. Its gradient then tells how the height at the
centre depends on the wave's speed.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

import nnvm

Array = NDArray[np.float64]

SPEED = 0.5  # in cells a step


def advance(height: Array, velocity: Array, speed: float) -> None:
    """One step, in place. The rim stays fixed."""
    neighbours = height[2:, 1:-1] + height[:-2, 1:-1] + height[1:-1, 2:] + height[1:-1, :-2]
    velocity[1:-1, 1:-1] += speed**2 * (neighbours - 4 * height[1:-1, 1:-1])
    height[1:-1, 1:-1] += velocity[1:-1, 1:-1]


def centre(height: Array) -> float:
    return height[len(height) // 2, len(height) // 2]


def run_loop(speed: float, start: Array, steps: int) -> float:
    height, velocity = start.copy(), np.zeros_like(start)
    for _ in range(steps):
        advance(height, velocity, speed)
    return centre(height)


def report(name: str, run: Callable[..., float], *args: object) -> None:
    began = time.perf_counter()
    value = run(*args)
    print(f"{name:<12}{value:>18.10e}  in {1e3 * (time.perf_counter() - began):.0f} ms")


def main(side: int, steps: int) -> None:
    x, y = np.meshgrid(*[np.linspace(-1, 1, side)] * 2)
    start = np.exp(-50 * (x**2 + y**2))

    def by_differences(step: float) -> float:
        ahead, behind = (run_loop(SPEED + h, start, steps) for h in (step, -step))
        return (ahead - behind) / (2 * step)

    print("The height at the centre:")
    report("NumPy", run_loop, SPEED, start, steps)
    report("jit", nnvm.jit(run_loop), SPEED, start, steps)
    print("Its derivative by the speed:")
    report("differences", by_differences, 1e-6)
    report("grad", nnvm.grad(run_loop), SPEED, start, steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=400, help="the points along a side")
    parser.add_argument("--steps", type=int, default=500, help="the steps in time")
    arguments = parser.parse_args()
    main(arguments.side, arguments.steps)
