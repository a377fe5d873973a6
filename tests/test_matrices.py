"""A folder with a matrix for each sample."""

import json

import numpy as np
import pandas as pd
import polyad as pa
import pytest
from command import polyad
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor, error

X = cp_tensor((4, 9, 7), 2, positive=True)
NAMES = ["S1", "S2", "S10", "S11"]
EMISSION, EXCITATION = [290 + 2.5 * k for k in range(9)], list(range(230, 265, 5))


def export(folder, corner=None, **options):
    for name, matrix in zip(NAMES, X, strict=True):
        pd.DataFrame(matrix, EMISSION, EXCITATION).to_csv(folder / f"{name}.csv", index_label=corner, **options)


@pytest.mark.parametrize("corner", [None, "nm"])
@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}], ids=["commas", "semicolons"])
def test_the_files_are_samples_and_numeric_labels_are_numbers(tmp_path, corner, options):
    export(tmp_path, corner, **options)
    data = pa.read(tmp_path)
    assert_array_equal(data, X)
    assert data.modes == [("sample", NAMES), (corner or "row", EMISSION), ("column", EXCITATION)]
    assert isinstance(data.modes[2][1][0], int)


def test_the_commands_take_the_folder_and_count_its_strays(tmp_path):
    (folder := tmp_path / "exports").mkdir()
    export(folder)
    for stray in ("README.txt", "._S1.csv", "plot.png"):
        (folder / stray).write_text("no matrix")
    done = polyad("decompose", folder, "--method", "cp", "--rank", 2, "-o", tmp_path / "model")
    assert "skipped 3 files" in done.stderr
    model = pa.load(tmp_path / "model")
    assert error(np.asarray(model.to_tensor()), X) < 1e-5
    assert list(model.loadings("row").index) == EMISSION
    assert json.loads(polyad("info", folder, "--json").stdout)["arrays"][0]["shape"] == [4, 9, 7]
    with pytest.warns(pa.PolyadWarning, match="skipped 3 files"):
        pa.read(folder)


def test_axes_are_aligned_by_label_or_their_difference_is_named(tmp_path):
    export(tmp_path)
    frame = pd.DataFrame(X[2], EMISSION, np.float64(EXCITATION))
    frame.iloc[::-1, ::-1].to_csv(tmp_path / "S10.csv")
    assert_allclose(pa.read(tmp_path), X)
    for odd, cause in [
        (frame.rename(columns={240: 241}), "its column labels differ from those of S1.csv: it lacks 240 "),
        (frame[:-1], r"its row labels differ from those of S1.csv: it lacks 310 \(it is 8 × 7, and S1.csv is 9 × 7\)"),
        (frame.assign(**{"265": 1.0}), "its column labels .* it also has 265"),
    ]:
        odd.to_csv(tmp_path / "S10.csv")
        with pytest.raises(ValueError, match=f"S10.csv: {cause}"):
            pa.read(tmp_path)


def test_arrays_and_bare_matrices(tmp_path):
    with pytest.raises(ValueError, match="holds no table or array"):
        pa.read(tmp_path)
    for extension, save in {"npy": np.save, "txt": np.savetxt}.items():
        (folder := tmp_path / extension).mkdir()
        for name, matrix in zip(NAMES, X, strict=True):
            save(folder / f"{name}.{extension}", matrix)
        assert_array_equal(pa.read(folder), X)
        save(folder / f"S2.{extension}", X[0, :5])
        with pytest.raises(ValueError, match=rf"S2.{extension}.*it is 5 × 7, and S1.{extension} is 9 × 7"):
            pa.read(folder)
