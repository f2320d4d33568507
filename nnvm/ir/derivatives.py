"""The forms that an operator's derivative rule can take.

Rules build ordinary nodes, so what they build can be differentiated again. The cotangent that a
rule gives may still have axes that its input was broadcast along.
"""

from collections.abc import Callable, Sequence

from nnvm._core.graph.gradient import Cotangent, Partials
from nnvm._core.graph.node import Entry, Node
from nnvm.ir.registry import OPERATORS

__all__ = ["Cotangent", "Derivative", "Joint", "Linear", "Partial", "Partials", "Pullback"]

Partial = Callable[..., Entry | Cotangent | None]
Cotangents = Sequence[Cotangent | None]
Tangents = Sequence[Entry | None]


class Linear:
    """For an operator that moves or adds up elements: `transpose(g, node, position)`.

    A mask goes back the same way as the cotangent, since booleans add up to their disjunction.
    """

    def __init__(self, transpose: Callable[[Entry, Node, int], Entry]) -> None:
        self._transpose = transpose

    def pull(self, node: Node, position: int, port: int, given: Cotangent) -> Cotangent:
        value = self._transpose(given.settled(), node, position)
        if given.mask is None:
            return Cotangent(value)
        mask = OPERATORS["broadcast_to"](given.mask, shape=node.shape)
        return Cotangent(value, self._transpose(mask, node, position))


class Pullback:
    """For any other operator with one output: `pullback(cotangent, node, position)`."""

    def __init__(self, pullback: Callable[[Cotangent, Node, int], Cotangent | None]) -> None:
        self._pullback = pullback

    def pull(self, node: Node, position: int, port: int, given: Cotangent) -> Cotangent | None:
        return self._pullback(given, node, position)


class Joint:
    """For inputs that share work: `pull_all(node, cotangents, wanted)` gives one for each input.

    `push_all(node, tangents)` gives the outputs and their tangents, for an operator whose forward
    mode is not best found by transposing its reverse mode.
    """

    def __init__(
        self,
        pull_all: Callable[[Node, Cotangents, Sequence[bool]], Cotangents],
        push_all: Callable[[Node, Tangents], tuple[Sequence[Entry], Tangents]] | None = None,
    ) -> None:
        self.pull_all, self.push_all = pull_all, push_all


Derivative = Partials | Linear | Pullback | Joint
