"""What the operators on stacks of matrices share. They work in double precision, as NumPy does."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import TensorType, format_shape
from nnvm._core.kernels.kernel import Kernel, borrowed_kernel
from nnvm._core.kernels.sequences import reporting_invalid
from nnvm.errors import DTypeError, LinAlgError
from nnvm.ir.derivatives import Cotangent, Cotangents, Joint
from nnvm.ir.operator import Access, Attribute, Operator
from nnvm.ir.shapes import broadcast_shapes, conflicts
from nnvm.ops.elementwise import cast, where
from nnvm.ops.gather import at_line_of, iota
from nnvm.ops.reductions import any_
from nnvm.ops.ufuncs import conjugated, equal, greater, logical_or
from nnvm.ops.views import broadcast_to, expand_dims, reshape, transpose

REAL, COMPLEX = np.dtype(np.float64), np.dtype(np.complex128)
_MARKED_DTYPES = {"!": REAL, "*": COMPLEX}

# `(node, *gradients of the outputs)` to a gradient for each input. None stands for zeros.
MatrixRule = Callable[..., Entry | Sequence[Entry]]


class LinalgOperator(Operator):
    """`failure` is the message of the LinAlgError that it can raise."""

    def __init__(self, name: str, failure: str | None, **definition: Any) -> None:
        super().__init__(name, **definition)
        self.failure = failure


@contextlib.contextmanager
def invalid_as(failure: str, raises: bool) -> Iterator[None]:
    """NumPy's loops report that LAPACK failed by the flag for an invalid operation."""
    try:
        with np.errstate(invalid="raise" if raises else "ignore"):
            yield
    except FloatingPointError:
        raise LinAlgError(failure) from None


def matrix_operator(
    name: str,
    signature: str | Callable[..., str],
    rule: MatrixRule,
    *,
    failure: str | None = None,
    gufunc: str | Callable[..., str] | None = None,
    loop: Callable[[Node], Kernel] | None = None,
    attrs: dict[str, Attribute] | None = None,
    **definition: Any,
) -> Operator:
    """`signature` is like `mm,mn->mn`, where `p` is the smaller of `m` and `n`.

    An output that ends in `!` is always real, and one that ends in `*` complex. An operator that
    has a `failure` takes `raises`, and without that gives NaN for a matrix on which it fails. It
    runs on a `loop` of ours, or on the `gufunc` of NumPy's whose name is given, or found from the
    matrices' shape and the attributes.
    """

    def find_gufunc(shape: tuple[int, ...], raises: bool = True, **given: Any) -> Any:
        assert gufunc is not None
        return getattr(_umath_linalg, gufunc if isinstance(gufunc, str) else gufunc(shape, **given))

    def numpy_loop(node: Node) -> Kernel:
        dtypes = tuple(x.dtype for x in node.inputs + node.outputs)
        return borrowed_kernel(find_gufunc(node.inputs[0].shape, **node.attrs), dtypes)

    def reference(*arrays: Any, **given: Any) -> Any:
        with invalid_as(str(failure), given.get("raises", False)):
            return find_gufunc(arrays[0].shape, **given)(*arrays)

    def parts(raises: bool = True, **given: Any) -> list[list[str]]:
        text = signature if isinstance(signature, str) else signature(**given)
        return [side.split(",") for side in text.split("->")]

    def infer(*types: TensorType, **given: Any) -> list[TensorType]:
        return _infer(types, *parts(**given))

    def kernel(node: Node) -> Kernel:
        inputs, outputs = parts(**node.attrs)
        sizes = _core_sizes([x.type for x in node.inputs], inputs)
        found = (loop or numpy_loop)(node)
        if node.attrs.get("raises"):
            found = reporting_invalid(found, at_line_of(node, lambda _: LinAlgError(str(failure))))
        ranks = tuple(len(axes.rstrip("!*")) for axes in inputs + outputs)
        work = 100 + math.prod(max(sizes[axis], 1) for axis in ("m", "m", inputs[-1][-1]))
        return found.with_core(ranks, tuple(sizes.values()), work)

    attrs = dict(attrs or {})
    inputs, outputs = parts(**{key: attribute.default for key, attribute in attrs.items()})
    if failure:
        attrs["raises"] = Attribute(bool, True)
    if loop or gufunc:
        definition["kernel"] = kernel
    if gufunc:
        definition["reference"] = reference
    return LinalgOperator(
        f"_linalg_{name}",
        failure,
        inputs=("a", "b")[: len(inputs)],
        attrs=attrs,
        num_outputs=len(outputs),
        infer=infer,
        fusion=Fusion.OPAQUE,
        access=Access(core_ranks=(2,) * len(inputs)),
        derivative=Joint(functools.partial(_pull, rule)),
        cost=4,
        **definition,
    )


def _core_sizes(types: Sequence[TensorType], inputs: Sequence[str]) -> dict[str, Any]:
    sizes: dict[str, Any] = {}
    for known, axes in zip(types, inputs, strict=True):
        if len(known.shape) < 2:
            raise LinAlgError(f"a matrix is needed, not the shape {format_shape(known.shape)}")
        for axis, size in zip(axes, known.shape[-2:], strict=True):
            if conflicts(sizes.setdefault(axis, size), size):
                shapes = " and ".join(format_shape(each.shape) for each in types)
                wanted = " and ".join(f"[...,{','.join(each)}]" for each in inputs)
                raise LinAlgError(f"shapes like {wanted} are needed, not {shapes}")
    are_known = all(isinstance(size, int) for size in sizes.values())
    sizes["p"] = min(sizes[axis] for axis in inputs[0]) if are_known else None
    return sizes


def _infer(
    types: Sequence[TensorType], inputs: Sequence[str], outputs: Sequence[str]
) -> list[TensorType]:
    dtypes = {each.dtype for each in types if each.dtype is not None}
    if len(dtypes) > 1 or not dtypes <= {REAL, COMPLEX}:
        raise DTypeError("its operands are all float64 or all complex128")
    results = [_MARKED_DTYPES.get(axes[-1:], types[0].dtype) for axes in outputs]
    if any(each.shape is None for each in types):
        return [TensorType(None, dtype) for dtype in results]
    sizes = _core_sizes(types, inputs)
    stack = broadcast_shapes(*(each.shape[:-2] for each in types)) or ()
    shapes = [(*stack, *(sizes[axis] for axis in axes.rstrip("!*"))) for axes in outputs]
    return list(map(TensorType, shapes, results))


def _pull(rule: MatrixRule, node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
    """Rules see gradients, which are the conjugates of cotangents, as in the textbooks."""
    found = rule(node, *[g and conjugated(g.settled()) for g in given])
    used = used_in_stack(node, given, max(len(x.shape) for x in node.inputs) - 2)
    mask = used and reshape(used, shape=(*used.shape, 1, 1))
    gradients = [found] if isinstance(found, Entry) else found
    return [Cotangent(conjugated(gradient), mask) for gradient in gradients]


def used_in_stack(node: Node, given: Cotangents, rank: int) -> Entry | None:
    """For each position in the first `rank` axes, whether any result is used. None for all."""
    masks = []
    for output, g in zip(node.outputs, given, strict=True):
        if g and g.mask is None:
            return None
        if g:
            mask = broadcast_to(g.mask, shape=output.shape)
            masks.append(any_(mask, axis=range(rank, len(output.shape))))
    return functools.reduce(logical_or, masks)


def transposed(x: Entry) -> Entry:
    return transpose(x, axes=[*range(len(x.shape) - 2), -1, -2])


def adjoint(x: Entry) -> Entry:
    return conjugated(transposed(x))


def as_row(x: Entry) -> Entry:
    return expand_dims(x, axis=-2)


def as_column(x: Entry) -> Entry:
    return expand_dims(x, axis=-1)


def on_diagonal(size: int) -> Entry:
    return equal(iota(size, 1), iota(size))


def triangle(x: Entry, lower: bool, diagonal: float) -> Entry:
    """One triangle of square matrices, with the diagonal times a weight, and zeros elsewhere."""
    rows, columns = iota(x.shape[-1], 1), iota(x.shape[-1])
    inside = where(greater(rows, columns) if lower else greater(columns, rows), x, 0)
    return where(equal(rows, columns), x * diagonal, inside) if diagonal else inside


def onto_triangle(gradient: Entry, lower: bool) -> Entry:
    """From the gradient by a Hermitian matrix to that by the one triangle that defines it."""
    return triangle(gradient + adjoint(gradient), lower, 0.5)


def identity(size: int, dtype: np.dtype[Any]) -> Entry:
    return cast(on_diagonal(size), dtype)
