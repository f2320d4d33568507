"""The stand-in for an array while a function is traced, with NumPy's rules of aliasing."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, Fusion, as_entry, attribute_to
from nnvm._core.graph.source import user_source
from nnvm._core.graph.values import TensorType
from nnvm._core.schedule.schedule import compact_strides
from nnvm.errors import AliasingError, ArgumentError, InvalidValueError
from nnvm.frontend.context import TraceContext
from nnvm.frontend.conversions import ConvertibleArray
from nnvm.frontend.known import call_concretely
from nnvm.frontend.memory import Memory, constant_for
from nnvm.frontend.paths import (
    Indexed,
    Order,
    Path,
    Placed,
    Reshaped,
    Shape,
    Step,
    Strided,
    extend,
    order_of,
    path_between,
    placement_along,
)
from nnvm.frontend.strides import Flags, strides_of
from nnvm.frontend.traced import Traced, are_known
from nnvm.ir.dtypes import DType
from nnvm.ir.sources import new_variable
from nnvm.numpy_api.array_interface import checked_order
from nnvm.numpy_api.dispatch import build_entry, write_out
from nnvm.ops.elementwise import cast
from nnvm.ops.fancy_indexing import fit_value, gather, split_key
from nnvm.ops.indexing import as_index, index_window
from nnvm.ops.region import from_parts
from nnvm.ops.views import broadcast_to


def fitted(trace: TraceContext["Tracer"], value: object, dtype: DType, shape: Shape) -> Entry:
    """As an assignment to an array of this dtype and shape takes it."""
    entry = fit_value(cast(as_entry(value), dtype), shape)
    if entry.shape != shape:
        entry = broadcast_to(entry, shape=shape)
    attribute_to(entry, user_source())
    return trace.to_primitives(entry)


_SMALLEST_PATCHED = 2**14


def _in_place(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda self, other: self._update(function(self, other))


class Tracer(ConvertibleArray):
    """Stands for an ndarray. It gets a `Memory` only once it is viewed or written to."""

    __slots__ = ("_array", "_memory", "_path", "_serial", "_type", "_version", "_writable")
    _trace: TraceContext["Tracer"]

    def __init__(
        self, trace: TraceContext["Tracer"], entry: Any, known_type: TensorType | None = None
    ) -> None:
        self._trace, self._entry, self._type = trace, entry, known_type or entry.type
        self._memory: Memory | None = None
        self._array: NDArray[Any] | None = None  # the real view, of a memory that is or was known
        self._path: Path = ()
        self._version, self._writable = 0, True
        self._serial = trace.register(self)

    # Its value.

    def to_entry(self) -> Entry:
        trace = self._trace
        trace.check_open()
        if trace.block_serial >= 0 and (loaded := trace.control.read(self)) is not None:
            return loaded
        if (memory := self._memory) is None:
            self._resolve()
            return self._entry
        self._check_read()
        if self._is_known and memory.uniform and self._array is memory.known:
            self._entry = memory.known_entry()
        elif self._is_known:
            self._entry = trace.to_primitives(constant_for(self._concrete(), self._entry))
        elif self._version != memory.version or self._entry is None:
            self._entry, self._version = memory.read(self._steps()), memory.version
            attribute_to(self._entry, user_source())
        return self._entry

    @property
    def _is_known(self) -> bool:
        memory, trace = self._memory, self._trace
        if memory is None or memory.known is None:
            return False
        return trace.block_serial < 0 or not trace.control.is_in_memory(memory)

    def _resolve(self) -> None:
        """Gives an entry to a stand-in that has put that off."""

    def _check_read(self) -> None:
        if self._memory is not None:
            if self._memory.read_refusal:
                raise AliasingError(self._memory.read_refusal)
            for loan in self._memory.loans:
                loan.check_read(self)

    def _concrete(self) -> Any:
        if self._is_known and self._memory and not self._memory.read_refusal:
            self._memory.uniform, self._memory.is_blank = None, False
            return self._array
        return self._trace.pin(self.to_entry())

    def _held_entries(self) -> Iterator[Entry]:
        """What later stages may read of it."""
        if self._memory is None:
            yield self._entry
        elif self._memory.known is None:
            yield from self._memory.held_entries()

    def _drop_value(self) -> None:
        if not self._is_known:
            self._entry = self._memory = self._array = None  # type: ignore[assignment]

    def _own_memory(self) -> Memory:
        if self._memory is None:
            self._resolve()
            self._memory = Memory(self._trace.to_primitives, self._type, self._entry, self._serial)
        return self._memory

    def _steps(self) -> Path:
        if self._array is not None:
            assert self._memory is not None and self._memory.root is not None
            if self._array is not self._memory.root:
                self._path = path_between(self._memory.root, self._array)
            self._array = None if self._memory.known is None else self._array
        return self._path

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` takes the branch that it takes without us."""
        return np.ndarray

    @property
    def _known_type(self) -> TensorType:
        return self._type

    @property
    def shape(self) -> tuple[int, ...]:
        return self._known_type.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        memory, view = self._own_memory(), self.reshape(shape)
        if view._memory is not memory or memory.whole() is self or self._trace.block_serial >= 0:
            self._refuse("the function assigns to the shape of an array that it has not made")
        self._type, self._path, self._array = view._type, view._path, view._array
        self._entry = None  # type: ignore[assignment]

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def itemsize(self) -> int:
        return self._type.itemsize

    @property
    def nbytes(self) -> int:
        return self._known_type.size * self.itemsize

    def __getattr__(self, name: str) -> Any:
        method = getattr(np.ndarray, name, None)
        if name.startswith("_") or method is None:
            return super().__getattr__(name)
        if not callable(method):
            return getattr(self._array, name) if self._is_known else super().__getattr__(name)
        return lambda *args, **kwargs: self._without_graph(
            f".{name} is not supported", method, (self, *args), kwargs
        )

    device, flags, strides = "cpu", property(Flags), property(strides_of)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return self._trace.capture.view(np)

    def __array_wrap__(
        self, array: Any, context: object = None, return_scalar: bool = False
    ) -> Any:
        return array[()] if return_scalar else array

    def setflags(self, write: bool | None = None) -> None:
        if write is not None:
            self.flags.writeable = bool(write)

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        dtype, type = (None, dtype) if dtype is np.ndarray else (dtype, type)
        is_plain = type in (None, np.ndarray) and not self._trace.capture.is_foreign_stand_in(dtype)
        if is_plain and (dtype is None or self.dtype == dtype):
            return self[...]
        given = [x for x in (dtype, type) if x is not None]
        return self._without_graph(".view is not supported", np.ndarray.view, (self, *given), {})

    # Views.

    def _view(self, step: Step | None) -> "Tracer":
        memory = self._own_memory()
        known = self._known_type if step is None else TensorType(step.shape, self.dtype)
        view = Tracer(self._trace, None, known)
        view._memory, view._writable = memory, self._writable
        view._path = (
            self._steps() if step is None else extend(self._steps(), step, memory.type.shape)
        )
        return view

    def _strides(self, *more: Step) -> tuple[int, ...] | None:
        """NumPy's strides for this view after `more` steps, None for a copy, or () if unsure."""
        if self._array is not None and not more:
            return self._array.strides
        memory = self._own_memory()
        shape, strides = memory.type.shape, memory.strides
        if strides is None and (len(shape) < 2 or not self._trace.has_other_orders):
            strides = memory.strides = compact_strides(shape, self.itemsize)
        if strides is None or len(strides) != len(shape):
            return ()
        kinds = set(map(type, self._steps()))
        if Indexed in kinds or (
            Placed in kinds and strides != compact_strides(shape, self.itemsize)
        ):
            return ()
        placement = placement_along((*self._steps(), *more), shape, strides)
        return None if placement is None else placement.strides

    def _order(self, by_default: bool = True) -> Order | None:
        """How NumPy would have laid it out, or None if unsure or if elements repeat.

        Without `by_default`, only an order counts that the code has asked for or relied on.
        """
        if self._array is not None:
            return order_of(self.shape, self._array.strides)
        if self._memory is None:
            is_certain = by_default and not self._trace.has_other_orders
            return tuple(range(len(self.shape))) if is_certain else None
        if self._memory.strides is None and len(self._memory.type.shape) > 1 and not by_default:
            return None
        strides = self._strides()
        if not strides or any(
            n > 1 and not step for n, step in zip(self.shape, strides, strict=True)
        ):
            return None
        return order_of(self.shape, strides)

    def _reshaped(self, step: Reshaped, needs_no_gaps: bool) -> "Tracer":
        strides = self._strides(step)
        is_dense = strides == compact_strides(step.shape, self.itemsize)
        if strides and (is_dense or not needs_no_gaps):
            return self._view(step)
        copy = self._trace.wrap(step.read(self.to_entry()), is_array=True)
        if strides == ():
            self._own_memory().may_share_with(copy._own_memory())
        return copy

    def _view_by(self, function: Any, args: Any, kwargs: Any) -> Any:
        """Learns the steps of a NumPy function from what it builds on a variable."""
        if function is np.ravel and (options := (*args, *kwargs.values())) in (("K",), ("A",)):
            order = self._order_of_copy(options[0])
            if order is not None:
                return np.ravel(self.transpose(order))
        if self._is_known:
            return self._without_graph(
                f"{function.__name__} needs known sizes", function, (self, *args), kwargs
            )
        probe = new_variable("probe", self.shape, self.dtype)
        entry = self._trace.to_primitives(build_entry(function, (probe, *args), kwargs))
        nodes = []
        while entry is not probe and entry.node.op.fusion in (Fusion.VIEW, Fusion.RESHAPE):
            nodes.append(entry.node)
            entry = entry.node.inputs[0]
        if entry is not probe:  # a part of a complex number
            result = self._trace.wrap(build_entry(function, (self, *args), kwargs), True)
            if self.dtype.kind == "c":
                self._own_memory().may_share_with(result._own_memory())
            return result

        view = self._view(None)
        for node in reversed(nodes):
            if node.op.fusion == Fusion.RESHAPE:
                view = view._reshaped(Reshaped(node.shape), function is np.ravel)
                continue
            axes = [axis for axis, _, _ in node.attrs["window"] if axis >= 0]
            self._trace.has_other_orders |= axes != sorted(axes)
            view = view._view(Strided(node.shape, node.attrs["window"]))
        if function is np.ravel and view._memory is self._memory and len(view) > 1:
            view = view._reshaped(Reshaped(view.shape), True)
        view._writable &= function not in (np.broadcast_to, np.diagonal)
        return view

    def _as_view_of(self, source: Any) -> Any:
        source._own_memory().may_share_with(self._own_memory())
        self._writable = False
        return self

    def _step_for(self, key: Any) -> Step | None:
        """The step of a basic index, or None for one that copies."""
        template, arrays = split_key(key)
        if not arrays:
            return Strided(*index_window(self.shape, as_index(template)))
        items = key if isinstance(key, tuple) else (key,)
        numbers = [
            item
            for item in items
            if isinstance(item, Traced) and isinstance(item, int | np.integer)
        ]
        if len(numbers) < len(arrays):
            return None
        probe = new_variable("probe", self.shape, self.dtype)
        return Indexed(gather(probe, *arrays, index=template).shape, template, arrays)

    def __getitem__(self, key: Any) -> Any:
        trace = self._trace
        if trace.block_serial >= 0 and (items := trace.control.get_items(self, key)) is not None:
            return items
        if self._is_known and are_known(key):
            return call_concretely(self._trace, operator.getitem, (self, key), {})
        step = self._step_for(key)
        if step is None:
            return self._trace.select(self, key)
        has_ellipsis = any(item is ... for item in (key if isinstance(key, tuple) else (key,)))
        if step.shape or has_ellipsis:
            self._start_tracing()
            return self._view(step)
        if self._memory is None or self._is_known:
            return self._trace.wrap(step.read(self.to_entry()))
        return self._trace.wrap(self._view(step).to_entry())

    def conj(self) -> Any:
        return super().conj() if self.dtype.kind == "c" else self

    conjugate = conj

    def copy(self, order: str = "C") -> Any:
        if self._is_known:
            return call_concretely(self._trace, np.ndarray.copy, (self, order), {})
        copy = self._trace.wrap(self.to_entry(), is_array=True)
        copy._lay_out(self._order_of_copy(checked_order(order)))
        return copy

    def _lay_out(self, order: Order | None) -> None:
        """Gives a new array its order in memory."""
        if order and len(order) > 1:
            self._own_memory().strides = compact_strides(self.shape, self.itemsize, order)
            self._trace.has_other_orders |= order != tuple(sorted(order))

    def _laid_out_like(self, model: Any, order: str) -> Any:
        if type(model) is Tracer and model.ndim == self.ndim and self._trace.has_other_orders:
            self._lay_out(model._order_of_copy(order))
        return self

    def _order_of_copy(self, order: str) -> Order | None:
        in_c = tuple(range(len(self.shape)))
        if order in "CF" or len(in_c) < 2:
            return in_c if order == "C" else in_c[::-1]
        own = self._order()
        if order == "K" or own is None:
            return own
        in_fortran = compact_strides(self.shape, self.itemsize, in_c[::-1])
        return in_c[::-1] if self._strides() == in_fortran else in_c

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        if self._is_known:
            return call_concretely(self._trace, np.ndarray.astype, (self, dtype, *args), kwargs)
        return super().astype(dtype, *args, **kwargs)

    def __copy__(self, memo: Any = None) -> Any:
        return self.copy("K")

    __deepcopy__ = __copy__

    # Writes.

    def _check_write(self) -> None:
        memory = self._own_memory()
        if not self._writable:
            raise InvalidValueError("assignment destination is read-only; write to a .copy()")
        self._trace.check_write(memory)
        memory.note_write()
        for loan in memory.loans:
            loan.note_write(self)

    def _start_tracing(self) -> None:
        memory = self._own_memory()
        if self._is_known:
            memory.start_tracing(memory.known_entry())

    def _write(self, step: Step | None, value: Entry) -> None:
        self._check_write()
        self._start_tracing()
        memory, shape = self._own_memory(), self.shape if step is None else step.shape
        path = self._steps() if step is None else extend(self._steps(), step, memory.type.shape)
        trace = self._trace
        value = fitted(trace, value, self.dtype, shape)
        if 0 in shape:
            return
        if trace.block_serial >= 0 and trace.control.is_in_memory(memory):
            trace.control.write(memory, path, value)
        else:
            memory.write(path, value)

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._trace.block_serial >= 0 and self._trace.control.set_items(self, key, value):
            return
        if self._is_known and are_known((key, value)):
            self._check_write()
            memory = self._own_memory()
            formula = memory.uniform if self._array is memory.known else None
            call_concretely(self._trace, operator.setitem, (self, key, value), {})
            if formula and memory.type.size >= _SMALLEST_PATCHED and np.isscalar(value):
                memory.patch(formula, self._step_for(key))
            return
        step = self._step_for(key)
        if step is None:
            self._write(None, self._trace.to_primitives(self._trace.assigned(self, key, value)))
            return
        # `a[i] += b` has changed the view already, and then assigns it to itself.
        memory = self._own_memory()
        is_own_view = type(value) is Tracer and value._memory is memory and not self._is_known
        if not is_own_view or value._steps() != extend(self._steps(), step, memory.type.shape):
            self._write(step, as_entry(value))

    def _update(self, result: Any) -> Any:
        return write_out(self, self._as_array(result))

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv), _in_place(operator.mod)
    __ipow__, __imatmul__ = _in_place(operator.pow), _in_place(operator.matmul)
    __iand__, __ior__ = _in_place(operator.and_), _in_place(operator.or_)
    __ilshift__, __irshift__ = _in_place(operator.lshift), _in_place(operator.rshift)
    __ixor__ = _in_place(operator.xor)

    def _write_real(self, value: Any) -> None:
        self[...] = self._joined(value, self.imag) if self.dtype.kind == "c" else value

    def _write_imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise ArgumentError("array does not have imaginary part to set")
        self[...] = self._joined(self.real, value)

    def _joined(self, *parts: Any) -> Any:
        dtype = np.finfo(self.dtype).dtype
        return self._wrap(from_parts(*(fitted(self._trace, x, dtype, self.shape) for x in parts)))

    real, imag = property(np.real, _write_real), property(np.imag, _write_imag)

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, *args: Any, **kwargs: Any) -> None:
        self[...] = np.sort(self, *args, **kwargs)

    def __repr__(self) -> str:
        return repr(self._concrete()) if self._trace.is_open else f"<traced {self._type}>"
