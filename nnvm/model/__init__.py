"""Graphs with values for their weights, which run as functions and are kept in files."""

from nnvm.model.model import Model, compile, load

__all__ = ["Model", "compile", "load"]
