"""Times gradients through plain Python loops in nnvm and in ports to JAX and PyTorch.

python asv_bench/gradient_peers.py [NAME ...] [--engines ENGINE ...]    needs jax, torch and scipy
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from benchmarks.gradient_programs import BUNDLE, PROGRAMS, SMOOTH_LOOP_PROGRAMS
from timing import ask, best, figure, once, print_table

Call = Callable[[], Any]
Row = dict[str, Any]  # by engine: its measurements, or None if it failed

EVERY_PROGRAM = {**PROGRAMS, "bundle": BUNDLE, **SMOOTH_LOOP_PROGRAMS}
ENGINES = {
    "nnvm": list(EVERY_PROGRAM),
    "jax": [*PROGRAMS, "bundle"],
    "torch": ["gaussian_mixture", "gaussian_mixture_by_component", "lstm", "soft_dtw", "bundle"],
}
WORST = {"steady lead": min, "first call lead": min, "ratio to value": max}
TOLERANCE = 1e-6


def warm_up(x: Any) -> Any:
    """Each engine differentiates this first, since its own start is no part of a first call."""
    return (x * x).sum()


def nnvm_maker(name: str) -> Callable[..., Call]:
    import nnvm

    nnvm.value_and_grad(warm_up, strict=True)(np.ones(3))
    transform = partial(nnvm.jacobian, sparse=True) if name == "bundle" else nnvm.value_and_grad
    function = EVERY_PROGRAM[name].function
    return lambda *arguments: partial(transform(function, strict=True), *arguments)


def peer_maker(engine: str, name: str) -> Callable[..., Call]:
    ports = importlib.import_module(f"gradient_ports_{engine}")
    ports.gradient_call(warm_up, np.ones(3))()
    if name == "bundle":
        return ports.bundle_call
    return partial(ports.gradient_call, ports.PORTS[name])


def value_time(name: str, arguments: tuple[Any, ...]) -> float:
    import nnvm

    call = partial(nnvm.jit(EVERY_PROGRAM[name].function, strict=True), *arguments)
    call()
    return best(call)


def arrays_in(result: Any) -> list[np.ndarray]:
    if isinstance(result, dict):
        result = [result[key] for key in sorted(result)]
    if isinstance(result, tuple | list):
        return [array for part in result for array in arrays_in(part)]
    if scipy.sparse.issparse(result):
        return [result @ np.random.default_rng(1).normal(size=result.shape[1])]
    return [np.asarray(result).ravel()]


def sketches(result: Any) -> list[list[float]]:
    """A few random projections of each array: short, yet moved by an error in any element."""
    rng = np.random.default_rng(2)
    return [(rng.normal(size=(8, array.size)) @ array).tolist() for array in arrays_in(result)]


def measure(engine: str, name: str) -> dict[str, Any]:
    maker = nnvm_maker(name) if engine == "nnvm" else peer_maker(engine, name)
    arguments = EVERY_PROGRAM[name].arguments(np.random.default_rng(0))
    preparation, call = once(partial(maker, *arguments))
    first, result = once(call)
    found = {"first": preparation + first, "sketches": sketches(result), "steady": best(call)}
    if engine == "nnvm" and name != "bundle":  # A Jacobian is many gradients.
        found["value"] = value_time(name, arguments)
    return found


def measure_apart(engine: str, name: str) -> dict[str, Any] | None:
    """Each program gets a process of its own, so that even a crash loses only its row."""
    try:
        return ask(__file__, name, "--measure", engine)
    except subprocess.CalledProcessError as error:
        print(f"{name} failed in {engine}, with status {error.returncode}", file=sys.stderr)
        return None


def agree(ours: list[list[float]], theirs: list[list[float]]) -> bool:
    if len(ours) != len(theirs):
        return False
    errors = np.linalg.norm(np.subtract(ours, theirs), axis=1)
    return bool(np.all(errors <= TOLERANCE * np.linalg.norm(theirs, axis=1)))


def verdict(row: Row) -> str:
    results = [found["sketches"] for found in row.values() if found]
    if not all(np.isfinite(each).all() for each in results):
        return "not finite"
    if not all(agree(results[0], each) for each in results[1:]):
        return "differ"
    if None in row.values():
        return "failed"
    return "agree" if len(results) > 1 else "unchecked"


def ratios(row: Row) -> dict[str, float]:
    if verdict(row) not in ("agree", "unchecked") or "nnvm" not in row:
        return {}
    ours, peers = row["nnvm"], [row[engine] for engine in row if engine != "nnvm"]
    found = {"ratio to value": ours["steady"] / ours["value"]} if "value" in ours else {}
    if peers:
        found["steady lead"] = min(peer["steady"] for peer in peers) / ours["steady"]
    if "jax" in row:  # PyTorch runs eagerly here, so JAX is the one compiler.
        found["first call lead"] = row["jax"]["first"] / ours["first"]
    return found


def milliseconds(row: Row, engine: str, kind: str) -> str:
    if engine not in row:
        return ""
    if row[engine] is None:
        return "failed"
    return figure(row[engine][kind] * 1e3) if kind in row[engine] else ""


def report(rows: dict[str, Row], engines: list[str]) -> None:
    header = ["Program", *(f"{engine}, ms" for engine in engines), "Lead"]
    header += [*(f"First call in {engine}, ms" for engine in engines), "Lead"]
    header += ["Value in nnvm, ms", "Ratio to value", "Results"]
    lines, found = [], {name: ratios(row) for name, row in rows.items()}
    for name, row in rows.items():
        line = [name]
        for kind, lead in (("steady", "steady lead"), ("first", "first call lead")):
            line += [milliseconds(row, engine, kind) for engine in engines]
            line.append(figure(found[name].get(lead)))
        line += [milliseconds(row, "nnvm", "value"), figure(found[name].get("ratio to value"))]
        lines.append([*line, verdict(row)])
    print_table(header, lines)
    for kind, pick in WORST.items():
        column = {name: each[kind] for name, each in found.items() if kind in each}
        if column:
            mean, worst = statistics.geometric_mean(column.values()), pick(column, key=column.get)
            print(f"\n{kind}: geometric mean {mean:.2f} of {len(column)}", end=", ")
            print(f"worst {column[worst]:.2f} ({worst})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(EVERY_PROGRAM))
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--measure", choices=ENGINES, help="time one program here, and print JSON")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in EVERY_PROGRAM]:
        parser.error(f"no program {', '.join(unknown)}; choose from {', '.join(EVERY_PROGRAM)}")
    if options.measure:
        print(json.dumps(measure(options.measure, options.names[0])))
        return
    rows = {}
    for name in options.names:
        if engines := [engine for engine in options.engines if name in ENGINES[engine]]:
            rows[name] = {engine: measure_apart(engine, name) for engine in engines}
    report(rows, options.engines)
    if bad := [name for name, row in rows.items() if verdict(row) not in ("agree", "unchecked")]:
        sys.exit(f"\nFailed or wrong, and left out of the means: {', '.join(bad)}")


if __name__ == "__main__":
    main()
