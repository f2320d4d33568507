"""Times the programs of the benchmarks in nnvm and in its peers, and checks their results.

python asv_bench/array_peers.py [--plot FILE]    needs autograd, jax, numba, torch and matplotlib

A loss is timed with its gradient. A peer that cannot run a program has an empty cell.
"""

import argparse
import json
import os
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from benchmarks import programs
from benchmarks.workloads import WORKLOADS, Workload
from timing import ask, best, figure, once, print_table

SIZES = {"small": 1_000, "large": 1_000_000}
Call = Callable[[], Any]


def python_loop(step: Callable[[Any], Any], state: Any, times: int) -> Any:
    for _ in range(times):
        state = step(state)
    return state


def program_on(workload: Workload, library: Any, repeat: Any = python_loop) -> Any:
    programs.np, programs.repeat = library, repeat
    return workload.program


def with_nnvm(workload: Workload, inputs: list[Any]) -> Call:
    import nnvm

    program, argnums = workload.program, workload.argnums
    return partial(nnvm.value_and_grad(program, argnums) if argnums else nnvm.jit(program), *inputs)


def with_numpy(workload: Workload, inputs: list[Any]) -> Call:
    if not workload.argnums:
        return partial(program_on(workload, np), *inputs)
    import autograd
    import autograd.numpy

    program = program_on(workload, autograd.numpy)
    return partial(autograd.value_and_grad(program, workload.argnums), *inputs)


def with_numba(workload: Workload, inputs: list[Any], parallel: bool = False) -> Call:
    import numba

    if workload.argnums:
        raise NotImplementedError("numba has no gradients")
    return partial(numba.njit(program_on(workload, np), parallel=parallel), *inputs)


def with_jax(workload: Workload, inputs: list[Any]) -> Call:
    import jax

    def repeat(step: Any, state: Any, times: int) -> Any:
        return jax.lax.scan(lambda state, _: (step(state), None), state, length=times)[0]

    jax.config.update("jax_enable_x64", True)
    jax.clear_caches()
    program, argnums = program_on(workload, jax.numpy, repeat), workload.argnums
    compiled = jax.jit(jax.value_and_grad(program, argnums) if argnums else program)
    placed = jax.device_put(inputs)
    return lambda: jax.block_until_ready(compiled(*placed))


def with_torch(workload: Workload, inputs: list[Any]) -> Call:
    import torch

    if workload.has_loop:
        raise NotImplementedError("torch.compile would unroll the loop")
    program = program_on(workload, SimpleNamespace(**{**vars(torch), "max": torch.amax}))
    tensors = list(map(torch.from_numpy, inputs))
    if not workload.argnums:
        return partial(torch.compile(program, dynamic=False), *tensors)
    torch.compiler.reset()
    compiled = torch.compile(torch.func.grad_and_value(program, workload.argnums), dynamic=False)
    return lambda: compiled(*tensors)[::-1]


ENGINES = {
    "nnvm": with_nnvm,
    "NumPy": with_numpy,
    "numba": with_numba,
    "numba, parallel": partial(with_numba, parallel=True),
    "JAX": with_jax,
    "torch.compile": with_torch,
}
PEERS, COMPILERS = list(ENGINES)[1:], list(ENGINES)[2:]


def measure(engine: str, names: list[str]) -> dict[str, Any]:
    rows = {}
    for name in names:
        workload = WORKLOADS[name]
        for label, size in SIZES.items():
            try:
                call = ENGINES[engine](workload, list(workload.make_inputs(size).values()))
                first, result = once(call)
            except Exception:
                if engine == "nnvm":
                    raise
                continue
            arrays = [result[0], *result[1]] if workload.argnums else [result]
            norms = [float(np.linalg.norm(np.asarray(x, float))) for x in arrays]
            rows[f"{name}, {label}"] = {"first": first, "steady": best(call), "norms": norms}
    return rows


def lead(results: dict[str, Any], row: str, kind: str, peers: list[str]) -> float:
    quickest = min(results[peer][row][kind] for peer in peers if row in results[peer])
    return float(quickest / results["nnvm"][row][kind])


def plot(leads: dict[str, float], path: str) -> None:
    import matplotlib.pyplot as plt

    _, axes = plt.subplots(figsize=(7, 6), layout="constrained")
    for label, marker in zip(SIZES, "os", strict=True):
        chosen = {row.partition(",")[0]: x for row, x in leads.items() if row.endswith(label)}
        axes.plot(chosen.values(), chosen.keys(), marker, label=f"{SIZES[label]:,} elements")
    axes.axvline(1, color="black", linewidth=1)
    axes.set(
        xscale="log", xlabel="The best peer's time over nnvm's (right of the line, nnvm leads)"
    )
    axes.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.3)
    axes.legend(loc="lower right")
    plt.savefig(path)


def report(results: dict[str, Any], plot_path: str | None) -> None:
    ours = results["nnvm"]
    for peer in PEERS:
        for row, measured in results[peer].items():
            np.testing.assert_allclose(ours[row]["norms"], measured["norms"], 1e-4, err_msg=row)
    steady = {row: lead(results, row, "steady", PEERS) for row in ours}
    first = {row: lead(results, row, "first", COMPILERS) for row in ours}
    lines = []
    for row in ours:
        times = [each[row]["steady"] * 1e6 if row in each else None for each in results.values()]
        lines.append(
            [row, *map(figure, [*times, steady[row], ours[row]["first"] * 1e3, first[row]])]
        )
    print_table(["Program", *results, "Lead", "First call, ms", "Lead"], lines)
    for name, leads in (("Steady", steady), ("First call", first)):
        mean, worst = statistics.geometric_mean(leads.values()), min(leads.values())
        print(f"\n{name}: geometric mean {mean:.2f}, worst {worst:.2f}")
    if plot_path:
        plot(steady, plot_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--plot")
    parser.add_argument("--engine", help="time this one alone, and print JSON")
    options = parser.parse_args()
    if options.engine:
        print(json.dumps(measure(options.engine, options.names)))
        return
    with tempfile.TemporaryDirectory() as cache:
        cold = os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache}
        results = {e: ask(__file__, *options.names, "--engine", e, env=cold) for e in ENGINES}
    report(results, options.plot)


if __name__ == "__main__":
    main()
