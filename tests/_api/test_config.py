"""The settings of an installation, and its report of them."""

import os
import shutil
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from checkout import ROOT, output_of, run_python

import nnvm
from nnvm._core import kernels
from nnvm._core.runtime import thread_pool
from nnvm._support.cgroups import cpu_quota
from nnvm.errors import InvalidValueError

PRINT_THREADS = "import nnvm; print(nnvm.get_num_threads())"


@pytest.fixture(autouse=True)
def restore_thread_count():
    count = nnvm.get_num_threads()
    yield
    nnvm.set_num_threads(count)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"NNVM_NUM_THREADS": "3"}, "3"),
        ({"NNVM_NUM_THREADS": "3", "OMP_NUM_THREADS": "5"}, "3"),
        ({"NNVM_NUM_THREADS": "", "OMP_NUM_THREADS": "5,2"}, "5"),
    ],
)
def test_variables_set_the_thread_count(variables, expected):
    assert output_of("-c", PRINT_THREADS, **variables) == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_default_thread_count_is_the_number_of_usable_cpus():
    cpus = os.sched_getaffinity(0)
    expected = min(len(cpus), cpu_quota() or len(cpus), thread_pool.MAX_THREADS)
    assert output_of("-c", PRINT_THREADS) == str(expected)
    pin_to_one = f"import os; os.sched_setaffinity(0, [{min(cpus)}]); "
    assert output_of("-c", pin_to_one + PRINT_THREADS) == "1"


@pytest.mark.parametrize(
    ("name", "value"),
    [("NNVM_NUM_THREADS", "0"), ("NNVM_NUM_THREADS", "many"), ("NNVM_CPU", "sse9")],
)
def test_bad_variable_is_named_at_import(name, value):
    errors = run_python("-c", "import nnvm", **{name: value}).stderr
    assert f"InvalidValueError: {name} is" in errors
    assert f"'{value}'" in errors


def test_thread_count_can_be_set_up_to_the_size_of_the_pool():
    nnvm.set_num_threads(np.int64(3))
    assert nnvm.get_num_threads() == 3
    nnvm.set_num_threads(10**30)
    assert nnvm.get_num_threads() == thread_pool.MAX_THREADS


@pytest.mark.parametrize(
    ("count", "error"), [(0, InvalidValueError), (-1, InvalidValueError), (2.0, TypeError)]
)
def test_bad_thread_count_changes_nothing(count, error):
    nnvm.set_num_threads(3)
    with pytest.raises(error):
        nnvm.set_num_threads(count)
    assert nnvm.get_num_threads() == 3


def test_threadpoolctl_lists_and_limits_the_pool():
    nnvm.set_num_threads(5)
    (pool,) = [each for each in threadpoolctl.threadpool_info() if each["user_api"] == "nnvm"]
    assert pool["num_threads"] == 5
    with threadpoolctl.threadpool_limits(2):
        assert nnvm.get_num_threads() == 2
    with threadpoolctl.threadpool_limits(1, user_api="blas"):
        assert nnvm.get_num_threads() == 5


COUNT_STARTED_THREADS = """
import os, numpy as np, nnvm
before = len(os.listdir("/proc/self/task"))
nnvm.jit(np.sin)(np.ones(10**6))
print(len(os.listdir("/proc/self/task")) - before)
"""


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs Linux's list of threads")
@pytest.mark.parametrize("count", [1, 4])
def test_the_caller_is_one_of_the_threads(count):
    assert output_of("-c", COUNT_STARTED_THREADS, NNVM_NUM_THREADS=str(count)) == str(count - 1)


def test_sum_has_the_same_bits_for_every_thread_count():
    total = nnvm.jit(lambda x: np.sum(np.sin(x)))
    x = np.random.default_rng(0).normal(size=1_000_003)
    results = set()
    for count in (1, 2, 5):
        nnvm.set_num_threads(count)
        results.add(total(x))
    assert len(results) == 1


@pytest.mark.parametrize("level", kernels.LEVELS)
def test_variable_sets_the_reported_cpu_level(level):
    report = output_of("-c", "import nnvm; nnvm.show_config()", NNVM_CPU=level)
    assert f"CPU level: {level} " in report


def test_report_gives_versions_levels_and_threads(capsys):
    nnvm.set_num_threads(7)
    nnvm.show_config()
    report = capsys.readouterr().out
    assert f"nnvm {version('nnvm')}" in report
    assert f"NumPy {np.__version__}" in report
    assert ", ".join(kernels.LEVELS) in report
    assert "threads: 7" in report


def test_every_module_of_the_checkout_is_installed():
    missing = []
    for source in [*(ROOT / "nnvm").rglob("*.py"), *(ROOT / "nnvm").rglob("*.pyx")]:
        name = ".".join(source.relative_to(ROOT).with_suffix("").parts)
        if find_spec(name.removesuffix(".__init__")) is None:
            missing.append(source.name)
    assert set(missing) <= {"level.pyx", "render.py"}  # these serve only the build


def test_unbuilt_checkout_explains_itself(tmp_path):
    shutil.copytree(ROOT / "nnvm", tmp_path / "nnvm", ignore=shutil.ignore_patterns("*.so"))
    # Without the site module, the hook of an editable installation is not loaded.
    path = os.pathsep.join([str(tmp_path), str(Path(np.__file__).parents[1])])
    errors = run_python("-S", "-c", "import nnvm", PYTHONPATH=path).stderr
    assert errors.count("Traceback") == 1
    assert f"ImportError: nnvm was imported from {tmp_path / 'nnvm'}" in errors
    assert "python dev.py test" in errors


def test_the_package_tells_its_version():
    assert nnvm.__version__ == version("nnvm")
