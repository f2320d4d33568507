"""Reverse-mode differentiation, on the operators' derivative rules."""

import functools
import itertools
import operator
from collections.abc import Sequence

import numpy as np

from nnvm._core.graph.gradient import find_varying, sweep_back
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.inference import declared_types, map_types
from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.values import TensorType, format_shape
from nnvm._core.graph.windows import identity_window
from nnvm.autodiff.derivative_note import Note
from nnvm.autodiff.strong_zeros import (
    are_zeros_strong,
    masked_at_zeros,
    needs_strong_zeros,
    pull_partial,
)
from nnvm.errors import GradientError, ShapeError
from nnvm.ir.decomposition import build_subgraph
from nnvm.ir.deferred import Deferred, NotYet, Request
from nnvm.ir.derivatives import Cotangent, Cotangents, Joint, Partials
from nnvm.ir.environment import GraphEnvironment
from nnvm.ir.operator import Attribute, Traits
from nnvm.ir.sources import variable
from nnvm.ir.subgraph import Subgraph, as_subgraph
from nnvm.ops.assembly import add_n
from nnvm.ops.control import ControlFlow
from nnvm.ops.elementwise import cast, full_like
from nnvm.ops.hazards import sweeping_back_to
from nnvm.ops.reductions import any_, sum_
from nnvm.ops.ufuncs import conjugated, logical_or
from nnvm.ops.views import as_weak, at_least, broadcast_to, reshape, strong, view


def gradients(ys: Sequence[Entry], xs: Sequence[Entry], seeds: Sequence[Entry]) -> list[Entry]:
    """The derivative of `sum(real(conj(seed) * y))` for each `x`, in a graph of primitives."""
    return _gradients(IndexedGraph(ys), xs, seeds)


def _gradients(index: IndexedGraph, xs: Sequence[Entry], seeds: Sequence[Entry]) -> list[Entry]:
    # Rules pair cotangents with values by a plain product, which spares them every conjugate.
    given = [Cotangent(conjugated(seed)) for seed in seeds]
    with sweeping_back_to(xs):
        found = sweep_back(index, xs, given, _SlowPaths, are_zeros_strong())
    return list(map(conjugated, settle_all(xs, found)))


def settle_all(xs: Sequence[Entry], found: Cotangents) -> list[Entry]:
    return [full_like(x, 0) if g is None else g.settled() for x, g in zip(xs, found, strict=True)]


def cotangents(ys: Sequence[Entry], xs: Sequence[Entry], seeds: Sequence[Cotangent]) -> Cotangents:
    """As `gradients`, with masks kept, and None where an `x` has no effect."""
    return sweep_back(IndexedGraph(ys), xs, seeds, _SlowPaths, are_zeros_strong())


def pull_subgraph(body: Subgraph, wanted: Sequence[bool], seeded: Sequence[bool]) -> Subgraph:
    """From the inputs, and cotangents of the `seeded` outputs, to those of the `wanted` inputs."""
    count = len(body.inputs)

    def build(*entries: Entry) -> list[Entry]:
        xs = list(itertools.compress(entries[:count], wanted))
        ys = list(itertools.compress(body(*entries[:count]), seeded))
        return settle_all(xs, cotangents(ys, xs, list(map(Cotangent, entries[count:]))))

    return build_subgraph([*body.inputs, *itertools.compress(body.outputs, seeded)], build)


def varies_with(y: Entry, xs: Sequence[Entry]) -> bool:
    index = IndexedGraph([y])
    return bool(find_varying(index, xs)[index.entry_id(y)])


def mark(x: Entry) -> Entry:
    """A new node for the same value, so that only the uses through it count in a derivative."""
    check_differentiable(x.type)
    alias = view(strong(x), shape=x.shape, window=identity_window(x.shape))
    return as_weak(alias) if x.type.weak else alias


def check_differentiable(known: TensorType) -> None:
    if known.dtype is not None and not known.is_inexact:
        raise GradientError(
            f"a gradient is taken with respect to floating-point values, not {known.dtype}; "
            "write 2.0 for 2, or convert with .astype(float)"
        )


def no_derivative(node: Node) -> GradientError:
    return node.blame(
        GradientError(
            "it has no derivative; write it with other functions, give it one with "
            "nnvm.register_op, or hold it constant with nnvm.stop_gradient"
        )
    )


class _SlowPaths:
    """What the sweep leaves to Python."""

    @staticmethod
    def pull(node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        if isinstance(node.op, ControlFlow):
            return node.op.rules.pull(cotangents, node, given, wanted)
        rule = node.op.derivative
        if rule is None:
            raise no_derivative(node)
        if isinstance(rule, Partials) or node.op.reads_context or not needs_strong_zeros(node):
            return _SlowPaths.pull_by_rule(node, given, wanted)
        masked = _SlowPaths.pull_by_rule(node, [g and masked_at_zeros(g) for g in given], wanted)
        if any(g and g.mask for g in given):
            return masked
        # No mask of these gets further, as the usual plan would have to compute it.
        return [part and Cotangent(part.settled()) for part in masked]

    @staticmethod
    def pull_by_rule(node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        rule = node.op.derivative
        if isinstance(rule, Joint):
            return rule.pull_all(node, given, wanted)
        pull = pull_partial if isinstance(rule, Partials) else rule.pull
        pulled: list[Cotangent | None] = [None] * len(node.inputs)
        for position in np.flatnonzero(wanted).tolist():
            found = [pull(node, position, port, g) for port, g in enumerate(given) if g]
            parts = [part for part in found if part is not None]
            pulled[position] = _SlowPaths.total(parts) if parts else None
        return pulled

    @staticmethod
    def fit(part: Cotangent, x: Entry) -> Cotangent:
        """Adds up what was broadcast from `x`."""
        if part.value.shape == x.shape:
            return Cotangent(cast(part.value, x.dtype), part.mask)
        rank = len(part.value.shape)
        padded = (1,) * (rank - len(x.shape)) + x.shape
        axes = [axis for axis, size in enumerate(padded) if size == 1]
        value = cast(reshape(sum_(part.settled(), axis=axes), shape=x.shape), x.dtype)
        if part.mask is None:
            return Cotangent(value)
        mask = any_(at_least(part.mask, rank), axis=axes, keepdims=True)
        return Cotangent(value, reshape(mask, shape=mask.shape[rank - len(x.shape) :]))

    @staticmethod
    def total(parts: list[Cotangent]) -> Cotangent:
        if len(parts) == 1:
            return parts[0]
        masks = dict.fromkeys(part.mask for part in parts)
        if len(masks) == 1:
            return Cotangent(add_n(*[part.value for part in parts]), parts[0].mask)
        mask = None if None in masks else functools.reduce(logical_or, masks)
        return Cotangent(add_n(*[part.settled() for part in parts]), mask)


pull_node, fit_cotangent, add_cotangents = _SlowPaths.pull, _SlowPaths.fit, _SlowPaths.total


def decompose_and_differentiate(
    rewriter: Rewriter, index: IndexedGraph, heads: int, seeds: Sequence[Entry]
) -> list[Entry]:
    """The gradients of the first `heads` outputs with respect to the others.

    It raises `NotYet` if `rewriter` leaves a shape unknown.
    """
    ys, xs = index.outputs[:heads], index.outputs[heads:]
    for x in sorted(set(xs), key=index.entry_id):
        if not rewriter(x).type.is_static:
            raise NotYet
        # A variable that stands for itself cannot be confused with anything.
        if rewriter(x) is not x or x.node.op is not variable:
            rewriter.override(x, mark(rewriter(x)))
    ys, xs = tuple(map(rewriter, ys)), tuple(map(rewriter, xs))
    if not all(x.type.is_static for x in (*ys, *seeds)):
        raise NotYet
    primitives = index if (*ys, *xs) == index.outputs else IndexedGraph([*ys, *xs])
    if not all(map_types(lambda known: known.is_static, declared_types(primitives))):
        raise NotYet
    if any(op.expand and op.fusion == Fusion.COMPOSITE for op in primitives.operators):
        raise NotYet  # it waits for a value or a library
    fitted = [_fit_seed(seed, y) for seed, y in zip(seeds, ys, strict=True)]
    return Note(_gradients(primitives, xs, fitted), ys, xs, fitted).attached()


def _fit_seed(seed: Entry, y: Entry) -> Entry:
    if seed.shape not in ((), y.shape):
        raise ShapeError(
            f"a head gradient of shape {format_shape(seed.shape)} is given for an output of shape "
            f"{format_shape(y.shape)}"
        )
    return broadcast_to(cast(seed, y.dtype), shape=y.shape)


def _infer_deferred(*types: TensorType, body: Subgraph, heads: int) -> list[TensorType]:
    xs = types[len(body.inputs) + heads :]
    if not 0 < heads < len(body.outputs) == heads + len(xs):
        raise ShapeError("the inputs do not match the body")
    for x in xs:
        check_differentiable(x)
    return [TensorType(x.shape, x.dtype) for x in xs]


def _build_gradients(request: Request) -> list[Entry]:
    body, heads = request.attrs["body"], request.attrs["heads"]
    count = len(body.inputs)
    arguments, seeds = request.inputs[:count], request.inputs[count:][:heads]
    rewriter = body.rewriter(arguments, request.decomposer.rule)
    return decompose_and_differentiate(rewriter, body.index, heads, seeds)


def _hint_from_body(*types: TensorType, body: Subgraph, heads: int) -> list[TensorType]:
    """A weight takes its shape from its layer also when that is inside a deferred gradient."""
    if not any(op.hint_inputs for op in body.index.operators):
        return []
    given = dict(zip(body.inputs, types, strict=False))
    inside = GraphEnvironment(body.index, given)
    return [inside.type_of(node) if node in body.index else given[node] for node in given]


deferred_gradient = Deferred(
    "_gradient",
    _build_gradients,
    inputs=("*arguments_seeds_and_xs",),
    attrs={"body": Attribute(as_subgraph), "heads": Attribute(operator.index)},
    num_outputs=lambda body, heads: max(len(body.outputs) - max(heads, 0), 1),
    traits=Traits(reads_context=True),
    infer=lambda *types, context, **attrs: _infer_deferred(*types, **attrs),
    hint_inputs=_hint_from_body,
    doc="Gradients that wait for shapes. The body's outputs are `heads` ys, and then the xs.",
)
