"""SCFA and its rivals."""

import csv
import json

import numpy as np
import pandas as pd
import polyad as pa
import pytest
from command import PATTERN, gallery, polyad
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso

METHODS = ["scfa", "kcfa", "cfa", "mace", "otsdf", "src", "ksvd", "dksvd", "lcksvd", "lcksvd1"]


def subspaces(each, classes=8, length=120, noise=0.15, seed=0):
    """Each class is a cone in a subspace of its own, plus variation that all share."""
    shared, own = (np.random.default_rng(9).standard_normal(shape) for shape in ((3, length), (classes, 4, length)))
    rng, y = np.random.default_rng(seed), np.arange(each * classes) % classes
    x = np.einsum("sk,skv->sv", rng.random((len(y), 4)), own[y]) + 0.5 * rng.standard_normal((len(y), 3)) @ shared
    x += noise * rng.standard_normal(x.shape)
    return x / np.linalg.norm(x, axis=1, keepdims=True), y


GALLERY, PROBES = subspaces(20), subspaces(15, seed=1)
TEXTURES = gaussian_filter(np.random.default_rng(0).standard_normal((4, 32, 28)), (0, 1, 1))


@pytest.mark.parametrize(
    "model",
    [
        pa.SCFA(),
        pa.SCFA(6),
        pa.SCFA(kernel=False),
        pa.SCFA(published=True, n_nonzero=10),
        pa.SCFA(published=True, kernel=False, n_nonzero=10),
        pa.SCFA(published=True, grouped=True, n_nonzero=10),
        pa.KCFA(),
        pa.KCFA(published=True),
        pa.CFA(),
        pa.SRC(),
        pa.KSVDClassifier(10, 10),
        pa.DKSVD(10, 10),
        pa.LCKSVD(10, 10),
        pa.LCKSVD(10, 10, joint=False),
    ],
    ids=repr,
)
def test_planted_classes_are_named_and_the_model_is_saved_whole(model, tmp_path):
    assert model.fit(*GALLERY).score(*PROBES) >= 0.93
    model.save(tmp_path / "model")
    again = pa.load(tmp_path / "model")
    assert again.get_params() == model.get_params()
    assert_allclose(again.decision_function(PROBES[0]), model.decision_function(PROBES[0]), atol=1e-6)


def test_kcfa_is_kernel_ridge_regression_on_the_classes():
    (x, y), model = GALLERY, pa.KCFA(front_end="plain", whitening="none", width=2, ridge=0.1).fit(*GALLERY)
    gamma = 1 / (4 * x.var(axis=0).sum())
    spread = 1 - np.exp(2 * gamma * (x @ x.T - 1)).mean()
    peer = KernelRidge(alpha=0.1 * spread, kernel="rbf", gamma=gamma).fit(x, np.eye(8)[y])
    assert_allclose(model.decision_function(PROBES[0]), peer.predict(PROBES[0]), atol=1e-4)


def test_the_l1_filters_solve_the_weighted_lasso():
    (x, y), weights = GALLERY, np.linspace(0.5, 2, 120)
    model = pa.CFA(front_end="plain", whitening="none", penalty=0.05, weights=weights).fit(x, y)
    peer = Lasso(0.05 / len(x), fit_intercept=False, tol=1e-8, max_iter=10**5).fit(x / weights, np.eye(8)[y])
    assert_allclose(model.decision_function(x), peer.predict(x / weights), atol=0.02)


def test_src_scores_what_each_class_explains_and_spots_strangers():
    (x, y), probes = GALLERY, PROBES[0][:10]
    model = pa.SRC(0.01, front_end="plain").fit(x, y)
    codes = Lasso(0.01 / 120, fit_intercept=False, tol=1e-10, max_iter=10**5).fit(x.T, probes.T).coef_
    left = [((probes - codes[:, y == own] @ x[y == own]) ** 2).sum(axis=1) for own in range(8)]
    assert_allclose(model.decision_function(probes), 1 - np.transpose(left), atol=2e-3)
    strangers = np.random.default_rng(2).standard_normal((10, 120))
    assert np.median(model.concentration(probes)) > 2 * model.concentration(strangers).max()


def test_the_occlusion_term_sees_past_a_block():
    (x, y), (probes, truth) = subspaces(10, length=400, noise=0.02), subspaces(5, length=400, noise=0.02, seed=1)
    probes[:, 100:220] = 0.6 * np.random.default_rng(0).random((len(probes), 120))
    plain, robust = (pa.SRC(occlusion=own, front_end="plain").fit(x, y).score(probes, truth) for own in (False, True))
    assert robust > max(0.9, plain + 0.1)


@pytest.mark.parametrize("kind", [pa.MACE, pa.OTSDF])
def test_a_correlation_filter_peaks_at_the_shift(kind):
    x = np.repeat(TEXTURES, 3, axis=0) + 0.03 * np.random.default_rng(1).standard_normal((12, 32, 28))
    model = kind().fit(x, np.repeat(range(4), 3))
    assert_allclose(model.correlate(x)[range(12), np.repeat(range(4), 3), 16, 14], 1, atol=1e-3)
    moved = np.roll(x[::3], (5, -3), axis=(1, 2))
    assert model.predict(moved).tolist() == [0, 1, 2, 3]
    assert np.unravel_index(model.correlate(moved)[2, 2].argmax(), (32, 28)) == (21, 11)


def test_mace_has_the_least_correlation_energy():
    x = TEXTURES[0] + 0.1 * np.random.default_rng(1).standard_normal((6, 32, 28))
    planes = [pa.OTSDF(share).fit(x, [0, 0, 0, 1, 1, 1]).correlate(x[:3])[:, 0] for share in (1, 0.9, 0.5, 0)]
    assert (np.diff([(own**2).sum() for own in planes]) > 0).all()


def test_too_many_atoms_are_refused_at_once_with_the_way_out():
    x, y = np.random.default_rng(0).random((16_001, 3)), np.arange(16_001) % 2
    with pytest.raises(ValueError, match=r"at most 16000 atoms.*fewer atoms"):
        pa.SCFA().fit(x, y)
    assert pa.SCFA(10).fit(x + y[:, None] * [3, 0, 0], y).score(x + y[:, None] * [3, 0, 0], y) > 0.99


def test_spatial_pyramids_name_textures_of_any_size_and_place(tmp_path):
    rng, blurs = np.random.default_rng(0), [(0.5, 4), (4, 0.5), (2, 2)]
    pictures = [gaussian_filter(rng.random(rng.integers(50, 80, 2)), blurs[k % 3]) for k in range(24)]
    pyramid = pa.SpatialPyramid(32, 3).fit(pictures[:12])
    x, y = pyramid.transform(pictures), np.arange(24) % 3
    assert x.shape == (24, 21 * 32)
    assert pa.SCFA().fit(x[:12], y[:12]).score(x[12:], y[12:]) == 1
    pyramid.save(tmp_path / "model")
    assert_allclose(pa.load(tmp_path / "model").transform([3 * pictures[0]]), x[:1], atol=0.02)


@pytest.mark.parametrize("method", METHODS)
def test_each_is_a_method_of_the_command(tmp_path, method):
    folder, model = gallery(tmp_path / "faces"), tmp_path / "model.safetensors"
    polyad("fit", folder, "--pattern", PATTERN, "--method", method, "-o", model)
    rows = list(csv.DictReader(polyad("predict", model, folder).stdout.splitlines()))
    assert [row["person"] for row in rows] == [row["file"].split("/")[-2] for row in rows]
    assert ("concentration" in rows[0]) == (method == "src")


@pytest.mark.parametrize("form", ["table", "csv", "bare csv", "text npy", "integer npy", "npz"])
def test_the_command_takes_features_with_labels(tmp_path, form):
    (x, y), names = GALLERY, np.array(["S2", "S10", "007", "7", "é", "=1", "a b", "z"])
    np.save(tmp_path / "x.npy", x)
    np.save(probes := tmp_path / "new.npy", PROBES[0])
    given = [tmp_path / "x.npy", "--labels", tmp_path / ("y.npy" if form.endswith("npy") else "y.csv")]
    if form == "table":
        pd.DataFrame(x).add_prefix("f").assign(kind=names[y]).to_csv(tmp_path / "x.csv")
        pd.DataFrame(PROBES[0]).add_prefix("f").to_csv(probes := tmp_path / "new.csv", index=False)
        given = [tmp_path / "x.csv", "--factors", "kind"]
    elif form == "npz":
        np.savez(tmp_path / "x.npz", x=x, y=y)
        given, names = [tmp_path / "x.npz", "--key", "x", "--factors", "y"], np.arange(8)
    elif form.endswith("npy"):
        np.save(given[-1], (names := names if form == "text npy" else np.arange(8))[y])
    else:
        pd.Series(names[y], name="kind").to_csv(given[-1], index=False, header=form == "csv")
    polyad("fit", *given, "--method", "scfa", "-o", tmp_path / "model")
    named = [
        next(iter(row["labels"].values()))
        for row in json.loads(polyad("predict", tmp_path / "model", probes, "--json").stdout)
    ]
    assert np.mean(named == names[PROBES[1]]) > 0.95
    outcomes = json.loads(polyad("evaluate", *given, "--methods", "scfa,src", "--json").stdout)["outcomes"]
    assert min(outcome["accuracy"][0]["mean"] for outcome in outcomes) > 0.9


def test_labels_of_another_number_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", GALLERY[0])
    (tmp_path / "y.csv").write_text("a\nb\na\n")
    assert (
        "3 rows, but there are 160 samples"
        in polyad("fit", "x.npy", "--labels", "y.csv", "-o", "m", cwd=tmp_path, status=1).stderr
    )
    assert "--labels" in polyad("fit", "x.npy", "-o", "m", cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize("method", ["scfa", "csma", "lda"])
def test_the_features_of_a_table_are_found_by_name(tmp_path, method):
    x, y = subspaces(10)
    table, model = pd.DataFrame(x).add_prefix("f"), tmp_path / "model.safetensors"
    table.assign(kind=[f"k{own}" for own in y]).to_csv(tmp_path / "gallery.csv", index=False)
    polyad("fit", tmp_path / "gallery.csv", "--method", method, "-o", model)
    table.iloc[:, ::-1].to_csv(tmp_path / "turned.csv", index=False)
    assert len({polyad("predict", model, tmp_path / name).stdout for name in ("gallery.csv", "turned.csv")}) == 1
    table.rename(columns={"f3": "other"}).to_csv(tmp_path / "other.csv", index=False)
    assert "needs the feature f3" in polyad("predict", model, tmp_path / "other.csv", status=1).stderr
    with pytest.raises(ValueError, match="same order"):
        pa.load(model).predict(table.iloc[:, ::-1])
