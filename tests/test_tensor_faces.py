"""TensorFaces on planted multilinear samples."""

import pickle

import numpy as np
import pandas as pd
import polyad as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor, damaged, error, tucker_tensor
from scipy.ndimage import gaussian_filter
from sklearn.model_selection import GridSearchCV

RNG = np.random.default_rng(0)
GRID = (8, 4, 5)
Y = np.array(list(np.ndindex(GRID)))
SMOOTH = gaussian_filter(tucker_tensor((*GRID, 576), (6, 3, 3, 54)).reshape(-1, 24, 24), (0, 2, 2))
X = 0.5 + SMOOTH / (8 * SMOOTH.std())
ENROLLED = RNG.random(len(Y)) < 0.8


@pytest.mark.parametrize("rule", [None, "subspace"])
@pytest.mark.parametrize("shape", [(24, 24), (576,), (12, 16, 3)])
def test_every_factor_of_an_absent_combination_is_named(rule, shape):
    x = X.reshape(-1, *shape)
    named = pa.TensorFaces(rule=rule).fit(x[ENROLLED], Y[ENROLLED]).predict(x[~ENROLLED])
    assert (np.mean(named == Y[~ENROLLED], axis=0) >= 0.9).all()


def test_projection_names_absent_combinations_of_multilinear_samples():
    x = tucker_tensor((*GRID, 200), (6, 3, 3, 54)).reshape(-1, 200)
    named = pa.TensorFaces(rule="projection").fit(x[ENROLLED], Y[ENROLLED]).predict(x[~ENROLLED])
    assert np.mean(named == Y[~ENROLLED], axis=0).min() >= 0.9


def test_projection_returns_the_coefficients_of_a_mixed_sample():
    gallery = RNG.standard_normal((4, 3, 2, 300))
    coefficients = [np.array([0.8, 0.6, 0, 0]), np.array([0, 1, 0]), np.array([0.28, 0.96])]
    probe = np.einsum("abcd,a,b,c->d", gallery / np.linalg.norm(gallery, axis=3, keepdims=True), *coefficients)
    model = pa.TensorFaces("projection", "plain", ridge=0, robust=False)
    model.fit(gallery.reshape(-1, 300), list(np.ndindex(4, 3, 2)))
    for found, expected in zip(model.factor_scores([probe]), coefficients, strict=True):
        assert_allclose(found[0], expected, atol=1e-4)


def test_the_response_rule_is_ridge_regression_on_the_levels():
    x, y, probe = RNG.standard_normal((12, 50)), np.arange(12) % 3, RNG.standard_normal(50)
    scores = pa.TensorFaces("response", "plain", ridge=0, robust=False).fit(x, y).decision_function([probe])[0]
    mix = np.linalg.lstsq((x / np.linalg.norm(x, axis=1, keepdims=True)).T, probe / np.linalg.norm(probe))[0]
    assert_allclose(scores, np.bincount(y, mix), atol=1e-5)


def test_the_subspace_score_is_the_share_that_least_squares_explains():
    x, y, probe = RNG.standard_normal((12, 50)), np.arange(12) % 3, RNG.standard_normal(50)
    scores = pa.TensorFaces("subspace", "plain", ridge=0, robust=False).fit(x, y).decision_function([probe])[0]
    expected = [1 - np.linalg.lstsq(x[y == level].T, probe)[1][0] / (probe @ probe) for level in range(3)]
    assert_allclose(scores, expected, atol=1e-5)


def spoiled(pictures, seed):
    rng, pictures = np.random.default_rng(seed), pictures.copy()
    specks = rng.random(pictures.shape) < 0.05
    pictures[specks] = rng.choice([0.0, 1.0], specks.sum())
    pictures[rng.random(pictures.shape) < 0.25] = np.nan
    return pictures, specks & ~np.isnan(pictures)


def test_damaged_pictures_are_named_restored_and_flagged():
    model = pa.TensorFaces().fit(spoiled(X[ENROLLED], 1)[0], Y[ENROLLED])
    probes, specks = spoiled(X[~ENROLLED], 2)
    assert model.score(probes, Y[~ENROLLED]) >= 0.95
    restored, outliers = model.restore(probes)
    assert outliers[specks].mean() > 0.95
    assert outliers[~specks].mean() < 0.01
    sound = ~outliers & ~np.isnan(probes)
    assert_array_equal(restored[sound], probes[sound])
    assert error(restored - 0.5, X[~ENROLLED] - 0.5) < 0.2


def test_damaged_features_are_restored_exactly():
    truth = tucker_tensor((*GRID, 200), (3, 2, 2, 12)).reshape(-1, 200)
    x, wild = damaged(truth, missing=0.2, outliers=0.05)
    restored, outliers = pa.TensorFaces().fit(x[ENROLLED], Y[ENROLLED]).restore(x[~ENROLLED])
    assert error(restored, truth[~ENROLLED]) < 1e-3
    assert_array_equal(outliers, wild[~ENROLLED])


def test_lighting_normalisation_is_chosen_only_where_light_varies():
    textures = 1 + 0.1 * gaussian_filter(RNG.standard_normal((10, 1, 32, 32)), (0, 0, 0.7, 0.7))
    lights = np.exp(40 * gaussian_filter(RNG.standard_normal((1, 12, 32, 32)), (0, 0, 8, 8), mode="wrap"))
    x = (textures * lights * (1 + 0.05 * RNG.standard_normal((10, 12, 32, 32)))).reshape(-1, 32, 32)
    y = np.array(list(np.ndindex(10, 12)))
    model = pa.TensorFaces().fit(x[y[:, 1] < 6], y[y[:, 1] < 6])
    assert model.report_["chosen"][0]["reader"]["front_end"] == "lighting"
    assert model.score(x[y[:, 1] >= 6], y[y[:, 1] >= 6]) == 1
    assert pa.TensorFaces().fit(X, Y).report_["chosen"][0]["reader"]["front_end"] == "plain"


def test_rare_large_values_that_carry_the_class_are_kept():
    y = np.arange(120) % 12
    x = 1 + 0.05 * RNG.standard_normal((120, 400))
    x[np.arange(120), y] += 3
    assert pa.TensorFaces().fit(x[:96], y[:96]).score(x[96:], y[96:]) == 1


def test_the_n_mode_svd_averages_repeats_and_estimates_absent_combinations():
    truth = tucker_tensor((*GRID, 100), (3, 2, 2, 12))
    samples = np.r_[np.flatnonzero(ENROLLED), np.flatnonzero(ENROLLED)[:20]]
    result = pa.TensorFaces().fit(truth.reshape(-1, 100)[samples], Y[samples]).to_tucker()
    assert [factor.shape for factor in result.factors[:3]] == [(size, size) for size in GRID]
    rebuilt = result.to_tensor().reshape(-1, 100)
    assert error(rebuilt[ENROLLED], truth.reshape(-1, 100)[ENROLLED]) < 1e-5
    assert error(rebuilt[~ENROLLED], truth.reshape(-1, 100)[~ENROLLED]) < 0.25


def test_labels_come_back_as_they_went_in(tmp_path):
    frame = pd.DataFrame({"who": [f"S{k}" for k in Y[:, 0]], "pose": Y[:, 1] * 10, "lit": Y[:, 2] > 2})
    model = pa.TensorFaces().fit(X, frame)
    pd.testing.assert_frame_equal(model.predict(X), frame)
    assert_array_equal(pa.TensorFaces().fit(X, frame["who"]).predict(X), frame["who"])
    model.save(tmp_path / "model.safetensors")
    loaded = pa.load(tmp_path / "model.safetensors")
    assert loaded.factors_ == ["who", "pose", "lit"]
    assert loaded.predict(X).tolist() == frame.to_numpy().tolist()
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize("unit", [255, 1e-9, 1e-150, 1e150])
def test_units_and_the_way_of_marking_holes_do_not_matter(unit):
    x = spoiled(X, 3)[0]
    expected = pa.TensorFaces().fit(x, Y).decision_function(X)
    assert_allclose(pa.TensorFaces().fit(x * unit, Y).decision_function(X * unit), expected, atol=1e-2)
    masked = np.ma.array(np.nan_to_num(x, nan=-999), mask=np.isnan(x))
    assert_array_equal(pa.TensorFaces().fit(masked, Y).decision_function(X), expected)


def test_awkward_galleries():
    x = cp_tensor((3, 30), 3)
    assert_array_equal(pa.TensorFaces().fit(x, ["a", "b", "c"]).predict(x), ["a", "b", "c"])
    assert pa.TensorFaces().fit(np.zeros((4, 9, 9)), [0, 0, 1, 1]).predict(np.zeros((1, 9, 9))).tolist() == [0]
    x = X.copy()
    x[5], x[:, 0, 0] = np.nan, np.nan
    with pytest.warns(pa.PolyadWarning, match="sample 5"):
        model = pa.TensorFaces().fit(x, Y)
    assert model.score(X, Y) == 1
    assert np.isnan(model.restore(x[:2])[0]).sum() == 2


def test_unusable_input_is_named():
    model = pa.TensorFaces().fit(X, Y)
    for call, cause in [
        (lambda: pa.TensorFaces().fit(X, np.zeros(len(X))), "only one class"),
        (lambda: pa.TensorFaces().fit(X, Y[:9]), "160 samples, but 9 labels"),
        (lambda: pa.TensorFaces().fit(X, np.where(Y == 3, np.nan, Y)), "missing or infinite for sample 60"),
        (lambda: pa.TensorFaces(rule="best").fit(X, Y), "subspace"),
        (lambda: pa.TensorFaces(front_end="lighting").fit(X[:, 0], Y), "needs pictures"),
        (lambda: pa.TensorFaces().fit(np.ones((20001, 2)), np.arange(20001) % 2), "at most 20000"),
        (lambda: model.predict(X[:, :5]), r"\[5, 24\].*\[24, 24\]"),
        (lambda: model.predict(np.stack([X[0], X[0] * np.nan])), "sample 1"),
        (lambda: pa.TensorFaces().predict(X), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_it_works_in_a_grid_search():
    order = np.random.default_rng(0).permutation(len(X))
    search = GridSearchCV(pa.TensorFaces(), {"rule": ["subspace", "response"]}, cv=3).fit(X[order], Y[order])
    assert search.best_score_ > 0.9
