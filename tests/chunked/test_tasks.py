"""The tasks behind a lazy result: their names, their shape, and how they run."""

import dask.array as da
import numpy as np
import pytest
from checkout import output_of

import nnvm
from nnvm.chunked import jobs, worker

X = da.arange(1000.0, chunks=20)


def test_names_are_the_same_in_another_process_which_imports_dask_only_on_demand():
    function = "lambda x, w: (np.sin(x[1:]) * w).sum()"
    printed = output_of(
        "-c",
        "import sys, numpy as np, nnvm\n"
        "nnvm.jit(np.sin)(np.ones(2))\n"
        "assert 'dask' not in sys.modules\n"
        "import dask.array as da\n"
        f"print(nnvm.jit({function})(da.arange(1000.0, chunks=20), 2.0).name)",
    )
    assert printed == nnvm.jit(eval(function))(X, 2.0).name


def test_names_differ_with_the_function_and_every_value():
    scale = nnvm.jit(lambda x, w: x * w)
    results = [scale(X, w) for w in (0.0, -0.0, 1.0, np.ones(1000), np.zeros(1000), X)]
    results += [scale(X + 1, 1.0), scale(X.rechunk(50), 1.0)]
    results += [nnvm.jit(f)(X) for f in (np.sin, np.cos, lambda x: x * 2, lambda x: x * 3)]
    results += [nnvm.jit(f)(X, X + 1) for f in (lambda x, y: x - y, lambda x, y: y - x)]
    assert len({each.name for each in results}) == len(results)


def test_a_plan_serves_every_chunk_of_its_shape_and_every_value():
    energy = nnvm.jit(lambda x, w: (w * (x[2:] - x[:-2]) ** 2).sum())
    worker.plan_for.cache_clear()
    with_threads = {"scheduler": "threads", "num_workers": 2}
    assert [energy(X, w).compute(**with_threads) for w in (1.0, 2.0)] == [3992, 7984]
    assert worker.plan_for.cache_info().misses <= 4  # the first, inner and last blocks, and the end
    assert worker.plan_for.cache_info().maxsize == worker.MAX_PLANS


def test_partial_results_are_combined_in_a_tree():
    total = nnvm.jit(np.sum)(X)
    assert max(len(task.dependencies) for task in dict(total.dask).values()) == jobs.FAN_IN
    assert total.compute() == 499_500


BLAS_PROBE = """
import dask.array as da, numpy as np, nnvm, sys, threadpoolctl

def blas_threads():
    return max(x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas")

seen = []
report = nnvm.register_op(
    "report", lambda x: seen.append(blas_threads()) or x, shape_rule="elementwise"
)
fast, x = nnvm.jit(lambda x: report(x @ np.ones((3, 3)))), da.ones((400, 3), chunks=(10, 3))
before = blas_threads()
for _ in range(5):
    fast(x).compute(scheduler=sys.argv[1], num_workers=4)
    assert blas_threads() == before
with threadpoolctl.threadpool_limits(before + 1, user_api="blas"):
    assert blas_threads() == before + 1
print(set(seen))
"""


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_tasks_keep_blas_to_one_thread_and_leave_its_setting_to_the_user(scheduler):
    assert output_of("-c", BLAS_PROBE, scheduler, OPENBLAS_NUM_THREADS="2") == "{1}"


def test_tasks_leave_our_own_threads_unstarted():
    printed = output_of(
        "-c",
        "import dask.array as da, numpy as np, nnvm, psutil\n"
        "nnvm.set_num_threads(2)\n"
        "f, x, count = nnvm.jit(np.sin), np.ones(10**6), psutil.Process().num_threads\n"
        "before = count()\n"
        "f(da.from_array(x, -1)).compute(scheduler='synchronous')\n"
        "after_tasks = count()\n"
        "f(x)\n"
        "print(after_tasks - before, count() - before)",
    )
    assert printed == "0 1"
