"""Dates and timestamps in tables, pandas and xarray."""

import numpy as np
import pandas as pd
import polyad as pa
import pytest
import xarray as xr
from command import polyad
from numpy.testing import assert_allclose
from problems import meters

VALUES = meters(4, 21).round(1)
GONE = np.r_[100:106, 300]


def wide(start="2024-01-01", zone=None):
    times = pd.date_range(start, periods=VALUES.shape[1], freq="h", tz=zone, name="time")
    return pd.DataFrame(VALUES.T, times, pd.Index(["north", "east", "M10", "M2"], name="meter"))


def long(frame):
    return frame.stack().rename("kwh").reset_index()


def holed(frame):
    return frame.iloc[np.delete(np.arange(len(frame)), GONE)]


def repaired(tmp_path, frame, *options, **saving):
    frame.to_csv(tmp_path / "x.csv", index=False, **saving)
    polyad("repair", "x.csv", "-o", "y.csv", *options, cwd=tmp_path)
    return pd.read_csv(tmp_path / "y.csv", dtype=str)


@pytest.mark.parametrize("spelling", ["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p"])
@pytest.mark.parametrize("order", ["time", "meter", "newest first"])
def test_new_rows_come_in_order_whole_marked_and_rounded(tmp_path, spelling, order):
    whole = long(wide()).assign(unit="kWh", region=lambda rows: rows["meter"].str[0])
    whole = whole.sort_values("meter", kind="stable") if order == "meter" else whole[:: -1 if order != "time" else 1]
    gone = whole["time"].isin(wide().index[GONE]).to_numpy()
    whole["time"] = whole["time"].dt.strftime(spelling)
    written = repaired(tmp_path, whole[~gone], "--modes", "time,meter", "--value", "kwh")
    assert written.drop(columns=["kwh", "filled"]).values.tolist() == whole.drop(columns="kwh").values.tolist()
    assert (written["filled"] == "true").tolist() == gone.tolist()
    assert written["kwh"].str.fullmatch(r"\d+\.\d").all()
    assert_allclose(written["kwh"].astype(float), whole["kwh"], rtol=0.15)


@pytest.mark.parametrize("start", ["2024-03-20", "2024-10-15"])
@pytest.mark.parametrize("offsets", [True, False])
def test_a_change_of_daylight_saving_adds_and_loses_nothing(tmp_path, start, offsets):
    whole = wide(start, "Europe/Berlin")
    whole = whole if offsets else whole.tz_localize(None)
    written = repaired(tmp_path, long(holed(whole)))
    assert written["time"].tolist() == long(whole)["time"].astype(str).tolist()
    assert pa.read(tmp_path / "y.csv").shape == whole.shape
    assert pa.repair(holed(whole)).tensor.index.equals(whole.index)
    assert pa.repair(long(holed(whole))).tensor[["time", "meter"]].equals(long(whole)[["time", "meter"]])


def test_a_logger_file_needs_no_option(tmp_path):
    frame = holed(wide()).reset_index()
    frame.loc[20, "east"] = np.nan
    written = repaired(tmp_path, frame, "--intervals", "intervals.csv", "--anomalies", "anomalies.csv")
    assert np.flatnonzero(written["filled"] == "true").tolist() == [20, *GONE]
    assert_allclose(written.iloc[:, 1:-1].astype(float), VALUES.T, rtol=0.15)
    intervals = pd.read_csv(tmp_path / "intervals.csv")
    assert len(intervals) == 1 + 4 * len(GONE)
    assert ((intervals["low"] < intervals["estimate"]) & (intervals["estimate"] < intervals["high"])).all()
    assert_allclose(pa.repair(frame).tensor.iloc[:, 1:], written.iloc[:, 1:-1].astype(float), atol=0.051)


def test_pandas_and_xarray_come_back_on_the_grid(tmp_path):
    whole = wide()
    frame = holed(whole).sample(frac=1, random_state=0)
    result = pa.repair(frame)
    pd.testing.assert_frame_equal(result.tensor, whole, rtol=0.15, check_freq=False)
    assert result.outliers.index.equals(whole.index)
    assert pa.repair(frame["east"]).tensor.index.equals(whole.index)
    array = xr.DataArray(frame).assign_coords(height=("meter", [1, 2, 3, 4]))
    expected = xr.DataArray(result.tensor).assign_coords(height=array["height"])
    xr.testing.assert_allclose(pa.repair(array.fillna(0), mask=array.notnull().T).tensor, expected)
    assert pa.repair(array, where=array["height"] < 4).tensor.isnull().sum("time").values.tolist() == [0, 0, 0, 7]
    long(holed(whole)).to_csv(tmp_path / "x.csv", index=False)
    pa.write(tmp_path / "y.csv", pa.repair(pa.read(tmp_path / "x.csv")).tensor)
    assert len(pd.read_csv(tmp_path / "y.csv")) == whole.size


@pytest.mark.parametrize("step", ["B", "MS", "ME", "W", "bh"])
def test_a_calendar_gains_only_the_times_that_belong_to_it(step):
    series = pd.Series(np.sqrt(np.arange(300.0)), pd.date_range("2001-01-01", periods=300, freq=step))
    pd.testing.assert_series_equal(
        pa.repair(series.drop(series.index[[50, 77]])).tensor, series, rtol=1e-2, check_freq=False
    )


def test_dates_that_could_be_either_way_round_are_refused(tmp_path):
    (tmp_path / "x.csv").write_text(
        "day,n\n" + "".join(f"{a:02}/{b:02}/2024,{a}\n" for a in (1, 3, 4) for b in (2, 5, 9))
    )
    assert "either way round" in polyad("repair", "x.csv", "-o", "y.csv", cwd=tmp_path, status=1).stderr
