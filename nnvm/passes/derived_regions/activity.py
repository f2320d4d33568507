"""Which values of a region the way back goes through, and which have to tell if they were used."""

from collections.abc import Container, Mapping, Sequence

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.errors import GradientError
from nnvm.ir.regions.data_flow import DataFlow, Holder
from nnvm.ir.regions.derived import Hazard
from nnvm.ir.regions.statements import Block, Buffer, Call, If, Target, While, walk
from nnvm.ops.elementwise import where
from nnvm.ops.hazards import hazard_of
from nnvm.ops.views import broadcast_to


class Activity:
    """The `active` change with the inputs and change the outputs.

    Behind one that is `exposed`, a zero cotangent may meet an infinity or NaN. Data that is not
    finite counts only where a branch or a mask may be there to leave it out. `at_risk` are the
    inputs for which that lies outside the region.
    """

    def __init__(
        self,
        body: Block,
        inputs: Mapping[Target, Hazard],
        outputs: Sequence[Buffer],
        is_masked: bool,
    ) -> None:
        flow = DataFlow(body, [])
        self.active = active = flow.reached_from(inputs) & flow.leading_to(outputs)
        check_calls(body, active)
        nodes = [x for x in flow.nodes if x.inputs and not active.isdisjoint(x.outputs)]
        chooses = any(isinstance(x, If | While) for x in walk(body))
        chooses = chooses or is_masked or any(node.op is where for node in nodes)
        least = Hazard.FACTOR if chooses else Hazard.POLE
        self.at_risk: set[Holder] = {x for x, hazard in inputs.items() if hazard >= least}
        sources = [
            x
            for node in nodes
            if hazard_of(node, active.__contains__) >= least
            for x in node.outputs
        ]
        self.exposed = flow.reached_from([*sources, *self.at_risk])


def check_calls(body: Block, active: Container[Holder]) -> None:
    for call in walk(body):
        if isinstance(call, Call) and any(getattr(x, "buffer", x) in active for x in call.results):
            error = GradientError("a value that is being differentiated enters a step or a draw")
            error.location = call.source.quote() if call.source else ""
            raise error


def zeros_like(model: Holder) -> Entry:
    return broadcast_to(np.zeros((), model.dtype), shape=model.shape)
