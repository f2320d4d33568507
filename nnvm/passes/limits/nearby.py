"""What can be evaluated near the point of a derivative. It is planned when it is first needed."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm._core.graph.source import Source
from nnvm._core.graph.values import TensorType
from nnvm._support.collection import collection_paused
from nnvm._support.concurrency import cached_property
from nnvm.autodiff.batching import batch_graph
from nnvm.autodiff.strong_zeros import strong_zeros
from nnvm.ir.decomposition import build_subgraph
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.batch_axis import spread
from nnvm.ops.kinks import planning_nearby
from nnvm.passes.execution import PLANNING
from nnvm.passes.limits.mending import Mender
from nnvm.passes.limits.neighbourhood import Array, Outline, Program, Programs, flattened
from nnvm.passes.limits.structure import Structure
from nnvm.symbolic.graph import Graph


@dataclasses.dataclass(eq=False)
class Nearby:
    """`outline` gives the counts at each site, the decisions and the function's values.

    Its inputs are the first of those of `derivatives`. The first `moved` are differentiated by.
    """

    derivatives: Subgraph
    outline: Subgraph
    moved: int
    sites: Sequence[Source | None]
    decisions: Sequence[Source | None]
    is_repeatable: bool
    structure: Structure

    @cached_property
    def mender(self) -> Mender:
        find, sites, decisions = _planned(self.outline), len(self.sites), len(self.decisions)

        def outline(operands: Sequence[Array]) -> Outline:
            found = find(operands)
            counts = np.array([x.sum() for x in found[:sites]], np.int64)
            return Outline(counts, found[sites:][:decisions], flattened(found[sites + decisions :]))

        programs = Programs(_planned(self.derivatives), outline, self.moved)
        return Mender(programs, self.sites, self.decisions, self.is_repeatable, self.structure)

    def in_a_batch(self, batched: Sequence[bool], size: int) -> Self:
        """For operands of which these have a first axis. The members are mended together."""

        def for_all(body: Subgraph) -> Subgraph:
            pairs = list(zip(body.inputs, batched, strict=False))
            likes = [TensorType((size,) * flag + x.shape, x.dtype) for x, flag in pairs]

            def build(*inputs: Entry) -> list[Entry]:
                shared = [y if not flag else x for (x, flag), y in zip(pairs, inputs, strict=True)]
                stacks: dict[Entry, Entry] = {
                    x: y for (x, flag), y in zip(pairs, inputs, strict=True) if flag
                }
                outputs = body(*shared)
                found = zip(outputs, batch_graph(outputs, stacks, size), strict=True)
                return [stack or spread(single, False, size) for single, stack in found]

            return build_subgraph(likes, build)

        derivatives, outline = for_all(self.derivatives), for_all(self.outline)
        return dataclasses.replace(self, derivatives=derivatives, outline=outline)

    def __reduce__(self) -> tuple[object, ...]:
        bodies = self.derivatives, self.outline, self.moved
        sources = [None] * len(self.sites), [None] * len(self.decisions)
        return Nearby, (*bodies, *sources, self.is_repeatable, Structure(False))


def _planned(body: Subgraph) -> Program:
    @functools.cache
    def plan() -> tuple[Callable[[list[Array]], Sequence[Array]], list[int]]:
        with collection_paused(), planning_nearby(), strong_zeros(True):
            graph = Graph(body.outputs).apply(PLANNING)
        positions = {x: n for n, x in enumerate(body.inputs)}
        return graph.attrs["program"].run, [positions[x] for x in graph.attrs["program_inputs"]]

    def run(operands: Sequence[Array]) -> list[Array]:
        program, order = plan()
        return list(program([operands[position] for position in order]))

    return run
