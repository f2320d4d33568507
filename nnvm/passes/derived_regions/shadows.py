"""The cotangents of buffers. Additions wait, so that those of a stencil are made in one pass."""

import functools
from collections import defaultdict
from typing import NamedTuple

from nnvm._core.graph.node import Entry
from nnvm.autodiff.reverse_mode import fit_cotangent
from nnvm.ir.derivatives import Cotangent
from nnvm.ir.regions.accesses import are_apart, are_same
from nnvm.ir.regions.statements import Alias, Allocate, Block, Buffer, Load, Store, View
from nnvm.ops import ufuncs
from nnvm.ops.pieces import assemble
from nnvm.ops.region import is_whole, new_value, whole, window_of
from nnvm.ops.views import broadcast_to
from nnvm.passes.derived_regions.padding import Padding, Share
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
    that wait, a clearing comes first.
    """

    def __init__(
        self, primal: Primal, scope: Scope, parent: "Shadows | None", block: Block, is_kept: bool
    ) -> None:
        self._primal, self._scope, self._parent, self._block = primal, scope, parent, block
        self._cotangents = primal.cotangents
        self._start: Block = parent._start if parent and not is_kept else block
        self._memory: dict[Buffer, Buffer] = {} if parent else dict(primal.growing_shadows)
        self.borrowed: dict[Buffer, Buffer] = {}  # from the scopes around
        self.additions: defaultdict[Buffer, list[Addition]] = defaultdict(list)
        self._clearings: dict[Buffer, View] = {}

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
            share = Share(view, self._cotangents.encoded(cotangent, buffer))
            self._add_now(share, self.memory_of(buffer))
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
            self._clearings[buffer] = view
        return self._cotangents.decoded(value, buffer)

    def release(self, buffer: Buffer) -> Cotangent | None:
        """The cotangent of what one of this scope's buffers starts with."""
        if self.is_blank(buffer) and all(is_whole(x.view) for x in self.additions[buffer]):
            parts = [x.cotangent for x in self.additions.pop(buffer)]
            return self._cotangents.total(parts) if parts else None
        if self.is_blank(buffer):
            contents, left = self._first_contents(buffer)
            if not left:
                return self._cotangents.decoded(contents, buffer)
            self._allocate(buffer, contents, left)
        return self._cotangents.decoded(self._load(whole(buffer), self.memory_of(buffer)), buffer)

    def in_place(self, buffer: Buffer) -> Buffer | None:
        """The memory that its cotangent has anyway, if that is no pointer and holds no marks."""
        if self.is_blank(buffer) or self._cotangents.has_mask(buffer):
            return None
        shadow = self.memory_of(buffer)
        is_own = any(isinstance(x, Allocate) and x.buffer is shadow for x in self._block)
        return shadow if is_own else None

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
            self._allocate(buffer, *self._first_contents(buffer))
        if self._is_own(buffer):
            shadow = self._memory[buffer]
        else:
            assert self._parent is not None
            shadow = self.borrowed[buffer] = self._parent.memory_of(buffer)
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

    def shares_of(self, buffer: Buffer) -> list[Share]:
        """What waits to be added to it, summed for each view."""
        groups: dict[object, tuple[View, list[Cotangent]]] = {}
        for view, cotangent in self.additions[buffer]:
            key = view.moves, view.shape, *map(self._primal.affines.__getitem__, view.starts)
            groups.setdefault(key, (view, []))[1].append(cotangent)
        return [Share(view, self._sum(parts, buffer)) for view, parts in groups.values()]

    def _sum(self, parts: list[Cotangent], buffer: Buffer) -> Entry:
        if len({part.mask for part in parts}) == 1:
            parts = [self._cotangents.total(parts)]
        return functools.reduce(ufuncs.add, [self._cotangents.encoded(x, buffer) for x in parts])

    def _padding(self, buffer: Buffer) -> Padding:
        """What it holds no longer waits."""
        padding = Padding(self.shares_of(buffer), self._cotangents.has_mask(buffer))
        padding.store(self._cotangents.nothing(buffer), self._start, self._block)
        del self.additions[buffer]
        return padding

    def _first_contents(self, buffer: Buffer) -> tuple[Entry, list[Share]]:
        """The sum of what waits for a blank one, and the shares that are better added in place."""
        padding, nothing = self._padding(buffer), self._cotangents.nothing(buffer)
        terms, left = padding.terms(self._block), list[Share]()
        pieces: list[Share] = []
        for share in sorted(padding.left, key=lambda x: -x.value.type.size):
            is_apart = all(are_apart(share.view, x.view, self._primal.affines) for x in pieces)
            if is_whole(share.view):
                terms.append(share.value)
            elif window_of(share.view) is not None and is_apart and not terms:
                pieces.append(share)
            else:
                left.append(share)
        if pieces:
            values, windows = [x.value for x in pieces], [window_of(x.view) for x in pieces]
            terms.append(assemble(nothing, *values, shape=buffer.shape, windows=windows))
        return functools.reduce(ufuncs.add, terms) if terms else self._nothing(whole(buffer)), left

    def _allocate(self, buffer: Buffer, contents: Entry, left: list[Share]) -> None:
        if buffer.size <= MOST_ITEMS:  # Without stores, it can stay in registers.
            for share in [x for x in left if window_of(x.view) is not None]:
                nothing, windows = self._cotangents.nothing(buffer), [window_of(share.view)]
                contents += assemble(nothing, share.value, shape=buffer.shape, windows=windows)
            left = [x for x in left if window_of(x.view) is None]
        shadow = self._memory[buffer] = Buffer(buffer.dtype, buffer.shape)
        self._block.append(Allocate(shadow, contents))
        for share in left:
            self._add_now(share, shadow)

    def _apply(self, buffer: Buffer, shadow: Buffer) -> None:
        if not (self.additions.get(buffer) or self._clearings.get(buffer)):
            return
        padding = self._padding(buffer)
        left = padding.left
        if view := self._clearings.pop(buffer, None):
            refill = next((x for x in left if are_same(x.view, view, self._primal.affines)), None)
            self._store(view, shadow, refill.value if refill else self._nothing(view))
            left = [x for x in left if x is not refill]
        for share in left:
            self._add_now(share, shadow)
        if terms := padding.terms(self._block):
            self._add_now(Share(whole(buffer), functools.reduce(ufuncs.add, terms)), shadow)

    def _nothing(self, view: View) -> Entry:
        return broadcast_to(self._cotangents.nothing(view.buffer), shape=view.shape)

    def _add_now(self, share: Share, shadow: Buffer) -> None:
        self._store(share.view, shadow, self._load(share.view, shadow) + share.value)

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
