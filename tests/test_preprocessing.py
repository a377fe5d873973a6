"""Centring and scaling, the warning about units, and the scatter of fluorescence."""

import json

import numpy as np
import polyad as pa
import pytest
import xarray as xr
from command import polyad
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor, damaged, error, peaks

UNITS = 10.0 ** np.array([0, 4, -2, 1, 3, -1, 4, 0])


def mixed(missing=0.0):
    offsets = np.random.default_rng(2).uniform(5, 10, (12, 8))
    return (damaged(cp_tensor((20, 12, 8), 2), noise=0.05, missing=missing)[0] + offsets) * UNITS


@pytest.mark.parametrize("method", [pa.cp, pa.tucker, pa.hosvd, pa.hosvd_l1, pa.svd_l1])
def test_it_is_the_fit_to_data_that_was_preprocessed_by_hand(method, tmp_path):
    x = mixed(0 if method is pa.hosvd else 0.1)
    x = x[:, 0] if method is pa.svd_l1 else x
    means = np.nanmean(x, axis=0)
    scales = np.sqrt(np.nanmean((x - means) ** 2, axis=tuple(range(x.ndim - 1))))
    by_hand = method((x - means) / scales, 2)
    method(x, 2, center=0, scale=[-1]).save(tmp_path / "model.safetensors")
    fit, seen = pa.load(tmp_path / "model.safetensors"), ~np.isnan(x)
    assert_allclose(fit.center[0][0], means)
    assert_allclose(fit.scale[x.ndim - 1], scales)
    assert_allclose((fit.to_tensor() - means) / scales, by_hand.to_tensor(), atol=1e-2)
    assert_allclose(fit.to_tensor(out=np.empty(x.shape)), fit.to_tensor())
    assert_allclose(fit.transform(x[:3]), by_hand.transform((x[:3] - means) / scales), atol=1e-2)
    assert fit.report.relative_error == pytest.approx(error(fit.to_tensor()[seen], x[seen]))
    assert fit.report.preprocessed_error == pytest.approx(by_hand.report.relative_error, rel=1e-2)


def test_new_samples_get_their_own_means_and_scales_where_fitted_ones_had():
    x = xr.DataArray(mixed(), dims=["batch", "time", "sensor"])
    fit = pa.cp(x, 2, center=["time", "batch"], scale=["batch", "sensor"], tol=1e-10)
    assert_allclose(fit.transform(x[:4]), fit.factors[0][:4], atol=1e-4)
    prepared = (x.values - fit.center[0] - fit.center[1]) / fit.scale[0][:, None, None] / fit.scale[2]
    assert_allclose([*np.mean(prepared**2, axis=(1, 2)), *np.mean(prepared**2, axis=(0, 1))], 1, atol=1e-4)


def test_outliers_are_found_in_a_variable_of_small_units():
    x = mixed()
    x[3, 4, 2] += 0.1
    fit = pa.cp(x, 2, robust=True, center=True, scale=True)
    assert fit.outliers[3, 4, 2]
    assert_array_equal(fit.flag(x), fit.outliers)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_variable_that_never_changes_comes_back_as_it_is(dtype):
    x = mixed(0.1).astype(dtype)
    x[:, :, 3], x[:, :, 5] = 0.1, 0
    fit = pa.cp(x, 2, center=True, scale=True)
    assert_allclose(fit.to_tensor()[:, :, [3, 5]], x[:, :, [3, 5]], atol=1e-7)
    assert fit.report.preprocessed_error < 0.2


def test_mixed_units_are_warned_of_and_the_tails_of_spectra_are_not(tmp_path):
    one = damaged(cp_tensor((20, 12, 8), 2), noise=0.05)[0] * [1, 1, 1, 1000, 1, 1, 1, 1]
    for x in (mixed(), one):
        for method in (pa.cp, pa.tucker, pa.parafac2):
            with pytest.warns(pa.PolyadWarning, match="scale within mode 2"):
                method(x, 1)
    spectra = np.einsum("ir,jr,kr->ijk", *peaks((20, 60, 30), 3))
    assert not pa.cp(spectra * np.random.default_rng(0).normal(1, 0.1, spectra.shape), 3).report.warnings
    np.save(tmp_path / "x.npy", one)
    assert "add --scale 2" in polyad("decompose", tmp_path / "x.npy", "--rank", 2).stderr
    done = polyad("decompose", tmp_path / "x.npy", "--rank", 2, "--scale", 2, "--json")
    assert (json.loads(done.stdout)["scale"], "warning" in done.stderr) == ([2], False)


def test_an_option_that_cannot_act_says_why():
    counts = np.random.default_rng(0).poisson(3.0, (6, 5, 4))
    for options, message in [
        ({"center": 0, "loss": "poisson"}, "center gives negative values"),
        ({"scale": 2, "loss": "poisson"}, "scale would change the counts"),
        ({"center": 3}, "center: there is no mode 3"),
        ({"scale": 1.5}, "a mode by number or name"),
        ({"center": 0, "large": pa.Large(memory="1M")}, "needs a dense array in memory"),
    ]:
        with pytest.raises(ValueError, match=message):
            pa.cp(np.tile(counts, (9, 15, 15)), 1, **options)
    with pytest.raises(ValueError, match="leaves nothing"):
        pa.cp(counts[:1], 1, center=0)


def test_without_its_scatter_fluorescence_is_trilinear(tmp_path):
    emission, excitation = np.arange(280.0, 600, 4), np.arange(240.0, 400, 10)
    truth = peaks((12, len(emission), len(excitation)), 2, seed=3)
    centres = [excitation, 2 * excitation, 1e7 / (1e7 / excitation - 3400)]
    ridges = [abs(emission[:, None] - centre) < width for centre, width in zip(centres, (12, 12, 4), strict=True)]
    x = np.einsum("ir,jr,kr->ijk", *truth) + 3 * sum(ridges)
    hidden = pa.hide_scatter(x, emission, excitation)
    assert not np.isnan(x).any()
    assert pa.factor_match(pa.cp(hidden, 2), truth, skip=[1, 2]) > 0.9999
    assert_array_equal(pa.hide_scatter(x.swapaxes(1, 2), emission, excitation).swapaxes(1, 2), hidden)
    labelled = xr.DataArray(x, {"sample": range(12), "em": emission, "ex": excitation}, name="x")
    assert_array_equal(pa.hide_scatter(labelled.T).T, hidden)
    pa.write(tmp_path / "x.nc", labelled)
    done = polyad("decompose", tmp_path / "x.nc", "--method", "cp", "--rank", 2, "--hide-scatter", "--json")
    assert json.loads(done.stdout)["relative_error"] < 1e-6
    for arguments, message in [
        ((), "labels are wavelengths"),
        ((emission[1:], excitation), "79 emission wavelengths do not fit"),
        ((emission / 1000, excitation), "must be in nanometres"),
    ]:
        with pytest.raises(ValueError, match=message):
            pa.hide_scatter(x, *arguments)
