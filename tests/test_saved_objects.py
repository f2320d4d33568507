"""What an earlier release saved gives the same results. See tests/support/saved_objects.py."""

import importlib
import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from checkout import ROOT, output_of
from saved_objects import register_operators, results_of

import nnvm
from nnvm._support.moved import MOVED

ARCHIVE = Path(__file__).with_name("saved_objects_1.zip")
with zipfile.ZipFile(ARCHIVE) as archive:
    FILES = {name: archive.read(name) for name in archive.namelist()}


def load(path):
    if path.suffix == ".pickle":
        return pickle.loads(path.read_bytes())
    return nnvm.load(path) if path.suffix == ".nnvm" else nnvm.graph.load_json(path.read_text())


@pytest.mark.parametrize("name", [name for name in FILES if not name.endswith(".npz")])
def test_it_gives_the_same_results(name, tmp_path, own_operators):
    register_operators()
    path = tmp_path / name
    path.write_bytes(FILES[name])
    with np.load(io.BytesIO(FILES[f"{path.stem}.npz"])) as expected:
        for ours, theirs in zip(results_of(load(path)), expected.values(), strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-13, 1e-14, strict=True)


def test_a_pickle_loads_before_nnvm_is_imported():
    code = (
        "import pickle, sys, zipfile; "
        "print(pickle.loads(zipfile.ZipFile(sys.argv[1]).read('group.pickle')).list_input_names())"
    )
    assert output_of("-c", code, str(ARCHIVE)) == "['x']"


@pytest.mark.parametrize("name", MOVED)
def test_a_moved_module_imports_and_its_name_is_not_used_again(name):
    path = ROOT.joinpath(*name.split("."))
    assert not path.with_suffix(".py").exists() and not (path / "__init__.py").exists()
    importlib.import_module(name)


def test_other_missing_modules_are_still_errors():
    with pytest.raises(ModuleNotFoundError, match=r"nnvm\.tracing\.absent"):
        importlib.import_module("nnvm.tracing.absent")
