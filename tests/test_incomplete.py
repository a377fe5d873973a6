"""PCA and NMF of samples with missing values."""

import numpy as np
import polyad as pa
import pytest
from numpy.testing import assert_allclose
from problems import cp_tensor, damaged, error
from scipy.linalg import subspace_angles
from scipy.optimize import nnls

TRUTH = cp_tensor((120, 25), 3, positive=True)


@pytest.mark.parametrize(
    "options", [{"n_components": 3}, {"n_components": 3, "whiten": True}, {"n_components": 0.999999}]
)
def test_pca_finds_what_it_would_without_the_holes(options):
    truth = TRUTH + 100 * np.arange(25)
    x = damaged(truth, missing=0.3)[0]
    ours, whole = pa.PCA(**options).fit(x), pa.PCA(**options).fit(truth)
    assert subspace_angles(ours.components_.T, whole.components_.T).max() < 1e-3
    assert_allclose(ours.explained_variance_, whole.explained_variance_, rtol=1e-3)
    assert_allclose(ours.inverse_transform(ours.transform(x)), truth, atol=2e-3)


def test_pca_fills_noisy_runs_better_than_the_means_do():
    x = damaged(TRUTH, noise=0.1)[0]
    for row, start in enumerate(np.random.default_rng(0).integers(0, 10, 120)):
        x[row, start : start + row % 20] = np.nan
    model, holes = pa.PCA(3).fit(x), np.isnan(x)
    filled, means = model.inverse_transform(model.transform(x)), np.broadcast_to(np.nanmean(x, 0), x.shape)
    assert error(filled[holes], TRUTH[holes]) < 0.25 * error(means[holes], TRUTH[holes])
    expected = np.sqrt(np.nansum((x - filled) ** 2) / np.nansum((x - model.mean_) ** 2))
    assert model.report_.relative_error == pytest.approx(expected, rel=1e-2)


def test_nmf_fills_the_holes_and_codes_each_sample_on_its_observed_values():
    x = damaged(TRUTH, missing=0.3)[0]
    model = pa.NMF(3).fit(x)
    codes = model.transform(x)
    assert error(model.inverse_transform(codes), TRUTH) < 1e-3
    for sample, code in zip(x[:10], codes, strict=False):
        assert_allclose(code, nnls(model.components_.T[~np.isnan(sample)], sample[~np.isnan(sample)])[0], atol=1e-8)
    assert (pa.NMF(3, alpha=0.3).fit_transform(x) == 0).mean() > (codes == 0).mean() + 0.05


@pytest.mark.parametrize("kind", [pa.PCA, pa.NMF])
def test_what_was_never_observed_stays_nan(kind):
    x = TRUTH.copy()
    x[4], x[:, 7] = np.nan, np.nan
    with pytest.warns(pa.PolyadWarning) as caught:
        model = kind(3).fit(x)
    assert {"sample 4", "slice 7"} == {str(own.message).split(" in ")[1][:8].strip() for own in caught}
    assert_allclose(model.inverse_transform(model.transform(x)), x, atol=5e-3)
