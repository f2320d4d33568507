"""What an operator is, and where operators and NumPy functions are looked up."""

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from nnvm._core.graph.node import OPS, Entry, Fusion, Node, Op
from nnvm._core.graph.values import Attrs, TensorType
from nnvm._support.concurrency import fork_safe_lock
from nnvm.errors import ArgumentError, InvalidValueError, NNVMError

if TYPE_CHECKING:
    from nnvm.ops.decomposition import Decomposer
    from nnvm.ops.derivatives import Derivative
    from nnvm.ops.environment import Environment

Replacement = Entry | Sequence[Entry] | None
NodeRule = Callable[[Node], Replacement]
Function = TypeVar("Function", bound=Callable[..., Any])

REQUIRED: Any = object()
OPERATORS: dict[str, "Operator"] = OPS
REGISTERING = fork_safe_lock()  # held to look for an operator and make it if it is missing
NUMPY_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
VIEW_FUNCTIONS: set[Callable[..., Any]] = set()


class Fed(enum.Enum):
    """What an attribute that the graph computes tells the shape rule before its value is known."""

    SIZES = enum.auto()  # the rule takes named and unknown sizes
    AXIS = enum.auto()  # the rule is tried with every axis


class Attribute(NamedTuple):
    """`convert` turns what a user gives into the hashable value that a node stores."""

    convert: Callable[[Any], Any]
    default: Any = REQUIRED
    fed: Fed | None = None


class Operator(Op):
    """One definition, from which every front end, pass and generic test takes what it needs.

    docs/adding-an-operator.md explains each field.
    """

    def __init__(
        self,
        name: str,
        *,
        infer: Callable[..., Any] | None,
        inputs: Sequence[str] = ("x",),
        attrs: Mapping[str, Attribute] | None = None,
        used_inputs: Callable[..., Sequence[str]] | None = None,
        num_outputs: int | Callable[..., int] = 1,
        hidden_outputs: Sequence[str] = (),
        mutates: Mapping[int, int] | None = None,
        reads_context: bool = False,
        hint_inputs: Callable[..., Sequence[TensorType | None]] | None = None,
        fusion: Fusion = Fusion.COMPOSITE,
        reference: Callable[..., Any] | None = None,
        expand: Callable[[Node, "Decomposer"], Replacement] | None = None,
        decompose: NodeRule | None = None,
        simplify: NodeRule | None = None,
        lower: NodeRule | None = None,
        derivative: "Derivative | None" = None,
        kernel: Callable[[Node], Any] | None = None,
        cost: int = 1,
        pure: bool = True,
        dense_inputs: bool = False,
        reads_table: bool = False,
        overwrites: bool = False,
        core_ranks: Sequence[int] | None = None,
        batch: Callable[[Node, Sequence[Entry], Sequence[bool], int], Replacement] | None = None,
        doc: str = "",
    ) -> None:
        if name in OPERATORS:
            raise InvalidValueError(f"an operator named '{name}' is already registered")
        count = num_outputs if isinstance(num_outputs, int) else 0
        super().__init__(name, fusion, count, cost, pure, reads_context or infer is None)
        self.inputs = tuple(inputs)
        self.attrs = dict(attrs or {})
        self._used_inputs = used_inputs
        self._count_outputs = num_outputs
        self.hidden_outputs = tuple(hidden_outputs)
        self.mutates = dict(mutates or {})
        self.infer = infer
        self.hint_inputs = hint_inputs
        self.reference = reference
        self.expand = expand
        self.decompose = decompose
        self.simplify = simplify
        self.lower = lower
        self.derivative = derivative
        self.kernel = kernel
        self.dense_inputs = dense_inputs
        self.reads_table = reads_table
        self.overwrites = overwrites
        self.core_ranks = core_ranks
        self.batch = batch
        self.doc = doc
        self.extra_attrs: dict[str, Any] = {}
        OPERATORS[name] = self

    @property
    def is_variadic(self) -> bool:
        return bool(self.inputs) and self.inputs[-1].startswith("*")

    @property
    def has_optional_inputs(self) -> bool:
        return self._used_inputs is not None

    def input_names(self, attrs: Mapping[str, Any]) -> Sequence[str]:
        """The inputs that a node with these attributes has."""
        return self._used_inputs(**attrs) if self._used_inputs else self.inputs

    def count_outputs(self, attrs: Attrs) -> int:
        count = self._count_outputs
        return count if isinstance(count, int) else count(**attrs)

    def check_inputs(self, count: int, attrs: Mapping[str, Any]) -> None:
        names = self.input_names(attrs)
        if count != len(names) and not (self.is_variadic and count >= len(names) - 1):
            raise ArgumentError(f"{self.name} takes the inputs ({', '.join(names)}), not {count}")

    def has_default(self, key: str, value: Any) -> bool:
        default = self.attrs[key].default
        return type(value) is type(default) and bool(value == default)

    def set_attr(self, key: str, value: Any) -> None:
        """Gives the operator an attribute for passes to read."""
        self.extra_attrs[key] = value

    def get_attr(self, key: str, default: Any = None) -> Any:
        """What `set_attr` gave, or else the field of the definition with that name."""
        value = self.extra_attrs.get(key, getattr(self, key, None))
        return default if value is None else value

    def build(self, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Node:
        try:
            return Node(self, inputs, self.parse_attrs(attrs))
        except ArgumentError:
            from nnvm.ops.fed_attributes import build_fed  # it is itself made of operators

            if node := build_fed(self, inputs, attrs):
                return node
            raise

    def infer_in(
        self, environment: "Environment | None", node: Node, types: tuple[TensorType, ...]
    ) -> Any:
        from nnvm.ops.environment import Environment

        return (environment or Environment()).infer(node, types)

    def parse_attrs(self, attrs: Mapping[str, Any]) -> Attrs:
        for name in attrs:
            if name not in self.attrs:
                known = ", ".join([*self.inputs, *self.attrs])
                raise ArgumentError(f"{self.name} has no argument '{name}'; it takes {known}")
        return Attrs({name: self._parse_attr(name, attrs) for name in self.attrs})

    def _parse_attr(self, name: str, given: Mapping[str, Any]) -> Any:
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


# Each takes a name that is not registered, and registers the operator if it is one of its kind.
LAZY_OPERATORS: list[Callable[[str], object]] = []


def get_operator(name: str) -> Operator:
    for register in LAZY_OPERATORS:
        if name not in OPERATORS:
            register(name)
    if name not in OPERATORS:
        raise InvalidValueError(f"no operator is named '{name}'{suggest(name, OPERATORS)}")
    return OPERATORS[name]


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of an error message: the nearest known name, if one is near."""
    import difflib

    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""


def implements(
    *functions: Callable[..., Any], view: bool = False
) -> Callable[[Function], Function]:
    """Registers the decorated function as what these NumPy functions do to entries.

    With `view`, NumPy's result shares the memory of its first argument.
    """

    def register(implementation: Function) -> Function:
        NUMPY_FUNCTIONS.update(dict.fromkeys(functions, implementation))
        VIEW_FUNCTIONS.update(functions if view else ())
        return implementation

    return register
