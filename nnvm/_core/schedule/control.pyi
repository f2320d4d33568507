from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from nnvm._core.graph.node import Node
from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.schedule.address_space import Layout
from nnvm._core.schedule.call_site import CallSite

_PlanBody: TypeAlias = Callable[
    [Sequence[ArrayLayout], Mapping[int, int]], tuple[Layout, tuple[Node, ...]]
]

def lower_loop(
    site: CallSite,
    fixed: int,
    carried: int,
    plan_body: _PlanBody,
    plan_test: _PlanBody | None = None,
    rounds: int = 0,
    reverse: bool = False,
) -> None: ...
def lower_branch(site: CallSite, plan_if_true: _PlanBody, plan_if_false: _PlanBody) -> None: ...
