"""Plans the bodies of loops and branches, which the core then inlines."""

import functools
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from nnvm._core.graph.node import Node
from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.schedule.address_space import Layout
from nnvm._core.schedule.call_site import CallSite
from nnvm._core.schedule.control import lower_branch, lower_loop
from nnvm.ir import work
from nnvm.ir.subgraph import Subgraph
from nnvm.passes.memory import layout_of
from nnvm.symbolic.graph import Graph


def lower_scan(scan: work.Scan, site: CallSite) -> None:
    plan = functools.partial(plan_body, scan.body)
    lower_loop(site, scan.consts, scan.carries, plan, rounds=scan.length, reverse=scan.reverse)


def lower_while(loop: work.While, site: CallSite) -> None:
    body, test = (functools.partial(plan_body, each) for each in (loop.body, loop.test))
    lower_loop(site, len(site.inputs) - len(site.outputs), len(site.outputs), body, test)


def lower_cond(cond: work.Cond, site: CallSite) -> None:
    lower_branch(site, *(functools.partial(plan_body, b) for b in (cond.if_true, cond.if_false)))


def plan_body(
    body: Subgraph, layouts: Sequence[ArrayLayout], heirs: Mapping[int, int]
) -> tuple[Layout, tuple[Node, ...]]:
    """Its outputs are in C order. `heirs` has the positions of the inputs that it may overwrite,
    each with that of the output that may take their memory."""
    attrs = {
        "input_layouts": MappingProxyType(dict(zip(body.inputs, layouts, strict=True))),
        "outputs_in_c_order": range(len(body.outputs)),
        "heirs": MappingProxyType({body.inputs[n]: output for n, output in heirs.items()}),
    }
    planned = Graph(body.outputs, attrs).apply(["Fuse", "InferShape", "InferType", "PlanMemory"])
    return layout_of(planned), body.inputs
