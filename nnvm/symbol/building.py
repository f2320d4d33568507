"""Makes symbols: variables, applications of operators, and gradients."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from nnvm._core.graph.composition import SCOPE, adopt, unique_name
from nnvm._core.graph.node import Entry, as_entry
from nnvm._core.graph.values import Attrs
from nnvm.errors import ArgumentError
from nnvm.ir.naming import checked_name, scoped_name, visible_outputs
from nnvm.ir.operator import Operator
from nnvm.ir.sources import new_variable, variable
from nnvm.numpy_api.dispatch import NumPyDispatch
from nnvm.passes.gradient import differentiate
from nnvm.symbolic.symbol import Group, Symbol, as_user_attrs, symbol_of


def Variable(
    name: str, shape: Any = None, dtype: Any = None, attr: Mapping[str, Any] | None = None
) -> Symbol:
    """An input. A shape holds sizes, names, and None for what is unknown."""
    node = new_variable(checked_name(name), shape, dtype)
    if attr:
        node = node.replace(user_attrs=as_user_attrs(attr))
    adopt(node)
    return Symbol(node)


@contextlib.contextmanager
def _scope(prefix: str, attrs: Mapping[str, str]) -> Iterator[None]:
    outer_prefix, outer_attrs = SCOPE.get()
    token = SCOPE.set((outer_prefix + prefix, Attrs({**outer_attrs, **attrs})))
    try:
        yield
    finally:
        SCOPE.reset(token)


def name_scope(name: str) -> contextlib.AbstractContextManager[None]:
    """Within it, the names of operators and of the variables that they make start with `name_`."""
    return _scope(checked_name(name).removesuffix("_") + "_", {})


def attr_scope(**attrs: Any) -> contextlib.AbstractContextManager[None]:
    """Within it, every new node gets these user attributes."""
    return _scope("", as_user_attrs(attrs))


@functools.cache
def symbol_function(op: Operator) -> Callable[..., Any]:
    def function(*args: Any, name: str | None = None, attr: Any = None, **keywords: Any) -> Any:
        for operand in (*args, *keywords.values()):
            if isinstance(operand, NumPyDispatch) and operand._is_eager:
                return operand._invoke(op, args, keywords)
            if isinstance(operand, NumPyDispatch) and not (
                isinstance(operand, Symbol) or op.mutates
            ):
                inputs, attrs = bind_values(op, args, keywords)
                results = tuple(map(operand._wrap, visible_outputs(op(*inputs, **attrs))))
                return results[0] if len(results) == 1 else results
        return apply_operator(op, args, keywords, name, attr)

    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = f"{op.name}({', '.join([*op.inputs, *op.attrs])}, name=None)\n\n{op.doc}"
    return function


def apply_operator(
    op: Operator,
    args: Sequence[Any],
    keywords: dict[str, Any],
    name: str | None = None,
    attr: Mapping[str, Any] | None = None,
) -> Symbol | Group:
    """Arguments fill the inputs and then the attributes. A missing input becomes a variable."""
    name = unique_name(SCOPE.get()[0] + op.name) if name is None else scoped_name(name)
    if op.is_variadic:
        inputs = list(args)
    else:
        keywords = name_arguments(op, args, keywords)
        inputs = _fill_inputs(op, keywords, name)

    targets = {position: inputs[position] for position in op.mutates}
    for position, target in targets.items():
        entry = as_entry(target)
        if entry.node.op is not variable:
            raise ArgumentError(
                f"{op.name} writes to '{op.inputs[position]}', which must be a Variable"
            )
        inputs[position] = entry.node.at_version(entry.version + 1)
    node = op(*inputs, **keywords).replace(name=name, user_attrs=as_user_attrs(attr or {}))
    adopt(node)
    for position, target in targets.items():
        if isinstance(target, Symbol):
            target._entry = inputs[position]  # what is composed from now on sees the write
    return symbol_of(visible_outputs(node))


def name_arguments(op: Operator, args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """All arguments by name. Positional ones fill the inputs and then the attributes."""
    parameters = [*op.inputs, *op.attrs]
    candidates = f"it takes {', '.join(parameters)}"
    if len(args) > len(parameters):
        raise ArgumentError(f"{op.name} is given {len(args)} arguments; {candidates}")
    named = dict(zip(parameters, args, strict=False))
    for key in named.keys() & keywords.keys():
        raise ArgumentError(
            f"{op.name} is given '{key}' twice, or too many arguments; {candidates}"
        )
    return named | keywords


def _fill_inputs(op: Operator, keywords: dict[str, Any], name: str) -> list[Any]:
    """Takes the inputs out of `keywords`, and makes variables for those that are missing."""
    given = {key: keywords.pop(key) for key in op.inputs if key in keywords}
    given = {key: value for key, value in given.items() if value is not None}
    used = _used_inputs(op, given, keywords)
    return [given[key] if key in given else Variable(f"{name}_{key}") for key in used]


def _used_inputs(op: Operator, given: Mapping[str, Any], attrs: dict[str, Any]) -> Sequence[str]:
    """Giving an optional input turns its switch on in `attrs`."""
    for switch in op.attrs.keys() & {f"use_{key}" for key in given}:
        attrs.setdefault(switch, True)
    used = op.input_names(op.parse_attrs(attrs)) if op.has_optional_inputs else op.inputs
    for key in given.keys() - set(used):
        raise ArgumentError(f"with these settings {op.name} has no '{key}', only {', '.join(used)}")
    return used


def bind_values(
    op: Operator, args: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """The inputs and attributes of a call on values, where no variable can fill a gap."""
    if op.is_variadic:
        return args, keywords
    attrs = name_arguments(op, args, keywords)
    given = {key: value for key in op.inputs if (value := attrs.pop(key, None)) is not None}
    for switch in op.attrs.keys() & {f"use_{key}" for key in op.inputs if key not in given}:
        attrs.setdefault(switch, False)
    used = _used_inputs(op, given, attrs)
    for key in used:
        if key not in given:
            raise ArgumentError(f"{op.name} needs the argument '{key}'")
    return [given[key] for key in used], attrs


def gradients(ys: Any, xs: Any, grad_ys: Any = None) -> Group:
    """For each of `xs`, the gradient of the sum of `ys`, each weighted by its `grad_ys`.

    Each argument is a Symbol, a Group or a list. A variable that no `y` depends on gets zeros.
    """
    seeds = None if grad_ys is None else _entries(grad_ys)
    return Group.of(differentiate(_entries(ys), _entries(xs), seeds))


def _entries(value: Any) -> tuple[Entry, ...]:
    return Group(value if isinstance(value, list | tuple) else [value]).entries
