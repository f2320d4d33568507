"""Convolutions agree with SciPy's correlation, whichever way they are run."""

from random import Random

import numpy as np
import pytest
import scipy.signal
from thread_counts import threads

import nnvm
from nnvm import symbol as sym


def correlate(x, w, strides, padding, dilation, groups):
    x = np.pad(x.astype(float), [(0, 0), (0, 0), *padding])
    reaches = [(size - 1) * step + 1 for size, step in zip(w.shape[2:], dilation, strict=True)]
    spread = np.zeros((*w.shape[:2], *reaches))
    spread[:, :, *(slice(None, None, step) for step in dilation)] = w
    inputs = np.repeat(np.arange(x.shape[1]).reshape(groups, -1), len(w) // groups, axis=0)
    pairs = zip(inputs, spread, strict=True)
    planes = [scipy.signal.correlate(x[:, rows], f[None], "valid", "direct") for rows, f in pairs]
    return np.concatenate(planes, axis=1)[:, :, *(slice(None, None, step) for step in strides)]


def random_case(seed):
    random, rng = Random(seed), np.random.default_rng(seed)
    rank, groups = random.choice([1, 2, 2, 3]), random.choice([1, 1, 2, 19])
    channels, filters = random.choice([(1, 1), (1, 2), (3, 2), (5, 70 // groups)])
    kernel = random.choices([1, 2, 3], k=rank)
    settings = {
        "strides": random.choices([1, 1, 2, 3], k=rank),
        "padding": [tuple(random.choices([0, 1, 3], k=2)) for _ in kernel],
        "dilation": random.choices([1, 1, 2], k=rank),
        "groups": groups,
    }
    sizes = [random.randint(5, [30, 12, 6][rank - 1]) for _ in kernel]
    x = rng.normal(size=(random.randint(1, 2), groups * channels, *sizes))
    return x, rng.normal(size=(groups * filters, channels, *kernel)), settings


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    tolerance = 1e-4 if actual.dtype == np.float32 else 1e-12
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())


@pytest.mark.parametrize("seed", range(40))
def test_constant_and_fed_weights_in_float32_and_float64(seed):
    x, w, settings = random_case(seed)
    x, w = (array.astype("fd"[seed % 2]) for array in (x, w))
    expected = correlate(x, w, **settings)
    for weight, fed in [(w, {}), (sym.Variable("w"), {"w": w})]:
        layer = sym.convolution(sym.Variable("x"), weight, use_bias=False, **settings)
        assert_close(nnvm.compile(layer)(x=x, **fed), expected)


@pytest.mark.parametrize("seed", range(40, 70))
def test_gradients_and_the_transposed_layer_are_adjoint(seed):
    x, w, settings = random_case(seed)
    y = correlate(x, w, **settings)
    g, data, weight = np.sin(y), sym.Variable("x"), sym.Variable("w")
    layer = sym.convolution(data, weight, use_bias=False, **settings)
    by_x, by_w = nnvm.compile(sym.gradients(layer, [data, weight], g))(x=x, w=w)
    assert np.vdot(by_x, np.cos(x)) == pytest.approx(
        np.vdot(g, correlate(np.cos(x), w, **settings))
    )
    assert np.vdot(by_w, np.cos(w)) == pytest.approx(
        np.vdot(g, correlate(x, np.cos(w), **settings))
    )

    axes = zip(x.shape[2:], w.shape[2:], *list(settings.values())[:3], strict=True)
    unused = [(n + sum(pad) - (k - 1) * d - 1) % s for n, k, s, pad, d in axes]
    back = sym.convolution_transpose(data, w, use_bias=False, output_padding=unused, **settings)
    assert_close(nnvm.compile(back)(x=g), by_x)


@pytest.mark.parametrize(
    ("shape", "filters", "padding"),
    [
        ((1, 24, 23, 30), 40, 1),
        ((3, 64, 9, 10), 72, 0),
        ((2, 130, 13, 11), 140, 2),
        ((1, 300, 6, 6), 310, 1),
    ],
)
def test_three_by_three_layers_with_all_that_follows_them(shape, filters, padding):
    rng = np.random.default_rng(0)
    x, w = (
        rng.normal(size=shape).astype("f"),
        rng.normal(size=(filters, shape[1], 3, 3)).astype("f"),
    )
    bias, scale, shift = rng.normal(size=(3, filters, 1, 1)).astype("f")
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), (padding,) * 2, (padding,) * 2])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    y = np.einsum("ncyxij,fcij->nfyx", windows, w, optimize=True)
    residual = rng.normal(size=y.shape).astype("f")

    def finish(y):
        return np.clip(y * scale - shift + residual, 0, 60)

    layer = sym.convolution(sym.Variable("x"), w, bias.ravel(), padding=padding)
    model = nnvm.compile(finish(layer))
    assert "maximum" not in model.explain(x=x)
    with threads(1):
        alone = model(x=x)
    assert_close(alone, finish(y + bias))
    with threads(3):
        np.testing.assert_array_equal(model(x=x), alone)


@pytest.mark.parametrize("name", ["same", "same_lower"])
@pytest.mark.parametrize("size", [7, 8])
def test_named_padding_gives_a_position_for_each_stride(name, size):
    x, w = np.arange(1.0, size + 1).reshape(1, 1, size), np.array([[[1.0, 10, 100]]])
    total = 2 if size == 7 else 1
    pair = (total // 2, total - total // 2)[:: 1 if name == "same" else -1]
    layer = sym.convolution(sym.Variable("x"), w, use_bias=False, strides=2, padding=name)
    assert_close(nnvm.compile(layer)(x=x), correlate(x, w, [2], [pair], [1], 1))


def test_weights_take_their_shapes_from_the_data():
    data = sym.Variable("x", ("batch", 6, "height", 32), "float32")
    layer = sym.convolution(data, filters=8, kernel=3, padding=1, groups=2, name="c")
    assert layer.shape == ("batch", 8, "height", 32)
    g = nnvm.graph.create(layer).apply("InferShape")
    shapes = {node.name: g.attrs["shape"][g.index.entry_id(node)] for node in g.variables}
    assert (shapes["c_weight"], shapes["c_bias"]) == ((8, 3, 3, 3), (8,))


@pytest.mark.parametrize(
    ("shape", "settings", "text"),
    [
        ((1, 4), {}, "one to three axes"),
        ((1, 5, 8), {}, "needs a weight"),
        ((1, 4, 2), {}, "does not fit"),
        ((1, 4, 8), {"groups": 3}, "groups"),
        ((1, 4, 8), {"strides": (1, 2)}, "strides has 2"),
    ],
)
def test_mismatch_is_named(shape, settings, text):
    layer = sym.convolution(sym.Variable("x"), np.ones((6, 4, 3)), use_bias=False, **settings)
    with pytest.raises(nnvm.errors.ShapeError, match=text):
        nnvm.compile(layer)(x=np.ones(shape))


@pytest.mark.parametrize("padding", [(0, 0), (1, 2), (5, 0)])
@pytest.mark.parametrize("dilation", [1, 2])
def test_the_gradient_of_a_lone_window_does_not_depend_on_its_stride(padding, dilation):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(1, 2, 6, 6)), rng.normal(size=(3, 2, 2, 2))
    settings = {"strides": [50_000] * 2, "padding": [padding] * 2, "dilation": [dilation] * 2}
    slope = nnvm.grad(lambda x: nnvm.nn.convolution(x, w, **settings).sum())(x)
    assert np.isclose(
        np.vdot(slope, np.cos(x)), correlate(np.cos(x), w, groups=1, **settings).sum()
    )
