"""Which CPU level is loaded."""

import runpy
from pathlib import Path

import pytest

from nnvm._core import kernels
from nnvm._core.kernels import _cpu
from nnvm.errors import InvalidValueError


def import_afresh(monkeypatch, cap):
    monkeypatch.setenv("NNVM_CPU", cap)
    return runpy.run_path(kernels.__file__)


@pytest.mark.parametrize("level", kernels.LEVELS)
def test_variable_caps_the_level(monkeypatch, level):
    loaded = import_afresh(monkeypatch, level)
    assert loaded["LEVEL"] == level
    assert loaded["PRODUCTS"].__name__.endswith(level)


def test_highest_level_is_the_default(monkeypatch):
    assert import_afresh(monkeypatch, "")["LEVEL"] == kernels.LEVELS[-1]


def test_level_beyond_the_machine_is_never_loaded(monkeypatch):
    monkeypatch.setattr(_cpu, "count_usable_levels", lambda: 1)
    loaded = import_afresh(monkeypatch, "avx512")
    assert loaded["LEVEL"] == "baseline"


def test_unknown_name_lists_the_known_ones(monkeypatch):
    with pytest.raises(InvalidValueError, match=r"'sse9'.*baseline, avx2, avx512"):
        import_afresh(monkeypatch, "sse9")


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="needs Linux's list of CPU flags")
def test_detection_is_backed_by_the_operating_system():
    flags = Path("/proc/cpuinfo").read_text().split()
    for level, flag in [("avx2", "avx2"), ("avx512", "avx512vl")]:
        assert level not in kernels.LEVELS or flag in flags
