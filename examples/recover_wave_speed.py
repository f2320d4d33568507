"""Recovers the speed of sound in the ground from recordings: a full-waveform inversion.

Shots are fired in one borehole and at the surface, and recorded in another borehole. The simulation
is a plain loop over time, and nnvm's gradient of it takes the place of a hand-written adjoint.
"""

import argparse
import time

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

import nnvm

Array = NDArray[np.float64]
Cells = NDArray[np.int64]

SIDE, SPONGE = 1.0, 12  # km, and the cells at each edge that absorb waves
BACKGROUND, SLOWEST, FASTEST = 2.0, 1.5, 2.6  # km/s
DURATION = 0.9  # s


class Survey:
    def __init__(self, cells: int, shots: int) -> None:
        self.size, self.spacing = cells + 2 * SPONGE, SIDE / cells
        self.dt = 0.6 * self.spacing / FASTEST
        peak = BACKGROUND / (12 * self.spacing)  # Hz, for twelve cells to a wavelength
        phase = (np.pi * peak * (np.arange(0, DURATION, self.dt) - 1.2 / peak)) ** 2
        self.wavelet = (1 - 2 * phase) * np.exp(-phase)

        near, far = SPONGE, SPONGE + cells - 1
        along = np.linspace(near, far, shots // 2 + 2).astype(np.int64)[1:-1]
        self.sources = np.array([(row, near) for row in along] + [(near, x) for x in along])
        line = np.arange(near, far + 1, 2)
        self.receivers = np.array([(row, far) for row in line] + [(far, x) for x in line])

        edge = np.minimum(np.arange(self.size), np.arange(self.size)[::-1])
        loss = (0.3 * np.maximum(SPONGE - edge, 0) / SPONGE) ** 2
        self.damping = np.exp(-np.add.outer(loss, loss))[1:-1, 1:-1]

    def record(self, speed: Array, source: Cells) -> Array:
        """The pressure at each receiver and each step of one shot."""
        courant = (speed[1:-1, 1:-1] * self.dt / self.spacing) ** 2
        before, now = np.zeros_like(speed), np.zeros_like(speed)
        traces = np.empty((len(self.wavelet), len(self.receivers)))
        for step, push in enumerate(self.wavelet):
            middle = now[1:-1, 1:-1]
            curvature = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * middle
            inertia = 2 * middle - self.damping * before[1:-1, 1:-1]
            after = np.zeros_like(now)
            after[1:-1, 1:-1] = self.damping * (inertia + courant * curvature)
            after[source[0], source[1]] += push
            for number, (row, column) in enumerate(self.receivers):
                traces[step, number] = after[row, column]
            before, now = now, after
        return traces

    def misfit(self, speed: Array, observed: Array) -> float:
        total = 0.0
        for source, traces in zip(self.sources, observed, strict=True):
            total += np.sum((self.record(speed, source) - traces) ** 2)
        return total


def true_speed(survey: Survey) -> Array:
    """A fast body above a slow one."""
    axis = (np.arange(survey.size) - SPONGE + 0.5) * survey.spacing
    x, depth = np.meshgrid(axis, axis)

    def body(at_x: float, at_depth: float, width: float, height: float) -> Array:
        distance = np.hypot((x - at_x) / width, (depth - at_depth) / height)
        return 0.5 - 0.5 * np.tanh(6 * (distance - 1))

    return BACKGROUND + 0.2 * body(0.38, 0.33, 0.2, 0.12) - 0.18 * body(0.62, 0.66, 0.14, 0.14)


def draw(path: str, survey: Survey, fields: dict[str, Array]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    inside, panels = slice(SPONGE, -SPONGE), figure.subplots(1, len(fields), sharey=True)
    for axes, (title, field) in zip(panels, fields.items(), strict=True):
        extent = 0, SIDE, SIDE, 0
        image = axes.imshow(field[inside, inside], "RdBu", vmin=1.78, vmax=2.22, extent=extent)
        for cells, style, label in (
            (survey.sources, "k*", "shot"),
            (survey.receivers, "k.", "receiver"),
        ):
            depth, x = ((cells - SPONGE + 0.5) * survey.spacing).T
            axes.plot(x, depth, style, label=label, clip_on=False)
        axes.set(title=title, xlabel="distance, km")
    panels[0].set_ylabel("depth, km")
    panels[0].legend(loc="lower left", bbox_to_anchor=(0.04, 0.04))
    figure.colorbar(image, ax=panels, label="speed, km/s")
    figure.savefig(path, dpi=100)


def main(cells: int, shots: int, iterations: int, picture: str | None) -> None:
    survey = Survey(cells, shots)
    truth = true_speed(survey)
    observed = np.array([nnvm.jit(survey.record)(truth, source) for source in survey.sources])
    start = np.full_like(truth, BACKGROUND)

    @nnvm.value_and_grad
    def objective(speeds: Array) -> float:
        return survey.misfit(speeds.reshape(truth.shape), observed)

    began = time.perf_counter()
    bounds, options = [(SLOWEST, FASTEST)] * start.size, {"maxiter": iterations}
    fit = minimize(objective, start.ravel(), jac=True, bounds=bounds, options=options)
    seconds, found = time.perf_counter() - began, fit.x.reshape(truth.shape)

    errors = [np.std((each - truth)[SPONGE:-SPONGE, SPONGE:-SPONGE]) for each in (start, found)]
    print(
        f"{fit.nfev} gradients of {shots} shots of {len(survey.wavelet)} steps in {seconds:.1f} s"
    )
    print(f"misfit {objective(start.ravel())[0]:.3g} to {fit.fun:.3g}")
    print(f"error {errors[0]:.4f} to {errors[1]:.4f} km/s")
    if picture:
        draw(picture, survey, {"The ground": truth, "Recovered from the recordings": found})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=80, help="the cells along a side")
    parser.add_argument("--shots", type=int, default=10, help="an even number")
    parser.add_argument("--iterations", type=int, default=40)
    parser.add_argument("--picture", help="the file to draw the result in; needs matplotlib")
    arguments = parser.parse_args()
    main(arguments.cells, arguments.shots, arguments.iterations, arguments.picture)
