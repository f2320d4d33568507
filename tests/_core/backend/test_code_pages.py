"""Machine code is never writable, and goes with its function."""

import gc
from pathlib import Path

import numpy as np
import pytest
from loop_checks import compiled, interpreted

from nnvm._core.loops.target import current_target

MAPS = Path("/proc/self/maps")
needs_code = pytest.mark.skipif(
    current_target().is_interpreted or not MAPS.exists(), reason="needs a back end, and Linux"
)


def anonymous_code_bytes():
    total = 0
    for line in MAPS.read_text().splitlines():
        span, permissions, _, _, _, *path = line.split()
        if "x" in permissions and "w" not in permissions and not path:
            start, end = (int(address, 16) for address in span.split("-"))
            total += end - start
    return total


@needs_code
def test_code_is_not_writable_and_goes_with_its_function():
    gc.collect()
    before = anonymous_code_bytes()
    fast = compiled(lambda x: x * x + x)
    fast(np.ones(9))
    assert anonymous_code_bytes() > before
    del fast
    gc.collect()
    assert anonymous_code_bytes() == before


@needs_code
def test_the_interpreter_maps_no_code():
    gc.collect()
    before = anonymous_code_bytes()
    slow = interpreted(lambda x: x * x + x)
    assert slow(np.ones(9)).tolist() == [2] * 9
    assert anonymous_code_bytes() == before


def test_the_switch_refuses_other_values(monkeypatch):
    monkeypatch.setenv("NNVM_CODEGEN", "no")
    with pytest.raises(ValueError, match="0 or 1"):
        compiled(np.sin)(np.ones(2))
