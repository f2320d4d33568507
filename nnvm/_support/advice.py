"""How to turn refused data into plain arrays without losing a mask, a unit, digits or memory."""

import numpy as np

from nnvm._support.lazy_arrays import is_chunked

_FOR_DTYPE_KIND = {
    "M": "count from a nearby date, as in (t - t[0]) / np.timedelta64(1, 's')",
    "m": "divide by a unit, as in t / np.timedelta64(1, 's')",
    "V": "pass the fields that you need, as in x['name']",
    "O": "give the array the numeric dtype that holds its items exactly",
}

# The first attribute that the class has decides. pandas has a method named `mask` too.
_FOR_ATTRIBUTE = {
    "to_dask_array": "pass x.to_dask_array(lengths=True), which stays lazy",
    "coords": (
        "call the function through xarray.apply_ufunc(f, x, dask='allowed'), which aligns the "
        "labels, or pass x.data; both keep Dask data lazy"
    ),
    "iloc": "bring the arguments to one index, and pass x.to_numpy()",
    "mask": (
        "pass x.filled(value), with a value that the function treats as missing, or pass the mask "
        "as an argument too"
    ),
    "to_value": "pass its numbers in a unit that you name, with x.to_value(unit)",
    "m_as": "pass its numbers in a unit that you name, with x.m_as(unit)",
    "A1": "pass x.A, and write @ for the matrix product",
    "chunks": "pass dask.array.from_array(x), which stays lazy, or a part that fits in memory",
}


def advice_for_dtype(dtype: np.dtype[np.generic]) -> str:
    return _FOR_DTYPE_KIND.get(dtype.kind, "parse the text, or give each label a number")


def advice_for_array(array: object) -> str:
    for attribute, advice in _FOR_ATTRIBUTE.items():
        if hasattr(type(array), attribute):
            return advice
    return "if it has no mask or unit and fits in memory, pass np.asarray(x)"


def refusal_of_array(array: object) -> str:
    """Why an array of another library cannot be taken as a plain one, and what to do."""
    if is_chunked(array):
        return (
            "a Dask array cannot be captured or used as a constant; pass it as an argument of "
            "the compiled function, where it stays lazy"
        )
    kind = type(array)
    return (
        f"a {kind.__module__.partition('.')[0]} {kind.__name__} has a meaning that plain "
        f"arrays lack; {advice_for_array(array)}"
    )
