from collections.abc import Callable
from typing import final

from nnvm._core.runtime.task import Task

@final
class PythonCall:
    function: Callable[..., object]
    copies_inputs: bool
    is_statement: bool
    is_conditional: bool
    def __new__(
        cls,
        function: Callable[..., object],
        copies_inputs: bool = True,
        is_statement: bool = False,
        is_conditional: bool = False,
    ) -> PythonCall: ...

@final
class Callback(Task): ...
