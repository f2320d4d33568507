"""Finds a pattern from a program that carries 64 bits along each dependence.

A bit is given to several blocks of columns, and a row cannot depend on a block whose bit it lacks.
The blocks that are left are split, until they are columns. A shared bit can only add entries.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.colouring import colour_columns
from nnvm._core.graph.node import Node
from nnvm._support.extras import require
from nnvm.ir.dependence import Links, ValueOf

Sets = NDArray[np.uint64]
Indices = NDArray[np.intp]

# From the bits of the items of some inputs, end to end, to those of some outputs.
Probe = Callable[[Sets], Sets]

# `(node, positions of inputs, ports of outputs, value_of)` to its probe.
PlanProbe = Callable[[Node, Sequence[int], Sequence[int], ValueOf], Probe]

_WORD = 64
_SPLIT_BITS = 2  # A block has four parts.
_LONG_ROW = 1024  # A longer one is cheaper to find in reverse than to make exact.


class Seeds(NamedTuple):
    """The columns of each input item, as in a compressed sparse array."""

    starts: Indices
    columns: Indices
    width: int


def probe_links(probe: Probe, seeds: Seeds, height: int) -> Links:
    """The rows of the outputs' pattern in order, and the column of each entry."""
    search = _Search(probe, seeds, height)
    while search.shift:
        search.split()
        search.sift()
    search.finish()
    return search.rows, search.blocks


class _Search:
    """`rows` and `blocks` list what may yet be an entry. A block has `2**shift` columns."""

    def __init__(self, probe: Probe, seeds: Seeds, height: int) -> None:
        self._probe, self._seeds, self._height = probe, seeds, height
        self._filled = np.flatnonzero(np.diff(seeds.starts))
        self._random = np.random.default_rng(0)
        self._is_exact, self.shift = False, _SPLIT_BITS
        while self._block_count() > 1:
            self.shift += _SPLIT_BITS
        self.rows, self.blocks = np.arange(height), np.zeros(height, np.intp)

    def _block_count(self) -> int:
        return ((self._seeds.width - 1) >> self.shift) + 1

    def split(self) -> None:
        self.shift -= _SPLIT_BITS
        parts = np.arange(1 << _SPLIT_BITS)
        blocks = ((self.blocks[:, None] << _SPLIT_BITS) + parts).ravel()
        exists = blocks < self._block_count()
        self.rows, self.blocks = np.repeat(self.rows, len(parts))[exists], blocks[exists]

    def sift(self) -> None:
        """With twice as many bits as a row has blocks, most of the wrong ones drop out."""
        bit_count = (2 * _longest_worth_sifting(self._lengths()) // _WORD + 1) * _WORD
        self._is_exact = self._block_count() <= bit_count
        bits = np.arange(self._block_count())
        self._keep_reached(bits if self._is_exact else self._random.permutation(bits) % bit_count)

    def finish(self) -> None:
        """Columns that may meet in a short row get different bits, which makes that exact."""
        if self._is_exact:
            return
        is_short = (self._lengths() <= _LONG_ROW)[self.rows]
        entries = np.ones(is_short.sum(), bool), (self.rows[is_short], self.blocks[is_short])
        sparse = require("scipy.sparse", "a sparse Jacobian")
        short = sparse.csr_array(entries, (self._height, self._seeds.width))
        self._keep_reached(colour_columns(short, short.tocsc()))

    def _lengths(self) -> Indices:
        return np.bincount(self.rows, minlength=self._height)

    def _keep_reached(self, bits: Indices) -> None:
        """`bits` has the number of each block's bit. Each 64 of them take a run."""
        words, values = bits // _WORD, np.uint64(1) << (bits % _WORD).astype(np.uint64)
        reached = np.empty((words.max() + 1, self._height), np.uint64)
        for word in range(len(reached)):
            reached[word] = self._run(np.where(words == word, values, np.uint64(0)))
        places = self.rows if len(reached) == 1 else (words * self._height)[self.blocks] + self.rows
        kept = np.flatnonzero(reached.ravel()[places] & values[self.blocks])
        self.rows, self.blocks = self.rows[kept], self.blocks[kept]

    def _run(self, of_blocks: Sets) -> Sets:
        starts, columns, _ = self._seeds
        sets = np.zeros(len(starts) - 1, np.uint64)
        of_entries = of_blocks[columns >> self.shift]
        sets[self._filled] = np.bitwise_or.reduceat(of_entries, starts[self._filled])
        return self._probe(sets)


def _longest_worth_sifting(lengths: Indices) -> int:
    """Long rows take many runs, which pay only if there are many such rows."""
    long = np.sort(lengths[lengths > _LONG_ROW])[::-1]
    shared = long[long <= _LONG_ROW * np.arange(1, len(long) + 1)]
    return int(shared[0] if len(shared) else lengths[lengths <= _LONG_ROW].max(initial=0))
