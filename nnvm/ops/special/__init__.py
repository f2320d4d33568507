"""The ufuncs of `scipy.special`. Each becomes an operator when it is first met.

Their derivatives are in a file for each family, and load with the first of those operators.
"""

from nnvm.ops.special.operators import erf, is_scipy_ufunc, operator_for_ufunc, rules, special

__all__ = ["erf", "is_scipy_ufunc", "operator_for_ufunc", "special"]


def __getattr__(name: str) -> object:
    if name == "PARTIALS":
        return rules().PARTIALS
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
