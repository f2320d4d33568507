"""Records what MXNet computes for its operators, with random options and at extreme values.

It needs MXNet 1.9.1, and not nnvm:

    MXNET_SUBGRAPH_BACKEND=NONE python tools/record_mxnet_outputs.py [FOLDER [ROUNDS]]

Each round draws every random case again. The cases at the edges go to a file of their own. The
default folder is the one that the tests read.
"""

import itertools
import json
import lzma
import sys
from pathlib import Path

import mxnet as mx
from mxnet_cases import CASES, Draw
from mxnet_edge_cases import EDGE_CASES

FOLDER = Path(__file__).parents[1] / "tests/formats/mxnet"


def listed(array):
    values = (
        [float(str(x)) for x in array.flat] if array.dtype.kind == "f" else array.ravel().tolist()
    )
    return [array.dtype.name, array.shape, values]


def run(name, arrays, attrs, draw):
    """Inputs that a case leaves out are weights, which get the shapes that MXNet infers."""
    variables = [mx.sym.var(f"x{n}", dtype=x.dtype) for n, x in enumerate(arrays)]
    spaces = (mx.sym, mx.sym._internal, mx.sym.contrib)
    names = (name, name, name.replace("_contrib_", ""))
    function = next(getattr(*pair) for pair in zip(spaces, names) if hasattr(*pair))  # noqa: B905
    symbol = function(*variables, name="y", **attrs)
    if attrs.get("act_type") == "rrelu":
        symbol = symbol[0]  # the other output is for training
    given = {f"x{n}": x for n, x in enumerate(arrays)}
    executor = symbol.simple_bind(mx.cpu(), "null", **{key: x.shape for key, x in given.items()})
    inputs = {}
    for key, target in {**executor.arg_dict, **executor.aux_dict}.items():
        weight = draw.positive(*target.shape) if key.endswith("var") else draw.array(*target.shape)
        inputs[key] = given.get(key, weight).astype(target.dtype)
        target[:] = inputs[key]
    outputs = [y.asnumpy() for y in executor.forward(is_train=False)]
    return {
        "graph": json.loads(symbol.tojson()),
        "inputs": {key: listed(x) for key, x in inputs.items()},
        "outputs": list(map(listed, outputs)),
    }


def record(path, all_cases, rounds):
    records = []
    for turn, (number, cases) in itertools.product(range(rounds), enumerate(all_cases)):
        draw = Draw([turn, number])
        for name, arrays, attrs in cases(draw):
            try:
                records.append(run(name, arrays, attrs, draw))
            except RuntimeError as error:
                print("MXNet refuses", name, attrs, str(error).strip().splitlines()[-1][-110:])
    path.write_bytes(lzma.compress(json.dumps(records, separators=(",", ":")).encode()))
    print(len(records), "cases")


def main(folder=FOLDER, rounds=2):
    record(Path(folder, "recorded_outputs.json.xz"), CASES, int(rounds))
    record(Path(folder, "recorded_edges.json.xz"), EDGE_CASES, 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
