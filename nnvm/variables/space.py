"""A collection of variables."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nnvm._core.calls.state_lock import merge
from nnvm._support.context import ACTIVE_TRACE
from nnvm.errors import ArgumentError, InvalidValueError, UnknownVariableError
from nnvm.ir.registry import suggest
from nnvm.variables.array_list import ArrayList
from nnvm.variables.directory import Directory, Key, keys_of
from nnvm.variables.values import Array
from nnvm.variables.variable import Variable


class VariableSpace(MutableMapping[Any, Variable]):
    """A mapping from names to variables, which also finds them by `id` and by `(id, index)`.

    It is made from variables, or from a mapping of names to arrays, lists or variables. Variables
    are held, not copied. Iteration gives names, and `(id, index)` for a variable without one.
    """

    def __init__(self, variables: Mapping[Any, Any] | Iterable[Variable] = ()) -> None:
        self._directory: Directory[Variable] = Directory()
        if isinstance(variables, Mapping):
            self.update(variables)
        else:
            for variable in variables:
                self.add(variable)

    def add(self, variable: Variable) -> Variable:
        """Adds a variable whose name and id are free, and returns it."""
        _check_is_variable(variable)
        self._put(variable, instead_of=None)
        return variable

    def replace(self, variable: Variable) -> None:
        """Puts it in place of the one with its name or, if it has none, its id; or adds it."""
        _check_is_variable(variable)
        keys = keys_of(variable.name, variable.id, variable.index)
        self._put(variable, instead_of=self._find(keys[0]) if keys else None)

    def _put(self, variable: Variable, instead_of: Variable | None) -> None:
        keys = keys_of(variable.name, variable.id, variable.index)
        self._directory.check_free(keys, instead_of)
        if instead_of is not None:
            self._remove(instead_of)
        self._directory.enter(variable, keys)
        variable._directories.add(self._directory)

    def _remove(self, variable: Variable) -> None:
        self._directory.remove(variable)
        variable._directories.discard(self._directory)

    def _find(self, key: Any) -> Variable | None:
        return self._directory.by_key.get(_full_key(key))

    def _look_up(self, key: Any) -> Variable | None:
        found: Variable | None = _guarded(self._directory.by_key.get, _full_key(key))
        return found

    def __getitem__(self, key: Key | int) -> Variable:
        variable = self._look_up(key)
        if variable is None:
            names = [name for name in self if isinstance(name, str)]
            hint = suggest(key, names) if isinstance(key, str) else ""
            raise UnknownVariableError(f"there is no variable {_full_key(key)!r}{hint}")
        return variable

    def __contains__(self, key: object) -> bool:
        return self._look_up(key) is not None

    def get(self, key: Any, default: Any = None) -> Any:
        # The inherited method would search for a similar name, only to drop the error.
        return self._look_up(key) or default

    def __setitem__(self, key: Key | int, value: Any) -> None:
        """An array or a list goes into the variable with that key; a variable takes its place."""
        key, present = _full_key(key), self._find(key)
        if isinstance(value, Variable):
            self._set_variable(key, value, present)
        elif present is None:
            self.add(_new_variable(key, value))
        elif isinstance(value, ArrayList):
            present.list = value
        else:
            present.array = value

    def _set_variable(self, key: Key, variable: Variable, present: Variable | None) -> None:
        keys = keys_of(variable.name, variable.id, variable.index)
        if variable.name is None and isinstance(key, str):
            if variable in self._directory.members:
                variable.name = key
                return
            self._directory.check_free([key, *keys], present)
            variable.name = key
        elif key not in keys:
            raise InvalidValueError(f"{variable!r} cannot be stored under {key!r}; rename it first")
        if variable is not present:
            self._put(variable, instead_of=present)

    def __delitem__(self, key: Key | int) -> None:
        self._remove(self[key])

    def __iter__(self) -> Iterator[Any]:
        # A snapshot, so that a loop may rename or remove variables.
        keys: tuple[Key, ...] = _guarded(Directory.first_keys, self._directory)
        return iter(keys)

    def __len__(self) -> int:
        return int(_guarded(len, self._directory.members))

    def clear(self) -> None:
        for key in self:
            del self[key]

    @property
    def placeholders(self) -> list[Variable]:
        return [variable for variable in self.values() if variable.placeholder]

    def arrays(self) -> dict[Any, Array]:
        """The array of each variable that has one, under the same key."""
        return {key: variable.array for key, variable in self.items() if variable.has_array}

    def clone(self) -> "VariableSpace":
        return VariableSpace(variable.clone() for variable in self.values())

    def snapshot(self) -> "VariableSpace":
        """For saving: the variables as they are between two calls of the models that write them."""
        locks = [variable.lock for variable in self.values() if variable.is_state]
        if not locks:
            return self
        merge(locks)
        with locks[0].hold():
            return VariableSpace([copy.copy(variable) for variable in self.values()])

    def astype(self, dtype: DTypeLike) -> "VariableSpace":
        """A clone with its floating-point arrays converted. Indices and the like are left alone."""
        space = VariableSpace()
        for variable in self.values():
            is_float = variable.dtype is not None and variable.dtype.kind == "f"
            converts = is_float and not variable.has_list
            space.add(variable.astype(dtype) if converts else variable.clone())
        return space

    def __reduce__(self) -> tuple[Any, ...]:
        return VariableSpace, (list(self.values()),)

    def __repr__(self) -> str:
        shown = [repr(key) for key in list(self)[:8]]
        if len(self) > len(shown):
            shown.append(f"and {len(self) - len(shown)} more")
        return f"<VariableSpace: {', '.join(shown) or 'empty'}>"


def _guarded(read: Callable[[Any], Any], argument: Any) -> Any:
    """`read(argument)`. A compiled function that asks is planned again if the answer changes."""
    trace = ACTIVE_TRACE.get()
    if trace is None:
        return read(argument)
    slot = trace.tape.call(read, trace.tape.hold(argument))
    trace.tape.expect(slot)
    return trace.tape.value(slot)


def _full_key(key: Any) -> Any:
    """A bare id means its first output."""
    return (int(key), 0) if isinstance(key, int | np.integer) else key


def _new_variable(key: Any, value: Any) -> Variable:
    if isinstance(key, tuple) and len(key) == 2:
        return Variable(value, id=key[0], index=key[1])
    return Variable(value, name=key)


def _check_is_variable(variable: object) -> None:
    if not isinstance(variable, Variable):
        raise ArgumentError(
            f"expected a Variable, not a {type(variable).__name__}; give arrays by name, in a dict"
        )
