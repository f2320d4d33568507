from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any, Never, TypeVar, final

import numpy as np
from typing_extensions import disjoint_base

from nnvm._core.graph.source import Source
from nnvm._core.graph.values import Attrs, TensorType
from nnvm.errors import NNVMError

_Error = TypeVar("_Error", bound=NNVMError)

OPS: dict[str, Any]

class Fusion(IntEnum):
    SOURCE = 0
    ELEMENTWISE = 1
    VIEW = 2
    RESHAPE = 3
    REDUCE = 4
    ASSEMBLE = 5
    OPAQUE = 6
    COMPOSITE = 7

@disjoint_base
class Op:
    name: str
    fusion: Fusion
    num_outputs: int
    cost: int
    pure: bool
    reads_context: bool
    reads_table: bool
    overwrites: bool
    scatters: bool
    infer: Any
    hint_inputs: Any
    reference: Any
    simplify: Any
    lower: Any
    derivative: Any
    def __init__(
        self,
        name: str,
        fusion: Fusion,
        num_outputs: int,
        cost: int,
        pure: bool,
        reads_context: bool,
    ) -> None: ...
    def __call__(self, *inputs: Any, **attrs: Any) -> Node: ...

@final
class Roles:
    plus: Op
    minus: Op
    times: Op
    divided_by: Op
    negated: Op
    literal: Op
    sequence: Op
    identity: Op
    select: Op
    conjunction: Op

ROLES: Roles

@final
class Inferred: ...

@disjoint_base
class Entry:
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    @property
    def index(self) -> int: ...
    @property
    def version(self) -> int: ...
    @property
    def node(self) -> Node: ...
    @property
    def type(self) -> TensorType: ...
    @property
    def shape(self) -> tuple[Any, ...] | Any: ...
    @property
    def dtype(self) -> np.dtype[Any] | Any: ...
    def __add__(self, other: Any, /) -> Node: ...
    def __radd__(self, other: Any, /) -> Node: ...
    def __sub__(self, other: Any, /) -> Node: ...
    def __rsub__(self, other: Any, /) -> Node: ...
    def __mul__(self, other: Any, /) -> Node: ...
    def __rmul__(self, other: Any, /) -> Node: ...
    def __truediv__(self, other: Any, /) -> Node: ...
    def __rtruediv__(self, other: Any, /) -> Node: ...
    def __neg__(self) -> Node: ...

@final
class Port(Entry): ...

@disjoint_base
class Handle:
    _entry: Entry
    def __init__(self, entry: Entry) -> None: ...
    def to_entry(self) -> Entry: ...

@final
class Node(Entry):
    def __init__(
        self,
        op: Op,
        inputs: Iterable[Any],
        attrs: Attrs,
        name: str | None = None,
        source: Source | None = None,
    ) -> None: ...
    @property
    def op(self) -> Any: ...  # an nnvm.ops.Operator, which the core does not import
    @property
    def inputs(self) -> tuple[Entry, ...]: ...
    @property
    def control_deps(self) -> tuple[Node, ...]: ...
    @property
    def num_outputs(self) -> int: ...
    @property
    def user_attrs(self) -> Attrs: ...
    @property
    def attrs(self) -> Attrs: ...
    @property
    def name(self) -> str | Any: ...
    @property
    def source(self) -> Source | None: ...
    @property
    def outputs(self) -> tuple[Entry, ...]: ...
    @property
    def label(self) -> str: ...
    def output(self, index: int) -> Entry: ...
    def with_inputs(self, inputs: tuple[Entry, ...]) -> Node: ...
    def at_version(self, version: int) -> Entry: ...
    def replace(
        self,
        *,
        name: str | None = None,
        control_deps: Iterable[Any] | None = None,
        user_attrs: Mapping[str, str] | None = None,
    ) -> Node: ...
    def infer(
        self, input_types: tuple[TensorType, ...], environment: Any
    ) -> tuple[TensorType, ...]: ...
    def blame(self, error: _Error) -> _Error: ...

def holds_handles(sequence: Iterable[Any], depth: int = 0) -> bool: ...
def as_entry(value: object) -> Entry: ...
def attribute_to(entry: Entry, source: Source | None) -> None: ...
