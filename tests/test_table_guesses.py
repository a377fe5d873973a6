"""Where a guess could drop a row, turn labels into values or invent rows, the table reader is sure or it asks."""

import datetime
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import polyad as pa
import pytest
from command import polyad
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor

MATRIX = np.round(100 * cp_tensor((12, 5), 2, positive=True) + 0.011, 3)
NAMES = ["north", "east", "south", "west", "centre"]
STORES = [104, 9001, 110, 7, 350, 12, 5000, 88, 61, 230, 19, 402]
INDEX = pd.MultiIndex.from_product(
    [[f"S{k}" for k in range(6)], [1, 2, 3, 4, 5], ["evening", "morning"]], names=["station", "day", "slot"]
)
COUNTS = np.round(100 * cp_tensor((6, 5, 2), 1, positive=True) + 0.011, 3)
LONG = pd.Series(COUNTS.ravel(), INDEX, name="count").reset_index()


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="x.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return pa.read(tmp_path / name, **options)

    return read_text


def bare(matrix, **options):
    return pd.DataFrame(matrix).to_csv(header=False, index=False, **options)


@pytest.mark.parametrize("hole", [np.s_[:2, -1], np.s_[0, 1:], np.s_[0, 0], np.s_[-1, 1:], np.s_[:-1, -1]])
@pytest.mark.parametrize("title", ["", "Counts by site\n\n", "Counts,,,,\n"])
def test_no_row_of_a_bare_matrix_is_taken_for_a_title_or_a_header(read, hole, title):
    matrix = MATRIX.copy()
    matrix[hole] = np.nan
    assert_array_equal(read(title + bare(matrix), wide=True), matrix)


def test_labelled_rows_are_no_header_and_no_notes(read):
    frame = pd.DataFrame(MATRIX, [f"site {k}" for k in range(12)])
    frame.iloc[[0, 5, -1]] = np.nan
    assert_array_equal(read(frame.to_csv(header=False), wide=True), frame)
    assert_array_equal(read(frame[1:].to_csv(header=False) + "Source: us,,,,,\n", wide=True), frame[1:])
    frame = frame.set_axis(pd.date_range("2024-01-01", periods=12, freq="h", name="time")).set_axis(NAMES, axis=1)
    assert_array_equal(read(frame.to_csv()), frame)


@pytest.mark.parametrize(
    ("text", "question", "answer", "values"),
    [
        ("0,1,2\n3,4,5\n", "line 1 .*--header yes or --header no", {"header": False}, [[0, 1, 2], [3, 4, 5]]),
        ("400,410,420\n7,3,9\n2,8,4\n", "--header", {"header": True}, [[7, 3, 9], [2, 8, 4]]),
        (
            "n.d.,3.5,2.25,1.5\n2.5,8.5,4.5,1.5\n",
            "--header",
            {"header": False, "missing": "n.d."},
            [[np.nan, 3.5, 2.25, 1.5], [2.5, 8.5, 4.5, 1.5]],
        ),
        ("Ada,7,3\nBob,2,8\n", "--header", {"header": False}, [[7, 3], [2, 8]]),
        ("2024\n7,3,9\n2,8,4\n", "--skip 1 if it is a title", {"skip": 1}, [[7, 3, 9], [2, 8, 4]]),
        ("7,3\n,\n2,8\n", "line 2 .*--empty-rows keep", {"empty_rows": "keep"}, [[7, 3], [np.nan] * 2, [2, 8]]),
        ("7,3\n,\n2,8\n", "--empty-rows skip", {"empty_rows": "skip"}, [[7, 3], [2, 8]]),
        (
            "a,a,b,b\n1,2,1,2\n7.5,3.5,9.5,1.5\n",
            "second row.*--skip 1",
            {"skip": 1, "header": True},
            [[7.5, 3.5, 9.5, 1.5]],
        ),
        ("eggs,kilos\n104,1.5\n9,2.5\n", "--modes none", {"modes": ["none"]}, [[104, 1.5], [9, 2.5]]),
        ("branch,a\n104,1.5\n9,2.5\n", "--modes 'branch'", {"modes": ["branch"]}, [[1.5], [2.5]]),
    ],
)
def test_a_question_gives_the_option_that_answers_it(read, text, question, answer, values):
    with pytest.raises(ValueError, match=question):
        read(text, wide=True)
    assert_array_equal(read(text, wide=True, **answer), values)


@pytest.mark.parametrize("rows", [range(1, 13), [f"site {k}" for k in range(12)]])
@pytest.mark.parametrize(("name", "space", "decimal"), [("x.txt", " ", "."), ("x.txt", " ", ","), ("x.tsv", "\t", ".")])
@pytest.mark.parametrize("names", [NAMES, ["400", "410", "420", "430", "440"]])
def test_a_table_from_r_has_its_names(read, rows, name, space, decimal, names):
    lines = [[f'"{own}"' for own in names]]
    lines += [
        [f'"{row}"', *(str(own).replace(".", decimal) for own in values)]
        for row, values in zip(rows, MATRIX / 8, strict=True)
    ]
    data = read("".join(space.join(line) + "\n" for line in lines), name, wide=True)
    assert_array_equal(data, MATRIX / 8)
    assert [levels for _, levels in data.modes] == [list(map(str, rows)), names]


@pytest.mark.parametrize("cell", ["{:16.7e}", "{:15.7e}\t"])
def test_a_matrix_from_matlab(read, cell):
    text = "".join("".join(map(cell.format, row)) + "\r\n" for row in MATRIX - 20)
    assert_allclose(read(text, "x.dat", wide=True), MATRIX - 20, rtol=1e-7)


@pytest.mark.parametrize("name", ["x.txt", "x.csv"])
@pytest.mark.parametrize("delimiter", [" ", ","])
def test_a_matrix_from_savetxt_has_its_names(tmp_path, name, delimiter):
    header = "Counts, by site\n" + delimiter.join(NAMES)
    np.savetxt(tmp_path / name, MATRIX, "%4d", delimiter, header=header, footer="end of data")
    data = pa.read(tmp_path / name, wide=True)
    assert_array_equal(data, np.trunc(MATRIX))
    assert data.modes[1][1] == NAMES


@pytest.mark.parametrize(
    ("name", "labels"), [("store_id", STORES), ("StoreID", STORES), ("Jahr", range(2024, 2012, -1)), ("store", STORES)]
)
def test_identifiers_are_never_repaired(tmp_path, name, labels):
    pd.DataFrame(MATRIX, pd.Index(labels, name=name), NAMES).to_csv(tmp_path / "x.csv")
    with open(tmp_path / "x.csv", "a") as file:
        file.write("Source: the shops\n")
    said = polyad("repair", "x.csv", "--wide", "-o", "y.csv", cwd=tmp_path).stderr
    assert f"read {name} × column as 12 × 5; rows labelled by {name}; titles and notes passed over: 1; no cell" in said
    assert pd.read_csv(tmp_path / "y.csv")[name].tolist() == list(labels)


def test_a_column_that_another_determines_is_carried_along(tmp_path):
    whole = LONG.copy()
    whole.insert(0, "region", np.where(LONG["station"] < "S2", "hills", "coast"))
    holed = whole.drop([7, 31, 40])
    holed.to_csv(tmp_path / "x.csv", index=False)
    said = polyad("repair", "x.csv", "-o", "y.csv", cwd=tmp_path).stderr
    assert "station × day × slot as 6 × 5 × 2; values from count; region carried along; 5.0% of the cells" in said
    for result in (pd.read_csv(tmp_path / "y.csv"), pa.repair(holed).tensor):
        ordered = result.sort_values(INDEX.names, ignore_index=True)
        pd.testing.assert_frame_equal(ordered, whole, rtol=0.02)


@pytest.mark.parametrize("kind", ["fractions", "few whole numbers", "two columns", "first"])
def test_a_second_measurement_is_no_mode(read, kind):
    rng, frame = np.random.default_rng(0), LONG.copy()
    measured = rng.random(60).round(1) if kind == "fractions" else rng.integers(0, 3, 60)
    frame.insert(0 if kind == "first" else 3, "wind", measured)
    if kind == "two columns":
        frame.insert(3, "rain", rng.integers(0, 4, 60))
    with pytest.raises(ValueError, match=r"wind, which may hold measurements.*--modes station,day,slot$"):
        read(frame.to_csv(index=False))
    with pytest.raises(ValueError, match="wind, which may hold measurements"):
        pa.repair(frame)
    assert_array_equal(read(frame.to_csv(index=False), modes=INDEX.names), COUNTS)


def test_a_sparse_tensor_keeps_its_modes(read):
    index = pd.MultiIndex.from_product([range(30), range(20), range(4)], names=list("abc"))
    assert read(pd.Series(0.5, index, name="v").sample(frac=0.1, random_state=0).to_csv()).shape == (30, 20, 4)


def test_normal_forms_are_one_label(read):
    frame = LONG.replace("S1", "São Paulo")
    frame.loc[12, "station"] = unicodedata.normalize("NFD", "São Paulo")
    data = read(frame.to_csv(index=False))
    assert (data.shape, data.modes[0][1][-1]) == (COUNTS.shape, "São Paulo")
    assert not np.isnan(data).any()


def test_a_slip_of_case_is_named(read):
    frame = LONG.copy()
    frame.loc[9, "slot"] = "MORNING"
    with pytest.raises(ValueError, match=r"MORNING and morning differ only in case.*--case ignore.*--case keep"):
        read(frame.to_csv(index=False))
    merged = read(frame.to_csv(index=False), case="ignore")
    assert_array_equal(merged, COUNTS)
    assert merged.modes[2][1] == ["evening", "morning"]
    assert read(frame.to_csv(index=False), case="keep").shape == (6, 5, 3)
    assert read(LONG.replace({"evening": "A", "morning": "a"}).to_csv(index=False)).shape == COUNTS.shape


def test_nan_is_no_class_in_a_table(tmp_path):
    pd.DataFrame(MATRIX, columns=NAMES).assign(kind=[*"abab", np.nan, *"abababa"]).to_csv(
        tmp_path / "x.csv", na_rep="nan"
    )
    assert "sample 5 has no label" in polyad("fit", "x.csv", "-o", "model", cwd=tmp_path, status=1).stderr


def workbook(folder, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(folder / "x.xlsx")
    return folder / "x.xlsx"


def test_a_workbooks_numbers_stay_numbers_beside_text(tmp_path):
    data = pa.read(workbook(tmp_path, [["at", "v"], ["a", 1.234], ["b", "2,5"], ["c", 4.125]]))
    assert_array_equal(data, [1.234, 2.5, 4.125])
    for name in ("y.xlsx", "y.csv"):
        pa.write(tmp_path / name, data)
        assert_array_equal(pa.read(tmp_path / name), data)


def test_a_workbooks_times_stay_distinct(tmp_path):
    noon, step = datetime.datetime(2024, 1, 1, 12), datetime.timedelta(milliseconds=5)
    for labels, texts in (
        ([noon, noon + step], ["2024-01-01 12:00:00", "2024-01-01 12:00:00.005"]),
        ([noon.time(), (noon + step).time()], ["12:00:00", "12:00:00.005"]),
        ([datetime.timedelta(hours=own) for own in (-1.5, 0, 30)], ["-01:30:00", "00:00:00", "30:00:00"]),
    ):
        data = pa.read(workbook(tmp_path, [["at", "v"], *([label, 1] for label in labels)]))
        assert data.modes == [("at", texts)]


def test_a_formula_without_a_value_is_named(tmp_path):
    with pytest.raises(ValueError, match="the formula in B3 has no stored value"):
        pa.read(workbook(tmp_path, [["at", "v"], ["a", 1], ["b", "=B2*2"]]))


def test_merged_cells_are_filled_down(tmp_path):
    LONG.set_index(INDEX.names).to_excel(tmp_path / "x.xlsx")
    assert_array_equal(pa.read(tmp_path / "x.xlsx"), COUNTS)
