"""Derivatives from values alone."""

import numpy as np


def directional_derivative(function, arrays, directions, step=1e-6):
    """Of a function that returns a sequence, by central differences."""

    def moved(distance):
        return function(*[x + distance * v for x, v in zip(arrays, directions, strict=True)])

    pairs = zip(moved(step), moved(-step), strict=True)
    return [(ahead - behind) / (2 * step) for ahead, behind in pairs]


def numerical_gradient(function, arrays, position):
    """Of a function that returns one number, with respect to one of its arguments."""
    gradient = np.zeros(arrays[position].shape)
    for index in np.ndindex(gradient.shape):
        directions = [np.zeros(x.shape) for x in arrays]
        directions[position][index] = 1
        (gradient[index],) = directional_derivative(lambda *xs: [function(*xs)], arrays, directions)
    return gradient
