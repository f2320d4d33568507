from collections.abc import Callable
from typing import Any, final

from nnvm._core.eager.storage import ACTIVE_TRACE as ACTIVE_TRACE
from nnvm._core.runtime.task import Task
from nnvm.errors import ERROR_WATCHER as ERROR_WATCHER

@final
class PythonCall:
    function: Callable[..., Any]
    copies_inputs: bool
    def __new__(cls, function: Callable[..., Any], copies_inputs: bool = True) -> PythonCall: ...

@final
class Callback(Task): ...
