"""The look-up tables of a variable space."""

from typing import Generic, TypeVar

from nnvm.errors import InvalidValueError

Key = str | tuple[int, int]
VariableT = TypeVar("VariableT")


def keys_of(name: str | None, id: int | None, index: int) -> list[Key]:
    """What finds a variable, its name first."""
    keys: list[Key] = [] if name is None else [name]
    return keys if id is None else [*keys, (id, index)]


class Directory(Generic[VariableT]):
    """Finds variables by key. A variable tells each directory that lists it of a change.

    `changes` counts them, so that one comparison tells that all is as it was.
    """

    def __init__(self) -> None:
        self.by_key: dict[Key, VariableT] = {}
        self.members: dict[VariableT, list[Key]] = {}
        self.changes = 0

    def first_keys(self) -> tuple[Key, ...]:
        return tuple(keys[0] for keys in self.members.values())

    def check_free(self, keys: list[Key], holder: VariableT | None) -> None:
        """Refuses keys that belong to any variable but `holder`."""
        if not keys:
            raise InvalidValueError("a variable in a space needs a name or an id")
        for key in keys:
            if self.by_key.get(key, holder) is not holder:
                role = "name" if isinstance(key, str) else "id and index"
                raise InvalidValueError(f"another variable has the {role} {key!r}")

    def enter(self, variable: VariableT, keys: list[Key]) -> None:
        """Lists `variable` under these keys alone. One that is listed keeps its place."""
        for key in self.members.get(variable, ()):
            del self.by_key[key]
        self.members[variable] = keys
        self.by_key.update(dict.fromkeys(keys, variable))
        self.changes += 1

    def remove(self, variable: VariableT) -> None:
        for key in self.members.pop(variable):
            del self.by_key[key]
        self.changes += 1
