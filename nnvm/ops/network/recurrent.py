"""Recurrent layers over data of shape (time, batch, features): one layer and direction a node."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm._core.graph.values import TensorType
from nnvm.errors import ShapeError
from nnvm.ir.decomposition import build_subgraph
from nnvm.ir.dims import multiply_dims
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.registry import OPERATORS
from nnvm.ir.shapes import optional
from nnvm.ops.control import scan
from nnvm.ops.elementwise import where
from nnvm.ops.indexing import getitem
from nnvm.ops.network.layer import check_integers, check_rank, layer, layer_dtype, number, one_of
from nnvm.ops.network.settings import check_weights, flag, positive
from nnvm.ops.products import matmul
from nnvm.ops.ufuncs import less, maximum, minimum
from nnvm.ops.views import broadcast_to, reshape, transpose

_ACTIVATIONS = ("sigmoid", "tanh", "relu", "softsign", "softplus", "elu", "hard_sigmoid")
_STATES = ("state", "cell")


class Tools(NamedTuple):
    """A step is written once, for entries and for arrays. `apply` takes an operator first."""

    apply: Callable[..., Any]
    attrs: dict[str, Any]

    def split(self, x: Any, *bounds: int) -> list[Any]:
        """The parts of the last axis between bounds that count in units."""
        edges = [bound * self.attrs["units"] for bound in bounds]
        spans = map(slice, edges, edges[1:])
        return [self.apply(getitem, x, index=(..., span)) for span in spans]

    def activate(self, position: int, x: Any, clipped: bool = True) -> Any:
        if clipped and (limit := self.attrs["clip"]) is not None:
            x = self.apply(minimum, self.apply(maximum, x, -limit), limit)
        return self.apply(OPERATORS[self.attrs["activations"][position]], x)


def rnn_step(tools: Tools, fed: Any, state: Any, *, weight: Any) -> list[Any]:
    return [tools.activate(0, fed + tools.apply(matmul, state, weight))]


def lstm_step(
    tools: Tools, fed: Any, state: Any, cell: Any, *, weight: Any, peepholes: Any = None
) -> list[Any]:
    enter, keep, new, show = tools.split(fed + tools.apply(matmul, state, weight), *range(5))
    if peepholes is not None:
        at_enter, at_keep, at_show = tools.split(peepholes, *range(4))
        enter, keep = enter + at_enter * cell, keep + at_keep * cell
    cell = tools.activate(0, keep) * cell + tools.activate(0, enter) * tools.activate(1, new)
    if peepholes is not None:
        show = show + at_show * cell
    return [tools.activate(0, show) * tools.activate(2, cell, clipped=False), cell]


def gru_step(tools: Tools, fed: Any, state: Any, *, weight: Any, bias: Any = None) -> list[Any]:
    fed_gates, fed_new = tools.split(fed, 0, 2, 3)
    if tools.attrs["reset_after"]:
        product = tools.apply(matmul, state, weight)
        for_gates, for_new = tools.split(product if bias is None else product + bias, 0, 2, 3)
    else:
        gate_weight, new_weight = tools.split(weight, 0, 2, 3)
        for_gates = tools.apply(matmul, state, gate_weight)
    reset, keep = tools.split(tools.activate(0, fed_gates + for_gates), 0, 1, 2)
    if tools.attrs["reset_after"]:
        new = tools.activate(1, fed_new + reset * for_new)
    else:
        new = tools.activate(1, fed_new + tools.apply(matmul, reset * state, new_weight))
    return [(1 - keep) * new + keep * state]


def _expected(gates: int, data: TensorType, **given: Any) -> dict[str, TensorType]:
    check_rank(data, 3, 3, "the axes time, batch and features")
    _, batch, features = data.shape or (None,) * 3
    units, hidden = given["units"], given["hidden_weight"].shape
    if units is None and hidden:
        units = hidden[-1]
    if units == 0:
        raise ShapeError("it needs at least one unit")
    rows = multiply_dims([gates, units])
    shapes = {
        "weight": (rows, features),
        "hidden_weight": (rows, units),
        "bias": (rows,),
        "hidden_bias": (rows,),
        "state": (batch, units),
        "cell": (batch, units),
        "peepholes": (multiply_dims([3, units]),),
    }
    floats = {key: TensorType(shape, data.dtype) for key, shape in shapes.items()}
    return floats | {"lengths": TensorType((batch,))}


def _infer(gates: int, data: TensorType, **given: Any) -> list[TensorType]:
    expected = _expected(gates, data, **given)
    inputs = {key: given[key] for key in expected if given.get(key) is not None}
    check_weights(data, list(inputs), list(inputs.values()), [expected[key] for key in inputs])
    check_integers("lengths", inputs.pop("lengths", TensorType()))
    dtype, last = layer_dtype(data, *inputs.values()), expected["state"].shape
    every = TensorType((data.shape[0] if data.shape else None, *last), dtype)
    return [every, *(TensorType(last, dtype) for key in _STATES if key in given)]


class _Loop(NamedTuple):
    """`advance` takes the constants, the states and a row of each of `walked`."""

    constants: list[Any]
    states: list[Any]
    walked: list[Any]
    advance: Callable[..., list[Any]]


def _loop(step: Callable[..., list[Any]], apply: Callable[..., Any], **given: Any) -> _Loop:
    data, hidden_weight = given["data"], given["hidden_weight"]
    (steps, batch, features), (rows, units) = data.shape, hidden_weight.shape
    tools = Tools(apply, given | {"units": units})
    constants = {"weight": apply(transpose, hidden_weight), "peepholes": given.get("peepholes")}
    biases = [given["bias"], given["hidden_bias"]]
    if given.get("reset_after"):
        constants["bias"] = biases.pop()
    constants = {key: value for key, value in constants.items() if value is not None}

    # What does not depend on the state is one large product, outside the loop.
    flat = apply(reshape, data, shape=(steps * batch, features))
    fed = apply(matmul, flat, apply(transpose, given["weight"]))
    for bias in biases:
        fed = fed if bias is None else fed + bias
    walked = [apply(reshape, fed, shape=(steps, batch, rows))]
    if given["lengths"] is not None:
        lengths = apply(reshape, given["lengths"], shape=(batch, 1))
        walked.append(apply(less, np.arange(steps).reshape(steps, 1, 1), lengths))
    zeros = apply(broadcast_to, np.zeros((), data.dtype), shape=(batch, units))
    states = [zeros if given[key] is None else given[key] for key in _STATES if key in given]

    def advance(*values: Any) -> list[Any]:
        named = dict(zip(constants, values, strict=False))
        old, (row, *is_running) = values[len(named) : -len(walked)], values[-len(walked) :]
        new = step(tools, row, *old, **named)
        if not is_running:
            return [*new, new[0]]
        kept = [apply(where, *is_running, *pair) for pair in zip(new, old, strict=True)]
        return [*kept, apply(where, *is_running, new[0], 0)]

    return _Loop(list(constants.values()), states, walked, advance)


def _build(step: Callable[..., list[Any]], **given: Any) -> list[Entry]:
    constants, states, walked, advance = _loop(step, Operator.__call__, **given)
    rows = [TensorType(x.shape[1:], x.dtype) for x in walked]
    *final, every = scan(
        *constants,
        *states,
        *walked,
        body=build_subgraph([*constants, *states, *rows], advance),
        consts=len(constants),
        carries=len(states),
        length=walked[0].shape[0],
        reverse=given["reverse"],
    ).outputs
    return [every, *final]


def _on_arrays(op: Operator, *arrays: Any, **attrs: Any) -> Any:
    return op.reference(*arrays, **op.parse_attrs(attrs))


def _formula(step: Callable[..., list[Any]], **given: Any) -> list[Any]:
    constants, states, walked, advance = _loop(step, _on_arrays, **given)
    every = np.empty((len(walked[0]), *states[0].shape))
    for time in range(len(every))[:: -1 if given["reverse"] else 1]:
        *states, every[time] = advance(*constants, *states, *(x[time] for x in walked))
    return [every, *states]


def _recurrent(
    name: str,
    step: Callable[..., list[Any]],
    gates: int,
    activations: tuple[str, ...],
    doc: str,
    more_inputs: Sequence[str] = (),
    **more_attrs: Attribute,
) -> Operator:
    def as_activations(value: Any) -> tuple[str, ...]:
        names = tuple(map(one_of(*_ACTIVATIONS), [value] if isinstance(value, str) else value))
        if len(names) != len(activations):
            raise ValueError(f"it has {len(activations)} names")
        return names

    switches = {"bias": True} | dict.fromkeys(
        ["hidden_bias", "state", *more_inputs, "lengths"], False
    )
    return layer(
        name,
        inputs=("data", "weight", "hidden_weight", *switches),
        optional_inputs=switches,
        indices=("lengths",),
        attrs={
            "units": Attribute(optional(positive), None),
            "reverse": Attribute(flag, False),
            "activations": Attribute(as_activations, activations),
            "clip": Attribute(optional(number), None),
            **more_attrs,
        },
        num_outputs=2 + ("cell" in more_inputs),
        infer=functools.partial(_infer, gates),
        hints=functools.partial(_expected, gates),
        build=functools.partial(_build, step),
        formula=functools.partial(_formula, step),
        doc=doc,
    )


rnn = _recurrent(
    "rnn", rnn_step, 1, ("tanh",), "A plain recurrent layer. It gives every state, and the last."
)
lstm = _recurrent(
    "lstm",
    lstm_step,
    4,
    ("sigmoid", "tanh", "tanh"),
    "Gates in the order input, forget, new, output. It gives every state, the last, and its cell.",
    ("cell", "peepholes"),
)
gru = _recurrent(
    "gru",
    gru_step,
    3,
    ("sigmoid", "tanh"),
    "Gates in the order reset, update, new. It gives every state, and the last.",
    reset_after=Attribute(flag, True),
)
