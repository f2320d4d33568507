"""Rewrites a function from its source, so that a trace sees its loops and branches."""

from nnvm.frontend.syntax.functions import rewritten_code
from nnvm.frontend.syntax.nodes import HELPER

__all__ = ["HELPER", "rewritten_code"]
