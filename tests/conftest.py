import os
from unittest import mock

import pytest
from checkout import ROOT
from hypothesis import HealthCheck, settings

from nnvm.ir.registry import OPERATORS
from nnvm.ops.network import catalogue  # noqa: F401 - own_operators must not forget the layers

REGISTERED_ON_DEMAND = ("_onnx_", "_mxnet_", "ufunc_special.")
SWITCHES = ("NNVM_CODEGEN", "NNVM_CPU", "NNVM_NUM_THREADS", "NNVM_VERIFY")

os.environ["NNVM_VERIFY"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def unchanged_switches():
    """A switch that leaks would silently change what every later test covers."""
    before = {name: os.environ.get(name) for name in SWITCHES}
    yield
    assert {name: os.environ.get(name) for name in SWITCHES} == before


@pytest.fixture
def own_operators():
    """Forgets the operators that a test registers, but not ours, which register only once."""
    with mock.patch.dict(OPERATORS):
        yield
        ours = {name: op for name, op in OPERATORS.items() if name.startswith(REGISTERED_ON_DEMAND)}
    OPERATORS.update(ours)


@pytest.fixture
def data_files():
    """Finds public test files by a pattern, and skips the test if there are none."""

    def find(pattern):
        folder = ROOT.parent / "shared" / "data"
        paths = sorted(folder.glob(pattern))
        if not paths:
            pytest.skip(f"the test data {pattern} is not in {folder}")
        return paths

    return find


@pytest.fixture
def graph_file(data_files):
    """The graph of a public MXNet model."""
    return lambda name: next(p for p in data_files(f"mxnet/{name}/*.json") if p.stem != "shapes")
