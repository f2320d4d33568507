from collections.abc import Iterable, Sequence
from typing import Any, final

from nnvm._core.calls.storage import Storage
from nnvm._core.eager.recording import Leaf, Operation, Record

@final
class Sweep:
    leaves: list[Leaf]
    records: list[Record]
    def __new__(
        cls,
        heads: Iterable[Storage],
        add: Operation | None = None,
        targets: Iterable[Leaf] | None = None,
        is_recorded: bool = False,
    ) -> Sweep: ...
    def seed(self, head: Storage, value: Any) -> None: ...
    def run(self) -> None: ...
    def found(self, leaf: Leaf) -> Sequence[Any]: ...
    def has_met_tie(self) -> bool: ...
    def release(self) -> None: ...

def holds_nan(value: object) -> bool: ...
