"""The cotangents of buffers. Additions wait, so that those of a stencil are made in one pass."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from nnvm._core.graph.node import Entry
from nnvm.autodiff.reverse_mode import fit_cotangent
from nnvm.ir.derivatives import Cotangent
from nnvm.ir.regions.accesses import are_apart, are_same
from nnvm.ir.regions.statements import Alias, Allocate, Block, Buffer, Load, Store, View
from nnvm.ops import ufuncs
from nnvm.ops.pieces import assemble
from nnvm.ops.region import is_whole, new_value, whole, window_of
from nnvm.ops.views import Window, broadcast_to
from nnvm.passes.derived_regions.primal import Primal
from nnvm.passes.derived_regions.scopes import Scope
from nnvm.passes.regions.tiny_arrays import MOST_ITEMS

_MOST_WAITING = 64


class Addition(NamedTuple):
    view: View
    cotangent: Cotangent


class Shadows:
    """Those of one scope, whose way back is written to `block`.

    A buffer of this scope has no memory for its cotangent until that is needed. Of the changes
    that wait, the clearings come first.
    """

    def __init__(
        self, primal: Primal, scope: Scope, parent: "Shadows | None", block: Block
    ) -> None:
        self._primal, self._scope, self._parent, self._block = primal, scope, parent, block
        self._cotangents = primal.cotangents
        self._memory: dict[Buffer, Buffer] = {} if parent else dict(primal.growing_shadows)
        self.additions: defaultdict[Buffer, list[Addition]] = defaultdict(list)
        self._clearings: defaultdict[Buffer, list[View]] = defaultdict(list)

    def _is_own(self, buffer: Buffer) -> bool:
        return self._primal.home_of(buffer) is self._scope

    def is_blank(self, buffer: Buffer) -> bool:
        return self._is_own(buffer) and buffer not in self._memory

    def is_unused(self, buffer: Buffer) -> bool:
        return self.is_blank(buffer) and not self.additions.get(buffer)

    # What statements ask for.

    def add(self, view: View, cotangent: Cotangent) -> None:
        buffer = view.buffer
        view, cotangent = _without_repeats(view, cotangent)
        if buffer in self._primal.aliases_by_buffer:
            self._add_now(view, [cotangent], self.memory_of(buffer))
            return
        self.additions[buffer].append(Addition(view, cotangent))
        if len(self.additions[buffer]) > _MOST_WAITING:
            self.memory_of(buffer)

    def take(self, view: View, is_overwritten: bool = True) -> Cotangent | None:
        """The cotangent of those items. What they held before a store went unused from there on."""
        buffer, affines = view.buffer, self._primal.affines
        is_alias = buffer in self._primal.aliases_by_buffer
        if self.is_blank(buffer) and not is_alias:
            additions = self.additions[buffer]
            same = [x for x in additions if are_same(x.view, view, affines)]
            apart = [x for x in additions if are_apart(x.view, view, affines)]
            if len(same) + len(apart) == len(additions):
                self.additions[buffer] = apart if is_overwritten else additions
                return self._cotangents.total([x.cotangent for x in same]) if same else None
        shadow = self.memory_of(buffer)
        value = self._load(view, shadow)
        if is_overwritten and is_alias:
            self._store(view, shadow, self._nothing(view))
        elif is_overwritten:
            self._clearings[buffer].append(view)
        return self._cotangents.decoded(value, buffer)

    def release(self, buffer: Buffer) -> Cotangent | None:
        """The cotangent of what one of this scope's buffers starts with."""
        additions, clearings = self.additions[buffer], self._clearings[buffer]
        if self.is_blank(buffer) and all(is_whole(x.view) for x in additions):
            parts = [x.cotangent for x in self.additions.pop(buffer)]
            return self._cotangents.total(parts) if parts else None
        views = [*clearings, *(x.view for x in additions)]
        if any(window_of(view) is None for view in views) or not self._is_dense(buffer):
            self.memory_of(buffer)
        return self._cotangents.decoded(self._gathered(buffer, self._memory.get(buffer)), buffer)

    def forget(self, buffer: Buffer) -> None:
        self.additions.pop(buffer, None)
        self._clearings.pop(buffer, None)

    def flow_back(self, view: View, shadow: Buffer) -> None:
        """From a pointer to what it led to, which takes over the memory if it can."""
        buffer = view.buffer
        is_array = buffer not in self._primal.aliases_by_buffer and buffer.size > MOST_ITEMS
        if is_array and is_whole(view) and self.is_blank(buffer):
            self._memory[buffer] = shadow
            return
        self._block.append(Load(value := new_value(buffer.dtype, view.shape), whole(shadow)))
        self.add(view, self._cotangents.decoded(value, buffer))

    def flush(self) -> None:
        """At the end of the scope."""
        for buffer in dict.fromkeys([*self.additions, *self._clearings]):
            if not self._is_own(buffer) or buffer.grows:
                self.memory_of(buffer)

    # Memory.

    def memory_of(self, buffer: Buffer) -> Buffer:
        """With all that waits for it done, in the scopes around too."""
        if alias := self._primal.aliases_by_buffer.get(buffer):
            return self._alias_of(alias, self.memory_of(alias.view.buffer))
        if self.is_blank(buffer):
            is_gathered = self._is_dense(buffer)
            contents = self._gathered(buffer, None) if is_gathered else self._nothing(whole(buffer))
            self._memory[buffer] = Buffer(buffer.dtype, buffer.shape)
            self._block.append(Allocate(self._memory[buffer], contents))
        if self._is_own(buffer):
            shadow = self._memory[buffer]
        else:
            assert self._parent is not None
            shadow = self._parent.memory_of(buffer)
        self._apply(buffer, shadow)
        return shadow

    def _alias_of(self, alias: Alias, base: Buffer) -> Buffer:
        if not self._is_own(alias.buffer):
            assert self._parent is not None
            return self._parent._alias_of(alias, base)
        if alias.buffer not in self._memory:
            self._memory[alias.buffer] = alias.buffer.twin()
            self._block.append(Alias(self._memory[alias.buffer], alias.view._replace(buffer=base)))
        return self._memory[alias.buffer]

    def _apply(self, buffer: Buffer, shadow: Buffer) -> None:
        fixed = [x.view for x in self.additions[buffer] if window_of(x.view) is not None]
        is_stencil = sum(math.prod(x.shape) for x in fixed) >= buffer.size > MOST_ITEMS
        if is_stencil and all(window_of(x) is not None for x in self._clearings[buffer]):
            self._store(whole(buffer), shadow, self._gathered(buffer, shadow))
        affines, clearings = self._primal.affines, self._clearings.pop(buffer, [])
        groups = self.grouped(self.additions.pop(buffer, []))
        if len(clearings) == len(groups) == 1 and are_same(clearings[0], groups[0][0], affines):
            self._store(clearings[0], shadow, self.sum(groups[0][1], buffer))
            return
        for view in clearings:
            self._store(view, shadow, self._nothing(view))
        for view, parts in groups:
            self._add_now(view, parts, shadow)

    def grouped(self, additions: Sequence[Addition]) -> list[tuple[View, list[Cotangent]]]:
        groups: dict[object, tuple[View, list[Cotangent]]] = {}
        for view, cotangent in additions:
            key = view.moves, view.shape, *map(self._primal.affines.__getitem__, view.starts)
            groups.setdefault(key, (view, []))[1].append(cotangent)
        return list(groups.values())

    def _is_dense(self, buffer: Buffer) -> bool:
        """Whether what waits at fixed places is worth a pass over the whole of it."""
        views = [*self._clearings[buffer], *(x.view for x in self.additions[buffer])]
        size = sum(math.prod(x.shape) for x in views if window_of(x) is not None)
        return buffer.size <= MOST_ITEMS or 4 * size >= buffer.size

    def _gathered(self, buffer: Buffer, shadow: Buffer | None) -> Entry:
        """Its contents after the changes at fixed places, which then no longer wait."""
        nothing, additions = self._cotangents.nothing(buffer), self.additions[buffer]
        self.additions[buffer] = [x for x in additions if window_of(x.view) is None]
        clearings = self._clearings.pop(buffer, [])
        terms = []
        if shadow is not None and not any(map(is_whole, clearings)):
            contents = self._load(whole(buffer), shadow)
            for view in clearings:
                windows = [window_of(view)]
                contents = assemble(
                    contents, self._nothing(view), shape=buffer.shape, windows=windows
                )
            terms.append(contents)
        # Windows that differ only in their fixed indices cannot overlap.
        layers: defaultdict[object, dict[Window, Entry]] = defaultdict(dict)
        for view, parts in self.grouped(additions):
            if is_whole(view):
                terms.append(self.sum(parts, buffer))
            elif (window := window_of(view)) is not None:
                pattern = view.shape, *(x if x[0] >= 0 else None for x in window)
                layers[pattern][window] = self.sum(parts, buffer)
        terms += [
            assemble(nothing, *x.values(), shape=buffer.shape, windows=x) for x in layers.values()
        ]
        return functools.reduce(ufuncs.add, terms) if terms else self._nothing(whole(buffer))

    def sum(self, parts: list[Cotangent], buffer: Buffer) -> Entry:
        if len({part.mask for part in parts}) == 1:
            parts = [self._cotangents.total(parts)]
        return functools.reduce(ufuncs.add, [self._cotangents.encoded(x, buffer) for x in parts])

    def _nothing(self, view: View) -> Entry:
        return broadcast_to(self._cotangents.nothing(view.buffer), shape=view.shape)

    def _add_now(self, view: View, parts: list[Cotangent], shadow: Buffer) -> None:
        self._store(view, shadow, self._load(view, shadow) + self.sum(parts, view.buffer))

    def _load(self, view: View, shadow: Buffer) -> Entry:
        value, is_safe = new_value(shadow.dtype, view.shape), self._primal.is_safe(view)
        self._block.append(Load(value, view._replace(buffer=shadow), None, is_safe))
        return value

    def _store(self, view: View, shadow: Buffer, value: Entry) -> None:
        is_safe = self._primal.is_safe(view)
        self._block.append(Store(view._replace(buffer=shadow), value, None, is_safe))


def _without_repeats(view: View, cotangent: Cotangent) -> tuple[View, Cotangent]:
    """A broadcast reads an item many times."""
    shape = tuple(
        n if step or not n else 1 for n, step in zip(view.shape, view.strides(), strict=True)
    )
    if shape == view.shape:
        return view, cotangent
    moves = tuple(x if x[0] >= 0 and shape[x[0]] > 1 else (-1, 0) for x in view.moves)
    summed = fit_cotangent(cotangent, new_value(view.buffer.dtype, shape))
    return View(view.buffer, view.starts, moves, shape), summed
