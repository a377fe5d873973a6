"""Seeded tables from pandas, openpyxl and NumPy are read as their writers read them, or are refused by name.

`pytest -s` prints the counts, and POLYAD_TABLES sets the number of tables for each writer.
"""

import collections
import csv
import datetime
import os
import re

import numpy as np
import openpyxl
import pandas as pd
import polyad as pa
import pytest

TABLES = int(os.environ.get("POLYAD_TABLES", 180))
WORDS = ["alder", "birch", "Köln", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine", "rowan"]
WORDS += ["teak", "willow", "yew", "New_York"]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def labels(rng, count, name):
    """An index of one of the kinds that people have."""
    kinds = {
        "numbered": lambda: [f"{name[0].upper()}{k}" for k in range(count)],
        "words": lambda: [own.replace("_", " ") for own in rng.permutation(WORDS)[:count]],
        "positions": lambda: range(count),
        "identifiers": lambda: rng.choice(9000, count, replace=False) + 100,
        "years": lambda: range(2024, 2024 - count, -1),
        "wavelengths": lambda: 400 + 2.5 * np.arange(count),
        "days": lambda: pd.date_range("2024-02-25", periods=count),
        "hours": lambda: pd.date_range("2024-02-25 22:00", periods=count, freq="h"),
    }
    return pd.Index(pick(rng, *kinds.values())(), name=name)


def values(rng, shape, holes=True):
    scale = pick(rng, 1e-3, 1, 1, 50, 1e5)
    matrix = pick(rng, scale * rng.standard_normal(shape), (scale * rng.random(shape)).round(2), rng.poisson(30, shape))
    if holes and rng.random() < 0.6:
        matrix = np.where(rng.random(shape) < pick(rng, 0.05, 0.2), np.nan, matrix)
    return matrix


def wide_frame(rng):
    shape = rng.integers(5, 16), rng.integers(3, 9)
    index = labels(rng, shape[0], "item").rename(pick(rng, "item", "item_id", None))
    return pd.DataFrame(values(rng, shape), index, labels(rng, shape[1], "column").rename(None))


def long_series(rng):
    names = ["site", "when", "kind"][: rng.integers(2, 4)]
    index = pd.MultiIndex.from_product([labels(rng, rng.integers(3, 7), name) for name in names])
    series = pd.Series(values(rng, len(index)), index, name=pick(rng, "value", "value", None))
    return pick(rng, series, series.sample(frac=0.9, random_state=rng))


def csv_options(rng):
    """The options of `to_csv`, and those with which `read_csv` reads it back."""
    separator, decimal = pick(rng, *zip(",,;\t| ", "..,...", strict=True))
    shared = {"sep": separator, "decimal": decimal, "encoding": pick(rng, "utf-8", "utf-8-sig", "utf-16", "cp1252")}
    return shared | {
        "na_rep": pick(rng, "", "", "NA", "NaN"),
        "float_format": pick(rng, None, None, "%.4f", "%g", "%.6e"),
        "quoting": pick(rng, csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
        "lineterminator": pick(rng, "\n", "\r\n"),
    }, shared


def text_path(folder, options):
    return folder / {" ": "x.txt", "\t": "x.tsv"}.get(options["sep"], "x.csv")


def pandas_wide_csv(rng, folder):
    (written, shared), index, header = csv_options(rng), rng.random() < 0.6, rng.random() < 0.7
    wide_frame(rng).to_csv(path := text_path(folder, shared), index=index, header=header, **written)
    return path, pd.read_csv(path, index_col=0 if index else None, header=0 if header else None, **shared)


def pandas_long_csv(rng, folder):
    (written, shared), series, header = csv_options(rng), long_series(rng), rng.random() < 0.8
    numbered = header and rng.random() < 0.3
    series.reset_index().to_csv(path := text_path(folder, shared), index=numbered, header=header, **written)
    frame = pd.read_csv(path, index_col=0 if numbered else None, header=0 if header else None, **shared)
    return path, series.index, frame.iloc[:, -1]


def pandas_wide_excel(rng, folder):
    index, header, start = rng.random() < 0.6, rng.random() < 0.7, pick(rng, 0, 0, 2)
    wide_frame(rng).to_excel(path := folder / "x.xlsx", index=index, header=header, startrow=start)
    return path, pd.read_excel(path, index_col=0 if index else None, header=0 if header else None, skiprows=start)


def pandas_long_excel(rng, folder):
    series = long_series(rng)
    series.to_excel(path := folder / "x.xlsx", merge_cells=rng.random() < 0.7, startcol=pick(rng, 0, 0, 1))
    return path, series.index, pd.read_excel(path).iloc[:, -1]


def openpyxl_sheet(rng, folder):
    frame, book = wide_frame(rng), openpyxl.Workbook(iso_dates=rng.random() < 0.2)
    book.epoch = pick(rng, book.epoch, datetime.datetime(1904, 1, 1))
    sheet, titles = book.active, pick(rng, [], [["Yearly report"]], [["Yearly report"], ["Made by", "us"], []])
    for row in [*titles, ["item", *frame.columns], *frame.astype(object).where(frame.notna(), None).itertuples()]:
        sheet.append(row)
    if titles and rng.random() < 0.5:
        sheet.merge_cells("A1:C1")
    for (cell,) in sheet.iter_rows(len(titles) + 2, min_col=2, max_col=2):
        cell.number_format = pick(rng, "General", "0.00", "0%", "#,##0")
    book.save(path := folder / "x.xlsx")
    rows = openpyxl.load_workbook(path).active.iter_rows(len(titles) + 2, min_col=2, values_only=True)
    return path, np.array(list(rows), float)


def numpy_savetxt(rng, folder):
    form, delimiter = pick(rng, "%.18e", "%g", "%4d", "%d", "%10.4f", "%-9.3f", "% .5f"), pick(rng, *"  ,\t;")
    matrix = values(rng, (rng.integers(2, 16), pick(rng, 1, 2, 3, 5, 8)), holes="d" not in form)
    names = delimiter.join(map(str, WORDS[: matrix.shape[1]]))
    header, comments = pick(
        rng, ("", "# "), (names, "# "), (names, ""), (f"Run 7, as measured\n{names}", "# "), ("Data", "# ")
    )
    more = {"footer": pick(rng, "", "", "The end") if comments else "", "newline": pick(rng, "\n", "\r\n")}
    path = folder / pick(rng, "x.txt", "x.csv")
    np.savetxt(path, matrix, form, delimiter, header=header, comments=comments, encoding="utf-8", **more)
    return path, np.loadtxt(
        path, delimiter=delimiter.strip(" ") or None, skiprows=int(not comments), ndmin=2, encoding="utf-8"
    )


def tensor_of(index, numbers):
    """The tensor of a long table, with each mode's labels in natural order."""
    codes = []
    for level in map(index.get_level_values, index.names):
        ordered = sorted(set(level), key=lambda own: (len(own), own) if re.fullmatch(r"\D\d+", str(own)) else (0, own))
        codes.append([ordered.index(own) for own in level])
    tensor = np.full([max(own) + 1 for own in codes], np.nan)
    tensor[tuple(codes)] = numbers
    return tensor


def outcome(path, *parts):
    expected = tensor_of(*parts) if len(parts) == 2 else np.asarray(parts[0], float)
    try:
        found = pa.read(path, wide=len(parts) == 1).values
    except ValueError as refusal:
        option = re.search(r"--[a-z-]+", str(refusal))
        return f"asked for {option[0]}" if option and path.name in str(refusal) else f"wrong: {refusal}"
    is_same = found.shape == expected.shape and np.allclose(found, expected, rtol=1e-12, atol=0, equal_nan=True)
    return "read alike" if is_same else f"wrong: shape {found.shape} for {expected.shape}"


@pytest.mark.parametrize(
    "write", [pandas_wide_csv, pandas_long_csv, pandas_wide_excel, pandas_long_excel, openpyxl_sheet, numpy_savetxt]
)
def test_a_table_is_read_as_its_writer_reads_it_or_is_refused(tmp_path, write):
    count = TABLES // 3 if "excel" in write.__name__ or write is openpyxl_sheet else TABLES
    outcomes = [outcome(*write(np.random.default_rng(seed), tmp_path)) for seed in range(count)]
    print(write.__name__, dict(collections.Counter(outcomes)))
    assert not {seed: own for seed, own in enumerate(outcomes) if own.startswith("wrong")}
    assert outcomes.count("read alike") > 0.7 * count
