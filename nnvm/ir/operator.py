"""What an operator is. docs/adding-an-operator.md explains each field."""

import enum
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from nnvm._core.graph.node import Entry, Fusion, Node, Op
from nnvm._core.graph.values import Attrs, TensorType
from nnvm._core.loops.ir import Function
from nnvm.errors import ArgumentError, InvalidValueError, NNVMError
from nnvm.ir.breaks import Break
from nnvm.ir.environment import Environment
from nnvm.ir.propagation import SizeRule
from nnvm.ir.registry import OPERATORS, get_operator

if TYPE_CHECKING:
    from nnvm.ir.axes import Axes
    from nnvm.ir.decomposition import Decomposer
    from nnvm.ir.dependence import DependenceRule
    from nnvm.ir.derivatives import Derivative

Replacement = Entry | Sequence[Entry] | None
NodeRule = Callable[[Node], Replacement]
TypeRule = Callable[..., TensorType | Sequence[TensorType]]
BatchRule = Callable[[Node, Sequence[Entry], Sequence[bool], int], Replacement]

REQUIRED = object()


class Dynamic(enum.Enum):
    """What an attribute is that the graph may compute. See `DynamicOperator`."""

    SIZES = enum.auto()
    NEW_SHAPE = enum.auto()  # sizes, of which one may be -1
    INDEX = enum.auto()
    AXIS = enum.auto()


class Attribute(NamedTuple):
    """`convert` turns what a user gives into the hashable value that a node stores."""

    convert: Callable[[Any], Hashable]
    default: Any = REQUIRED
    dynamic: Dynamic | None = None


class Traits(NamedTuple):
    """The yes-or-no facts that passes ask of an operator."""

    pure: bool = True  # nodes may be merged, folded or dropped
    may_repeat: bool = False  # though it is not pure, an extra call does no harm
    commutative: bool = False
    elementwise: bool = False  # implied by the fusion class of that name
    reads_context: bool = False  # `infer` takes `context`, and its results are not cached
    takes_any_integer: bool = False  # a Python int need not fit the other operands' dtype
    follows_settings: bool = False  # `scipy.special.errstate` applies to it
    reads_table: bool = False  # its first input is a whole vector, which the others index
    overwrites: bool = False  # its result may take the memory of its first input
    scatters: bool = False  # its form updates the first input for each item of the others
    dense_inputs: bool = False  # each input needs an axis of adjacent elements
    has_users_rules: bool = False  # which may read state
    is_magnitude: bool = False  # its result is never negative


class Access(NamedTuple):
    """Which elements of the inputs each output element reads, beyond what the fusion class says."""

    core_ranks: Sequence[int] | None = None  # the last axes of each input that make one operand
    combine: "Operator | None" = None  # what joins the partial results of a reduction
    axes: Callable[[Node], "Axes | None"] | None = None  # for splitting the work into chunks
    dependence: "DependenceRule | None" = None  # element by element, for sparse Jacobians


class TrainingMode(NamedTuple):
    """The attribute that eager calls set from the thread's mode, and the input that they seed."""

    switch: str
    seed: str


_PLAIN_TRAITS, _PLAIN_ACCESS = Traits(), Access()


class Operator(Op):
    """One definition, from which every front end, pass and generic test takes what it needs.

    A family with fields of its own, such as loops or matrix products, is a subclass.
    """

    user_function: Callable[..., object] | None = None  # what `register_op` was given
    training: TrainingMode | None = None
    # In the place of `reference`, if it has bodies: `(evaluate_subgraph, *arrays, **attrs)`.
    interpret: Callable[..., Sequence[object]] | None = None

    def __init__(
        self,
        name: str,
        *,
        doc: str = "",
        # The signature.
        inputs: Sequence[str] = ("x",),
        attrs: Mapping[str, Attribute] | None = None,
        used_inputs: Callable[..., Sequence[str]] | None = None,
        num_outputs: int | Callable[..., int] = 1,
        hidden_outputs: Sequence[str] = (),
        mutates: Mapping[int, int] | None = None,
        # Types and values.
        infer: TypeRule | None,
        hint_inputs: Callable[..., Sequence[TensorType | None]] | None = None,
        reference: Callable[..., Any] | None = None,
        on_sizes: SizeRule | None = None,
        # Rewrites.
        expand: Callable[[Node, "Decomposer"], Replacement] | None = None,
        decompose: NodeRule | None = None,
        simplify: NodeRule | None = None,
        lower: NodeRule | None = None,
        # Transformations.
        derivative: "Derivative | None" = None,
        breaks: Break | None = None,
        batch: BatchRule | None = None,
        # Execution.
        fusion: Fusion = Fusion.COMPOSITE,
        traits: Traits = _PLAIN_TRAITS,
        access: Access = _PLAIN_ACCESS,
        scalar: Callable[[Node], Function | None] | None = None,
        kernel: Callable[[Node], object] | None = None,
        cost: int = 1,
    ) -> None:
        if name in OPERATORS:
            raise InvalidValueError(f"an operator named '{name}' is already registered")
        count = num_outputs if isinstance(num_outputs, int) else 0
        reads_context = traits.reads_context or infer is None
        super().__init__(name, fusion, count, cost, traits.pure, reads_context)
        self.doc = doc
        self.inputs = tuple(inputs)
        self.attrs = dict(attrs or {})
        self._used_inputs = used_inputs
        self._count_outputs = num_outputs
        self.hidden_outputs = tuple(hidden_outputs)
        self.mutates = dict(mutates or {})
        self.infer, self.hint_inputs = infer, hint_inputs
        self.reference, self.on_sizes = reference, on_sizes
        self.expand, self.decompose, self.simplify, self.lower = expand, decompose, simplify, lower
        self.derivative, self.breaks, self.batch = derivative, breaks, batch
        self.traits, self.access, self.scalar, self.kernel = traits, access, scalar, kernel
        self.reads_table, self.overwrites = traits.reads_table, traits.overwrites  # for the core
        self.scatters = traits.scatters
        self.extra_attrs: dict[str, object] = {}
        OPERATORS[name] = self

    @property
    def is_elementwise(self) -> bool:
        return self.fusion == Fusion.ELEMENTWISE or self.traits.elementwise

    @property
    def is_repeatable(self) -> bool:
        """Whether a node may run more often than the program says."""
        return self.pure or self.traits.may_repeat

    @property
    def is_variadic(self) -> bool:
        return bool(self.inputs) and self.inputs[-1].startswith("*")

    @property
    def has_optional_inputs(self) -> bool:
        return self._used_inputs is not None

    def overwritten(self, node: Node) -> list[tuple[int, int]]:
        """Each input whose memory an output may take, with that output."""
        return [(0, 0)] if self.overwrites else []

    def depends(self, node: Node, position: int, port: int) -> bool:
        """Whether that output may change continuously with that input. Its body may tell."""
        return True

    def input_names(self, attrs: Mapping[str, object]) -> Sequence[str]:
        """The inputs that a node with these attributes has."""
        return self._used_inputs(**attrs) if self._used_inputs else self.inputs

    def count_outputs(self, attrs: Attrs) -> int:
        count = self._count_outputs
        return count if isinstance(count, int) else count(**attrs)

    def check_inputs(self, count: int, attrs: Mapping[str, object]) -> None:
        names = self.input_names(attrs)
        if count != len(names) and not (self.is_variadic and count >= len(names) - 1):
            raise ArgumentError(f"{self.name} takes the inputs ({', '.join(names)}), not {count}")

    def has_default(self, key: str, value: object) -> bool:
        default = self.attrs[key].default
        return type(value) is type(default) and bool(value == default)

    def set_attr(self, key: str, value: object) -> None:
        """Gives the operator an attribute for users' own passes to read."""
        self.extra_attrs[key] = value

    def get_attr(self, key: str, default: object = None) -> Any:
        """What `set_attr` gave, or else the field of the definition with that name."""
        if key in self.extra_attrs:
            value = self.extra_attrs[key]
        elif key in Access._fields:
            value = getattr(self.access, key)
        else:
            value = getattr(self, key, getattr(self.traits, key) if key in Traits._fields else None)
        return default if value is None else value

    def build(self, inputs: Sequence[object], attrs: Mapping[str, object]) -> Node:
        return Node(self, inputs, self.parse_attrs(attrs))

    def infer_in(
        self, environment: Environment | None, node: Node, types: tuple[TensorType, ...]
    ) -> TensorType | Sequence[TensorType]:
        return (environment or Environment()).infer(node, types)

    def parse_attrs(self, attrs: Mapping[str, object]) -> Attrs:
        for name in attrs:
            if name not in self.attrs:
                known = ", ".join([*self.inputs, *self.attrs])
                raise ArgumentError(f"{self.name} has no argument '{name}'; it takes {known}")
        return Attrs({name: self._parse_attr(name, attrs) for name in self.attrs})

    def _parse_attr(self, name: str, given: Mapping[str, object]) -> object:
        convert, default, _ = self.attrs[name]
        if name not in given:
            if default is REQUIRED:
                raise ArgumentError(f"{self.name} needs the argument '{name}'")
            return default
        try:
            return convert(given[name])
        except NNVMError:
            raise
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"{self.name} cannot use this '{name}': {error}") from None

    def __reduce__(self) -> tuple[object, ...]:
        return get_operator, (self.name,)
