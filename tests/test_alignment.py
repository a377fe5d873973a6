"""A second array is aligned with the first, or with the model, by name and label."""

import dask.array as da
import numpy as np
import pandas as pd
import polyad as pa
import pytest
import xarray as xr
from command import polyad
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor, damaged

RNG = np.random.default_rng(0)
TRUTH = cp_tensor((14, 12, 12), 2)
SPOILED, WILD = damaged(TRUTH, noise=0.001, outliers=0.02)
COORDS = {"sample": list("abcdefghijklmn"), "nm": 400.5 + np.arange(12), "day": pd.date_range("2024-01-01", periods=12)}
ARRAY = xr.DataArray(SPOILED, COORDS)
SEEN = ARRAY.copy(data=RNG.random(TRUTH.shape) > 0.2)
FRAME = pd.DataFrame(SPOILED[:, :, 0], COORDS["sample"], [f"c{k}" for k in range(12)])


def rearranged(x):
    """The same labelled values in another order. Samples keep theirs."""
    if isinstance(x, pd.DataFrame):
        return x[x.columns[np.roll(np.arange(x.shape[1]), 5)]]
    return x.isel(nm=slice(None, None, -1), day=np.roll(np.arange(12), 5), missing_dims="ignore").T


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize(("fit", "x"), [(pa.tucker, ARRAY), (pa.cp, ARRAY), (pa.tucker, FRAME)])
def test_new_samples_are_aligned_with_the_model(tmp_path, fit, x, loaded):
    model = fit(x, 2, robust=True)
    if loaded:
        model.save(tmp_path / "model")
        model = pa.load(tmp_path / "model")
    expected, found = model.diagnose(np.asarray(x)), model.diagnose(rearranged(x))
    assert_allclose(found.scores, expected.scores, atol=1e-8)
    like = x.copy(data=expected.outliers) if x is ARRAY else pd.DataFrame(expected.outliers, x.index, x.columns)
    assert_array_equal(found.outliers, rearranged(like))
    one = rearranged(x[3]) if x is ARRAY else rearranged(x).iloc[3]
    assert_allclose(model.transform(one), expected.scores[3:4], atol=1e-6)


def test_flags_lie_as_the_data_that_was_given():
    model = pa.tucker(ARRAY, 2, robust=True)
    assert_array_equal(model.flag(rearranged(ARRAY)), rearranged(model.outliers))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda x: x.assign_coords(nm=x["nm"] + 1), "labels of nm differ.*400.5 is not among"),
        (lambda x: x.rename(nm="depth"), "the modes are sample, depth, day"),
        (lambda x: x.isel(day=[0, *range(11)]), "labels of day differ"),
    ],
)
def test_other_labels_are_refused(change, said):
    for call in (
        lambda: pa.cp(ARRAY, 2).transform(change(ARRAY)),
        lambda: pa.PCA(2).fit(ARRAY).transform(change(ARRAY)),
        lambda: pa.tucker(ARRAY, 2, mask=change(SEEN)),
        lambda: pa.inner(ARRAY, change(ARRAY)),
    ):
        with pytest.raises(ValueError, match=said):
            call()


def test_without_labels_on_one_side_it_goes_by_position():
    model = pa.tucker(ARRAY, 2)
    expected = model.transform(SPOILED)
    assert_array_equal(model.transform(xr.DataArray(SPOILED)), expected)
    assert_allclose(model.transform(xr.DataArray(SPOILED, dims=ARRAY.dims).T), expected)
    assert_array_equal(pa.tucker(SPOILED, 2).transform(ARRAY), expected)
    assert_array_equal(model.transform(ARRAY.rename(sample="batch").assign_coords(batch=range(14))), expected)


MASKED = {
    "tucker": lambda x, mask: pa.tucker(x, 2, mask=mask).to_tensor(),
    "weights": lambda x, mask: pa.tucker(x, 2, robust=True, weights=mask * 2.0).to_tensor(),
    "transform": lambda x, mask: pa.tucker(x, 2).transform(x, mask=mask),
    "repair": lambda x, mask: pa.repair(x, mask=mask).tensor,
    "where": lambda x, mask: pa.repair(x, where=mask).tensor,
    "complete": lambda x, mask: pa.complete(x, mask=mask).tensor,
    "KSVD": lambda x, mask: pa.KSVD(3, 1).fit_transform(x, mask=mask),
    "inner": pa.inner,
    "inpaint": lambda x, mask: pa.inpaint(
        x[:, :, 0] if x.ndim == 3 else x, ~(mask.all("day") if x.ndim == 3 else mask)
    ),
}


@pytest.mark.filterwarnings("ignore::polyad.PolyadWarning")
@pytest.mark.parametrize("name", MASKED)
@pytest.mark.parametrize("x", [ARRAY, FRAME], ids=["xarray", "pandas"])
def test_a_mask_in_another_order_is_aligned(name, x):
    mask = SEEN if x is ARRAY else pd.DataFrame(SEEN[:, :, 0], x.index, x.columns)
    assert_allclose(MASKED[name](x, rearranged(mask[::-1])), MASKED[name](x, mask), atol=1e-6)


def test_a_long_mask_is_aligned_in_python_and_by_the_command(tmp_path):
    x, mask = ARRAY.to_series(), rearranged(SEEN).to_series().astype(int)
    expected = pa.tucker(SPOILED, 2, mask=SEEN.values).to_tensor()
    assert_allclose(pa.tucker(x, 2, mask=mask[mask > 0]).to_tensor(), expected.ravel())
    x.to_csv(tmp_path / "x.csv", header=["v"])
    mask.to_csv(tmp_path / "mask.csv", header=["seen"])
    polyad("decompose", "x.csv", "--rank", "2", "--mask", "mask.csv", "--restored", "y.npy", cwd=tmp_path)
    assert_allclose(np.load(tmp_path / "y.npy"), expected, atol=1e-6)


def test_estimators_and_dictionaries_align_their_samples(tmp_path):
    pa.PCA(2).fit(ARRAY).save(tmp_path / "model")
    model = pa.load(tmp_path / "model")
    assert_allclose(model.transform(rearranged(ARRAY)), model.transform(SPOILED))
    numbered = pd.DataFrame(FRAME.values)
    assert_allclose(pa.PCA(2).fit(numbered).transform(rearranged(numbered)), pa.PCA(2).fit_transform(FRAME.values))
    for atoms in (FRAME, pa.Dictionary(FRAME)):
        assert_allclose(pa.omp(rearranged(FRAME), atoms, 1), np.eye(14), atol=1e-9)
        assert_allclose(pa.omp(rearranged(FRAME).iloc[2], atoms, 1), np.eye(14)[2], atol=1e-9)
    assert_allclose(pa.mode_product(FRAME, rearranged(FRAME), 1), FRAME @ FRAME.T)


def test_an_imputer_answers_in_the_order_that_it_was_asked_in():
    imputer, holed = pa.Imputer(mode="sample").fit(ARRAY), ARRAY.where(SEEN)
    expected, found = imputer.repair(holed), imputer.repair(holed.isel(nm=slice(None, None, -1)).T)
    xr.testing.assert_allclose(found.tensor, expected.tensor.isel(nm=slice(None, None, -1)).T)
    xr.testing.assert_equal(found.outliers, expected.outliers.isel(nm=slice(None, None, -1)).T)
    assert_allclose(np.sort(found.scores), np.sort(expected.scores))


def test_the_mask_of_a_masked_array_is_holes_wherever_it_lies(tmp_path):
    masked = np.ma.masked_array(np.where(SEEN, TRUTH, -999), ~SEEN.values)
    lazy, holed = da.from_array(masked, chunks=7, asarray=False), masked.filled(np.nan)
    assert_allclose(pa.tucker(lazy, 2).to_tensor(), TRUTH, atol=1e-3)
    assert not pa.tucker(lazy, 2, robust=True).outliers.compute()[masked.mask].any()
    for given in (masked, lazy, list(masked)):
        assert_array_equal(pa.complete(given).tensor, pa.complete(holed).tensor)
        pa.write(tmp_path / "x.npy", given)
        assert_array_equal(np.load(tmp_path / "x.npy"), holed)
