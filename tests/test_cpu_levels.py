"""The operators are right on every CPU level that this machine runs, not only the highest."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from nnvm._core.kernels import LEVEL, LEVELS

TESTS = Path(__file__).parent

RUN_AT_LEVEL = """
import os, sys, pytest
from nnvm._core.kernels import LEVEL
assert LEVEL == os.environ["NNVM_CPU"]
sys.exit(pytest.main(sys.argv[1:]))
"""


def run_tests(level, *arguments):
    run = subprocess.run(
        [sys.executable, "-P", "-c", RUN_AT_LEVEL, "-qx", "-p", "no:cacheprovider", *arguments],
        env=os.environ | {"NNVM_CPU": level},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize("level", [level for level in LEVELS if level != LEVEL])
def test_operators_on_another_level(level):
    run_tests(level, "-k", "float32_and_float64", TESTS / "ops")


@pytest.mark.parametrize("level", [level for level in LEVELS if level != LEVEL])
def test_forms_and_sums_on_another_level(level):
    sums = TESTS / "_core" / "schedule" / "test_sum_accuracy.py"
    run_tests(level, "-k", "not threads", TESTS / "ops" / "forms", sums)


@pytest.mark.skipif(LEVEL != "avx512", reason="the other tests already use this back end, or none")
def test_code_generated_for_avx2():
    run_tests("avx2", TESTS / "_core" / "backend")


@pytest.mark.parametrize("level", [level for level in LEVELS if level != LEVEL])
def test_pythons_loops_on_another_level(level):
    run_tests(level, TESTS / "test_random_loops.py", TESTS / "passes" / "regions")
