"""Matches the `params` that a caller gives with the variables of a loaded model."""

import difflib
from collections.abc import Collection, Mapping, Sequence

from nnvm.errors import ArgumentError
from nnvm.ir.naming import abbreviate
from nnvm.variables import Variable, VariableSpace
from nnvm.variables.directory import Key
from nnvm.variables.saving import split_prefix
from nnvm.variables.values import Array

_MOST_LISTED = 5
_LEAST_LIKENESS = 0.4  # lower than for a typing error: frameworks spell one name in many ways


def spellings(key: Key, variable: Variable | None = None) -> list[str]:
    """The names that a key may stand for, the most literal first: with and without `arg:`."""
    if not isinstance(key, str):
        return []
    if variable is not None and variable.prefix is not None:
        return [key, f"{variable.prefix}:{key}"]
    return [key, split_prefix(key)[1]]


def match_params(
    given: VariableSpace, names: Collection[str], own: VariableSpace, ignore_unused: bool
) -> list[Variable]:
    """The given variables under the model's `names`, or under those of its `own` variables."""
    matched: dict[Key, Variable] = {}
    unused: list[Key] = []
    for key, variable in given.items():
        name = next((each for each in spellings(key, variable) if each in names), key)
        if name in matched:
            raise ArgumentError(f"params gives '{name}' twice, with different prefixes")
        if name in names or _holds(own, key, variable):
            matched[name] = variable if name == key else _renamed(variable, str(name))
        else:
            unused.append(key)
    if unused and not (ignore_unused and matched):
        remedy = "; to leave out what matches nothing, pass ignore_unused=True" * bool(matched)
        others = [name for name in names if name not in matched]
        raise ArgumentError(_describe_unused(unused, others) + remedy)
    return list(matched.values())


def _holds(own: VariableSpace, key: Key, variable: Variable) -> bool:
    """A model may be saved with more than it reads. An id alone does not stand for a name."""
    return key in own and own[key].name == variable.name


def _renamed(variable: Variable, name: str) -> Variable:
    """The caller's variable keeps its name."""
    renamed = variable.clone()
    if variable.external and variable.has_array:
        renamed = Variable(variable.storage, external=True, read_only=variable.read_only)
    renamed.name, renamed.prefix = name, split_prefix(variable.name or "")[0]
    return renamed


def _describe_unused(unused: Sequence[Key], names: Sequence[str]) -> str:
    """Each key with the nearest of the names that it could have meant."""
    listed = [_with_nearest(key, names) for key in unused[:_MOST_LISTED]]
    if len(unused) > _MOST_LISTED:
        listed.append(f"{len(unused) - _MOST_LISTED} more")
    text = f"the graph has no input for these params: {', '.join(listed)}"
    return f"{text}; its other inputs are {abbreviate(names, 8)}" if names else text


def _with_nearest(key: Key, names: Sequence[str]) -> str:
    if not isinstance(key, str):
        return f"an array without a name, at {key[0]}"
    nearest = difflib.get_close_matches(spellings(key)[-1], names, 3, _LEAST_LIKENESS)
    if not nearest:
        return f"'{key}'"
    return f"'{key}' (did you mean {' or '.join(map(repr, nearest))}?)"


def arrays_by_spelling(given: Mapping[Key, Variable]) -> dict[Key, Array]:
    """Each array under every name that it may stand for, for a reader that has yet to see them."""
    held = {key: variable for key, variable in given.items() if variable.has_array}
    arrays: dict[Key, Array] = {key: variable.array for key, variable in held.items()}
    for key, variable in held.items():
        for name in spellings(key, variable):
            arrays.setdefault(name, variable.array)
    return arrays
