"""Which inputs and outputs of a body a transformation concerns."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import TypeVar

from nnvm._core.graph.gradient import find_varying
from nnvm.ir.subgraph import Subgraph

Flags = Sequence[bool]
T = TypeVar("T")


def in_places(flags: Flags, values: Iterable[T]) -> list[T | None]:
    """The values in the flagged places, and None in the others."""
    given = iter(values)
    return [next(given) if flag else None for flag in flags]


def spread_through_carry(
    flags: Flags, consts: int, carries: int, reached: Callable[[Flags], Flags]
) -> tuple[list[bool], list[bool]]:
    """The inputs and the outputs of a body that flagged inputs reach, after any number of steps."""
    inputs = list(flags)
    while True:
        outputs = list(reached(inputs))
        carry = [a or b for a, b in zip(inputs[consts : consts + carries], outputs, strict=False)]
        if carry == inputs[consts : consts + carries]:
            return inputs, carry + outputs[carries:]
        inputs[consts : consts + carries] = carry


def _varying_outputs(body: Subgraph, varying_inputs: Sequence[bool]) -> list[bool]:
    varying = find_varying(body.index, compress(body.inputs, varying_inputs))
    return [bool(varying[entry_id]) for entry_id in body.index.output_entries]


def varying_in_loop(
    body: Subgraph, flags: Flags, consts: int, carries: int
) -> tuple[list[bool], list[bool]]:
    return spread_through_carry(flags, consts, carries, lambda given: _varying_outputs(body, given))
