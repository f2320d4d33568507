"""Rewrites a function from its source, so that a trace sees its loops, branches and calls."""

from nnvm.frontend.syntax.functions import rewritten_code
from nnvm.frontend.syntax.nodes import HELPER
from nnvm.frontend.syntax.replaying import replaying_code

__all__ = ["HELPER", "replaying_code", "rewritten_code"]
