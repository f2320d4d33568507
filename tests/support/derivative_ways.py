"""Every way of asking for the first or the second derivatives of a function of one array."""

import numpy as np

import nnvm
from nnvm import autograd, ndarray


def by_grad(function, x):
    return nnvm.grad(function)(x)


def by_vjp(function, x):
    return nnvm.vjp(function, x)[1](1.0)[0]


def by_jvp(function, x):
    units = np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([nnvm.jvp(function, (x,), (unit,))[1] for unit in units], x.shape)


def by_jacobian(function, x):
    """Forward mode, as there are no fewer results than arguments."""
    return nnvm.jacobian(lambda x: function(x) * np.ones(x.size))(x)[0]


def by_vmap(function, x):
    return nnvm.vmap(nnvm.grad(function))(np.stack([x + 0.25, x]))[1]


def by_eager(function, x):
    variable = ndarray.array(x)
    variable.attach_grad()
    with autograd.record():
        y = function(variable)
    y.backward()
    return variable.grad.asnumpy()


def by_symbol(function, x):
    variable = nnvm.symbol.Variable("x", x.shape, x.dtype)
    (gradient,) = nnvm.symbol.gradients(function(variable), [variable])
    return nnvm.compile(gradient)(x=x)


def by_graph(function, x):
    graph = nnvm.grad(lambda x: function(x)).graph(x)
    return nnvm.compile(nnvm.graph.load_json(graph.json()))(x=x)


COMPILED = [by_grad, by_vjp, by_jvp, by_jacobian, by_vmap]
FIRST = [*COMPILED, by_eager, by_symbol]


def by_hessian(function, x):
    return nnvm.hessian(function)(x)


def by_sparse_hessian(function, x):
    return nnvm.hessian(function, sparse=True)(x).toarray()


def by_hvp(function, x):
    return np.stack([nnvm.hvp(function)(x, unit) for unit in np.eye(x.size)])


def by_jacobian_of_grad(function, x):
    return nnvm.jacobian(nnvm.grad(function))(x)


def by_grad_of_grad(function, x):
    row = nnvm.grad(lambda x, unit: nnvm.grad(function)(x) @ unit)
    return np.stack([row(x, unit) for unit in np.eye(x.size)])


def by_eager_twice(function, x):
    def row(unit):
        return lambda x: (autograd.grad(function(x), [x], create_graph=True)[0] * unit).sum()

    return np.stack([by_eager(row(unit), x) for unit in np.eye(x.size)])


def by_symbol_twice(function, x):
    def row(unit):
        return lambda x: np.sum(nnvm.symbol.gradients(function(x), [x])[0] * unit)

    return np.stack([by_symbol(row(unit), x) for unit in np.eye(x.size)])


COMPILED_TWICE = [by_hessian, by_sparse_hessian, by_hvp, by_jacobian_of_grad, by_grad_of_grad]
SECOND = [*COMPILED_TWICE, by_eager_twice, by_symbol_twice]
