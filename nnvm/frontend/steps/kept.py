"""A list or dict that foreign code has kept, while the function holds a copy of it."""

import operator
from typing import TypeAlias

Container: TypeAlias = list[object] | dict[object, object]


class Contents:
    """What a container holds now. It does not look inside the items."""

    def __init__(self, container: Container) -> None:
        self._container, self._items = container, _items_of(container)

    def have_changed(self) -> bool:
        now = _items_of(self._container)
        return len(now) != len(self._items) or not all(map(operator.is_, now, self._items))


def _items_of(container: Container) -> list[object]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]
