"""Gives traced code stand-ins for what a step has returned."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from nnvm._core.calls.steps import Outline
from nnvm._core.calls.trees import join
from nnvm.frontend.exports import InSlot
from nnvm.frontend.steps.foreign import Family, Stepper, stand_in_for

_BORROWED = "the function writes to an array that belongs to another object"


class Imports:
    """`operands` has what stands for each array and container that the step got.

    A new object gets `new_family()`, and one that may be a part of another gets `family`.
    """

    def __init__(
        self,
        steps: Stepper,
        operands: Sequence[object],
        family: Family,
        new_family: Callable[[], Family],
    ) -> None:
        self._steps, self._trace, self._operands = steps, steps.trace, operands
        self._family, self._new_family = family, new_family

    def value(self, slot: int, outline: Outline) -> Any:
        trace, kind = self._trace, outline[0]
        if kind == "constant":
            return trace.capture.view(outline[1])
        if kind == "number":
            return trace.number_in(slot, is_data=True)
        if kind == "operand" and self._operands[outline[1]] is not None:
            return self._operands[outline[1]]
        if kind == "array":
            return self._array(slot, is_new=outline[1])
        if kind == "tree":
            return self._tree(slot, outline[1], outline[2])
        is_new = kind == "object" and outline[2]
        family = self._new_family() if is_new else self._family
        return stand_in_for(self._steps, trace.tape.value(slot), InSlot(slot), family)

    def _array(self, slot: int, is_new: bool) -> Any:
        trace = self._trace
        array = trace.array_in(slot, None if is_new else "an array of another object")
        if not is_new:
            array._own_memory().write_refusal = _BORROWED
            self._family.lent.append(slot)
        return array

    def _tree(self, slot: int, recipe: Any, outlines: Sequence[Outline]) -> object:
        tape, (cls, keys) = self._trace.tape, recipe
        items = [
            self.value(tape.call(operator.getitem, slot, tape.hold(key)), outline)
            for key, outline in zip(keys or range(len(outlines)), outlines, strict=True)
        ]
        return join(
            (cls if cls in (tuple, list, dict) else self._trace.capture.view(cls), keys), *items
        )
