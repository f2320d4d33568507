"""Plans the probe of a region's node, for the integers that it has in this call."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node
from nnvm._support.collection import collection_paused
from nnvm.autodiff.probing import Probe, Sets
from nnvm.ir.dependence import ValueOf
from nnvm.ir.regions.accesses import buffers_in
from nnvm.ir.regions.data_flow import DataFlow
from nnvm.ir.regions.derived import Routine
from nnvm.ir.regions.statements import Allocate, Block, Buffer, Target
from nnvm.ir.sources import new_variable, variable
from nnvm.ops.region import TRUE, new_value
from nnvm.passes.derived_regions.activity import check_calls
from nnvm.passes.derived_regions.expansion import write
from nnvm.passes.derived_regions.pointers import with_independent_pointers
from nnvm.passes.derived_regions.preparation import cleaned
from nnvm.passes.derived_regions.procedures import Procedure, allocated, run
from nnvm.passes.execution import PLANNING
from nnvm.passes.probes.bit_sets import BITS, no_bits
from nnvm.passes.probes.bounds import without_failure
from nnvm.passes.probes.growing import with_growing_allocated
from nnvm.passes.probes.joins import without_joins
from nnvm.passes.probes.knowledge import Knowledge
from nnvm.passes.probes.statements import ProbeWriter
from nnvm.passes.regions.dead_code import drop_dead_code
from nnvm.passes.regions.transformer import Transformer
from nnvm.passes.regions.values import all_entries, nodes_of
from nnvm.symbolic.graph import Graph

_Value = NDArray[np.generic] | np.generic


def plan_probe(
    node: Node, positions: Sequence[int], ports: Sequence[int], value_of: ValueOf
) -> Probe:
    """From the inputs at `positions` to the outputs at `ports`.

    Only the integers and flags that the probe turns out to read select the plan.
    """
    with collection_paused():
        original = _prepared(node.attrs["body"], ports)
    operands = dict(zip(original.inputs, node.inputs, strict=False))
    given = [original.inputs[position] for position in positions]
    unknown = {x for x, operand in operands.items() if not _may_select_plan(operand)}
    while True:
        probe = _write_probe(original, given, unknown)
        values = {x: value_of(operands[x], True) for x in probe.inputs[len(given) :]}
        known = [value for value in values.values() if value is not None]
        if len(known) == len(values):
            return _compiled(probe, known, node)
        unknown.update(x for x, value in values.items() if value is None)


def _may_select_plan(operand: Entry) -> bool:
    """Flags that come from floats would ask for a new plan on most calls."""
    if operand.dtype.kind != "b":
        return not operand.type.is_inexact
    behind = IndexedGraph([operand]).nodes
    return not any(x.op is variable and x.type.is_inexact for x in behind)


def _prepared(routine: Routine, ports: Sequence[int]) -> Procedure:
    procedure = write(routine)
    procedure = cleaned(procedure._replace(outputs=[procedure.outputs[port] for port in ports]))
    procedure = with_independent_pointers(procedure, [True] * len(ports))
    body = Transformer(without_failure).block(procedure.body)
    return procedure._replace(body=with_growing_allocated(without_joins(body), routine))


def _write_probe(original: Procedure, given: list[Target], unknown: set[Target]) -> Procedure:
    """It takes the bits of the `given` inputs, and then the known inputs that it reads."""
    flow = DataFlow(original.body, [])
    active = flow.reached_from(given) & flow.leading_to(original.outputs)
    check_calls(original.body, active)
    writer = ProbeWriter(Knowledge(original.body, unknown), active)
    twin, inputs = writer.places.twin, list[Target]()
    for x in given:
        if isinstance(x, Buffer):
            inputs.append(twin(x))
        else:
            inputs.append(sets := new_value(BITS))
            writer.values.define(x, sets)
    still = [x for x in original.inputs if isinstance(x, Buffer) and x in active and x not in given]
    body: Block = [Allocate(twin(x), no_bits(x.shape)) for x in still]
    body += writer.block(original.body)
    outputs = [
        twin(x) if x in active else allocated(no_bits(x.shape), body) for x in original.outputs
    ]
    aliases = Procedure([*inputs, *original.inputs], body, outputs).aliases()
    body = drop_dead_code(body, aliases, outputs)
    read = {*buffers_in(body), *nodes_of(all_entries(body))}
    return Procedure([*inputs, *(x for x in original.inputs if x in read)], body, outputs)


def _compiled(probe: Procedure, known: Sequence[_Value], model: Node) -> Probe:
    variables = [new_variable(f"input{n}", x.shape, x.dtype) for n, x in enumerate(probe.inputs)]
    with collection_paused():
        graph = Graph(run(probe, [*variables, TRUE], model)[:-1]).apply(PLANNING)
    program = graph.attrs["program"]
    order = [variables.index(x) for x in graph.attrs["program_inputs"]]
    seeded = variables[: len(variables) - len(known)]
    ends = np.cumsum([x.type.size for x in seeded])
    integers = [np.array(value, order="C") for value in known]

    def spread(sets: Sets) -> Sets:
        parts = zip(np.split(sets, ends[:-1]), seeded, strict=True)
        arguments = [*(part.reshape(x.shape) for part, x in parts), *integers]
        results = program.run([arguments[position] for position in order])
        return np.concatenate([np.ravel(result) for result in results])

    return spread
