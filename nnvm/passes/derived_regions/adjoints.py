"""Reverse mode: the body runs forward and logs, and then each statement is taken back."""

from collections.abc import Container, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from nnvm._core.graph.node import Entry
from nnvm.ir.derivatives import Cotangent
from nnvm.ir.regions.accesses import accesses_of
from nnvm.ir.regions.derived import Hazard, Pullback
from nnvm.ir.regions.statements import Block, Buffer, Compound, If, Target, targets_of, walk
from nnvm.ops import ufuncs
from nnvm.ops.reductions import any_
from nnvm.ops.region import FLAG, ZERO, whole
from nnvm.passes.derived_regions.activity import zeros_like
from nnvm.passes.derived_regions.branches import reverse_branch
from nnvm.passes.derived_regions.cotangents import flag_of, whole_mask
from nnvm.passes.derived_regions.logs import Log
from nnvm.passes.derived_regions.loops import reverse_loop
from nnvm.passes.derived_regions.preparation import prepared
from nnvm.passes.derived_regions.primal import Primal
from nnvm.passes.derived_regions.procedures import Procedure, allocated, contents_of, new_input
from nnvm.passes.derived_regions.sweep import Sweep
from nnvm.passes.hopes import Hope, check_of


class Adjoint(NamedTuple):
    """`forward` gives the outputs of the original. `backward` goes on from where that ends."""

    forward: Procedure
    backward: Procedure

    def whole(self) -> Procedure:
        inputs = [*self.forward.inputs, *self.backward.inputs]
        return Procedure(inputs, self.forward.body + self.backward.body, self.backward.outputs)


def pull_back(
    procedure: Procedure, derivative: Pullback, hopes: Container[Hope], are_used: Sequence[bool]
) -> Adjoint:
    """`are_used` tells which of the original's outputs the way forward has to give."""
    procedure = prepared(procedure, list(derivative.seeded), are_used)
    pairs = zip(procedure.inputs, derivative.hazards, strict=True)
    wanted = dict(compress(pairs, derivative.wanted))
    seeded = list(compress(procedure.outputs, derivative.seeded))
    primal = Primal(procedure, wanted, seeded, any(derivative.masked), hopes)
    sweep = Sweep(primal, primal.scopes.root, Log(ZERO), None, is_kept=True)
    seeds = _seed(sweep, seeded, list(compress(derivative.masked, derivative.seeded)))
    sweep.run(_reverse)
    outputs = _outputs(sweep, wanted)
    sweep.shadows.flush()
    backward, _ = sweep.recall.provide(sweep.backward, [])
    forward = [*sweep.recall.log.declarations(), *sweep.forward()[0]]
    return Adjoint(procedure._replace(body=forward), Procedure(seeds, backward, outputs))


def _seed(sweep: Sweep, outputs: list[Buffer], masked: list[bool]) -> list[Target]:
    values, masks = list(map(new_input, outputs)), list[Target]()
    for output, value, is_masked in zip(outputs, values, masked, strict=True):
        mask = None
        if is_masked:
            masks.append(new_input(Buffer(FLAG, output.shape)))
            mask = contents_of(masks[-1], sweep.backward)
        if output in sweep.primal.active:
            sweep.add(whole(output), Cotangent(contents_of(value, sweep.backward), mask))
    return values + masks


def _outputs(sweep: Sweep, wanted: Mapping[Target, Hazard]) -> list[Buffer]:
    values, masks, block = [], [], sweep.backward
    for target, hazard in wanted.items():
        shadow = sweep.shadows.in_place(target) if isinstance(target, Buffer) else None
        cotangent = sweep.take(target) if target in sweep.primal.active else None
        values.append(
            shadow or allocated(cotangent.settled() if cotangent else zeros_like(target), block)
        )
        if cotangent and sweep.primal.is_hopeful:
            holds = _needed_no_masks(cotangent, target in sweep.primal.at_risk)
            block.append(check_of(Hope.FINITE_PARTIALS, holds))
        if hazard:
            masks.append(allocated(whole_mask(cotangent, target.shape), block))
    return values + masks


def _needed_no_masks(cotangent: Cotangent, is_at_risk: bool) -> Entry:
    """An unused value may have spoilt it, or have left a zero that would be spoilt further back."""
    value = cotangent.value
    is_suspect = ufuncs.not_equal(value, value)
    if is_at_risk:
        is_suspect = ufuncs.logical_or(is_suspect, ufuncs.equal(value, value.dtype.type(0)))
    is_suspect = ufuncs.logical_and(is_suspect, flag_of(cotangent))
    return ufuncs.logical_not(any_(is_suspect))


def _reverse(outer: Sweep, statement: Compound) -> Block:
    if not _has_effect(outer, statement):
        return [statement]
    if isinstance(statement, If):
        return reverse_branch(outer, statement, _reverse)
    return reverse_loop(outer, statement, _reverse)


def _has_effect(outer: Sweep, statement: Compound) -> bool:
    """On any cotangent. It has none if nothing that it leaves behind is active."""
    active, inside = outer.primal.active, list(walk([statement]))
    if any(join.result in active for join in statement.joins):
        return True
    own = {x for each in inside for x in targets_of(each)}
    written = {x.view.buffer for each in inside for x in accesses_of(each) if x.is_write}
    return any(not outer.primal.aliases.roots(x) <= own for x in written if x in active)
