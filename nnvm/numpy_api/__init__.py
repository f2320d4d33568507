"""NumPy's and SciPy's functions, written with other NumPy functions on symbols and tracers.

Importing this package registers them.
"""

from nnvm.numpy_api import (  # noqa: F401
    calculus,
    convolution,
    creation,
    distances,
    distributions,
    elementwise,
    fft,
    filters,
    histograms,
    interpolants,
    joining,
    linalg,
    linalg_exponential,
    linalg_norms,
    linalg_scipy,
    matrices,
    nan_reductions,
    padding,
    polynomials,
    products,
    quadrature,
    quantiles,
    ranges,
    rearranging,
    reductions,
    selecting,
    sets,
    sorting,
    special,
    statistics,
    ufunc_methods,
    writing,
)
