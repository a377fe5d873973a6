"""netCDF files in and out, against xarray and netCDF4."""

import netCDF4
import numpy as np
import pandas as pd
import polyad as pa
import pytest
import writers
import xarray as xr
from command import polyad
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor

DAYS = pd.date_range("2017-05-14", periods=13).delete(7)
TRUTH = np.float32(20 + cp_tensor((12, 14, 16), 2))


def sea(path, form):
    """Packed temperatures with clouds and a missing day, beside another variable."""
    rng = np.random.default_rng(0)
    cloudy = np.where(rng.random(TRUTH.shape) < 0.2, np.nan, TRUTH)
    about = {"units": "degC", "grid_mapping": "crs", "valid_range": np.int16([-30000, 30000])}
    lat, lon = np.float32(np.linspace(38, 34, 14)), np.linspace(-6, 0, 16)
    coords = {"time": DAYS, "lat": ("lat", lat, {"units": "degrees_north", "bounds": "edges"}), "lon": lon}
    coords |= {"depth": (("lat", "lon"), rng.random((14, 16))), "pass": ("time", list("abcdefghijkl"))}
    others = {
        "crs": ((), 0, {"grid_mapping_name": "latitude_longitude"}),
        "edges": (("lat", "side"), np.c_[lat, lat + 1]),
    }
    others["mask"] = (("lat", "lon"), np.ones((14, 16)) * (np.arange(16) > 0))
    data = xr.Dataset({"SST": (("time", "lat", "lon"), cloudy, about), **others}, coords, {"title": "A sea"})
    packing = {"dtype": "i2", "scale_factor": np.float32(1e-3), "add_offset": np.float32(20), "_FillValue": -32768}
    data.to_netcdf(path, format=form, encoding={"SST": packing}, unlimited_dims=["time"])
    return xr.load_dataset(path)


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_repair_writes_the_same_coordinates_and_attributes(tmp_path, form):
    given = sea(tmp_path / "sea.nc", form)
    message = polyad("repair", "sea.nc", "-o", "out.nc", cwd=tmp_path, status=1).stderr
    assert all(part in message for part in ("SST (12 × 14 × 16)", "mask (14 × 16)", "--key"))
    assert "edges" not in message
    done = polyad("repair", "sea.nc", "--key", "SST", "-o", "out.nc", "--outliers", "bad.nc", cwd=tmp_path)
    assert "1 times are missing from time" in done.stderr
    assert "out.nc keeps the input's coordinates" in done.stderr
    out = xr.load_dataset(tmp_path / "out.nc")
    xr.testing.assert_identical(out.drop_vars("SST"), given.drop_vars(["SST", "mask"]))
    assert out.SST.attrs == {"units": "degC", "grid_mapping": "crs"}
    assert out.SST.dtype == np.float32
    assert_allclose(out.SST, TRUTH, atol=0.02)
    bad = xr.load_dataset(tmp_path / "bad.nc").SST
    assert bad.dtype == bool
    xr.testing.assert_identical(bad.coords.to_dataset().drop_attrs(deep=False), given.SST.coords.to_dataset())


def test_the_region_to_repair_may_be_another_variable(tmp_path):
    given = sea(tmp_path / "sea.nc", "NETCDF3_CLASSIC")
    polyad("repair", "sea.nc", "--key", "SST", "--where", "mask", "-o", "out.nc", cwd=tmp_path)
    assert_array_equal(xr.load_dataset(tmp_path / "out.nc").SST.isnull(), given.SST.isnull() & (given["mask"] == 0))


def test_python_sees_the_times_and_writes_them_back(tmp_path):
    given = sea(tmp_path / "sea.nc", "NETCDF4")
    repaired = pa.repair(pa.repair(pa.read(tmp_path / "sea.nc", "SST")).tensor).tensor
    assert repaired.modes[0] == ("time", [f"2017-05-{day}" for day in range(14, 27)])
    assert repaired.values.dtype == np.float32
    pa.write(tmp_path / "out.nc", repaired)
    out = xr.load_dataset(tmp_path / "out.nc")
    assert out.time.identical(given.time)
    assert_allclose(out.SST, TRUTH, atol=0.02)
    pa.write(tmp_path / "out.csv", pa.read(tmp_path / "sea.nc", "SST"))
    rows = pd.read_csv(tmp_path / "out.csv", parse_dates=["time"])
    assert list(rows) == ["time", "lat", "lon", "value"]
    assert_array_equal(rows.time.unique(), DAYS)


@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
def test_any_file_of_xarray_is_written_back_as_it_was(tmp_path):
    for seed in range(60):
        written = writers.with_xarray(tmp_path, np.random.default_rng(seed))
        pa.write(tmp_path / "y.nc", pa.read(written.path))
        given, out = (
            xr.load_dataset(written.path, group=written.options["group"]).v,
            xr.load_dataset(tmp_path / "y.nc").v,
        )
        assert_allclose(out, given, atol=1e-4)
        xr.testing.assert_identical(out.copy(data=given.values), given)


@pytest.mark.parametrize(
    ("units", "calendar", "values"),
    [
        ("hours since 1-1-1 00:00:0.0", "standard", [17067072.0, 17067078.0]),
        ("hours since 1900-01-01 00:00:00.0", "gregorian", [1051896, 1051897]),
        ("seconds since 1970-01-01T00:00:00Z", "proleptic_gregorian", [1.6e9, 1.6e9 + 0.25]),
        ("minutes since 1992-10-8 15:15:42 -06:00", "standard", [0, 600]),
        ("days since 1850-01-01", "noleap", [58.5, 59.5, 60000.5]),
        ("days since 2000-01-01", "360_day", [58, 59, 60]),
    ],
)
def test_times_in_any_calendar(tmp_path, units, calendar, values):
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
        file.createDimension("time", len(values))
        time = file.createVariable("time", "f8", ["time"])
        time[:], time.units, time.calendar = values, units, calendar
        file.createVariable("x", "f4", ["time"])[0] = 1
    data = pa.read(tmp_path / "x.nc")
    labels = data.modes[0][1]
    wanted = [own.strftime("%Y-%m-%d %H:%M:%S.%f") for own in netCDF4.num2date(values, units, calendar)]
    assert [label + " 00:00:00.000000"[len(label) - 10 :] for label in labels] == wanted
    # What was never written is a hole.
    assert_array_equal(data.values[:2], [1, np.nan])


def test_tables_arrays_and_data_arrays_are_written_with_their_labels(tmp_path):
    x = xr.DataArray(TRUTH[:, :2, :3], {"day": DAYS, "site": ["a", "bé"], "depth": [0.5, 1, 2]}, name="value")
    pa.write(tmp_path / "x.nc", x)
    xr.testing.assert_identical(xr.load_dataarray(tmp_path / "x.nc", engine="scipy"), x)
    x[..., 0].drop_vars("depth").to_series().to_csv(tmp_path / "x.csv")
    pa.write(tmp_path / "x.nc", pa.read(tmp_path / "x.csv"))
    xr.testing.assert_allclose(xr.load_dataarray(tmp_path / "x.nc"), x[..., 0].drop_vars("depth"))
    pa.write(tmp_path / "x.nc", TRUTH)
    assert_array_equal(xr.load_dataarray(tmp_path / "x.nc"), TRUTH)


@pytest.mark.parametrize("form", ["NETCDF3_64BIT_DATA", "NETCDF4"])
def test_a_cut_file_and_one_that_claims_terabytes(tmp_path, form):
    with netCDF4.Dataset(path := tmp_path / "x.nc", "w", format=form) as file:
        file.createVariable("x", "f8", [file.createDimension("n", 12345)])[:] = np.arange(12345)
    whole = path.read_bytes()
    path.write_bytes(whole[:-100])
    with pytest.raises(ValueError, match=r"x\.nc.*cut short"):
        pa.read(path)
    if form == "NETCDF4":
        with netCDF4.Dataset(path, "w") as file:
            file.createVariable("x", "f8", [file.createDimension(name, 10**6) for name in "ab"], chunksizes=(9, 9))
    else:
        path.write_bytes(whole.replace((12345).to_bytes(8, "big"), (10**12).to_bytes(8, "big"), 1))
    with pytest.raises(ValueError, match=r"x\.nc.*(does not fit in memory|cut short)"):
        pa.read(path)
