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


def slope_along(function, x, direction):
    return directional_derivative(lambda y: [np.asarray(function(y))], [x], [direction])[0]


def central_differences(function, x):
    """In the shape of the result, followed by that of `x`."""
    units = np.eye(np.size(x)).reshape(-1, *np.shape(x))
    slopes = np.stack([slope_along(function, x, unit) for unit in units], axis=-1)
    return slopes.reshape(slopes.shape[:-1] + np.shape(x))
