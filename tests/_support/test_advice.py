"""What an error advises keeps the mask, the labels, the digits and the laziness of the data."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import nnvm
from nnvm.errors import DTypeError

X = np.array([1.0, -2.0, 3.0])
DATES = np.array(["2026-01-01T00:00:00.000000001", "2026-01-01T00:00:00.000000002"], "M8[ns]")
double = nnvm.jit(lambda x: 2 * x)


def advice_for(data):
    with pytest.raises(DTypeError) as caught:
        nnvm.grad(np.sum)(data)
    assert "asarray" not in caught.value.message and "astype" not in caught.value.message
    return caught.value.message


def test_a_mask_is_filled():
    masked = np.ma.masked_less(X, 0)
    assert "x.filled(value)" in advice_for(masked)
    assert np.nansum(double(masked.filled(np.nan))) == 2 * masked.sum()


def test_dask_data_stays_lazy():
    labelled = xr.DataArray(da.from_array(X, 2), dims="time")
    assert "xarray.apply_ufunc(f, x, dask='allowed')" in advice_for(labelled)
    assert isinstance(xr.apply_ufunc(double, labelled, dask="allowed").data, da.Array)
    assert isinstance(double(labelled.data), da.Array)


def test_pandas_objects_are_aligned_first():
    assert "one index" in advice_for(pd.Series(X))


def test_dates_keep_their_digits():
    assert "(t - t[0]) / np.timedelta64(1, 's')" in advice_for(DATES)
    assert double((DATES - DATES[0]) / np.timedelta64(1, "s")).tolist() == [0, 2e-9]


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (DATES - DATES[0], "divide by a unit"),
        (np.zeros(2, [("mass", float)]), "fields"),
        (np.array([2**70]), "exactly"),
    ],
)
def test_other_dtypes(data, advice):
    assert advice in advice_for(data)
