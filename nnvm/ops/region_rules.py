"""Derivatives and batching of regions. Each is a node that describes another region."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import TensorType
from nnvm.ir.derivatives import Cotangent, Cotangents, Joint, Tangents
from nnvm.ir.operator import Attribute, Operator, Traits
from nnvm.ir.regions.derived import (
    Batch,
    Derived,
    Hazard,
    Pullback,
    Pushforward,
    Routine,
    output_types,
    reaches,
)
from nnvm.ops.batch_axis import spread
from nnvm.ops.elementwise import cast
from nnvm.ops.hazards import hazard_behind
from nnvm.ops.reductions import all_
from nnvm.ops.region_rehearsal import rehearse_rules
from nnvm.ops.views import broadcast_to


class RoutineOperator(Operator):
    """Its `body` is a region, or is derived from one. Its last input and output are tokens."""

    def depends(self, node: Node, position: int, port: int) -> bool:
        return reaches(node.attrs["body"], position, port)


def infer_outputs(*types: TensorType, body: Routine, context: object) -> list[TensorType]:
    return [*output_types(body), TensorType((), np.dtype(bool))]


def _fitted(value: Entry, model: Entry, dtype: np.dtype[np.generic]) -> Entry:
    return broadcast_to(cast(value, dtype), shape=model.shape)


def pull_routine(
    body: Routine,
    inputs: Sequence[Entry],
    outputs: Sequence[Entry],
    token: Entry,
    given: Cotangents,
    wanted: Sequence[bool],
) -> Cotangents:
    seeds = [(g, y) for g, y in zip(given, outputs, strict=True) if g is not None]
    values = [_fitted(g.value, y, y.dtype) for g, y in seeds]
    masks = [_fitted(g.mask, y, token.dtype) for g, y in seeds if g.mask is not None]
    pairs = zip(inputs, wanted, strict=True)
    pullback = Pullback(
        body,
        tuple(map(bool, wanted)),
        seeded=tuple(g is not None for g in given),
        masked=tuple(g is not None and g.mask is not None for g in given),
        hazards=tuple(hazard_behind(x) if is_wanted else Hazard.NONE for x, is_wanted in pairs),
    )
    rehearse_rules(pullback)
    found = derived_region(*inputs, *values, *masks, token, body=pullback).outputs
    pulled, used = iter(found), iter(found[sum(pullback.wanted) :])
    return [
        Cotangent(next(pulled), next(used) if hazard else None) if is_wanted else None
        for is_wanted, hazard in zip(wanted, pullback.hazards, strict=True)
    ]


def _pull(node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
    body, (*inputs, token) = node.attrs["body"], node.inputs
    ports = [port for port, cotangent in enumerate(given) if cotangent is not None]
    useful = [
        bool(wanted[position]) and any(reaches(body, position, port) for port in ports)
        for position in range(len(inputs))
    ]
    return [*pull_routine(body, inputs, node.outputs[:-1], token, given[:-1], useful), None]


def _push(node: Node, tangents: Tangents) -> tuple[Sequence[Entry], Tangents]:
    body, (*inputs, token) = node.attrs["body"], node.inputs
    given = tuple(tangent is not None for tangent in tangents[:-1])
    positions = list(compress(range(len(inputs)), given))
    wanted = tuple(
        y.type.is_inexact and any(reaches(body, position, y.index) for position in positions)
        for y in node.outputs[:-1]
    )
    moved = [_fitted(t, x, x.dtype) for t, x in zip(tangents, inputs, strict=False) if t]
    pushforward = Pushforward(body, given, wanted)
    rehearse_rules(pushforward)
    found = derived_region(*inputs, *moved, token, body=pushforward).outputs
    pushed = iter(found[len(wanted) :])
    return node.outputs, [next(pushed) if is_wanted else None for is_wanted in (*wanted, False)]


def batch_routine(
    node: Node, inputs: Sequence[Entry], batched: Sequence[bool], size: int
) -> list[Entry]:
    token = all_(inputs[-1]) if batched[-1] else inputs[-1]
    batch = Batch(node.attrs["body"], tuple(batched[:-1]), size)
    *outputs, token = derived_region(*inputs[:-1], token, body=batch).outputs
    return [*outputs, spread(token, False, size)]


def _as_derived(value: object) -> Derived:
    if not isinstance(value, Derived):
        raise TypeError("it is not derived from a region")
    return value


ROUTINE_DERIVATIVE = Joint(_pull, _push)

derived_region: Operator = RoutineOperator(
    "_derived_region",
    inputs=("*values",),
    attrs={"body": Attribute(_as_derived)},
    num_outputs=lambda body: len(output_types(body)) + 1,
    infer=infer_outputs,
    fusion=Fusion.OPAQUE,
    traits=Traits(reads_context=True),
    derivative=ROUTINE_DERIVATIVE,
    batch=batch_routine,
    doc="A derivative or a batch of a region, which ExpandRegions turns into a region.",
)
