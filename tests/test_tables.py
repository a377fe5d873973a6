"""Tables as people save them, and labelled arrays."""

import csv
import datetime
import pickle

import numpy as np
import openpyxl
import pandas as pd
import polyad as pa
import pytest
import xarray as xr
from command import gallery, polyad
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor

STATIONS, DAYS, SLOTS = (
    ["007", "7", "Köln Süd", "S2", "S10"],
    [f"2024-01-0{day}" for day in range(1, 8)],
    [-1, 0.25, 0.5, 2, 10, 11],
)
TRUTH = np.round(1500 * cp_tensor((5, 7, 6), 1, positive=True) + 0.01, 2)
HOLED = np.where(np.arange(TRUTH.size).reshape(TRUTH.shape) % 11 == 3, np.nan, TRUTH)
INDEX = pd.MultiIndex.from_product([STATIONS, DAYS, SLOTS], names=["station", "day", "slot"])
FRAME = pd.Series(HOLED.ravel(), INDEX, name="count").sample(frac=1, random_state=0).reset_index()
CLEAN = FRAME.to_csv(index=False)
GERMAN = FRAME.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
GROUPED = FRAME.assign(count=[f"{value:,.2f}" for value in FRAME["count"]])

SAVED = {
    "clean": CLEAN.encode(),
    "semicolons and decimal commas": GERMAN.encode(),
    "tabs": FRAME.to_csv(index=False, sep="\t").encode(),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=",").encode(),
    "thousands": GROUPED.to_csv(index=False).encode(),
    "German thousands": GROUPED.to_csv(index=False, sep=";").translate(str.maketrans(".,", ",.")).encode(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": GERMAN.encode("utf-16"),
    "code page": GERMAN.encode("cp1252"),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "title": ("Fahrgäste, Januar;;;\r\n;;;\r\nStand;2024;;\r\n" + GERMAN).encode(),
    "bare title and note": ("Counts by station\n\n" + CLEAN + "\nSource: the operator\n").encode(),
    "empty rows": CLEAN.replace("\nS2", "\n,,,\n\nS2").encode(),
    "NA": FRAME.to_csv(index=False, na_rep="NA").encode(),
    "absent rows": FRAME.dropna().to_csv(index=False).encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "row numbers": FRAME.to_csv().encode(),
    "trailing delimiter": CLEAN.replace("\n", ",\n").encode(),
}


def table(tmp_path, text):
    (tmp_path / "x.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / "x.csv"


@pytest.mark.parametrize("form", [*SAVED, "xlsx"])
def test_a_table_reads_as_the_clean_one(tmp_path, form):
    if form == "xlsx":
        FRAME.assign(day=pd.to_datetime(FRAME["day"])).to_excel(
            tmp_path / "x.XLSX", index=False, startrow=2, startcol=1, engine="openpyxl"
        )
    data = pa.read(tmp_path / "x.XLSX" if form == "xlsx" else table(tmp_path, SAVED[form]))
    assert_array_equal(data, HOLED)
    assert data.modes[:2] == [("station", STATIONS), ("day", DAYS)]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('a,b,v\nx,p,"1,234"\ny,p,"12,000"\n', "line 2: the comma of 1,234 may part decimals or thousands.*--decimal"),
        ("a;b;v\nx;p;7\ny;p;1.234\n", "line 3: the point of 1.234"),
        ("a;b;v\nx;p;1,5\ny;p;2.5\n", "line 3.*another decimal mark"),
        ("a,b,v\nx,p,1\n\ny,p,2\nx,p,3\n", "lines 2 and 5 have the same labels.*--average"),
        ("a,b,v\r\nx,p,1\r\n\r\ny,p,broken\r\n", "line 4: in the column v, broken is not a number"),
        ("a,b,v\nx,p,1\ny,p,inf\n", "line 3.*infinite"),
        ("a,b,v\nx,p,1\ny,,2\n", "line 3: the column b has no label"),
        ("a,b,v\nx,p,1\nx,q,2\ny,q,3\ny,p,2,5\nz,p,1\n", "line 5: it has 4 cells"),
        ("a,b,v\n", "no row of data"),
        ("", "x.csv"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, text, said):
    with pytest.raises(ValueError, match=said):
        pa.read(table(tmp_path, text))


def test_the_options_settle_it(tmp_path):
    path = table(tmp_path, 'id,v,a,note\n1,"1,234",x,\n2,"2,000",x,late\n3,-999,y,\n4,lost,z,\n')
    chosen = {"value": "V", "modes": ["a"], "average": True, "missing": [-999, "lost"]}
    assert_array_equal(pa.read(path, decimal="point", **chosen), [1617, np.nan, np.nan])
    assert_allclose(pa.read(path, decimal="comma", **chosen), [1.617, np.nan, np.nan])


def test_a_row_id_is_not_taken_for_a_mode(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"id": range(20_000), "a": rng.integers(0, 9000, 20_000), "b": rng.integers(0, 9000, 20_000), "v": 1.5}
    )
    frame.to_csv(tmp_path / "x.csv", index=False)
    assert "the column id has 20000 labels" in polyad("repair", "x.csv", "-o", "y.csv", cwd=tmp_path, status=1).stderr
    with pytest.raises(ValueError, match="the column id has 20000 labels"):
        pa.repair(frame.set_index(["id", "a", "b"])["v"])


@pytest.mark.parametrize("output", ["y.csv", "y.xlsx", "y.tsv", "y.mat"])
def test_repair_keeps_the_layout_and_gives_the_arrays_numbers(tmp_path, output):
    frame = FRAME.drop(FRAME.index[FRAME["count"].isna()][:3]).fillna(-999).assign(note="é")
    wild = frame.index[frame["count"] > 100][0]
    frame.loc[wild, "count"] = 90_000.5
    table(tmp_path, frame.to_csv(index=False, sep=";", decimal=",").encode("cp1252"))
    options = ["--value", "count", "--modes", "station,day,slot", "--missing", "-999"]
    polyad("repair", "x.csv", *options, "-o", output, "--outliers", "flagged.csv", cwd=tmp_path)
    reading = {} if output == "y.mat" else {"value": "count", "modes": ["station", "day", "slot"]}
    expected = pa.repair(pa.read(tmp_path / "x.csv", missing=-999, value="count", modes=["station", "day", "slot"]))
    assert_allclose(pa.read(tmp_path / output, **reading), expected.tensor, atol=0 if output == "y.mat" else 0.005)
    assert_allclose(expected.tensor, TRUTH, rtol=1e-2, atol=0.2)
    flagged = pd.read_csv(tmp_path / "flagged.csv", sep=";", decimal=",", dtype={"station": str})
    assert list(flagged) == ["station", "day", "slot", "value", "estimate", "score"]
    assert flagged.iloc[:, :4].values.tolist() == [frame.loc[wild].tolist()[:4]]
    assert flagged["score"][0] > 100
    if output == "y.csv":
        written = pd.read_csv(tmp_path / output, sep=";", decimal=",", dtype={"station": str})
        assert list(written) == [*frame, "filled"]
        assert (
            written.drop(columns=["count", "filled"])[:-3].values.tolist()
            == frame.drop(columns="count").values.tolist()
        )


@pytest.mark.parametrize("labels", [True, False])
def test_a_wide_table_is_a_matrix(tmp_path, labels):
    frame = pd.DataFrame(HOLED.reshape(35, 6), [f"r{k}" for k in range(35)], SLOTS)
    frame.to_csv(tmp_path / "x.csv", index=labels, header=labels)
    assert_array_equal(pa.read(tmp_path / "x.csv", wide=True), frame)
    polyad("decompose", "x.csv", "--wide", "--rank", "2", "--restored", "y.csv", cwd=tmp_path)
    written = pd.read_csv(tmp_path / "y.csv", **({"index_col": 0} if labels else {"header": None}))
    assert_allclose(written, TRUTH.reshape(35, 6), atol=0.2)
    assert not labels or list(written.index) == list(frame.index)


def test_labels_stay_text_in_a_spreadsheet(tmp_path):
    labels = ["=1+1", "+x", "@a", "<b>x</b>", "../x"]
    FRAME.replace(dict(zip(STATIONS, labels, strict=True))).to_csv(tmp_path / "x.csv", index=False)
    for output in ("y.csv", "y.xlsx"):
        polyad("repair", "x.csv", "-o", output, cwd=tmp_path)
        assert sorted(pa.read(tmp_path / output).modes[0][1]) == sorted(labels)
    assert not any(row[0][0] in "=+@" for row in csv.reader((tmp_path / "y.csv").read_text().splitlines()))
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "y.xlsx").active["A"]} == {"s"}


def test_a_workbook_of_several_sheets_lists_them(tmp_path):
    book = openpyxl.Workbook()
    for name in ("north", "south"):
        sheet = book.create_sheet(name)
        sheet.append(["at", "v"])
        sheet.append([datetime.time(9, 30), len(name)])
    book.save(tmp_path / "x.xlsx")
    with pytest.raises(ValueError, match=r"north, south.*--key"):
        pa.read(tmp_path / "x.xlsx")
    assert pa.read(tmp_path / "x.xlsx", "south").modes == [("at", ["09:30:00"])]


def test_a_table_labels_pictures(tmp_path):
    folder = gallery(tmp_path / "faces")
    rows = [f"{own.parent.name}\\{own.name};{own.parent.name};{own.stem[-1]}" for own in sorted(folder.glob("*/*"))]
    path = table(tmp_path, "\n".join(["Datei;wer;Licht", *rows[1:]]))
    with pytest.warns(pa.PolyadWarning, match="skipped 1 file"):
        pictures = pa.read_pictures(folder, labels=path)
    assert pictures.factors == ("wer", "Licht")
    assert pictures.y[:, 0].tolist() == [own.parent.name for own in pictures.paths]
    assert "wer" in polyad("fit", folder, "--labels", path, "-o", tmp_path / "model").stdout
    table(tmp_path, "file,who\nshot_a_0.png,x\n")
    assert "line 2: several pictures" in polyad("fit", folder, "--labels", path, "-o", tmp_path / "m", status=1).stderr


def test_pandas_in_and_out():
    frame = FRAME.dropna()
    result, series = pa.repair(frame), frame.set_index(["station", "day", "slot"])["count"]
    assert result.tensor[: len(frame)].values.tolist() == frame.values.tolist()
    assert_allclose(pa.repair(series).tensor[INDEX], TRUTH.ravel(), rtol=1e-2, atol=0.2)
    model = pickle.loads(pickle.dumps(pa.cp(series, 1)))
    assert list(model.loadings("day").index) == DAYS
    assert_allclose(model.to_tensor()[INDEX], TRUTH.ravel(), atol=0.1)
    wide = series.unstack().astype("Float64")
    assert pa.complete(wide).tensor.index.equals(wide.index)
    with pytest.raises(ValueError, match="several rows have the labels"):
        pa.repair(pd.concat([frame, frame[:1]]))


def test_xarray_in_and_out_and_labels_are_saved(tmp_path):
    array = pa.read(table(tmp_path, CLEAN)).to_xarray().assign_attrs(unit="people")
    model = pa.tucker(array.fillna(-1), 1, mask=array.notnull().T, robust=True)
    xr.testing.assert_allclose(model.to_tensor(), array.copy(data=TRUTH), atol=0.1)
    assert (model.outliers.dims, model.to_tensor().attrs) == (array.dims, array.attrs)
    model.save(tmp_path / "model")
    assert pa.load(tmp_path / "model").modes[0] == ("station", STATIONS)
    pa.write(tmp_path / "y.csv", pa.repair(pa.read(tmp_path / "x.csv")).tensor)
    assert list(pd.read_csv(tmp_path / "y.csv", dtype=str)["station"]) == list(FRAME["station"])


def test_a_no_break_space_makes_no_second_label(tmp_path):
    (tmp_path / "x.csv").write_text("place,day,n\nSan José,1,5\nSan\u00a0José,2,6\n", encoding="utf-8")
    assert pa.read(tmp_path / "x.csv").values.tolist() == [[5, 6]]


def test_a_last_column_of_words_asks_for_the_column_of_values(tmp_path):
    (tmp_path / "x.csv").write_text("n,day,place\n5,1,a\n6,2,a\n")
    with pytest.raises(ValueError, match=r"last column, place, holds words.*--value"):
        pa.read(tmp_path / "x.csv")
    assert pa.read(tmp_path / "x.csv", value="n").values.tolist() == [[5], [6]]
