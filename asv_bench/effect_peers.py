"""Times functions with steps beside plain Python, and samplers beside numba.

python asv_bench/effect_peers.py    needs numba
"""

import numba
from benchmarks.effects import SAMPLERS, STEPS, warmed_up
from timing import best, figure, print_table

import nnvm


def main() -> None:
    rows = []
    for peer, prepare, programs in (
        ("Python", lambda f: f, STEPS),
        ("numba", numba.njit, SAMPLERS),
    ):
        for name, (function, arguments) in programs.items():
            ours, theirs = (best(warmed_up(f(function), arguments)) for f in (nnvm.jit, prepare))
            rows.append([name, peer, *map(figure, (ours * 1e6, theirs * 1e6, theirs / ours))])
    print_table(["Program", "Peer", "nnvm", "Peer", "Lead"], rows)


if __name__ == "__main__":
    main()
