"""What a plan leaves to Python."""

from typing import NamedTuple

from nnvm._core.graph.source import Source, source_of_error
from nnvm.errors import NNVMError


class Fallback(NamedTuple):
    """A loop, a branch or a step. One that `is_slow` gets a warning.

    `seconds` is what a step took. `strict` does not mind one that `is_exempt`.
    """

    subject: str
    source: Source | None
    cause: str
    cause_source: Source | None = None
    is_slow: bool = False
    seconds: float | None = None
    is_exempt: bool = False

    def __str__(self) -> str:
        subject = f"{self.subject} at {self.source}" if self.source else self.subject
        place = f" ({self.cause_source})" if self.cause_source else ""
        return f"{subject} runs in Python, as {self.cause}{place}"


def whole_function(function: object, failure: Exception) -> Fallback:
    """At the line of the user's that the trace had got to."""
    name = getattr(function, "__qualname__", "the function")
    is_ours = isinstance(failure, NNVMError)
    cause = failure.args[0] if is_ours else f"tracing it raises {type(failure).__name__}: {failure}"
    source = source_of_error(failure, getattr(function, "__code__", None))
    return Fallback(f"all of `{name}`", source, cause, is_slow=True)
