"""Times the programs of plain Python loops in nnvm and in numba, and checks their results.

python asv_bench/loop_peers.py [NAME ...]    needs numba
"""

import argparse
import inspect
import json
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from benchmarks import loop_programs
from benchmarks.loop_programs import PROGRAMS
from timing import ask, best, figure, once, print_table

Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]


def nnvm_compiler() -> Compiler:
    import nnvm

    return partial(nnvm.jit, strict=True)


def numba_compiler(parallel: bool = False) -> Compiler:
    import numba

    loop_programs.prange = numba.prange
    for _, function in inspect.getmembers(loop_programs, inspect.isfunction):
        numba.extending.register_jitable(function)
    return numba.njit(parallel=parallel)


ENGINES = {
    "nnvm": nnvm_compiler,
    "numba": numba_compiler,
    "numba, parallel": partial(numba_compiler, parallel=True),
}
PEERS = list(ENGINES)[1:]


def measure(engine: str, names: list[str]) -> dict[str, Any]:
    compiler, rows = ENGINES[engine](), {}
    compiler(lambda x: x + 1)(np.ones(3))  # The engine's own start is no part of a first call.
    for name in names:
        function, arguments = PROGRAMS[name]
        call = partial(compiler(function), *arguments(np.random.default_rng(0)))
        first, result = once(call)
        norm = float(np.linalg.norm(np.ravel(result).astype(float)))
        rows[name] = {"first": first, "steady": best(call), "norm": norm}
    return rows


def report(results: dict[str, Any]) -> None:
    lines, leads = [], {"steady": [], "first": []}
    for name, ours in results["nnvm"].items():
        np.testing.assert_allclose(ours["norm"], results["numba"][name]["norm"], 1e-9, err_msg=name)
        for kind, found in leads.items():
            found.append(min(results[peer][name][kind] for peer in PEERS) / ours[kind])
        times = [each[name]["steady"] * 1e6 for each in results.values()]
        figures = [*times, leads["steady"][-1], ours["first"] * 1e3, leads["first"][-1]]
        lines.append([name, *map(figure, figures)])
    print_table(["Program", *results, "Lead", "First call, ms", "Lead"], lines)
    for kind, found in leads.items():
        mean = statistics.geometric_mean(found)
        print(f"\n{kind}: geometric mean {mean:.2f}, worst {min(found):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PROGRAMS))
    parser.add_argument("--engine", help="time this one alone, and print JSON")
    options = parser.parse_args()
    if options.engine:
        print(json.dumps(measure(options.engine, options.names)))
    else:
        report({engine: ask(__file__, *options.names, "--engine", engine) for engine in ENGINES})


if __name__ == "__main__":
    main()
