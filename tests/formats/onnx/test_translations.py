"""What the standard's node tests leave out, against onnxruntime: older opsets and rarer options."""

import numpy as np
import pytest

import nnvm

CASES = [
    (11, "Softmax <axis=1> (x)", {}),
    (13, "Softmax <axis=1> (x)", {}),
    (11, "Softmax (x)", {}),
    (11, "LogSoftmax <axis=-2> (x)", {}),
    (11, "Hardmax <axis=2> (x)", {}),
    (11, "ReduceSum <axes=[1, -1], keepdims=0> (x)", {}),
    (13, "ReduceMax <axes=[0]> (x)", {}),
    (11, "ReduceLogSumExp (x)", {}),
    (11, "Unsqueeze <axes=[-1, 1]> (x)", {}),
    (9, "Clip <min=-0.5> (x)", {}),
    (9, "Slice <starts=[1], ends=[-1], axes=[2]> (x)", {}),
    (9, "Pad <pads=[0, 0, 1, 2, 0, 0, 3, 0], value=1.5> (x)", {}),
    (9, "Upsample (x, s)", {"s": np.float32([1, 1, 2, 3])}),
    (13, "Slice (x, a, b, c, d)", {"a": [-99, 3], "b": [-99, 0], "c": [1, 3], "d": [-1, -2]}),
    (13, "Slice (x, a, b, c, d)", {"a": [-1], "b": [-(2**63)], "c": [2], "d": [-1]}),
    (13, "Reshape (x, s)", {"s": [0, -1, 0]}),
    (13, "Expand (x, s)", {"s": [3, 1, 1, 1, 1]}),
    (13, "Gather <axis=-2> (x, i)", {"i": [-1]}),
    (13, "Gather <axis=1> (x, i)", {"i": [[-1, 0]]}),
    (13, "GatherElements <axis=2> (x, i)", {"i": [[[[-1, 0]]]]}),
    (13, 'Pad <mode="reflect"> (x, p)', {"p": [0, 0, -1, 2, 0, 0, 2, -1]}),
    (13, 'Resize <mode="linear"> (x, , s)', {"s": np.float32([1, 1, 0.7, 1.3])}),
    (13, "Resize (x, , s)", {"s": np.float32([1, 1, 2.5, 0.7])}),
    (11, 'Resize <mode="cubic"> (x, e, e, s)', {"e": np.float32([]), "s": [2, 4, 3, 13]}),
    (12, "MaxPool <kernel_shape=[3, 2], strides=[2, 3], ceil_mode=1> (x)", {}),
    (12, 'MaxPool <kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_LOWER"> (x)', {}),
    (
        19,
        "AveragePool <kernel_shape=[3, 3], strides=[2, 4], pads=[0, 1, 0, 1], ceil_mode=1, "
        "count_include_pad=1> (x)",
        {},
    ),
    (11, "Conv <group=2, dilations=[2, 1], pads=[1, 0, 2, 3]> (x, w)", {"w": (6, 2, 2, 3)}),
    (11, "ConvTranspose <strides=[2, 2], output_shape=[12, 20]> (x, w)", {"w": (4, 3, 3, 3)}),
    (11, 'ConvTranspose <strides=[2, 2], auto_pad="SAME_LOWER"> (x, w)', {"w": (4, 3, 3, 3)}),
    (17, "LayerNormalization <axis=2> (x, g, b)", {"g": (6, 10), "b": (6, 10)}),
    (11, "PRelu (x, s)", {"s": (4, 1, 1)}),
]


@pytest.mark.parametrize(("opset", "node", "given"), CASES, ids=[case[1] for case in CASES])
def test_an_operator_agrees_with_onnxruntime(write, check, floats, opset, node, given):
    weights = {key: floats(*x) if isinstance(x, tuple) else x for key, x in given.items()}
    path = write(f"g (float[n, 4, h, w] x) => (float[] y) {{ y = {node} }}", opset, **weights)
    check(path, {"x": floats(2, 4, 6, 10)})


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("name", "gates", "options"),
    [("RNN", 1, ""), ("GRU", 3, ""), ("GRU", 3, ", linear_before_reset=1"), ("LSTM", 4, "")],
)
def test_recurrent_layers_stop_at_each_length(
    write, check, floats, name, gates, options, direction
):
    ways, more = 1 + (direction == "bidirectional"), ", c, p" * (name == "LSTM")
    shapes = {"w": (gates * 5, 4), "r": (gates * 5, 5), "b": (gates * 10,), "h": (3, 5)}
    shapes |= {"c": (3, 5), "p": (15,)} if more else {}
    path = write(
        f"""g (float[t, 3, 4] x, int32[3] n) => (float[] y, float[] last) {{
            y, last = {name} <hidden_size=5, clip=2.0, direction="{direction}"{options}>
                (x, w, r, b, n, h{more})
        }}""",
        **{key: floats(ways, *shape) / 3 for key, shape in shapes.items()},
    )
    check(path, {"x": floats(6, 3, 4), "n": np.int32([6, 1, 4])})


def test_integers_divide_towards_zero(write, check):
    path = write("g (int32[4] a, int32[4] b) => (int32[4] q, int32[4] p) {q=Div(a,b) p=Pow(a,b)}")
    check(path, {"a": np.int32([-7, 7, -1, 7]), "b": np.int32([2, -2, -3, 2])})


def test_a_split_by_attribute_and_by_count(write, check, floats):
    text = "g (float[n] x) => (float[] a, float[] b) {{ a, b = Split <{}> (x) }}"
    check(write(text.format("split=[1, 4]"), 11), {"x": floats(5)})
    check(write(text.format("num_outputs=2")), {"x": floats(5)}, {"x": floats(6)})


def test_a_half_precision_softmax_outlasts_a_total_that_overflows(write):
    model = nnvm.load(write("g (float16[n] x) => (float16[n] y) { y = Softmax (x) }"))
    np.testing.assert_array_equal(model(x=np.zeros(2**17, np.float16)), 2.0**-17)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ('Gelu <approximate="fast"> (x)', "approximate='fast' is not supported"),
        ("LayerNormalization <stash_type=16> (x, x)", "stash_type=16 is not supported"),
        ("Cast <to=16> (x)", "bfloat16 is not supported"),
        ("Add (x, i)", "mix float32 and int64"),
        ("Sqrt (i)", "cannot be a tensor of int64"),
        ("Add (x, missing)", "'missing' is used"),
        ("Transpose <perm=[0, 0]> (x)", "Transpose 'y'"),
        ("Dropout (x, , t)", "random numbers"),
    ],
)
def test_what_cannot_be_run_as_written_is_refused(write, node, cause):
    path = write(f"g (float[2, 2] x) => (float[] y) {{ y = {node} }}", 20, i=[1], t=True)
    with pytest.raises(nnvm.errors.FormatError, match=cause):
        nnvm.load(path)


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric", "half_pixel_symmetric"])
def test_a_nearest_resize_breaks_near_ties_as_onnxruntime_does(write, check, coordinates, rounding):
    node = f'Resize <coordinate_transformation_mode="{coordinates}", nearest_mode="{rounding}">'
    x = np.arange(60, dtype=np.float32)[None]
    for scale in (1 / 3, 0.3, 0.6, 1.3, 2.4):
        by_size = np.array([1, round(60 * scale)])
        for inputs, given in (("x, , s", np.float32([1, scale])), ("x, , , s", by_size)):
            text = f"g (float[1, 60] x) => (float[] y) {{ y = {node} ({inputs}) }}"
            check(write(text, 19, s=given), {"x": x})


@pytest.mark.parametrize(
    "options",
    [
        "kernel_shape=[3, 2], strides=[2, 3], ceil_mode=1",
        "kernel_shape=[2, 3], pads=[1, 0, 1, 2], dilations=[2, 1], storage_order=1",
        "kernel_shape=[6, 10]",
    ],
)
def test_the_places_of_tied_maxima_are_those_of_onnxruntime(write, check, floats, options):
    text = (
        f"g (float[2, 3, 6, 10] x) => (float[] y, int64[] at) {{ y, at = MaxPool <{options}> (x) }}"
    )
    check(write(text), {"x": floats(2, 3, 6, 10).round()})
