"""`warnings.catch_warnings` in traced code. Compiled code never warns, so only steps need it."""

import functools
import warnings
from typing import Any, NoReturn

from nnvm.errors import TraceError
from nnvm.frontend.steps.stepper import Steps


class CatchWarnings:
    def __init__(self, steps: Steps, *, record: bool = False, **options: Any) -> None:
        if "module" in options:
            raise TraceError("the function catches the warnings of another module")
        self._record = record
        self._steps, self._options, self._real = steps, options, warnings.catch_warnings()

    def __enter__(self) -> object:
        self._real.__enter__()  # for the calls that are folded
        self._steps.filters.append([])
        if self._options.get("action"):
            add_filter(self._steps, warnings.simplefilter, **self._options)
        if not self._record:
            return None
        self._steps.filters[-1].append(_hide_warnings)
        _hide_warnings()
        return _Record()

    def __exit__(self, *error: object) -> None:
        self._steps.filters.pop()
        self._real.__exit__(None, None, None)


def _hide_warnings() -> None:
    warnings.showwarning = lambda *args, **kwargs: None  # `catch_warnings` puts it back.


class _Record:
    """It will do as long as nobody reads it."""

    def _refuse(self, *args: object) -> NoReturn:
        raise TraceError("the function records warnings, which compiled code does not give")

    __getattr__ = __len__ = __iter__ = __getitem__ = __eq__ = __repr__ = _refuse


def add_filter(steps: Steps, add: Any, /, action: Any, *args: Any, **kwargs: Any) -> None:
    category = next((x for x in (*args, *kwargs.values()) if isinstance(x, type)), Warning)
    if action == "error" and issubclass(RuntimeWarning, category):
        raise TraceError(
            "the function turns warnings into errors, which compiled code does not give"
        )
    if not steps.filters:
        raise TraceError("the function changes the filters of warnings for its caller")
    steps.filters[-1].append(functools.partial(add, action, *args, **kwargs))
    steps.filters[-1][-1]()
