"""The types of graph attributes, which have the JSON form `[type_name, value]`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry
from nnvm._core.graph.values import numeric_dtype
from nnvm.errors import ArgumentError, InvalidValueError, NNVMError
from nnvm.ir.registry import suggest
from nnvm.ir.shapes import partial_shape
from nnvm.symbolic.shape import Shape
from nnvm.symbolic.symbol import Composable, Group

Converter = Callable[[Any], Any]


class AttrType(NamedTuple):
    """`encode` gives what `json` can write, and `decode` takes that back or raises."""

    accepts: Callable[[Any], bool]
    encode: Converter
    decode: Converter


ATTR_TYPES: dict[str, AttrType] = {}
NODE_ENTRIES = "list_node_entry"


def register_attr_type(name: str, kind: type, encode: Converter, decode: Converter) -> None:
    """Lets graph attributes of the class `kind` be saved, as `[name, encode(value)]`."""
    if name in ATTR_TYPES or name == NODE_ENTRIES:
        raise InvalidValueError(f"an attribute type named '{name}' is already registered")
    later = dict(ATTR_TYPES)
    ATTR_TYPES.clear()  # the newest goes first, so that a subclass of list keeps its own type
    ATTR_TYPES[name] = AttrType(lambda value: isinstance(value, kind), encode, decode)
    ATTR_TYPES.update(later)


def entries_in(value: Any) -> tuple[Entry, ...] | None:
    """The entries of a value that is a symbol, a group or a list of them."""
    if isinstance(value, Composable):
        return value.entries
    is_list = isinstance(value, list | tuple) and len(value) > 0
    if is_list and all(isinstance(item, Composable | Entry) for item in value):
        return Group(value).entries
    return None


def encode_attr(key: str, value: Any, declared: str | None, index: IndexedGraph) -> list[Any]:
    """`declared` is the type that the value was given with, and is kept if the value still fits."""
    if (entries := entries_in(value)) is not None:
        return [NODE_ENTRIES, [[index.node_id(x), x.index, x.version] for x in entries]]
    preferred = [declared] if declared in ATTR_TYPES else []
    for name in [*preferred, *ATTR_TYPES]:
        if ATTR_TYPES[name].accepts(value):
            return [name, ATTR_TYPES[name].encode(value)]
    raise ArgumentError(
        f"the attribute '{key}' holds a {type(value).__name__} with no JSON form; delete it, or "
        "add its type with graph.register_attr_type"
    )


def decode_attr(key: str, pair: Any, read_entry: Callable[[Any], Entry]) -> tuple[str, Any]:
    """The type name and the value of a parsed `[type_name, value]`."""
    if type(pair) is not list or len(pair) != 2 or type(pair[0]) is not str:
        raise InvalidValueError(f"the attribute '{key}' is not of the form [type_name, value]")
    name, data = pair
    if name not in ATTR_TYPES and name != NODE_ENTRIES:
        raise InvalidValueError(
            f"the attribute '{key}' has the unknown type '{name}'; the types are "
            f"{', '.join([*ATTR_TYPES, NODE_ENTRIES])}{suggest(name, ATTR_TYPES)}"
        )
    try:
        if name == NODE_ENTRIES:
            return name, Group.of([read_entry(item) for item in _expect(list, data)])
        return name, ATTR_TYPES[name].decode(data)
    except (TypeError, ValueError, LookupError, OverflowError, SyntaxError) as error:
        cause = error.message if isinstance(error, NNVMError) else error
        raise InvalidValueError(f"the attribute '{key}' is not a valid {name}: {cause}") from None


def _expect(kind: type, data: Any) -> Any:
    if type(data) is not kind:
        raise TypeError(f"{data!r:.60} is not of type {kind.__name__}")
    return data


def _plain(kind: type, *also: type) -> AttrType:
    def accepts(value: Any) -> bool:
        if isinstance(value, bool):  # which Python takes for an int
            return kind is bool
        return isinstance(value, (kind, *also))

    return AttrType(accepts, kind, lambda data: _expect(kind, data))


def _list_of(item: AttrType) -> AttrType:
    def accepts(value: Any) -> bool:
        is_vector = isinstance(value, np.ndarray) and value.ndim == 1
        return (is_vector or isinstance(value, list | tuple)) and all(map(item.accepts, value))

    return AttrType(
        accepts,
        lambda value: list(map(item.encode, value)),
        lambda data: list(map(item.decode, _expect(list, data))),
    )


def _dict_of(item: AttrType) -> AttrType:
    def accepts(value: Any) -> bool:
        is_by_name = isinstance(value, dict) and all(isinstance(key, str) for key in value)
        return is_by_name and all(map(item.accepts, value.values()))

    return AttrType(
        accepts,
        lambda value: {key: item.encode(each) for key, each in value.items()},
        lambda data: {key: item.decode(each) for key, each in _expect(dict, data).items()},
    )


_STR, _INT = _plain(str), _plain(int, np.integer)


def _is_size(value: Any) -> bool:
    return _INT.accepts(value) and 0 <= value < 2**64


def _decode_size(data: Any) -> Any:
    if not _is_size(data):
        raise ValueError(f"{data!r:.60} is not a size")
    return data


def _is_float(value: Any) -> bool:
    """Whether a float64 holds the value exactly."""
    if _INT.accepts(value):
        return bool(-(2**53) <= value <= 2**53)
    return isinstance(value, float | np.float32 | np.float16)


def _decode_float(data: Any) -> float:
    if type(data) not in (int, float) and data not in ("nan", "inf", "-inf"):
        raise TypeError(f"{data!r:.60} is not a number")
    return float(data)


def _is_shape(value: Any) -> bool:
    if value is None or isinstance(value, Shape):
        return True
    is_sequence = isinstance(value, list | tuple)
    return is_sequence and all(n is None or isinstance(n, str) or _is_size(n) for n in value)


def _decode_shape(data: Any) -> Shape:
    # NNVM writes -1 for a size that is not known.
    sizes = data if data is None else [None if size == -1 else size for size in _expect(list, data)]
    if not _is_shape(sizes):
        raise TypeError(f"{data!r:.60} is not a shape")
    return Shape.of(partial_shape(sizes))


def _is_dtype(value: Any) -> bool:
    is_class = isinstance(value, type) and issubclass(value, np.number | np.bool | int | float)
    return value is None or is_class or isinstance(value, np.dtype)


# JSON has no spelling for NaN and the infinities.
_FLOAT = AttrType(
    _is_float,
    lambda value: float(value) if math.isfinite(value) else str(float(value)),
    _decode_float,
)
_SHAPE = AttrType(_is_shape, partial_shape, _decode_shape)
_DTYPE = AttrType(
    _is_dtype,
    lambda value: None if value is None else np.dtype(value).name,
    lambda data: None if data is None else numeric_dtype(_expect(str, data)),
)

# A value takes the first type that accepts it.
ATTR_TYPES.update(
    str=_STR,
    bool=_plain(bool, np.bool),
    int=_INT,
    size_t=AttrType(_is_size, int, _decode_size),
    float=_FLOAT,
    shape=_SHAPE._replace(accepts=lambda value: isinstance(value, Shape)),
    dtype=_DTYPE._replace(accepts=lambda value: value is not None and _is_dtype(value)),
    list_int=_list_of(_INT),
    list_float=_list_of(_FLOAT),
    list_str=_list_of(_STR),
    list_layout=_list_of(_STR),
    list_dtype=_list_of(_DTYPE),
    list_shape=_list_of(_SHAPE),
    dict_str_int=_dict_of(_INT),
    dict_str_float=_dict_of(_FLOAT),
    dict_str_str=_dict_of(_STR),
    dict_str_dtype=_dict_of(_DTYPE),
    dict_str_shape=_dict_of(_SHAPE),
)
