"""Imports among the folders of nnvm/_core point down. import-linter does not read Cython."""

import re

import pytest
from checkout import ROOT

CORE = ROOT / "nnvm" / "_core"
LAYERS = ["eager", "calls", "schedule", "backend", "loops", "kernels", "runtime", "graph"]
BELOW_THE_CORE = {"_support", "errors"}
IMPORT = re.compile(r"^\s*(?:from|c?import) (nnvm\.[\w.]+)", re.MULTILINE)


def upward_imports(folder):
    allowed = LAYERS[LAYERS.index(folder) :]
    for path in (CORE / folder).iterdir():
        if path.suffix in (".py", ".pyi", ".pyx", ".pxd", ".in"):
            for module in IMPORT.findall(path.read_text(encoding="utf-8")):
                _, package, *rest = module.split(".")
                if not (rest[0] in allowed if package == "_core" else package in BELOW_THE_CORE):
                    yield f"{folder}/{path.name}", module


def test_every_folder_is_a_layer():
    assert {path.parent.name for path in CORE.glob("*/*.pyx")} == set(LAYERS)


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_point_down(folder):
    assert list(upward_imports(folder)) == []


def test_every_cython_module_has_a_stub_and_no_stub_is_stale():
    stubs = {path for path in CORE.rglob("*.pyi") if not path.name.startswith("_products_")}
    assert stubs == {path.with_suffix(".pyi") for path in CORE.rglob("*.pyx")}
