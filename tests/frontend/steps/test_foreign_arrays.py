"""Arrays with labels, masks, fields, dates or objects give what the plain function gives."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from twins import X, check

import nnvm
from nnvm.errors import DTypeError, ForeignCodeError

LABELS = list("abcdefgh")
TABLE = pd.DataFrame({"y": X, "z": 2 * X + 5}, index=LABELS)
FIELD = xr.DataArray(X, {"time": np.arange(8)}, name="speed", attrs={"units": "m/s"})
RECORDS = np.rec.fromarrays([X, np.arange(8)], names="mass,count").view(np.ndarray)
DATES = np.array(["2020-01-01", "2020-02-01", "2021-01-01"], "M8[D]")


@pytest.mark.parametrize(
    ("function", "data"),
    [
        (lambda t, x: (t.mean(), len(t), t["y"].rolling(2).sum() * x, pd.isna(x[0])), TABLE),
        (lambda t, x: (t * x[0]).assign(w=x).sort_values("w"), TABLE),
        (lambda t, x: [t[name].to_numpy() * x[0] for name in t.columns], TABLE),
        (lambda s, x: (s + s[::-1] * x[0], s // 0, s.idxmax()), TABLE["y"]),
        (lambda a, x: (a.mean("time") * x[0], a.isel(time=slice(2)), dict(a.attrs)), FIELD),
        (lambda m, x: (m * x, (m * x).sum(), np.mean(m), m.filled(0) + x), np.ma.masked_less(X, 0)),
        (lambda a, x: (a["mass"] * x, a[2]["count"], a[a["mass"] > x[0]]), RECORDS),
        (lambda t, x: (t[1] - t[0], (t - t[0]) / np.timedelta64(1, "D") * x[0]), DATES),
        (lambda a, x: (a * 2, a.sum(), a.astype(float) * x[0]), np.array([2**70, 1], object)),
        (lambda a, x: x[a == "b"].sum(), np.array(LABELS)),
    ],
)
def test_results_are_those_of_the_library(function, data):
    check(lambda: function, [(data, X * factor) for factor in (1.0, 2.0, 1.5)])


@pytest.mark.parametrize(
    "numbers",
    [
        lambda: TABLE["y"].to_numpy(),
        lambda: TABLE.y.values,
        lambda: np.asarray(TABLE["y"]),
        lambda: FIELD.values,
        lambda: RECORDS["mass"],
    ],
)
def test_numbers_that_are_taken_out_stay_compiled_and_differentiable(numbers):
    def loss(p):
        try:
            return np.sum((p - numbers()) ** 2)
        except Exception:
            return 1e10

    value, gradient = nnvm.value_and_grad(loss, strict=True)(np.ones(8))
    np.testing.assert_allclose(value, np.sum((1 - X) ** 2))
    np.testing.assert_allclose(gradient, 2 * (1 - X))


def test_a_table_is_read_on_each_call():
    table = TABLE.copy()
    total = nnvm.jit(lambda x: np.sum(x * table["y"].to_numpy()))
    for value in (1.0, 2.0):
        table["y"] = value
        assert total(np.ones(8)) == 8 * value
    assert total.plan_count == 1


@pytest.mark.parametrize(("a", "b"), [(TABLE["y"], TABLE["z"]), (FIELD, FIELD + 5)])
def test_arithmetic_with_equal_labels_is_fused(a, b, capsys):
    def function(a, b, x):
        return np.exp(-a * a) * b + x[0], a / 2 - x, a > b

    compiled = check(lambda: function, [(a, b, X), (a * 2, b, -X)], strict=True)
    assert compiled.plan_count == 1 and "exp" in compiled.explain(a, b, X)


def test_other_labels_are_aligned():
    y = TABLE["y"]
    calls = [(y, y), (y, y[::-1]), (y, y.rename("w")), (y, y.iloc[:3]), (y, y.astype("float32"))]
    check(lambda: lambda a, b: a * 2.5 + b, calls)


def test_a_fused_result_can_be_changed_and_summed():
    def function(s):
        doubled = s * 2
        total = doubled.sum(), doubled.mean(), doubled.std()
        doubled.iloc[0] = 3
        return doubled + 1, total

    check(lambda: function, [(TABLE["y"],), (TABLE["y"].where(X > 0),)])


def test_a_gradient_passes_through_a_series():
    gradient = nnvm.grad(lambda p: ((p * TABLE["y"] - TABLE["z"]) ** 2).sum())
    np.testing.assert_allclose(gradient(3.0), 2 * np.sum((X - 5) * X))


def test_a_change_to_the_callers_table_is_left_to_python():
    def function(table):
        table["w"] = table["y"] * 2

    check(lambda: function, [(TABLE,), (TABLE * 2,)], warns="all of")


def test_what_would_lose_a_derivative_is_refused():
    with pytest.raises(ForeignCodeError, match="being differentiated enters"):
        nnvm.grad(lambda p: (TABLE * p).to_numpy().sum())(1.0)
    with pytest.raises(DTypeError, match="to_numpy"):
        nnvm.grad(lambda s: s.sum())(TABLE["y"])
