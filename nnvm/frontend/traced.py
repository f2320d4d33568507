"""What the stand-ins for arrays and for Python numbers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.calls.trees import leaves_of
from nnvm._core.graph.node import Entry, Op
from nnvm.frontend.context import TraceContext
from nnvm.frontend.known import call_concretely
from nnvm.numpy_api.dispatch import (
    ASKS_FOR_TYPE_ONLY,
    FUNCTIONS,
    Composition,
    NumPyDispatch,
    build_entry,
)
from nnvm.ops.views import as_weak

_KEEP_ORDER = {np.copy, np.zeros_like, np.ones_like, np.full_like}
_NEVER_SCALAR = {np.where, *_KEEP_ORDER}


class Traced(NumPyDispatch):
    __slots__ = ("__weakref__", "_trace")
    _trace: TraceContext[Any]

    def _concrete(self) -> Any:
        """The value itself. The plan that follows holds for this value only."""
        raise NotImplementedError

    def _is_in_try(self) -> bool:
        return self._trace.handlers.may_catch(np.linalg.LinAlgError)

    def _must_run(self) -> Any:
        self._trace.note_check(self.to_entry())
        return self

    def _as_truth(self) -> Any:
        return self if self._trace.is_in_body else bool(self)

    def _apply_lazily(self, op: Op, operands: tuple[Any, ...]) -> Any:
        """The result, if this operand has a cheaper way to it than `op` on its entry; or None."""
        return None

    def _as_result(self) -> object:
        """What the function's result holds in its place."""
        return self

    def _wrap(self, entry: Entry) -> Any:
        return self._trace.wrap(entry)

    def _apply(self, op: Any, operands: tuple[Any, ...]) -> Any:
        if self._is_known and are_known(operands):
            return call_concretely(self._trace, op.reference, operands, {})
        if (result := self._trace.control.operate(op, operands, False)) is not None:
            return result
        for operand in operands:
            if isinstance(operand, Traced):
                result = operand._apply_lazily(op, operands)
                if result is not None:
                    return result
        return self._trace.wrap(op(*operands))

    def _as_array(self, value: Any) -> Any:
        return self._trace.as_array(value)

    def _call_ufunc(self, ufunc: np.ufunc, method: str, inputs: Any, kwargs: Any) -> Any:
        if self._is_known and are_known((inputs, kwargs)):
            self._check_known_writes((kwargs.get("out"), inputs[: method == "at"]))
            return call_concretely(self._trace, getattr(ufunc, method), inputs, kwargs)
        return super()._call_ufunc(ufunc, method, inputs, kwargs)

    def _call_function(self, function: Any, args: Any, kwargs: Any) -> Any:
        if self._trace.steps.takes_foreign(args, kwargs):
            return self._trace.substitutes.call_on_foreign(function, args, kwargs)
        if (result := self._trace.control.call_function(function, args, kwargs)) is not None:
            return result
        if self._is_known and function not in ASKS_FOR_TYPE_ONLY and are_known((args, kwargs)):
            self._check_known_writes(targets_of(function, args, kwargs))
            return call_concretely(self._trace, function, args, kwargs)
        return super()._call_function(function, args, kwargs)

    def _compose(self, composition: Composition, args: Any, kwargs: Any) -> Any:
        result = super()._compose(composition, args, kwargs)
        if self._trace.float_checks.are_asked_for:  # A composition runs under settings of its own.
            operands = [x.to_entry() for x in traced_in((args, kwargs))]
            for array in traced_in(result):
                self._trace.float_checks.check(array.to_entry(), operands, composition.name)
        return result

    def _build(self, function: Any, args: Any, kwargs: Any) -> Any:
        if FUNCTIONS[function].is_view and args and isinstance(args[0], Traced):
            return args[0]._view_by(function, args[1:], kwargs)
        result = self._trace.wrap(build_entry(function, args, kwargs), function in _NEVER_SCALAR)
        return result._laid_out_like(args[0], "K") if function in _KEEP_ORDER and args else result

    def _view_by(self, function: Any, args: Any, kwargs: Any) -> Any:
        """Calls a function whose result would share the memory of an array."""
        entry = build_entry(function, (self, *args), kwargs)
        stays_python = function in (np.real, np.imag) and self.to_entry().type.weak
        return self._wrap(as_weak(entry) if stays_python else entry)

    def _check_known_writes(self, targets: Any) -> None:
        for target in traced_in(targets):
            target._check_write()

    def _check_write(self) -> None:
        """Raises if the array may not be changed here."""

    def _without_graph(self, problem: str, function: Any, args: Any, kwargs: Any) -> Any:
        return self._trace.substitutes.without_rule(problem, function, args, kwargs)

    def _note_conversion(self) -> None:
        if not self._is_known:
            self._trace.note_conversion()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        self._note_conversion()
        if not self._is_known and self._trace.depends_on_data(self.to_entry()):
            self._refuse(
                "a traced array cannot become a plain one, as foreign code or an assignment into "
                "one of its arrays asks; write the step with NumPy's functions, or wrap it with "
                "nnvm.register_op"
            )
        return np.array(self._concrete(), dtype, copy=True if copy else None)

    def __float__(self) -> float:
        self._note_conversion()
        return float(self._concrete())

    def __complex__(self) -> complex:
        self._note_conversion()
        return complex(self._concrete())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._concrete(), digits)

    def __format__(self, specification: str) -> str:
        return format(self._concrete(), specification) if self._trace.is_open else repr(self)

    def __str__(self) -> str:
        return format(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        self._refuse("a traced value cannot be saved or sent; return it from the function")


WRITING_TO_FIRST = {"at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"}


def targets_of(function: Any, args: Any, kwargs: Any) -> Any:
    return kwargs.get("out"), args[: getattr(function, "__name__", "") in WRITING_TO_FIRST]


def traced_in(tree: Any) -> list[Any]:
    return [leaf for leaf in leaves_of(tree) if isinstance(leaf, Traced)]


def are_known(tree: Any) -> bool:
    return all(leaf._is_known for leaf in traced_in(tree))
