"""What the checks of derivatives cost at ordinary points, and what a call in doubt costs."""

import numpy as np

import nnvm

RNG = np.random.default_rng(0)
BATCH, WEIGHTS = RNG.normal(size=(32, 64)), RNG.normal(size=(3, 64, 64)) / 8
MATRIX = RNG.normal(size=(100, 100))


def relu_network(weights):
    hidden = np.maximum(np.maximum(BATCH @ weights[0], 0) @ weights[1], 0)
    return np.mean((hidden @ weights[2] - 1) ** 2)


def sigmoid(x):
    decay = np.exp(-abs(x))
    return np.sum(np.where(x >= 0, 1 / (1 + decay), decay / (1 + decay)))


def exponential(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return np.sum(((vectors * np.exp(values)) @ vectors.T)[0])


# A function, an ordinary point, and a point with ties.
CASES = {
    "relu_network": (relu_network, WEIGHTS, 0 * WEIGHTS),
    "sigmoid": (sigmoid, RNG.normal(size=1000), np.zeros(1000)),
    "small_exponential": (exponential, MATRIX[:3, :3].copy(), np.eye(3)),
    "large_exponential": (exponential, MATRIX / 10, np.eye(100)),
}


class Kinks:
    params = (list(CASES),)
    param_names = ("case",)

    def setup(self, name: str) -> None:
        function, self.ordinary, self.tied = CASES[name]
        self.hopeful, self.warned = nnvm.grad(function), nnvm.grad(function)
        self.hopeful(self.ordinary)
        self.warned(self.tied)

    def time_ordinary_point(self, name: str) -> None:
        self.hopeful(self.ordinary)

    def time_ordinary_point_after_a_tie(self, name: str) -> None:
        self.warned(self.ordinary)

    def time_tie(self, name: str) -> None:
        self.warned(self.tied)
