from collections.abc import Callable
from typing import Any

from nnvm._core.runtime.program import Program
from nnvm._core.schedule.address_space import AddressSpace

def lower(memory: AddressSpace, plan_subgraph: Callable[..., Any], is_body: bool) -> Program: ...
