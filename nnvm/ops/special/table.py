"""The derivatives of all families of special functions, by the names of their ufuncs."""

from nnvm.ops.special import (
    bessel,
    bessel_kin,
    elementary,
    elliptic,
    error_functions,
    gamma,
    hypergeometric,
    integrals,
    probabilities,
)
from nnvm.ops.special.formulas import Rules
from nnvm.ops.special.numerical import register_by_name

__all__ = ["PARTIALS", "register_by_name"]

PARTIALS: Rules = {
    **bessel.PARTIALS,
    **bessel_kin.PARTIALS,
    **elementary.PARTIALS,
    **elliptic.PARTIALS,
    **error_functions.PARTIALS,
    **gamma.PARTIALS,
    **hypergeometric.PARTIALS,
    **integrals.PARTIALS,
    **probabilities.PARTIALS,
}
