"""Symbols: arrays that are yet to be computed."""

import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, Self

from nnvm._core.graph.composition import adopt, apply_to_symbols, wrap_symbol
from nnvm._core.graph.node import Entry, Handle, Node, as_entry
from nnvm._core.graph.rewrite import run_after
from nnvm._core.graph.values import TensorType
from nnvm._support.collection import collection_paused
from nnvm.errors import (
    ArgumentError,
    IndexingError,
    InvalidValueError,
    MissingNameError,
    TraceError,
)
from nnvm.ir.dtypes import DType
from nnvm.ir.environment import GraphEnvironment
from nnvm.ir.naming import abbreviate, node_names, output_names, visible_outputs
from nnvm.ir.registry import suggest
from nnvm.ir.sources import variable
from nnvm.ir.subgraph import Flat, flatten, unflatten
from nnvm.ir.variables import index_by_name, reserve_names, writers, written_entries
from nnvm.numpy_api.array_interface import ArrayInterface
from nnvm.symbolic.composition import compose
from nnvm.symbolic.numpy_calls import compose_symbols
from nnvm.symbolic.shape import Shape

_INPUT_OPTIONS = ("all", "read_only", "mutated", "aux_state")


class Composable:
    """What a Symbol and a Group share. No method changes the symbol that it is called on."""

    __slots__ = ()

    @property
    def entries(self) -> tuple[Entry, ...]:
        raise NotImplementedError

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Self:
        raise NotImplementedError

    @property
    def node(self) -> Node:
        nodes = {entry.node for entry in self.entries}
        if len(nodes) != 1:
            raise InvalidValueError(f"the outputs come from {len(nodes)} nodes; select one first")
        return nodes.pop()

    @property
    def name(self) -> str | None:
        name: str | None = self.node.name
        return name

    def compose(self, /, *args: Any, name: str | None = None, **by_name: Any) -> Self:
        """A new symbol, with values in the place of inputs: in their listed order, or by name."""
        return self.of(compose(self.entries, args, by_name, name))

    __call__ = compose

    def get_output(self, which: int | str) -> "Symbol":
        """One output, by position or by name."""
        entries = self.entries
        if isinstance(which, str):
            return Symbol(_select(entries, which))
        if not isinstance(which, numbers.Integral):
            raise ArgumentError(f"an output is selected by position or by name, not by {which!r}")
        if not -len(entries) <= which < len(entries):
            raise IndexingError(f"there are {len(entries)} outputs, and no output {which}")
        return Symbol(entries[which])

    def get_internals(self) -> "Group":
        """The visible outputs of every node, variables included."""
        nodes = index_by_name(self.entries).nodes
        return Group.of([entry for node in nodes for entry in visible_outputs(node)])

    def get_children(self) -> "Group | None":
        """The inputs of the nodes that give the outputs, or None if they have none."""
        nodes = dict.fromkeys(entry.node for entry in self.entries)
        return Group.of([entry for node in nodes for entry in node.inputs]) or None

    def list_input_variables(self, option: str = "all") -> list["Symbol"]:
        """`option` is "all", "read_only" or "mutated", which NNVM calls "aux_state"."""
        if option not in _INPUT_OPTIONS:
            raise InvalidValueError(f"the option is one of {_INPUT_OPTIONS}, not {option!r}")
        index = index_by_name(self.entries)
        mutated = {entry.node for node in writers(index) for entry in written_entries(node)}
        nodes = list(index.variables)
        if option == "read_only":
            nodes = [node for node in nodes if node not in mutated]
        elif option != "all":
            nodes = [node for node in nodes if node in mutated]
        return list(map(Symbol, nodes))

    def list_input_names(self, option: str = "all") -> list[str]:
        return [each.node.name for each in self.list_input_variables(option)]

    def list_output_names(self) -> list[str]:
        return output_names(self.entries)

    def attr(self, key: str) -> str | None:
        """A user attribute of the node, or None."""
        return self.node.user_attrs.get(key)

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        """The node's user attributes. With `recursive`, those of all nodes, as `node$key`."""
        if not recursive:
            return dict(self.node.user_attrs)
        index = index_by_name(self.entries)
        found = {}
        for name, node in zip(node_names(index), index.nodes, strict=True):
            found.update({f"{name}${key}": value for key, value in node.user_attrs.items()})
        return found

    def with_attr(self, /, **attrs: Any) -> Self:
        """A new symbol whose node has these user attributes too."""
        node = self.node.replace(user_attrs=self.node.user_attrs | as_user_attrs(attrs))
        if node.op is variable:
            return self.of([node.at_version(entry.version) for entry in self.entries])
        return self.of([node.output(entry.index) for entry in self.entries])

    def with_control_deps(self, *others: "Composable") -> Self:
        """A new symbol with the same values, whose graph runs `others` first."""
        first = tuple(entry.node for entry in Group(others).entries)
        nodes = dict.fromkeys(entry.node for entry in self.entries)
        later = {node: run_after(node, first).node for node in nodes if node.op is not variable}
        entries = []
        for entry in self.entries:
            if entry.node in later:
                entries.append(later[entry.node].output(entry.index))
            else:
                entries.append(run_after(entry, first))  # a copy, as a variable waits for nothing
                adopt(entries[-1])
        return self.of(entries)

    def _types(self, needs: str) -> list[TensorType]:
        """Those of the outputs. The whole graph is asked only if the declarations fall short."""
        types = [entry.type for entry in self.entries]
        if all(getattr(known, needs) is not None for known in types):
            return types
        index = index_by_name(self.entries)
        return list(map(GraphEnvironment(index, {}).type_of, index.outputs))

    def __copy__(self) -> Self:
        return self.of(self.entries)

    def __deepcopy__(self, memo: Any) -> Self:
        return self.of(self.entries)  # nodes never change

    def __reduce__(self) -> tuple[object, ...]:
        return _restore, (type(self), flatten(self.entries))


class Symbol(Composable, ArrayInterface):
    """One output of a graph. It takes operators, indexing and NumPy's functions."""

    __slots__ = ()
    _wrap = wrap_symbol
    _apply = _operate = apply_to_symbols
    _compose = compose_symbols
    __hash__ = object.__hash__

    @property
    def entries(self) -> tuple[Entry, ...]:
        return (self._entry,)

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Self:
        return cls(*entries)

    @property
    def shape(self) -> Shape:
        return Shape.of(self._types("shape")[0].shape)

    @property
    def dtype(self) -> DType | None:
        return self._types("dtype")[0].dtype

    def _refuse_value(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TraceError(
            "a symbol has no value; run it with nnvm.compile, and choose between symbols with "
            "np.where"
        )

    __bool__ = __float__ = __int__ = __array__ = _refuse_value

    def __repr__(self) -> str:
        return f"<Symbol {self.node.name or self.node.op.name}>"


class Group(Composable, Handle):
    """Any number of outputs, which a position or a name selects."""

    __slots__ = ("_entries",)

    def __init__(self, symbols: Iterable[Any]) -> None:
        if not isinstance(symbols, Iterable):
            raise ArgumentError(f"a Group is made of a list of symbols, not of {symbols!r}")
        entries: list[Entry] = []
        for symbol in [symbols] if isinstance(symbols, Symbol) else symbols:
            entries += symbol.entries if isinstance(symbol, Group) else [as_entry(symbol)]
        self._entries = tuple(entries)

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self._entries

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Self:
        group = cls(())
        group._entries = tuple(entries)
        return group

    @property
    def shape(self) -> tuple[Shape, ...]:
        return tuple(Shape.of(known.shape) for known in self._types("shape"))

    @property
    def dtype(self) -> tuple[DType | None, ...]:
        return tuple(known.dtype for known in self._types("dtype"))

    def to_entry(self) -> Entry:
        if len(self) != 1:
            raise ArgumentError(
                f"an argument has one output, and this one has {len(self)}; select one of "
                f"{', '.join(self.list_output_names())}"
            )
        return self._entries[0]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        operands = [Symbol(x.to_entry()) if isinstance(x, Group) else x for x in inputs]
        return getattr(ufunc, method)(*operands, **kwargs)

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Symbol]:
        return map(Symbol, self._entries)

    def __getitem__(self, which: int | str | slice) -> Any:
        if isinstance(which, slice):
            return Group.of(self._entries[which])
        return self.get_output(which)

    def __repr__(self) -> str:
        return f"<Group {abbreviate(output_names(self._entries[:9]), 8)}>"


def symbol_of(entries: Sequence[Entry]) -> Symbol | Group:
    return Symbol(entries[0]) if len(entries) == 1 else Group.of(entries)


def as_user_attrs(attrs: Mapping[str, Any]) -> dict[str, str]:
    if not isinstance(attrs, Mapping):
        raise ArgumentError(f"user attributes are given as a dict, not as {attrs!r}")
    for key, value in attrs.items():
        if not isinstance(key, str) or not isinstance(value, str | int | float):
            raise ArgumentError(f"a user attribute is text or a number, unlike {key}={value!r}")
    return {key: str(value) for key, value in attrs.items()}


def _select(entries: Sequence[Entry], name: str) -> Entry:
    names = output_names(entries)
    found = {entry for entry, each in zip(entries, names, strict=True) if each == name}
    if len(found) > 1:
        raise InvalidValueError(f"{len(found)} outputs are named '{name}'; select by position")
    if not found:
        listing = abbreviate(names, 20)
        raise MissingNameError(f"no output is named '{name}' among {listing}{suggest(name, names)}")
    return found.pop()


@collection_paused()
def restore_entries(flat: Flat) -> list[Entry]:
    entries = unflatten(flat)
    reserve_names(name for op, _, name, *_ in flat.records if op is variable)
    return entries


def _restore(kind: type[Composable], flat: Flat) -> Composable:
    return kind.of(restore_entries(flat))
