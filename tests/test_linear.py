"""The linear models against SciPy, scikit-learn, planted truth and their optimality conditions."""

import numpy as np
import polyad as pa
import pytest
from numpy.testing import assert_allclose
from problems import error
from scipy.linalg import eigh, subspace_angles
from sklearn import decomposition
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.datasets import load_breast_cancer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import kneighbors_graph


def decaying(shape, decay=1.0, seed=0):
    rng, rank = np.random.default_rng(seed), min(shape)
    left, right = (np.linalg.qr(rng.standard_normal((side, rank)))[0] for side in shape)
    return 3 + left * np.arange(1.0, rank + 1) ** -decay @ right.T


@pytest.mark.parametrize("shape", [(60, 20), (20, 60), (3000, 30), (600, 900), (900, 600)])
@pytest.mark.parametrize("whiten", [False, True])
def test_pca_agrees_with_a_full_svd(shape, whiten):
    x = decaying(shape)
    ours, theirs = pa.PCA(8, whiten=whiten).fit(x), decomposition.PCA(8, whiten=whiten, svd_solver="full").fit(x)
    assert_allclose(ours.components_, theirs.components_, atol=1e-4)
    assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=1e-6)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_, rtol=1e-6)
    assert error(ours.transform(x), theirs.transform(x)) < 1e-3
    rebuilt = ours.inverse_transform(ours.transform(x))
    assert ours.report_.relative_error == pytest.approx(error(rebuilt - ours.mean_, x - ours.mean_))


def test_pca_keeps_a_share_of_the_variance_and_resolves_tiny_components():
    x = decaying((80, 50))
    assert pa.PCA(0.9).fit(x).n_components_ == decomposition.PCA(0.9).fit(x).n_components_
    x = decaying((700, 600), decay=8) - 3
    assert_allclose(pa.PCA(20).fit(x).explained_variance_, np.linalg.svd(x - x.mean(0))[1][:20] ** 2 / 699, rtol=1e-4)


def classes(count, features, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(count) % 5
    mixing = np.eye(features) + 0.3 * rng.standard_normal((features, features))
    return (rng.standard_normal((count, features)) + rng.standard_normal((5, features))[y]) @ mixing, y


def test_lda_without_shrinkage_agrees_with_scikit_learn():
    x, y = classes(203, 10)
    ours, theirs = pa.LDA(2, shrinkage=0).fit(x, y), LinearDiscriminantAnalysis(solver="eigen").fit(x, y)
    assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-6)
    assert_allclose(np.abs(ours.components_), np.abs(theirs.scalings_.T[:2]), atol=1e-6)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_[:2], rtol=1e-6)


@pytest.mark.parametrize("features", [3, 20, 150])
def test_lda_shrinks_as_ledoit_and_wolf_say(features):
    x, y = classes(60, features)
    means = np.array([x[y == level].mean(axis=0) for level in range(5)])
    within = x - means[y]
    share, covariance = ledoit_wolf_shrinkage(within / within.std(axis=0)), within.T @ within / 60
    shrunk = (1 - share) * covariance + share * np.diag(np.diag(covariance))
    expected = eigh(np.cov(means.T, bias=True), shrunk)[1][:, ::-1][:, :4]
    assert_allclose(np.abs(pa.LDA().fit(x, y).components_), np.abs(expected.T), atol=1e-8)


@pytest.mark.parametrize("model", [pa.LDA(), pa.LDA(shrinkage=0), pa.ICA(), pa.PCA(5, whiten=True)], ids=repr)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rank_deficient_data_gives_as_many_components_as_its_rank(model, dtype):
    rng, y = np.random.default_rng(0), np.arange(500) % 5
    x = (rng.uniform(size=(500, 2)) + rng.standard_normal((5, 2))[y]) @ rng.standard_normal((2, 6))
    x = np.c_[x, np.full(500, 0.1)].astype(dtype)
    with pytest.warns(pa.PolyadWarning, match="allows 2 components"):
        codes = model.fit_transform(x, y)
    assert codes.shape == (500, 2)
    assert subspace_angles(codes, x[:, :2] - x[:, :2].mean(axis=0)).max() < 1e-3


def test_lpp_solves_its_generalised_eigenproblem():
    x = classes(120, 6)[0]
    distances = kneighbors_graph(x, 7, mode="distance").toarray()
    distances = np.maximum(distances, distances.T) ** 2
    weights = (distances > 0) * np.exp(-distances / (2 * distances[distances > 0].mean()))
    degrees = weights.sum(axis=1)
    centred = x - degrees @ x / degrees.sum()
    spread = centred.T * degrees @ centred
    expected = eigh(spread - centred.T @ weights @ centred, spread / degrees.sum())[1][:, :3]
    assert_allclose(np.abs(pa.LPP(3, n_neighbors=7).fit(x).components_), np.abs(expected.T), atol=1e-8)


def test_lpp_with_classes_keeps_the_direction_that_parts_them():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    x = np.c_[y + 0.05 * rng.standard_normal(200), 10 * rng.standard_normal((200, 4))]
    assert abs(np.corrcoef(pa.LPP(1).fit_transform(x, y)[:, 0], y)[0, 1]) > 0.99


def best_matches(found, planted):
    return np.abs(np.corrcoef(found, planted)[len(found) :, : len(found)]).max(axis=1)


@pytest.mark.parametrize("seed", range(4))
def test_ica_unmixes_peaked_and_flat_sources_as_fastica_does(seed):
    rng = np.random.default_rng(seed)
    sources = np.c_[rng.laplace(size=(4000, 3)), rng.uniform(size=(4000, 2)), rng.choice([-1, 1], 4000)]
    x = sources @ rng.standard_normal((6, 9)) + 5
    model = pa.ICA(6, random_state=seed)
    codes = model.fit_transform(x)
    assert best_matches(codes.T, sources.T).min() > 0.99
    theirs = decomposition.FastICA(6, tol=1e-10, random_state=0).fit_transform(x)
    assert best_matches(codes.T, theirs.T).min() > 1 - 1e-6
    assert_allclose(np.cov(codes.T, bias=True), np.eye(6), atol=1e-8)
    assert_allclose(codes @ model.mixing_.T + model.mean_, x, atol=1e-8)


def test_the_basis_architecture_finds_independent_pictures():
    rng = np.random.default_rng(0)
    pictures = rng.exponential(size=(4, 30, 30)) ** 2
    x = np.tensordot(rng.standard_normal((25, 4)), pictures, 1)
    model = pa.ICA(4, architecture="basis").fit(x)
    assert best_matches(model.mixing_.T, pictures.reshape(4, -1)).min() > 0.99
    assert_allclose(model.inverse_transform(model.transform(x)), x, atol=1e-8)


def parts(noise=0.0):
    rng = np.random.default_rng(0)
    codes, components = (rng.random(shape) * (rng.random(shape) < 0.5) for shape in ((150, 5), (5, 60)))
    return np.abs(codes @ components + noise * rng.standard_normal((150, 60))), components


def test_nmf_finds_planted_parts_and_their_number():
    x, components = parts()
    model = pa.NMF().fit(x)
    assert model.n_components_ == pa.NMF().fit(parts(0.02)[0]).n_components_ == 5
    assert best_matches(model.components_, components).min() > 0.9999
    assert error(model.inverse_transform(model.transform(x)), x) < 1e-6


@pytest.mark.parametrize("alpha", [0, 0.3])
def test_nmf_ends_where_no_step_lowers_its_objective(alpha):
    x = parts(0.1)[0]
    model = pa.NMF(4, alpha=alpha, tol=1e-12)
    codes, components = model.fit_transform(x), model.components_
    residual = codes @ components - x
    assert_allclose(np.linalg.norm(components, axis=1), 1)
    assert_allclose(np.minimum(codes, residual @ components.T + alpha), 0, atol=1e-8)
    slopes = codes.T @ residual + alpha * codes.sum(axis=0)[:, None] * components
    assert_allclose(np.minimum(components, slopes), 0, atol=1e-3)
    assert model.report_.relative_error == pytest.approx(error(codes @ components, x))
    assert not alpha or (codes == 0).mean() > (pa.NMF(4).fit_transform(x) == 0).mean() + 0.1


def test_warnings():
    with pytest.warns(pa.PolyadWarning, match="negative"):
        pa.NMF(2).fit(parts()[0] - 0.1)
    for model in (pa.NMF(3, max_iter=1), pa.ICA(3, max_iter=1)):
        with pytest.warns(pa.ConvergenceWarning, match="cap of 1 "):
            model.fit(parts(0.1)[0])


def test_nearest_scores_a_level_by_its_best_cosine():
    x, y = classes(41, 12)
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    codes = decomposition.PCA(4).fit(unit[:40]).transform(unit)
    codes /= np.linalg.norm(codes, axis=1, keepdims=True)
    expected = [(codes[:40][y[:40] == level] @ codes[40]).max() for level in range(5)]
    assert_allclose(pa.Nearest(pa.PCA(4)).fit(x[:40], y[:40]).decision_function(x[40:])[0], expected, atol=1e-4)


def test_nearest_tells_two_classes_apart_by_one_code(tmp_path):
    x, y = load_breast_cancer(return_X_y=True)
    model = pa.Nearest(pa.LDA()).fit(x[::2], y[::2])
    assert model.score(x[1::2], y[1::2]) > 0.92
    model.save(tmp_path / "model.safetensors")
    assert_allclose(pa.load(tmp_path / "model.safetensors").decision_function(x), model.decision_function(x))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_pca_of_many_samples_keeps_its_digits_under_an_offset_and_a_drift(dtype):
    rng = np.random.default_rng(0)
    x = (1e4 + np.linspace(0, 9, 40_000)[:, None] + rng.standard_normal((40_000, 6)) * np.arange(1, 7)).astype(dtype)
    model, centred = pa.PCA(4).fit(x), x - x.mean(axis=0, dtype=float)
    _, s, vt = np.linalg.svd(centred, full_matrices=False)
    np.testing.assert_allclose(model.explained_variance_, s[:4] ** 2 / (len(x) - 1), rtol=1e-5)
    np.testing.assert_allclose(np.abs(model.components_ @ vt[:4].T), np.eye(4), atol=1e-4)
    assert model.report_.relative_error == pytest.approx(np.linalg.norm(s[4:]) / np.linalg.norm(s), rel=1e-5)
