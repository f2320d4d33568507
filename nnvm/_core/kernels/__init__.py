"""Loops that are built in advance, and the level of the CPU. See docs/kernels.md."""

import importlib
import os

from nnvm._core.kernels._cpu import count_usable_levels
from nnvm.errors import InvalidValueError

_ALL_LEVELS = ("baseline", "avx2", "avx512")

LEVELS: tuple[str, ...] = _ALL_LEVELS[: count_usable_levels()]
"""The levels that this machine can run, lowest first."""


def _choose_level() -> str:
    cap = os.environ.get("NNVM_CPU") or _ALL_LEVELS[-1]
    if cap not in _ALL_LEVELS:
        raise InvalidValueError(f"NNVM_CPU is {cap!r}; it must be one of {', '.join(_ALL_LEVELS)}")
    return LEVELS[: _ALL_LEVELS.index(cap) + 1][-1]


LEVEL: str = _choose_level()
"""The active level: the highest of `LEVELS` that the variable NNVM_CPU allows."""

PRODUCTS = importlib.import_module(f"nnvm._core.kernels._products_{LEVEL}")
"""The active level's kernels for products and convolutions."""
