"""Calls of MXNet's operators at the edges of their domains, for record_mxnet_outputs.py.

Left out is what docs/mxnet.md lists among the differences: values on which MXNet's own kernels
disagree, and NaN that only its order of operations makes.
"""

import itertools

import numpy as np
from mxnet_cases import UNARY_EVERYWHERE, UNARY_ON_FRACTIONS

EDGE_CASES = []
case = EDGE_CASES.append

INF, NAN = np.inf, np.nan
MAGNITUDES = [0, 1e-40, 1e-20, 1e-6, 0.49999997, 0.5, 1, 1.5, 2.5, 3, 25, 95, 8388609, 1e20, 3e38]
EXTREMES = np.array([*MAGNITUDES, INF, *(-x for x in MAGNITUDES), -INF, NAN], "f")
FEW = np.array([0, 1e-30, 0.1, 1, 2, 7.5, 1e30, INF, -0.1, -1, -3, -1e30, -INF, NAN], "f")
ROWS = np.array(
    [
        [0, 0, 0, 0],
        [0, 50, 120, -120],
        [2, 2, 1, 1],
        [1e-30, 0, -1e-30, 2e-30],
        [1e30, -1e30, 1e30, 5e29],
        [3e38, 3e38, 3e38, 3e38],
        [1, INF, 2, INF],
        [1, -INF, 2, 0],
        [-INF, -INF, -INF, -INF],
        [NAN, 1, 3, 2],
        [1, 3, NAN, 2],
        [1, 3, 2, NAN],
        [NAN, NAN, NAN, NAN],
    ],
    "f",
)
FINITE_ROWS = ROWS[:4]
INDICES = np.array([0, 2, 0.9, -0.9, -1, -2.5, -3, -4, 3, 7, 1e6, -1e6], "f")
COMPARED = "equal not_equal greater greater_equal lesser lesser_equal logical_and logical_or"
SHARED = f"{COMPARED} logical_xor maximum minimum hypot mod power".split()
UNARY_ON_INTEGERS = "abs sign square negative relu round rint ceil floor fix logical_not"
INTEGER_TYPES = ("int32", "uint8", "int8", "int64")


def _integers(dtype):
    return np.array([0, 1, 2, 3, 7, 100, 127, -1, -2, -7, -128]).astype(dtype)


def _pairs(values):
    return [x.ravel() for x in np.meshgrid(values, values)]


@case
def _unary(d):
    for name in f"{UNARY_EVERYWHERE} {UNARY_ON_FRACTIONS} arccosh".split():
        if name != "argmax_channel":
            yield name, [EXTREMES], {}
    for name in UNARY_ON_INTEGERS.split():
        for dtype in INTEGER_TYPES:
            yield name, [_integers(dtype)], {}
        if name != "square":
            yield name, [np.array([2**24 + 1, -(2**24) - 1], "i")], {}
    for kind in ("relu", "sigmoid", "softrelu", "softsign", "tanh"):
        yield "Activation", [EXTREMES[:-1] if kind == "relu" else EXTREMES], {"act_type": kind}
    for kind in ("elu", "gelu", "leaky", "rrelu", "selu"):
        yield "LeakyReLU", [EXTREMES[None]], {"act_type": kind}
    for slope in (0, -1, 3):
        x = EXTREMES[None] if slope else EXTREMES[None, np.isfinite(EXTREMES)]
        yield "LeakyReLU", [x], {"slope": slope}
        yield "LeakyReLU", [EXTREMES[None], np.array([slope], "f")], {"act_type": "prelu"}
    yield "hard_sigmoid", [EXTREMES], {}
    for sigma in (0, 1, 3, -2):
        yield "smooth_l1", [EXTREMES], {"scalar": sigma}
    for low, high in ((-1, 2), (2, -1), (-0.5, 2.5), (0, 1e10), (-1e10, 300)):
        for x in (EXTREMES, _integers("int32"), _integers("uint8")):
            yield "clip", [x], {"a_min": low, "a_max": high}
    for dtype in (*INTEGER_TYPES, "float16", "bool"):
        yield (
            "Cast",
            [np.array([0, 0.9, -0.9, -1.5, 127.9, 200, 300, -300, 7e4], "f")],
            {"dtype": dtype},
        )
    yield "where", [FEW, FEW + 1, -FEW], {}


@case
def _binary(d):
    for name in ["add", "sub", "mul", "div", *SHARED]:
        yield f"broadcast_{name}", _pairs(FEW), {}
        for dtype in INTEGER_TYPES:
            x, y = _pairs(_integers(dtype))
            if name == "power":  # beyond these, C++ leaves the conversion of the result open
                x, y = _pairs(np.array([1, 2, 3, -1, -2] if dtype != "uint8" else [0, 1, 3], dtype))
            if name != "hypot":
                yield (
                    f"broadcast_{name}",
                    [x, np.where(y == 0, 1, y).astype(dtype) if name == "div" else y],
                    {},
                )
    for name in ["plus", "minus", "rminus", "mul", "div", "rdiv", "rmod", "rpower", *SHARED]:
        for scalar in (0, 0.1, 0.5, -2, 1e30):
            yield f"_{name}_scalar", [FEW], {"scalar": scalar}
        for scalar, dtype in itertools.product((2.5, -2, 300), ("int32", "uint8")):
            if name not in ("hypot", "power", "rpower"):
                yield f"_{name}_scalar", [_integers(dtype)[1:]], {"scalar": scalar}
    for scalar in (2, -1, 0.5):
        yield "_power_scalar", [np.array([1, 2, 3, 9], "i")], {"scalar": scalar}
    for dtype in ("int32", "int64"):
        large = np.array([2**24 + 1, -(2**30) - 3, 2**31 - 1], dtype)
        for name in ("add", "sub", "mul", "div", "mod", "maximum", "equal", "greater"):
            yield f"broadcast_{name}", [large, np.array([2**24, 7, -10], dtype)], {}
        for name in ("plus", "mul", "div", "mod", "equal"):
            yield f"_{name}_scalar", [large], {"scalar": 2**24 + 1}
        yield "clip", [large], {"a_min": -1e9, "a_max": 2**24 + 3}
        yield "_power_scalar", [np.array([3, 5, 7], dtype)], {"scalar": 11}
        yield "broadcast_hypot", [np.array([3, 5], dtype), np.array([4, 5], dtype)], {}
        for name in ("sqrt", "exp", "log", "reciprocal", "tanh", "smooth_l1"):
            yield name, [np.array([1, 2, 9, 20], dtype)], {}
    for x in (FEW.astype("d"), FEW[[0, 2, 3, 5, 8, 10]].astype("e")):
        for name in ("mod", "power", "hypot", "div"):
            yield f"broadcast_{name}", _pairs(x), {}
        for name in ("equal", "greater", "mod", "mul", "maximum"):
            yield f"_{name}_scalar", [x], {"scalar": 0.1}
        yield "clip", [x], {"a_min": -0.1, "a_max": 0.1}
    yield "_rpower_scalar", [np.array([0, 2, -1, -2], "i")], {"scalar": 2}


@case
def _reductions(d):
    whole = np.array([[100, 100, 100, 27], [-7, 0, 0, 0], [1, 2, 2, 2], [127, 127, 127, 127]])
    for name in ["sum", "mean", "prod", "max", "min", "nansum", "nanprod", "argmax", "argmin"]:
        rows = np.delete(ROWS, range(5, 9), 0) if name == "nansum" else ROWS
        yield name, [rows], {"axis": 1}
        yield name, [rows.T.copy()], {"axis": 0}
        for dtype in INTEGER_TYPES:
            yield name, [whole.astype(dtype)], {"axis": 1}
    yield "argmax_channel", [ROWS], {}
    for order in (1, 2):
        yield "norm", [np.delete(ROWS, range(5, 9), 0)], {"axis": 1, "ord": order}
        yield "norm", [np.array([1e200, 1e200])], {"ord": order}
        yield "norm", [np.array([1e-200, 1e-200])], {"ord": order}
    ordered = ROWS[:9]  # the place of a NaN depends on the steps of the sort
    for is_ascend in (False, True):
        yield "sort", [ordered], {"is_ascend": is_ascend}
        yield "argsort", [ordered], {"is_ascend": is_ascend}
        for kind, k in itertools.product(("both", "mask"), (1, 2)):
            yield "topk", [ordered], {"is_ascend": is_ascend, "ret_typ": kind, "k": k}
    yield "dot", [ROWS, np.array([[1, 0], [0, 0], [2, 0], [1, 0]], "f")], {}


@case
def _indexing(d):
    x = np.arange(36, dtype="f").reshape(12, 3)
    for indices in (INDICES, INDICES.astype("i"), np.resize(FEW[[6, 7, 11, 12, 13]], 12)):
        for mode in ("clip", "wrap"):
            yield "take", [x[:3], indices], {"mode": mode}
            yield "take", [x[:2], indices], {"mode": mode, "axis": 1}
            yield "pick", [x, indices], {"mode": mode}
        yield "one_hot", [indices], {"depth": 3}
        yield "Embedding", [indices], {"input_dim": 3, "output_dim": 2}
    for dtype in ("float32", "float64", "int64"):
        far = np.array([2e9, 3e9, -3e9, 2**32 + 1, 1e10, 4e18], dtype)
        for mode in ("clip", "wrap"):
            yield "take", [x[:7, 0], far], {"mode": mode}
            yield "take", [x[:7].T[:1].copy(), far], {"mode": mode, "axis": 1}
            yield "pick", [x[:6], far], {"mode": mode}
        yield "one_hot", [far], {"depth": 3}
        yield "Embedding", [far, x[:7, :1]], {"input_dim": 7, "output_dim": 1}
    for dtype in ("uint8", "int8", "float16"):
        yield "take", [np.arange(300, dtype="f"), _integers(dtype)], {}
    yield "batch_take", [x, INDICES.astype("i")], {}
    yield "gather_nd", [x, np.array([[0, -1, 1.9], [-3, 2, -0.5]], "f")], {}
    yield "one_hot", [INDICES], {"depth": 3, "on_value": 2.7, "off_value": -0.7, "dtype": "int32"}
    for begin, end, step in itertools.product((None, -99, -2, 1, 99), (None, -99, -1, 99), (1, -1)):
        yield "slice", [x[:4, 0]], {"begin": (begin,), "end": (end,), "step": (step,)}
    steps, by_length = d.array(3, 4, 2), {"use_sequence_length": True}
    yield "SequenceMask", [steps, np.array([0, 1.9, 3, 9], "f")], by_length | {"value": -1e30}
    yield (
        "SequenceMask",
        [steps.astype("i"), np.array([0, 1, 3, 2], "i")],
        by_length | {"value": 2.5},
    )
    yield "SequenceMask", [steps * INF, np.array([0, 1, 3, 2], "f")], by_length
    yield "SequenceLast", [steps, np.array([1, 1.9, 3, 2.5], "f")], by_length
    yield "SequenceReverse", [steps, np.array([1, 1.9, 3, 2.5], "f")], by_length
    for dtype in ("float32", "int32"):
        for start, stop, step in ((0, 1, 0.1), (0.5, 4, 1.5), (5, -1, -1.5), (1, 1.3, 0.1)):
            yield "_arange", [], {"start": start, "stop": stop, "step": step, "dtype": dtype}
    for value in (-1.7, 300):
        yield "_full", [], {"shape": 2, "value": value, "dtype": "uint8"}
    options = {"mode": "constant", "pad_width": (0, 0, 0, 0, 1, 0, 0, 1), "constant_value": -INF}
    yield "Pad", [d.array(1, 1, 2, 2)], options


@case
def _outputs(d):
    for name in ("softmax", "log_softmax", "softmin", "SoftmaxActivation", "SoftmaxOutput"):
        yield name, [ROWS[[0, 1, 2, 3, 4, 5, 7]] if name != "log_softmax" else FINITE_ROWS], {}
    for name in ("softmax", "log_softmax", "softmin"):
        for temperature in (1e-3, 1e-10, 1e10):
            yield name, [ROWS[:6]], {"temperature": temperature}
    for options in ({}, {"temperature": 0.5}):
        yield "softmax", [ROWS[:4], np.array([0, 1, 4, 2], "i")], options | {"use_length": True}
    yield "LogisticRegressionOutput", [ROWS], {}
    yield "softmax_cross_entropy", [np.array([[0, 50], [0, 120]], "f"), np.zeros(2, "f")], {}
    for row, label in itertools.product(ROWS, (0, 1.9)):
        yield "softmax_cross_entropy", [row[None], np.array([label], "f")], {}
    yield "softmax_cross_entropy", [np.array([[0, 50.0]]), np.zeros(1)], {}


@case
def _layers(d):
    images = ROWS.reshape(-1, 1, 2, 2)
    for kind in ("max", "avg", "sum", "lp"):
        options = {"pool_type": kind, "kernel": (2, 2)}
        for power in (1, 2, 3) if kind == "lp" else (None,):
            for more in ({}, {"global_pool": True}, {"pad": (1, 1)}):
                yield "Pooling", [images], options | more | {"p_value": power}
    yield "Pooling_v1", [images], {"kernel": (2, 2)}
    yield "_contrib_AdaptiveAvgPooling2D", [images], {}
    yield "_contrib_BilinearResize2D", [images[:6]], {"height": 3, "width": 3}
    yield "_contrib_BilinearResize2D", [images], {"height": 2, "width": 2}
    yield "UpSampling", [images], {"scale": 2, "sample_type": "nearest"}
    offset = np.array([[1000, 1000.5, 1001, 1002], [1e-4, 0, 0, 0]], "f")
    for rows in (ROWS, offset):
        yield "L2Normalization", [rows], {}
        yield "LayerNorm", [rows], {}
        yield "InstanceNorm", [rows[:, None]], {}
        yield "GroupNorm", [rows[:4, :, None]], {}
        yield "LRN", [rows[:, :, None, None]], {"nsize": 3}
    ones, variances = np.ones(4, "f"), np.array([0, 1e-12, 1e30, -1], "f")
    for eps in (1e-12, 1e-5):
        yield "BatchNorm", [ROWS, ones * NAN, ones, ones, variances], {"eps": eps}
    yield "FullyConnected", [np.delete(ROWS, [4, 5], 0)], {"num_hidden": 2}
    for scale in (0.1, 0.7, 1.1):
        options = {"scale_height": scale, "scale_width": scale}
        yield "_contrib_BilinearResize2D", [d.array(1, 1, 10, 10)], options
    for size in (7, 13):
        yield "_contrib_AdaptiveAvgPooling2D", [d.array(1, 1, 1, 91)], {"output_size": (1, size)}
    for mode in ("gru", "lstm", "rnn_relu", "rnn_tanh"):
        yield "RNN", [ROWS[None, :5]], {"mode": mode, "state_size": 2, "num_layers": 1}


@case
def _detection(d):
    unit, half = [0, 0, 1, 1], [0, 0, 1, 0.5]
    for boxes in (
        [[0, 0.5, *unit], [0, 0.5, *unit], [0, 0.5, 2, 2, 3, 3]],
        [[0, 0.9, *unit], [0, 0.8, *half], [0, 0, 4, 4, 5, 5]],
        [[0, 0.9, 1, 1, 1, 1], [0, 0.8, 1, 1, 1, 1], [0, 0.7, *unit]],
        [[0, 0.9, 1, 1, 0, 0], [0, 0.8, 1, 1, 0, 0], [0, 0.7, *unit]],
        [[0, 0.9, 1, 0, 0, 1], [0, 0.8, *unit], [0, 0.7, -1, -1, 2, 2]],
        [[-1, 0.9, *unit], [0.5, 0.8, *unit], [0, 0.7, *unit]],
        [[0, NAN, *unit], [0, INF, *half], [0, -INF, *unit]],
        [[0, 0.9, 0, 0, NAN, 1], [0, 0.8, *unit], [0, 0.7, 0, 0, INF, INF]],
    ):
        for options in (
            {},
            {"id_index": 0},
            {"overlap_thresh": 0},
            {"valid_thresh": -1},
            {"topk": 0, "out_format": "center"},
            {"overlap_thresh": 1},
        ):
            yield "_contrib_box_nms", [np.array(boxes, "f")], options
    for options in ({}, {"clip": 2}, {"clip": 2, "std2": 0.1}):
        yield "_contrib_box_decode", [ROWS[None], np.ones((1, len(ROWS), 4), "f")], options
    rois = [[0, -9, -9, -5, -5], [0, -2, -2, 9, 9]]
    rois += [[0, 3, 3, 5, 5], [0, -1.5, -1.5, -0.5, -0.5], [0.9, *unit], [-0.5, *unit]]
    for aligned, samples in itertools.product((False, True), (-1, 1)):
        options = {"pooled_size": (2, 1), "spatial_scale": 1, "sample_ratio": samples}
        empty = [[0, 1, 1, 1, 1], [0, 3, 3, 1, 1]] * (not aligned)  # MXNet aborts otherwise
        arrays = [d.array(1, 1, 4, 4), np.array(rois + empty, "f")]
        yield "_contrib_ROIAlign", arrays, options | {"aligned": aligned}
    for steps in ((0.5, 0.25), (0, 0), (-1, -1)):
        yield "_contrib_MultiBoxPrior", [d.array(1, 1, 2, 3)], {"steps": steps}
    anchors = np.array([[unit, unit, half, [0.5, 0.5, 0.5, 0.5]]], "f")
    tied = np.array([[[0.2, 0.2, 0.9, 0], [0.4, 0.4, 0.01, 0.5], [0.4, 0.4, 0, 0.25]]], "f")
    for chances, offset in itertools.product((tied, tied * 0), (0, 1000)):
        for options in ({}, {"threshold": 0}, {"nms_threshold": 1}, {"clip": False}):
            offsets = np.full((1, 16), offset, "f")
            yield "_contrib_MultiBoxDetection", [chances, offsets, anchors], options
    for label in ([0, *unit], [1, 0.5, 0.5, 0.5, 0.5], [0, 2, 2, 3, 3], [-1] * 5):
        for options in ({}, {"negative_mining_ratio": 1}, {"overlap_threshold": 0}):
            labels = np.array([[label, [-1] * 5]], "f")
            yield "_contrib_MultiBoxTarget", [anchors, labels, tied], options
