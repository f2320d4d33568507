"""The stand-in for a `scipy.sparse` matrix or array.

Products with dense arrays join the graph. So do multiples, sums, transposes and products of
matrices, as recipes for such a product. For all else, SciPy gets a real matrix.
"""

import copy
import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnvm._core.calls.trees import leaves_of
from nnvm.errors import ShapeError
from nnvm.frontend.capture.copies import view_copy
from nnvm.frontend.capture.origin import package_of
from nnvm.frontend.context import TraceContext
from nnvm.frontend.known import call_concretely
from nnvm.frontend.sparse_formats import Product, product_with
from nnvm.frontend.traced import are_known, traced_in
from nnvm.frontend.tracer import Tracer

_SHAPE, _DTYPE = operator.attrgetter("shape"), operator.attrgetter("dtype.str")
_SHARED = "a sparse matrix shares the memory of this array; build the matrix from a .copy()"

# For a method without arguments, the product with its result: `(product, x, transposed)`.
_RECIPES: dict[str, Callable[[Product, Any, bool], Any]] = {
    "transpose": lambda product, x, transposed: product(x, not transposed),
    "conj": lambda product, x, transposed: product(x.conj(), transposed).conj(),
    "tocsr": operator.call,
    "tocsc": operator.call,
}
_RECIPES["conjugate"] = _RECIPES["conj"]


def is_sparse_class(cls: type) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    if sparse is None or package_of(cls.__module__) != "scipy":
        return False
    return issubclass(cls, (sparse.sparray, sparse.spmatrix)) and hasattr(cls, "tocsr")


def find_sparse(trace: TraceContext[Tracer], value: Any) -> Any:
    """The stand-in for a captured sparse matrix or for one of their classes, or else None."""
    if issubclass(type(value), type):
        return _adopting_class(trace, value) if is_sparse_class(value) else None
    if not is_sparse_class(type(value)) or value.ndim != 2:
        return None
    capture = trace.capture
    fields = _CapturedFields(trace, capture.tape.hold(value))
    fields.fixed(_SHAPE)
    fields.fixed(_DTYPE)

    @functools.cache
    def guarded_copy() -> Any:
        duplicate = view_copy(capture, value)
        capture.remember(value, stand_in)
        return duplicate

    stand_in = SparseMatrix(trace, value, value.shape, guarded_copy, lambda: product_with(fields))
    return stand_in


def adopt_sparse(
    trace: TraceContext[Tracer], value: Any, given: Sequence[tuple[Any, Any]] = ()
) -> Any:
    """What traced code gets for a value that SciPy has just made."""
    if not is_sparse_class(type(value)) or value.ndim != 2:
        return value
    stored = [x for x in leaves_of(vars(value)) if type(x) is np.ndarray]
    for real, source in given:
        if trace.is_traced(source) and any(np.may_share_memory(real, x) for x in stored):
            source._own_memory().write_refusal = _SHARED
    # A method may return the matrix itself, which must keep its one stand-in.
    return _stand_in_for(trace, value, lambda: SparseMatrix(trace, value, value.shape))


def _stand_in_for(
    trace: TraceContext[Tracer], real: Any, make: Callable[[], "SparseMatrix"]
) -> "SparseMatrix":
    return trace.capture.once(("sparse", id(real)), make)


def _adopting_class(trace: TraceContext[Tracer], cls: type) -> type:
    """A subclass that stands for `cls`. Calling it gives a stand-in."""

    def call(called: type, *args: Any, **kwargs: Any) -> Any:
        if called is not stand_in:
            return type.__call__(called, *args, **kwargs)
        return _call_scipy(trace, cls, args, kwargs)

    def accepts(_: type, instance: object) -> bool:
        return isinstance(instance, cls)

    metaclass = type("Adopting", (type(cls),), {"__call__": call, "__instancecheck__": accepts})
    stand_in: type = metaclass(cls.__name__, (cls,), {"__module__": cls.__module__})
    return stand_in


def _call_scipy(trace: TraceContext[Tracer], function: Any, args: Any, kwargs: Any) -> Any:
    if traced := traced_in((args, kwargs)):
        problem = "a sparse matrix can only be scaled by traced data, or multiply it with @"
        return traced[0]._without_graph(problem, function, args, kwargs)
    return call_concretely(trace, function, args, kwargs)


class _CapturedFields:
    """Each call reads them anew, and its arrays are inputs of the program."""

    def __init__(self, trace: TraceContext[Tracer], slot: int) -> None:
        self._trace, self._capture, self._slot = trace, trace.capture, slot

    def array(self, read: Callable[[Any], Any]) -> Any:
        return self._capture.load(self._capture.tape.call(read, self._slot))

    def fixed(self, read: Callable[[Any], Any]) -> Any:
        return self._capture.tape.expect(self._capture.tape.call(read, self._slot))

    def converted(self, convert: Callable[[Any], Any]) -> "_CapturedFields":
        return _CapturedFields(self._trace, self._capture.tape.call(convert, self._slot))


class _ConstantFields:
    def __init__(self, trace: TraceContext[Tracer], matrix: Any) -> None:
        self._trace, self._matrix = trace, matrix

    def array(self, read: Callable[[Any], Any]) -> Any:
        return self._trace.known_array(read(self._matrix).copy())

    def fixed(self, read: Callable[[Any], Any]) -> Any:
        return read(self._matrix)

    def converted(self, convert: Callable[[Any], Any]) -> "_ConstantFields":
        return _ConstantFields(self._trace, convert(self._matrix))


def _is_number(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray)
    return value.ndim == 0 if is_array else isinstance(value, int | float | complex | np.number)


def _is_dense(value: Any) -> bool:
    return isinstance(value, np.ndarray | list | tuple) and not _is_number(value)


def _forwarded(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: _fall_back(function, *operands)


def _both(method: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return lambda self, other: method(self, other), lambda self, other: method(other, self)


class SparseMatrix:
    """It has the class and dtype of `model`.

    One with a recipe calls `build` only if SciPy needs it, and from then on is a constant.
    """

    __slots__ = ("_build", "_is_shared", "_model", "_product", "_real", "_shape", "_trace")
    __array_ufunc__ = None  # so that arrays and tracers leave their operators to it
    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self,
        trace: TraceContext[Tracer],
        model: Any,
        shape: tuple[int, int],
        build: Any = None,
        product: Any = None,
    ) -> None:
        self._trace, self._model, self._shape = trace, model, shape
        self._build, self._product = build, product
        self._real = None if build else model
        self._is_shared = False

    def _concrete(self) -> Any:
        if self._real is None:
            self._real = self._build()
            _stand_in_for(self._trace, self._real, lambda: self)
            if self._is_shared:  # a recipe for its transpose would miss a write
                self._trace.capture.watch("a transposed sparse matrix", self._contents)
        return self._real

    def _as_result(self) -> object:
        is_captured = self._trace.capture.is_stand_in(self)
        return self if is_captured else self._concrete()

    def _contents(self) -> dict[int, bytes]:
        return {0: self._concrete().tocoo(copy=True).tocsr().data.tobytes()}

    def _as_product(self) -> Product:
        """For the values that it has now."""
        if self._real is not None:
            return product_with(_ConstantFields(self._trace, self._real))
        product: Product = self._product()
        return product

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """So that `isinstance` and `type` take the branch that they take without us."""
        return self._trace.capture.view(type(self._model))

    @property
    def shape(self) -> Any:
        return self._shape if self._real is None else self._real.shape

    def __getattr__(self, name: str) -> Any:
        if self._real is None and name in ("dtype", "format", "ndim"):
            return getattr(self._model, name)
        if not hasattr(self._model, name):
            raise AttributeError(f"'{type(self._model).__name__}' has no attribute '{name}'")
        if callable(getattr(type(self._model), name, None)):
            return functools.partial(self._call_method, name)
        return adopt_sparse(self._trace, getattr(self._concrete(), name))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in SparseMatrix.__slots__:
            object.__setattr__(self, name, value)
        else:
            _fall_back(setattr, self, name, value)

    def _call_method(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if self._real is not None or args or kwargs or name not in _RECIPES:
            return _call_scipy(self._trace, getattr(self._concrete(), name), args, kwargs)
        if name == f"to{self.format}":
            return self
        shape = self.shape[::-1] if name == "transpose" else self.shape
        product = functools.partial(_RECIPES[name], self._as_product())
        result = _derive(operator.methodcaller(name), [self], shape, product)
        if name == "transpose":
            self._is_shared = result._is_shared = True
        return result

    @property
    def T(self) -> Any:
        return self.transpose()

    def dot(self, other: Any) -> Any:
        return self * other if _is_number(other) else self @ other

    def __neg__(self) -> Any:
        if not _needs_recipe(operator.neg, [self]):
            return _fall_back(operator.neg, self)
        product = self._as_product()
        return _derive(operator.neg, [self], self.shape, lambda *given: -product(*given))

    def __truediv__(self, other: Any) -> Any:
        return _scale(operator.truediv, self, other)

    __add__, __radd__ = _both(lambda a, b: _sum(operator.add, a, b))
    __sub__, __rsub__ = _both(lambda a, b: _sum(operator.sub, a, b))
    __mul__, __rmul__ = _both(lambda a, b: _star(a, b))
    __matmul__, __rmatmul__ = _both(lambda a, b: _multiply(operator.matmul, a, b))

    __eq__, __ne__ = _forwarded(operator.eq), _forwarded(operator.ne)
    __lt__, __le__ = _forwarded(operator.lt), _forwarded(operator.le)
    __gt__, __ge__ = _forwarded(operator.gt), _forwarded(operator.ge)
    __imul__, __itruediv__ = _forwarded(operator.imul), _forwarded(operator.itruediv)
    __getitem__, __setitem__ = _forwarded(operator.getitem), _forwarded(operator.setitem)
    __delitem__, __contains__ = _forwarded(operator.delitem), _forwarded(operator.contains)
    __pow__, __abs__, __round__ = _forwarded(operator.pow), _forwarded(abs), _forwarded(round)
    __bool__, __len__, __repr__ = _forwarded(bool), _forwarded(len), _forwarded(repr)
    __copy__ = _forwarded(copy.copy)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __iter__(self) -> Any:
        return iter(_fall_back(list, self))


def _matrices(operands: Any) -> list[SparseMatrix]:
    return [x for x in operands if type(x) is SparseMatrix]


def _fall_back(function: Callable[..., Any], *operands: Any) -> Any:
    return _call_scipy(_matrices(operands)[0]._trace, function, operands, {})


def _sample(operand: Any) -> Any:
    """A small real operand of the same kind, from which SciPy tells the kind of a result."""
    if type(operand) is SparseMatrix:
        return type(operand._model)((1, 1), dtype=operand._model.dtype)
    return np.ones((), operand.dtype) if isinstance(operand, np.ndarray) else operand.__class__(1)


def _needs_recipe(function: Callable[..., Any], operands: list[Any]) -> bool:
    """Constants are left to SciPy. So are integers, whose overflow depends on the order."""
    if are_known(operands) and all(x._real is not None for x in _matrices(operands)):
        return False
    return function(*map(_sample, operands)).dtype.kind in "fc"


def _derive(
    function: Callable[..., Any], operands: list[Any], shape: Any, product: Product
) -> SparseMatrix:
    trace = _matrices(operands)[0]._trace
    builders = list(map(_builder, operands))

    def build() -> Any:
        return _call_scipy(trace, function, [each() for each in builders], {})._concrete()

    return SparseMatrix(trace, function(*map(_sample, operands)), shape, build, lambda: product)


def _builder(operand: Any) -> Callable[[], Any]:
    """Gives the operand as it is now, whatever is written to it later."""
    if type(operand) is not SparseMatrix:
        return lambda: operand
    if operand._real is None:
        return operand._build  # type: ignore[no-any-return]
    snapshot = operand._real.copy()
    return lambda: snapshot


def _scale(function: Callable[..., Any], matrix: Any, factor: Any) -> Any:
    if not _is_number(factor) or not _needs_recipe(function, [matrix, factor]):
        return _fall_back(function, matrix, factor)
    factor = factor.copy() if isinstance(factor, np.ndarray) else factor
    product = matrix._as_product()
    return _derive(
        function, [matrix, factor], matrix.shape, lambda *given: function(product(*given), factor)
    )


def _sum(function: Callable[..., Any], a: Any, b: Any) -> Any:
    if len(_matrices((a, b))) < 2 or a.shape != b.shape or not _needs_recipe(function, [a, b]):
        return _fall_back(function, a, b)
    first, second = a._as_product(), b._as_product()
    return _derive(
        function, [a, b], a.shape, lambda *given: function(first(*given), second(*given))
    )


def _star(a: Any, b: Any) -> Any:
    if _is_number(a) or _is_number(b):
        return _scale(operator.mul, *((b, a) if _is_number(a) else (a, b)))
    # The left matrix decides: for the older classes, * is the matrix product.
    if isinstance(_matrices((a, b))[0]._model, sys.modules["scipy.sparse"].spmatrix):
        return _multiply(operator.mul, a, b)
    return _fall_back(operator.mul, a, b)


def _multiply(function: Callable[..., Any], a: Any, b: Any) -> Any:
    if _is_dense(a) or _is_dense(b):
        matrix, x = (b, a) if _is_dense(a) else (a, b)
        if matrix._real is not None and are_known(x):
            return _fall_back(function, a, b)
        return _times_dense(matrix, matrix._trace.as_array(x), is_left=matrix is a)
    are_sparse = len(_matrices((a, b))) == 2
    if not are_sparse or a.shape[1] != b.shape[0] or not _needs_recipe(function, [a, b]):
        return _fall_back(function, a, b)
    left, right = a._as_product(), b._as_product()

    def product(x: Any, transposed: bool) -> Any:
        return right(left(x, True), True) if transposed else left(right(x, False), False)

    return _derive(function, [a, b], (a.shape[0], b.shape[1]), product)


def _times_dense(matrix: SparseMatrix, x: Any, is_left: bool) -> Any:
    if x.ndim > 2 or x.shape[0 if is_left else -1] != matrix.shape[is_left]:
        raise ShapeError(
            f"a sparse matrix of shape {matrix.shape} and an array of shape {x.shape} do not "
            "multiply; transpose or reshape an operand"
        )
    dtype = np.promote_types(matrix.dtype, x.dtype)
    dtype = np.dtype(np.float32) if dtype == np.float16 else dtype
    x, product = x.astype(dtype if dtype.kind in "fc" else np.int64), matrix._as_product()
    if is_left and x.ndim == 2:
        return product(x, False).astype(dtype)
    return product(x[..., None], not is_left)[..., 0].astype(dtype)
