"""What is under way in this thread or task."""

from contextvars import ContextVar
from typing import Any

# The trace that compiled functions join. Its class lies in a higher layer.
ACTIVE_TRACE: ContextVar[Any] = ContextVar("nnvm.active_trace", default=None)
