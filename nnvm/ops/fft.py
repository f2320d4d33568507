"""Discrete Fourier transforms along the last axis, on NumPy's own loops."""

import operator
from typing import Any

import numpy as np
from numpy.fft import _pocketfft_umath  # type: ignore[attr-defined]

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import TensorType
from nnvm._core.kernels.kernel import Kernel, borrowed_kernel
from nnvm._core.kernels.sequences import on_any_thread
from nnvm.errors import DTypeError, ShapeError
from nnvm.ir.derivatives import Cotangent, Pullback
from nnvm.ir.operator import Access, Attribute, Operator
from nnvm.ir.shapes import merge_shapes
from nnvm.ops.elementwise import where
from nnvm.ops.gather import iota
from nnvm.ops.linalg_family import as_column, used_in_stack
from nnvm.ops.ufuncs import conjugate, equal, logical_or

_THREADS_FROM_ITEMS = 1 << 15


def lengths(kind: str, n: int) -> tuple[int, int]:
    """Of the input and the result, for a signal of `n` points."""
    half = n // 2 + 1
    return half if kind == "irfft" else n, half if kind == "rfft" else n


def _kind(kind: Any) -> str:
    if kind not in ("fft", "ifft", "rfft", "irfft"):
        raise ValueError("it is fft, ifft, rfft or irfft")
    return str(kind)


def _infer_fft(x: TensorType, scale: TensorType, kind: str, n: int) -> TensorType:
    if n < 1 or x.shape == ():
        raise ShapeError("a Fourier transform needs an axis with at least one point")
    given, made = lengths(kind, n)
    merge_shapes(scale.shape, ())
    merge_shapes(x.shape and x.shape[-1:], (given,))
    shape = x.shape and (*x.shape[:-1], made)
    if scale.dtype is None:
        return TensorType(shape, None)
    real, spectral = scale.dtype, np.result_type(scale.dtype, 1j)
    expected = real if kind == "rfft" else spectral
    if real.char not in "fdg" or (x.dtype is not None and x.dtype != expected):
        raise DTypeError(f"{kind} cannot take {x.dtype} values with a {real} scale")
    return TensorType(shape, real if kind == "irfft" else spectral)


def _is_unpaired(n: int) -> Entry:
    """Which frequencies of a real signal do not stand for their negative too."""
    frequencies = iota(n // 2 + 1)
    return logical_or(equal(frequencies, 0), equal(2 * frequencies, n))


def _pull_fft(given: Cotangent, node: Node, position: int) -> Cotangent:
    g, scale, kind, n = given.settled(), node.inputs[1], node.attrs["kind"], node.attrs["n"]
    if kind == "rfft":
        value = fft(conjugate(where(_is_unpaired(n), g, 0.5 * g)), scale, kind="irfft", n=n)
    elif kind == "irfft":
        spectrum = conjugate(fft(g, scale, kind="rfft", n=n))
        value = where(_is_unpaired(n), spectrum, 2 * spectrum)
    else:  # the matrix of the transform is symmetric
        value = node.with_inputs((g, scale))
    used = used_in_stack(node, [given], len(node.shape) - 1)
    return Cotangent(value, used and as_column(used))


def _transform_array(x: Any, scale: Any, kind: str, n: int) -> Any:
    return scale * getattr(np.fft, kind)(x, n, norm="forward" if kind[0] == "i" else "backward")


def _fft_kernel(node: Node) -> Kernel:
    kind, n = node.attrs["kind"], node.attrs["n"]
    name = kind if kind != "rfft" else "rfft_n_odd" if n % 2 else "rfft_n_even"
    dtypes = tuple(x.dtype for x in (*node.inputs, node))
    kernel = borrowed_kernel(getattr(_pocketfft_umath, name), dtypes, may_raise=True)
    if node.type.size >= _THREADS_FROM_ITEMS:
        kernel = on_any_thread(
            kernel, lambda _: MemoryError("a Fourier transform ran out of memory")
        )
    return kernel.with_core((1, 0, 1), lengths(kind, n), n * n.bit_length())


fft: Operator = Operator(
    "_fft",
    inputs=("x", "scale"),
    attrs={"kind": Attribute(_kind), "n": Attribute(operator.index)},
    infer=_infer_fft,
    fusion=Fusion.OPAQUE,
    access=Access(core_ranks=(1, 0)),
    reference=_transform_array,
    derivative=Pullback(_pull_fft),
    kernel=_fft_kernel,
    cost=4,
    doc="A constant times the unnormalised transform of a signal of `n` points.",
)
