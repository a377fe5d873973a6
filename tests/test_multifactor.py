"""The multifactor models on planted multilinear samples."""

import pickle

import numpy as np
import pandas as pd
import polyad as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor, damaged, error, tucker_tensor
from scipy.linalg import subspace_angles
from scipy.ndimage import gaussian_filter
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

RNG = np.random.default_rng(0)
GRID = (8, 4, 5)
Y = np.array(list(np.ndindex(GRID)))
SMOOTH = gaussian_filter(tucker_tensor((*GRID, 576), (6, 3, 3, 54)).reshape(-1, 24, 24), (0, 2, 2))
X = 0.5 + SMOOTH / (8 * SMOOTH.std())
ENROLLED = RNG.random(len(Y)) < 0.8


@pytest.mark.parametrize("kind", [pa.CSMA, pa.TensorFaces, pa.MICA, pa.SPMA])
@pytest.mark.parametrize("shape", [(24, 24), (576,), (12, 16, 3)])
def test_every_factor_of_an_absent_combination_is_named(kind, shape):
    x = X.reshape(-1, *shape)
    named = kind().fit(x[ENROLLED], Y[ENROLLED]).predict(x[~ENROLLED])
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
    shifted = [np.roll(textures[person, 0], step, axis=0) for person in range(10) for step in range(6)]
    smooth = gaussian_filter(np.array(shifted), (0, 1, 1)) - 0.9
    assert pa.CSMA().fit(smooth, list(np.ndindex(10, 6))).report_["chosen"][0]["reader"]["front_end"] != "lighting"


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
    model = pa.TensorFaces("kernel", ridge=1e-5).fit(X, frame)
    pd.testing.assert_frame_equal(model.predict(X), frame)
    assert_array_equal(pa.TensorFaces().fit(X, frame["who"]).predict(X), frame["who"])
    model.save(tmp_path / "model.safetensors")
    loaded = pa.load(tmp_path / "model.safetensors")
    assert loaded.factors_ == ["who", "pose", "lit"]
    pd.testing.assert_frame_equal(loaded.predict(X), frame)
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


def test_the_kernel_rule_is_kernel_ridge_regression_on_the_levels():
    x, y = RNG.standard_normal((31, 80)), np.arange(30) % 3
    scores = pa.TensorFaces("kernel", "plain", 0.1, width=2, robust=False).fit(x[:30], y).decision_function(x[30:])
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    gamma = 1 / (2 * 2 * unit[:30].var(axis=0).sum())
    ridge = KernelRidge(alpha=0.1 * (1 - rbf_kernel(unit[:30], gamma=gamma).mean()), kernel="rbf", gamma=gamma)
    assert_allclose(scores, ridge.fit(unit[:30], np.eye(3)[y]).predict(unit[30:]), atol=1e-5)


def planted(*modes, values=60, noise=0.0):
    rng = np.random.default_rng(1)
    tensor = rng.standard_normal([*(mode.shape[1] for mode in modes), values])
    tensor = pa.multi_mode_product(tensor, [*modes, None])
    samples = (tensor + noise * rng.standard_normal(tensor.shape)).reshape(-1, values)
    return samples, np.array(list(np.ndindex(tensor.shape[:-1])))


def matches(found, planted):
    return np.abs(np.corrcoef(found.T, planted.T)[found.shape[1] :, : found.shape[1]]).max(axis=1)


@pytest.mark.parametrize("rank", [None, 3])
def test_mica_finds_independent_factors_where_tensor_faces_finds_a_rotation(rank):
    sources = np.random.default_rng(2).uniform(0, 1, (300, 3))
    x, y = planted(sources, np.random.default_rng(3).standard_normal((3, 3)), noise=0.01)
    fixed = {"rule": "subspace", "front_end": "plain", "rank": rank}
    independent, turned = (kind(**fixed).fit(x, y).mode_matrices_[0][:, :3] for kind in (pa.MICA, pa.TensorFaces))
    assert matches(independent, sources).min() >= 0.99
    assert matches(turned, sources).min() < 0.95
    assert subspace_angles(turned, sources).max() < 0.01


def test_ica_on_the_fibres_finds_the_mixing_of_independent_signals():
    mixing, signals = RNG.standard_normal((6, 3)), RNG.laplace(size=(3, 4, 2000))
    x, y = np.einsum("ia,ajv->ijv", mixing, signals).reshape(-1, 2000), list(np.ndindex(6, 4))
    found = pa.MICA(basis="ica_fibres", rank={0: 3}, robust=False).fit(x, y).mode_matrices_[0]
    assert np.abs(found.T @ (mixing / np.linalg.norm(mixing, axis=0))).max(axis=0).min() > 0.999


def test_the_mode_matrices_of_tensor_faces_are_those_of_the_n_mode_svd():
    x = RNG.standard_normal((*GRID, 30))
    model = pa.TensorFaces(robust=False).fit(x.reshape(-1, 30), Y)
    for mode, matrix in enumerate(model.mode_matrices_):
        assert_allclose(np.abs(matrix), np.abs(np.linalg.svd(pa.unfold(x, mode))[0]), atol=1e-3)


@pytest.mark.parametrize("kind", [pa.SPMA, pa.CSMA])
def test_alignment_finds_the_shape_that_absent_combinations_blur(kind):
    """Each condition shows the same points in a plane, turned, sized and moved; under CSMA, sheared too."""
    rng, points = np.random.default_rng(4), np.random.default_rng(5).standard_normal((12, 2))
    planes = [rng.uniform(1, 5) * np.linalg.qr(rng.standard_normal((40, 2)))[0].T for _ in range(8)]
    shears = [np.eye(2) + (kind is pa.CSMA) * rng.standard_normal((2, 2)) for _ in planes]
    x = np.stack([points @ a @ b + rng.standard_normal(40) for a, b in zip(shears, planes, strict=True)], axis=1)
    present = rng.random(96) < 0.75
    x, y = x.reshape(-1, 40)[present], np.array(list(np.ndindex(12, 8)))[present]
    truth = np.c_[np.ones(12), points]
    model = kind(rank={0: 3}, robust=False).fit(x, y)
    assert subspace_angles(model.mode_matrices_[0], truth).max() < 1e-3
    assert_allclose(model.mode_matrices_[0][:, 0], 12**-0.5)
    assert model.report_["alignments"][0] < 1e-3
    assert subspace_angles(pa.TensorFaces(rank={0: 3}, robust=False).fit(x, y).mode_matrices_[0], truth).max() > 0.02


def test_three_levels_keep_their_singular_vectors_and_say_so():
    model = pa.CSMA().fit(X[Y[:, 1] < 3], Y[Y[:, 1] < 3])
    assert [error is None for error in model.report_["alignments"]] == [False, True, False]
    assert model.mode_matrices_[1].shape == (3, 3)


def test_the_l1_mode_matrix_ignores_gross_errors():
    mode = RNG.standard_normal((20, 2))
    x, y = planted(mode, RNG.standard_normal((4, 4)), values=200)
    x = damaged(x, missing=0.2, outliers=0.05)[0]
    fitted = {basis: pa.TensorFaces(basis=basis, rank={0: 2}, robust=False).fit(x, y) for basis in ("l1", "svd")}
    assert subspace_angles(fitted["l1"].mode_matrices_[0], mode).max() < 1e-3
    assert subspace_angles(fitted["svd"].mode_matrices_[0], mode).max() > 1e-2


@pytest.mark.parametrize("sketch", ["gaussian", "sparse", "hadamard", "sampling"])
def test_compression_stays_valid_with_holes_and_outliers(sketch):
    truth = tucker_tensor((*GRID, 1000), (3, 2, 2, 12)).reshape(-1, 1000)
    x = damaged(truth, missing=0.2, outliers=0.05)[0]
    model = pa.CSMA(sketch=sketch, compression=0.2).fit(x[ENROLLED], Y[ENROLLED])
    assert model.report_["compressed"] == 200
    assert error(model.restore(x[~ENROLLED])[0], truth[~ENROLLED]) < 1e-2
    assert model.score(x[~ENROLLED], Y[~ENROLLED]) >= 0.95


def test_only_csma_compresses_by_default_and_only_long_samples():
    x, y = RNG.standard_normal((6, 4000)), np.arange(6) % 3
    assert pa.CSMA().fit(x, y).report_["compressed"] == pa.johnson_lindenstrauss(6, 0.1)
    assert pa.CSMA().fit(x[:, :2000], y).report_["compressed"] is None
    assert pa.TensorFaces().fit(x, y).report_["compressed"] is None


def test_a_rank_cuts_the_model_that_probes_are_matched_to():
    x = RNG.standard_normal((4, 5, 50))
    x /= np.linalg.norm(x, axis=2, keepdims=True)
    probe, y = RNG.standard_normal(50), list(np.ndindex(4, 5))
    model = pa.TensorFaces("subspace", "plain", 0, rank=[None, 2], robust=False).fit(x.reshape(-1, 50), y)
    cut = np.einsum("pjv,jr->prv", x, np.linalg.svd(pa.unfold(x, 1))[0][:, :2])
    expected = [1 - np.linalg.lstsq(own.T, probe)[1][0] / (probe @ probe) for own in cut]
    assert_allclose(model.decision_function([probe])[0], expected, atol=1e-4)


def people(count, seed=0):
    rng = np.random.default_rng(seed)
    faces = 1 + gaussian_filter(rng.standard_normal((count, 1, 20, 20)), (0, 0, 1, 1))
    lights = np.exp(np.linspace(-1, 1, 6)[:, None, None] * np.linspace(-1, 1, 20))
    x = np.abs(faces) * lights * (1 + 0.03 * rng.standard_normal((count, 6, 20, 20)))
    return x.reshape(-1, 20, 20), np.array([(f"p{k:02}", str(light)) for k, light in np.ndindex(count, 6)])


def test_strangers_are_unfamiliar_until_they_are_enrolled(tmp_path):
    x, y = people(24)
    seen, known = y[:, 1] != "3", y[:, 0] >= "p06"
    model = pa.CSMA().fit(x[seen & known], y[seen & known])
    familiarity, chosen = model.familiarity(x[~seen]), model.report_["chosen"]
    assert familiarity[known[~seen]].min() > 3 > familiarity[~known[~seen]].max()
    model.enrol(x[seen & ~known], y[seen & ~known])
    assert model.classes_[-6:].tolist() == [f"p{k:02}" for k in range(6)]
    assert model.report_["chosen"] == chosen
    assert model.familiarity(x[~seen]).min() > 3
    model.save(tmp_path / "more")
    assert model.score(x[~seen], y[~seen]) == pa.load(tmp_path / "more").score(x[~seen], y[~seen]) == 1
    with pytest.raises(ValueError, match="2 factors, but the labels have 1"):
        model.enrol(x[:2], ["a", "b"])
    assert len(model.classes_) == 24


def test_an_occluded_probe_is_named_and_its_occluder_flagged():
    x, y = people(12)
    seen = y[:, 1] != "3"
    model, probes = pa.CSMA().fit(x[seen], y[seen]), x[~seen].copy()
    probes[:, 3:10, 4:12] = 6
    assert model.score(probes, y[~seen]) == 1
    assert model.restore(probes)[1][:, 3:10, 4:12].mean() > 0.95


def test_any_combination_is_rendered():
    x, y = planted(*(RNG.standard_normal((size, 2)) + 1 for size in GRID))
    model, grid = pa.CSMA().fit(x[ENROLLED], y[ENROLLED]), x.reshape(*GRID, -1)
    assert error(model.render(y[ENROLLED]), x[ENROLLED]) < 1e-4
    assert error(model.render(y[~ENROLLED]), x[~ENROLLED]) < 0.15
    model = pa.CSMA().fit(x, y)
    blend = model.render({"factor0": 3, 1: {0: 0.25, 2: 0.75}})
    assert error(blend, (0.25 * grid[3, 0] + 0.75 * grid[3, 2]).mean(axis=0)) < 1e-5
    with pytest.raises(ValueError, match="no level 9; its levels are 0, 1, 2, 3"):
        model.render({1: 9})


def test_a_probe_between_the_levels_keeps_its_other_factors_when_one_is_changed():
    grid = RNG.standard_normal((5, 3, 4, 400)) + 1
    model = pa.TensorFaces(robust=False).fit(grid.reshape(-1, 400), list(np.ndindex(5, 3, 4)))
    between = 1.5 * (0.7 * grid[2, 0] + 0.3 * grid[2, 1])
    assert error(model.rerender(between[:1], {2: 3})[0], between[3]) < 2e-2


def test_cutting_one_factor_projects_along_that_factor_alone():
    grid = RNG.standard_normal((*GRID, 30))
    model = pa.TensorFaces(robust=False).fit(grid.reshape(-1, 30), Y)
    kept = np.linalg.svd(pa.unfold(grid, 2))[0][:, :2]
    assert error(model.render(Y, rank={2: 2}), pa.mode_product(grid, kept @ kept.T, 2).reshape(-1, 30)) < 1e-4
    assert_allclose(model.bases(3)[1], model.to_tucker().core[0, :3, 0], atol=1e-5)


@pytest.mark.parametrize("kind", [pa.MICA, pa.CSMA])
def test_the_core_and_the_mode_matrices_rebuild_a_gallery_that_they_span(kind):
    x, y = planted(*(np.c_[np.ones(size), RNG.uniform(size=(size, 2))] for size in (40, 6)))
    assert error(kind(rank=3).fit(x, y).to_tucker().to_tensor().reshape(x.shape), x) < 1e-3


def test_given_ranks_csma_fills_short_samples_through_their_labels():
    x, y = planted(*(np.c_[np.ones(size), RNG.standard_normal((size, 2))] for size in (12, 10, 9)), values=12)
    holed = damaged(x, missing=0.4, outliers=0.03)[0]
    assert error(pa.CSMA("subspace", rank=3, robust=True).fit(holed, y).render(y), x) < 1e-3
