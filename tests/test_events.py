"""Tables of events, long tables that stay sparse, and files of coordinates."""

import json

import numpy as np
import pandas as pd
import polyad as pa
import pytest
import scipy.io
import scipy.sparse
from command import polyad


@pytest.fixture(scope="module")
def trips():
    """Commuters by day and revellers by night, for eight weeks. Nobody travels on 14 February."""
    random = np.random.default_rng(0)
    days = random.choice(np.delete(np.arange(56), 44), 20_000)
    commutes = random.random(len(days)) < np.where(days % 7 < 5, 0.8, 0.2)
    hours = np.where(commutes, random.normal(8, 1, len(days)), random.normal(21, 1, len(days))).clip(0, 23.9)
    stations = np.where(commutes, random.integers(0, 8, len(days)), random.integers(5, 12, len(days)))
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D") + pd.to_timedelta(hours, "h").round("s")
    table = {"start": start, "station": [f"S{own}" for own in stations], "km": random.gamma(2, 2, len(days)).round(2)}
    return pd.DataFrame(table)


def test_events_are_counted_as_pandas_counts_them(trips):
    x = pa.events(trips, ["start:weekday", "start:hour", "km:2.5", "station"])
    keys = [trips.start.dt.day_name(), trips.start.dt.hour, trips.km // 2.5 * 2.5, trips.station]
    assert x.to_pandas().to_dict() == trips.groupby(keys).size().to_dict()
    assert [name for name, _ in x.modes] == ["weekday", "hour", "km", "station"]
    sums = pa.events(trips, ["start:month", "start:week"], sum="km")
    assert sums.modes[0][1] == ["2024-01", "2024-02"]
    assert sums.modes[1][1][:2] == ["2024-01-01", "2024-01-08"]
    assert sums.values.sum() == pytest.approx(trips.km.sum())


def test_a_file_of_events_is_counted_as_its_frame_is(trips, tmp_path):
    table = trips.assign(km=trips.km.mask(trips.km > 12), line=np.where(trips.km > 3, "red", None))
    table.to_csv(tmp_path / "trips.csv", sep=";", decimal=",")
    modes = ["start:day", "km:0.1", "station+line"]
    read, made = pa.read(tmp_path / "trips.csv", count=True, modes=modes), pa.events(table, modes)
    assert read.to_pandas().to_dict() == made.to_pandas().to_dict()
    assert read.shape[0] == 56
    assert read.modes[1][1][-1] == "NA"
    assert read.values.sum() == len(trips)


@pytest.mark.parametrize(
    ("modes", "message"),
    [
        (["stop"], "no column stop"),
        (["start:fortnight"], "width of a bin or by one of year"),
        (["station:day"], "S0 is not a date"),
        (["station:5"], "S0 is not a finite number"),
        (["km:1e-9"], "make the bins wider"),
        (["km", "km"], "named twice"),
    ],
)
def test_bad_modes_are_named(trips, modes, message):
    with pytest.raises(ValueError, match=message):
        pa.events(trips, modes)


def test_one_command_finds_the_patterns_and_the_silent_day(trips, tmp_path):
    trips.to_csv(tmp_path / "trips.csv", index=False)
    options = ["--count", "--modes", "start:day,start:hour,station", "--by", "day", "--anomalies", "days.csv"]
    outputs = ["-o", "model.safetensors", "--restored", "fit.csv", "--report", "page.html", "--json"]
    said = json.loads(polyad("decompose", "trips.csv", *options, *outputs, cwd=tmp_path).stdout)
    assert (said["method"], said["options"]["loss"], said["rank"]) == ("cp", "poisson", [2])
    assert said["model_total"] == pytest.approx(len(trips), rel=1e-3)
    assert pd.read_csv(tmp_path / "days.csv").day[0] == "2024-02-14"
    assert "2024-02-14" in (tmp_path / "page.html").read_text()
    restored = pd.read_csv(tmp_path / "fit.csv")
    assert np.allclose(pa.load(tmp_path / "model.safetensors").at(restored), restored.estimate)
    assert restored.value.sum() == len(trips)


def test_new_events_may_lack_labels_but_not_bring_their_own(trips):
    fit = pa.cp(pa.events(trips, ["start:day", "start:hour", "station"]), 2)
    assert fit.to_tensor().modes == fit.modes
    mornings = trips[(trips.start.dt.day == 3) & (trips.start.dt.hour < 12)]
    scores = fit.transform(pa.events(mornings, ["station", "start:day", "start:hour"]), "day")
    assert scores[0].min() < 1e-3 * scores[0].max()
    with pytest.raises(ValueError, match="does not know the station elsewhere"):
        fit.transform(pa.events(mornings.assign(station="elsewhere"), ["start:day", "start:hour", "station"]))


def test_a_table_that_may_be_counts_or_ratings_is_refused(trips, tmp_path):
    sizes = trips.groupby([trips.start.dt.day_of_year, trips.start.dt.hour.rename("hour"), "station"]).size()
    sizes.rename("trips").to_csv(tmp_path / "sizes.csv")
    forms = [sizes, sizes.reset_index(), pa.read(tmp_path / "sizes.csv")]
    for x in forms:
        with pytest.raises(ValueError, match=r'absent="zero".*absent="missing"'):
            pa.cp(x, 2)
        fit = pa.cp(x, 2, loss="poisson", absent="zero")
        assert np.einsum("r,ir,jr,kr->", fit.weights, *fit.factors) == pytest.approx(len(trips), rel=1e-3)
    assert pa.cp(sizes, 2, absent="zero").to_tensor().index.names == sizes.index.names
    assert pa.cp(sizes, 1, absent="missing").to_tensor().sum() > 1.5 * len(trips)
    assert "--absent zero" in polyad("decompose", tmp_path / "sizes.csv", status=1).stderr
    for absent in ("zero", "missing"):
        polyad("decompose", tmp_path / "sizes.csv", "--rank", 1, "--absent", absent)


def test_a_long_table_of_a_vast_grid_stays_sparse(tmp_path):
    random = np.random.default_rng(0)
    coords = random.permutation(np.unique(random.integers(0, 1500, (30_000, 3)), axis=0))
    sizes = random.uniform(1, 2, (3, 1500))
    table = pd.DataFrame({name: [f"{name}{own}" for own in coords[:, mode]] for mode, name in enumerate("abc")})
    table["value"] = np.prod([sizes[mode, coords[:, mode]] for mode in range(3)], axis=0)
    train, test = table[100:], table[:100]
    train.to_csv(tmp_path / "long.csv", index=False)
    polyad("decompose", "long.csv", "--method", "cp", "--rank", 1, "-o", "model.safetensors", cwd=tmp_path)
    for fit in (pa.cp(train, 1), pa.cp(pa.read(tmp_path / "long.csv"), 1), pa.load(tmp_path / "model.safetensors")):
        assert np.allclose(fit.at(test), test.value, rtol=1e-3)
    pd.concat([train, train[:1]]).to_csv(tmp_path / "twice.csv", index=False)
    assert f"lines 2 and {len(train) + 2}" in polyad("decompose", tmp_path / "twice.csv", status=1).stderr
    assert len(pa.read(tmp_path / "twice.csv", average=True).values) == len(train)


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("form", [scipy.sparse.coo_array, np.asarray])
def test_matrix_market_files_are_read_as_scipy_wrote_them(tmp_path, symmetry, form):
    lower = np.tril(np.random.default_rng(0).poisson(0.5, (6, 6)) / 4)
    matrix = {"general": lower[:5], "symmetric": lower + lower.T, "skew-symmetric": lower - lower.T}[symmetry]
    scipy.io.mmwrite(tmp_path / "x.mtx", form(matrix), symmetry=symmetry)
    assert np.array_equal(pa.read(tmp_path / "x.mtx"), matrix)
    pa.write(tmp_path / "again.mtx", scipy.sparse.csr_array(matrix))
    assert np.array_equal(scipy.io.mmread(tmp_path / "again.mtx").toarray(), matrix)


@pytest.mark.parametrize("header", ["", "# A comment\n", "3 2\n2 3 4\n", "sptensor\n3\n2 3 4\n2\n"])
def test_tns_files(tmp_path, header):
    (tmp_path / "x.tns").write_text(header + "1 3 1 2.5\r\n\n2.0\t1 4e0 -1\n")
    x = pa.read(tmp_path / "x.tns")
    assert (x.shape, x.to_pandas().to_dict()) == ((2, 3, 4), {(0, 2, 0): 2.5, (1, 0, 3): -1})
    pa.write(tmp_path / "again.tns", pa.Sparse(x.coords, x.values, (5, 3, 4)))
    assert pa.read(tmp_path / "again.tns").shape == (5, 3, 4)
    assert "2 × 3 × 4" in polyad("info", tmp_path / "x.tns").stdout


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.tns", "1 1 1\n0 2 1\n", "line 2: the coordinate 0 is out of range, since coordinates count from 1"),
        ("x.tns", "1 1 1\n1 2.5 1\n", "line 2: the coordinate 2.5 is not a whole number"),
        ("x.tns", "1 1 1\n1 2\n", "line 2: it has 2 numbers"),
        ("x.tns", "1 1 1\n\n1 1 3\n", "lines 1 and 3 are for the same cell"),
        ("x.tns", "", "is empty"),
        ("x.mtx", "1 1 1\n", "banner"),
        ("x.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 2 1\n3 1\n", "line 3: .* mode of size 2"),
        ("x.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 9999999999999\n1 1 1\n", "has 1 entries"),
        ("x.mtx", "%%MatrixMarket matrix array real symmetric\n99999999999 99999999999\n1\n", "has 1 values"),
    ],
)
def test_bad_files_of_coordinates(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        pa.read(tmp_path / name, absent="missing")
