"""How the variables of a space enter the plans of one graph."""

import enum
from collections.abc import Collection
from typing import Any, NamedTuple

from nnvm._core.calls.state_lock import StateLock
from nnvm._core.graph.node import Entry
from nnvm._core.graph.values import Literal, format_shape
from nnvm._support.concurrency import fork_safe_lock
from nnvm.errors import ShapeError
from nnvm.ir.shapes import PartialShape
from nnvm.ir.sources import constant
from nnvm.variables.space import VariableSpace
from nnvm.variables.values import Array

_LOCK = fork_safe_lock()


class Role(enum.Enum):
    FED = enum.auto()  # the call has to give it
    CONSTANT = enum.auto()  # passes may fold and pack it
    INPUT = enum.auto()  # it is read from the space on each call


class Use(NamedTuple):
    """All that a plan takes from a variable, besides the value of a constant."""

    role: Role = Role.FED
    shape: PartialShape = None
    read_only: bool = False
    is_state: bool = False


class Binding:
    """Plans hold for as long as `epoch()` stays the same.

    `uses` has each input of the graph, and `kept` the other variables that are not removable.
    """

    def __init__(self, space: VariableSpace, inputs: Collection[str]) -> None:
        self._directory, self._inputs = space._directory, inputs
        self._changes_seen, self._epoch = -1, 0
        self._planned: dict[str, Array] = {}
        self._reassigned: set[str] = set()
        self.uses: dict[str, Use] = {}
        self.kept: list[str] = []

    def epoch(self) -> int:
        if self._directory.changes != self._changes_seen:
            with _LOCK:
                self._look_again()
        return self._epoch

    def _look_again(self) -> None:
        changes = self._directory.changes
        stale = [name for name, array in self._planned.items() if self.storage(name) is not array]
        self._reassigned.update(stale)
        uses = {name: self._use_of(name) for name in self._inputs}
        kept = [
            key
            for key, variable in self._directory.by_key.items()
            if not variable.removable and isinstance(key, str) and key not in uses
        ]
        if stale or (uses, kept) != (self.uses, self.kept):
            for name in stale:
                del self._planned[name]
            self.uses, self.kept = uses, kept
            self._epoch += 1
        self._changes_seen = changes

    def _use_of(self, name: str) -> Use:
        variable = self._directory.by_key.get(name)
        if variable is None:
            return Use()
        if variable.placeholder or variable.storage is None:
            role = Role.FED
        elif variable.external or variable.is_state or name in self._reassigned:
            role = Role.INPUT
        else:
            role = Role.CONSTANT
        return Use(role, variable.shape, bool(variable.read_only), variable.is_state)

    def constant(self, name: str) -> Entry:
        with _LOCK:
            array = self._planned.setdefault(name, self.storage(name))
        return constant(value=Literal.sharing(array))

    def storage(self, name: str) -> Any:
        variable = self._directory.by_key.get(name)
        return None if variable is None else variable.storage

    def state_locks(self, written: Collection[str], fed: Collection[str]) -> list[StateLock]:
        """Those of the variables that this graph or another writes to, and that a call uses."""
        names = [name for name, use in self.uses.items() if use.is_state or name in written]
        own = [name for name in names if name not in fed and self.uses[name].role is not Role.FED]
        return [self._directory.by_key[name].lock for name in own]

    def expect_writes(self, name: str) -> None:
        if self.uses[name].role is not Role.FED:
            self._directory.by_key[name].expect_writes()

    def keep(self, name: str, value: Any) -> None:
        """Stores the value of an intermediate. External memory is written to where it is."""
        variable = self._directory.by_key[name]
        memory = variable.storage
        if not variable.external or memory is None:
            variable._store(value, None)
        elif (memory.shape, memory.dtype) == (value.shape, value.dtype):
            memory[...] = value
        else:
            raise ShapeError(
                f"'{name}' is {value.dtype}{format_shape(value.shape)}, and its external memory "
                f"is {memory.dtype}{format_shape(memory.shape)}"
            )
