"""A transform gives the function a copy of an argument, which has to act as the array itself."""

import contextlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nnvm.frontend.paths import path_between
from nnvm.frontend.tracer import Tracer
from nnvm.frontend.write_back import addresses_of, overlap

_STALE = (
    "an argument that is differentiated by overlaps another of the function's arrays, and one of "
    "them is written to; pass a copy of one"
)


@contextlib.contextmanager
def lend(original: Tracer, copy: Tracer) -> Iterator[None]:
    """Until the end, a read that would miss a write on the other side is refused."""
    loan, memories = _Loan(original, copy), (original._own_memory(), copy._own_memory())
    memories[1].strides = original._strides()
    for memory in memories:
        memory.loans.append(loan)
    try:
        yield
    finally:
        for memory in memories:
            memory.loans.remove(loan)


class _Loan:
    def __init__(self, original: Tracer, copy: Tracer) -> None:
        self._original, self._copy = original, copy
        self._is_written = False

    def check_read(self, view: Tracer) -> None:
        if self._is_written and self._is_lent(view):
            view._refuse(_STALE)

    def note_write(self, view: Tracer) -> None:
        if view._memory is self._copy._memory:
            self._is_written = True
            self._original._start_tracing()  # reads of a known array are not checked
            self._pass_on_write(self._original)
        elif self._is_lent(view):
            self._copy._own_memory().read_refusal = _STALE
            self._pass_on_write(self._copy)

    def _pass_on_write(self, array: Tracer) -> None:
        """To the other arguments, and to transforms around or inside this one."""
        for loan in array._own_memory().loans:
            if loan is not self:
                loan.note_write(array)

    def _is_lent(self, view: Tracer) -> bool:
        """Whether some of its elements may be those of the original."""
        if view._memory is not self._original._memory:
            return False
        origin = np.empty(1, bool)
        first, second = _addresses(view, origin), _addresses(self._original, origin)
        return first is None or second is None or overlap(first, second)


def _addresses(view: Tracer, origin: NDArray[np.bool]) -> NDArray[np.bool] | None:
    memory, path = view._own_memory(), view._path
    if view._array is not None and memory.root is not None:
        path = path_between(memory.root, view._array)
    return addresses_of(memory.type.shape, path, view.shape, origin)
