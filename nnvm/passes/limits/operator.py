"""The node that passes derivatives on, or where they are in doubt, mends them in Python.

Its first inputs are whether they may hold NaN, the count of ties, and a count that is harmless.
The usual results and the operands of `Nearby` follow. Its last output tells whether any changed.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import TensorType
from nnvm.autodiff.forward_mode import push_subgraph
from nnvm.autodiff.reverse_mode import pull_subgraph
from nnvm.autodiff.strong_zeros import strong_zeros
from nnvm.ir import work
from nnvm.ir.derivatives import Cotangent, Cotangents, Joint, Tangents
from nnvm.ir.operator import Attribute, Operator, Traits
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.batch_axis import spread
from nnvm.ops.elementwise import cast, full_like, where
from nnvm.ops.reductions import any_, sum_
from nnvm.ops.region import FALSE, ZERO, integer
from nnvm.ops.ufuncs import logical_not, logical_or, not_equal
from nnvm.ops.views import broadcast_to
from nnvm.passes.limits.nearby import Nearby
from nnvm.passes.limits.neighbourhood import Array, flattened

_SIGNS = 3  # the inputs before the results


def _as_nearby(value: object) -> Nearby:
    if not isinstance(value, Nearby):
        raise TypeError("it does not describe derivatives nearby")
    return value


def _count_outputs(nearby: Nearby) -> int:
    return len(nearby.derivatives.outputs) + 1


def _first_operand(node: Node) -> int:
    return _SIGNS + node.num_outputs - 1


def _infer(*types: TensorType, nearby: Nearby, context: object) -> list[TensorType]:
    return [TensorType(x.shape, x.dtype) for x in (*nearby.derivatives.outputs, FALSE)]


def _mend_arrays(count: Array, arrays: Sequence[Array], nearby: Nearby) -> list[Array]:
    end = len(nearby.derivatives.outputs)
    usual, pairs = arrays[:end], zip(arrays[end:], nearby.derivatives.inputs, strict=True)
    operands = [np.require(x, np.dtype(like.dtype), ["C", "A"]) for x, like in pairs]
    items = nearby.mender.mend(usual, int(count), operands)
    if items is None:
        return [*usual, np.array(False)]
    parts = zip(np.split(items, np.cumsum([x.size for x in usual])[:-1]), usual, strict=True)
    results = [(x if y.dtype.kind == "c" else x.real).reshape(y.shape) for x, y in parts]
    return [*results, np.array(not np.array_equal(items, flattened(usual), equal_nan=True))]


def _lower(node: Node) -> Sequence[Entry]:
    (has_nan, count, harmless), end = node.inputs[:_SIGNS], _first_operand(node)
    doubt = logical_or(has_nan, not_equal(count, harmless))
    usual, operands = node.inputs[_SIGNS:end], node.inputs[end:]
    return _mend(doubt, *usual, FALSE, count, *operands, **node.attrs).outputs


def _batch(node: Node, inputs: Sequence[Entry], batched: Sequence[bool], size: int) -> list[Entry]:
    (has_nan, count, harmless), end = inputs[:_SIGNS], _first_operand(node)
    signs = any_(has_nan), sum_(count) if batched[1] else count * integer(size), harmless
    usual = [spread(inputs[n], batched[n], size) for n in range(_SIGNS, end)]
    nearby = node.attrs["nearby"].in_a_batch(batched[end:], size)
    *results, changed = limit(*signs, *usual, *inputs[end:], nearby=nearby).outputs
    return [*results, spread(changed, False, size)]


# The derivative of a limit is the limit of the derivative.


def _derived(node: Node, derivatives: Subgraph, extra: Sequence[Entry]) -> Sequence[Entry]:
    """The limit of other `derivatives`, which take `extra` operands, if this one has changed."""
    changed, count = node.outputs[-1], node.inputs[1]
    nearby = dataclasses.replace(node.attrs["nearby"], derivatives=derivatives)
    unknown = [broadcast_to(x.dtype.type(np.nan), shape=x.shape) for x in derivatives.outputs]
    signs, operands = (
        (changed, where(changed, count, ZERO), ZERO),
        node.inputs[_first_operand(node) :],
    )
    return limit(*signs, *unknown, *operands, *extra, nearby=nearby).outputs[:-1]


def _pull(node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
    *results, changed = node.outputs
    given, moving = given[:-1], wanted[_first_operand(node) :]
    with strong_zeros(True):
        pulled = pull_subgraph(node.attrs["nearby"].derivatives, moving, list(map(bool, given)))
    seeded = [(g.settled(), y) for g, y in zip(given, results, strict=True) if g]
    seeds = [broadcast_to(cast(g, y.dtype), shape=y.shape) for g, y in seeded]
    found = iter(_derived(node, pulled, seeds) if any(moving) else ())
    by_usual = [g and g.within(logical_not(changed)) for g in given]
    by_operands = [Cotangent(next(found), changed) if is_wanted else None for is_wanted in moving]
    return [*[None] * _SIGNS, *by_usual, *by_operands]


def _push(node: Node, tangents: Tangents) -> tuple[Sequence[Entry], Tangents]:
    *results, changed = node.outputs
    body, moving = node.attrs["nearby"].derivatives, tangents[_first_operand(node) :]
    with strong_zeros(True):
        both = push_subgraph(body, list(map(bool, moving)), [True] * len(results))
    pushed = Subgraph(both.inputs, both.outputs[len(results) :])
    found = _derived(node, pushed, list(filter(None, moving)))
    usual = [t or full_like(y, 0) for t, y in zip(tangents[_SIGNS:], results, strict=False)]
    return node.outputs, [*(where(changed, x, y) for x, y in zip(found, usual, strict=True)), None]


class _Limit(Operator):
    def depends(self, node: Node, position: int, port: int) -> bool:
        return position == _SIGNS + port or position >= _first_operand(node)


limit: Operator = _Limit(
    "_limit",
    inputs=("has_nan", "count", "harmless", "*results_and_operands"),
    attrs={"nearby": Attribute(_as_nearby)},
    num_outputs=_count_outputs,
    infer=_infer,
    reference=lambda _, count, harmless, *arrays, nearby: _mend_arrays(count, arrays, nearby),
    lower=_lower,
    derivative=Joint(_pull, _push),
    batch=_batch,
    fusion=Fusion.OPAQUE,
    traits=Traits(reads_context=True),
    doc="Derivatives as they are, or where they are in doubt, the limit of those nearby.",
)


class _Mend(Operator):
    def overwritten(self, node: Node) -> list[tuple[int, int]]:
        return [(port + 1, port) for port in range(node.num_outputs)]


def _amend(doubt: Array, *arrays: Array, nearby: Nearby) -> list[Array]:
    end = len(nearby.derivatives.outputs)
    return _mend_arrays(arrays[end + 1], [*arrays[:end], *arrays[end + 2 :]], nearby)


_mend = _Mend(
    "_mend",
    inputs=("doubt", "*outputs_count_and_operands"),
    attrs={"nearby": Attribute(_as_nearby)},
    num_outputs=_count_outputs,
    infer=_infer,
    kernel=lambda node: work.Amend(functools.partial(_amend, **node.attrs)),
    fusion=Fusion.OPAQUE,
    traits=Traits(reads_context=True, overwrites=True),
    doc="What `_limit` becomes. Without a doubt, it takes no time.",
)
