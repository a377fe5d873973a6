"""The four multifactor methods as published, on planted tensors. Each test fails if its step is skipped."""

import csv
import json
from itertools import groupby

import numpy as np
import polyad as pa
import pytest
from command import PATTERN, gallery, polyad
from numpy.testing import assert_allclose, assert_array_equal
from problems import damaged, error
from scipy.linalg import subspace_angles

KINDS = [pa.CSMA, pa.TensorFaces, pa.MICA, pa.SPMA]


def planted(*levels, values=200, seed=0):
    """Samples, their labels, and their mode matrices of rank 3, each with a constant column. The pixel rank is 6."""
    rng = np.random.default_rng(seed)
    modes = [np.c_[np.ones(size), rng.standard_normal((size, 2))] for size in levels]
    pixels = rng.standard_normal((values, 6))
    tensor = pa.multi_mode_product(rng.standard_normal([3] * len(levels) + [6]), [*modes, pixels])
    return tensor.reshape(-1, values), np.array(list(np.ndindex(levels))), modes, pixels


def angle(found, truth):
    return subspace_angles(found, truth).max()


def steps(model):
    return [name for name, _ in groupby(step.name for step in model.report_.steps)]


def test_each_method_runs_its_papers_steps():
    x, y, *_ = planted(12, 10)
    assert [steps(kind(published=True, rank=3).fit(x, y))[:-1] for kind in KINDS] == [
        ["compress", "pixel_svd_l1", "svd_l1", "core", "align", "core"],
        ["pixel_svd", "svd", "iterative_reduction", "core"],
        ["pixel_svd", "svd", "pixel_ica", "ica", "core"],
        ["pixel_svd", "svd", "align", "core"],
    ]


@pytest.mark.parametrize("alignment", ["none", "stratified"])
@pytest.mark.parametrize("compression", [None, 1])
def test_planted_factors_are_recovered_through_damage_under_l1_and_not_under_svd(alignment, compression):
    truth, y, modes, pixels = planted(16, 14)
    present = np.random.default_rng(1).random(len(y)) < 0.9
    x = damaged(truth, missing=0.2, outliers=0.05)[0][present]
    options = {"published": True, "rank": 3, "pixel_rank": 6, "alignment": alignment, "compression": compression}
    l1, svd = (pa.CSMA(basis=basis, **options).fit(x, y[present]) for basis in ("l1", "svd"))
    assert l1.report_.compressed == (None if compression else 128)
    for model, least, most in ((l1, 0, 2e-3), (svd, 1e-2, np.inf)):
        assert least < angle(model.pixel_basis_, pixels) < most
        assert all(least < angle(*pair) < most for pair in zip(model.mode_matrices_, modes, strict=True))
        assert least < error(model.render(y), truth) < most


def test_a_factors_own_l1_fit_finds_the_outliers_that_no_pixel_basis_can():
    """With more combinations of components than values, the samples have no low rank of their own."""
    rng = np.random.default_rng(2)
    mode = np.c_[np.ones(40), rng.standard_normal((40, 2))]
    truth, y = np.einsum("ia,ajv->ijv", mode, rng.standard_normal((3, 8, 12))).reshape(-1, 12), list(np.ndindex(40, 8))
    x = damaged(truth, missing=0.1, outliers=0.05)[0]
    model = pa.CSMA(published=True, rank={0: 3}, alignment="none").fit(x, y)
    assert angle(model.mode_matrices_[0], mode) < 1e-3
    assert error(model.render(y), truth) < 1e-3


@pytest.mark.parametrize("published", [True, False])
def test_the_alignment_sees_the_coordinates_of_the_l1_fit(published):
    truth, y, modes, _ = planted(20, 5)
    x = damaged(truth, missing=0.1, outliers=0.05)[0]
    l1, svd = (pa.CSMA(published=published, basis=own, rank={0: 3}, robust=False).fit(x, y) for own in ("l1", "svd"))
    assert l1.report_.alignments[0] < 1e-3 < 0.1 < svd.report_.alignments[0]
    assert angle(l1.mode_matrices_[0], modes[0]) < 1e-3 < 1e-2 < angle(svd.mode_matrices_[0], modes[0])


@pytest.mark.parametrize("kind", [pa.SPMA, pa.CSMA])
def test_submanifolds_are_aligned_and_not_averaged(kind):
    """Each condition shows the same points in a plane of its own, turned and sized; under CSMA, sheared too."""
    rng = np.random.default_rng(3)
    points = rng.standard_normal((14, 2))
    planes = [rng.uniform(1, 5) * np.linalg.qr(rng.standard_normal((90, 2)))[0].T for _ in range(8)]
    shears = [np.eye(2) + (kind is pa.CSMA) * rng.standard_normal((2, 2)) for _ in planes]
    x = np.stack([points @ a @ b + rng.standard_normal(90) for a, b in zip(shears, planes, strict=True)], axis=1)
    present = rng.random(112) < 0.8
    x, y = x.reshape(-1, 90)[present], np.array(list(np.ndindex(14, 8)))[present]
    aligned, averaged = (own(published=True, rank={0: 3}).fit(x, y) for own in (kind, pa.TensorFaces))
    truth = np.c_[np.ones(14), points]
    assert angle(aligned.mode_matrices_[0], truth) < 2e-3 < 2e-2 < angle(averaged.mode_matrices_[0], truth)
    assert_allclose(aligned.mode_matrices_[0][:, 0], 14**-0.5)


def test_mica_finds_independent_factors_and_independent_basis_pictures():
    rng = np.random.default_rng(4)
    sources, pictures = rng.uniform(size=(300, 3)), rng.laplace(size=(600, 4))
    x = pa.multi_mode_product(rng.standard_normal((3, 2, 4)), [sources, None, pictures]).reshape(-1, 600)
    mica, faces = (kind(published=True).fit(x, list(np.ndindex(300, 2))) for kind in (pa.MICA, pa.TensorFaces))

    def match(found, truth):
        return np.abs(np.corrcoef(found.T, truth.T)[found.shape[1] :, : found.shape[1]]).max(axis=1).min()

    assert match(mica.mode_matrices_[0], sources) > 0.99 > 0.95 > match(faces.mode_matrices_[0], sources)
    assert match(mica.pixel_basis_, pictures) > 0.98 > 0.95 > match(faces.pixel_basis_, pictures)
    assert error(mica.to_tucker().to_tensor().reshape(x.shape), x) < 1e-4


def test_iterative_reduction_reaches_a_fixed_point_that_truncation_does_not():
    tensor = np.random.default_rng(5).standard_normal((9, 8, 7, 10))
    model = pa.TensorFaces(published=True, rank=[3, 3, 2], pixel_rank=4)
    model.fit(tensor.reshape(-1, 10), list(np.ndindex(9, 8, 7)))
    truncated = [np.linalg.svd(pa.unfold(tensor, mode))[0][:, :rank] for mode, rank in enumerate([3, 3, 2, 4])]
    found = [*model.mode_matrices_, model.pixel_basis_]

    def kept(factors):
        return np.linalg.norm(pa.multi_mode_product(tensor, [own.T for own in factors]))

    assert kept(found) > 1.2 * kept(truncated)
    assert_allclose(np.linalg.norm(model.to_tucker().to_tensor()), kept(found), rtol=1e-4)
    reduced = pa.multi_mode_product(tensor, [None, *(own.T for own in found[1:])])
    assert angle(found[0], np.linalg.svd(pa.unfold(reduced, 0))[0][:, :3]) < 0.05


@pytest.mark.parametrize("published", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_coefficients_are_the_rows_of_a_probes_levels_or_their_mixes(kind, published):
    rng = np.random.default_rng(6)
    modes = [np.c_[np.ones(size), rng.standard_normal((size, 2))] for size in (9, 6, 5)]
    grid = pa.multi_mode_product(rng.standard_normal((3, 3, 3, 150)), [*modes, None])
    model = kind(published=published, rank=3, robust=False).fit(grid.reshape(-1, 150), list(np.ndindex(9, 6, 5)))
    probes = np.stack([grid[4, 2, 3], 2 * (0.3 * grid[1, 0, 4] + 0.7 * grid[7, 0, 4])])
    found, (people, poses, lights) = model.coefficients(probes), model.mode_matrices_
    expected = [[people[4], 0.6 * people[1] + 1.4 * people[7]], poses[[2, 0]], lights[[3, 4]]]
    assert_allclose(found, expected, atol=2e-3)
    assert_allclose(found.response, np.einsum("pa,pb,pc->pabc", *expected), atol=2e-3)
    assert error(np.einsum("abcv,pa,pb,pc->pv", model.to_tucker().core, *found), probes) < 2e-3


def test_a_given_ridge_is_that_of_the_pseudo_inverse_and_scores_are_cosines():
    rng = np.random.default_rng(7)
    x, probe = rng.standard_normal((20, 50)), rng.standard_normal(50)
    model = pa.TensorFaces(published=True, ridge=0.2).fit(x, list(np.ndindex(5, 4)))
    core = model.to_tucker().core.reshape(20, 50)
    response = np.linalg.solve(core @ core.T + 0.2 * (x**2).sum() / 20 * np.eye(20), core @ probe).reshape(5, 4)
    assert_allclose(model.coefficients([probe]).response[0], response, atol=1e-5)
    cosines = model.mode_matrices_[0] @ np.linalg.svd(response)[0][:, 0]
    assert_allclose(np.abs(model.decision_function([probe])[0]), np.abs(cosines), atol=1e-3)


def test_what_cannot_act_says_why():
    x, y, *_ = planted(8, 3)
    holed = damaged(x, missing=0.1)[0]
    for model, samples, cause in [
        (pa.CSMA("kernel", published=True), x, "cannot take this rule"),
        (pa.CSMA(front_end="gamma", published=True), x, "cannot take this front end"),
        (pa.CSMA(pixel_rank=3), x, "only a published method"),
        (pa.CSMA(published=True, sketch="gaussian"), holed, "across the gallery's holes"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(samples, y)
    with pytest.raises(ValueError, match="24 samples for 192"):
        pa.CSMA(published=True).fit(x, np.c_[y[:, 0], np.arange(24)])
    for model, cause in [
        (pa.CSMA(basis="l1"), "basis.*a third of the levels"),
        (pa.TensorFaces(alignment="procrustes", rank=[8, 3]), "alignment.*lower the rank"),
        (pa.CSMA(sketch="sparse"), "sketch.*too short"),
        (pa.CSMA("subspace", width=2), "width.*kernel rule"),
    ]:
        with pytest.warns(pa.PolyadWarning, match=cause):
            model.fit(x, y)
    skipped = pa.CSMA(published=True, rank={0: 3}, sketch="gaussian").fit(x, y).report_.skipped
    assert [(step.name, step.factor) for step in skipped] == [("svd_l1", "factor1"), ("align", "factor1")]


def test_a_published_model_is_saved_whole_and_enrols(tmp_path):
    x, y, *_ = planted(12, 8)
    known = y[:, 0] < 10
    model = pa.CSMA(published=True, rank=3, pixel_rank=6).fit(x[known], y[known])
    model.save(tmp_path / "model")
    loaded = pa.load(tmp_path / "model")
    assert (loaded.published, loaded.pixel_rank, loaded.report_.steps) == (True, 6, model.report_.steps)
    assert_array_equal(loaded.decision_function(x), model.decision_function(x))
    assert_array_equal(loaded.pixel_basis_, model.pixel_basis_)
    assert error(loaded.enrol(x[~known], y[~known]).render(y), x) < 1e-3


def test_the_command_line_runs_the_paper_and_gives_coefficients(tmp_path):
    folder, model = gallery(tmp_path / "faces"), tmp_path / "model.safetensors"
    fitted = polyad("fit", folder, "--pattern", PATTERN, "--published", "--method", "mica", "-o", model).stdout
    assert "pixel_ica" in fitted
    rows = list(csv.DictReader(polyad("predict", model, folder / "S2", "--coefficients").stdout.splitlines()))
    assert [(row["person"], row["light"]) for row in rows] == [("S2", light) for light in "012"]
    expected = pa.load(model).coefficients(pa.read_pictures(folder / "S2", "*_{light}.png").x)[1]
    assert_allclose([float(row["light_2"]) for row in rows], expected[:, 1], atol=1e-4)
    named = json.loads(polyad("predict", model, folder / "S2", "--among", "7,007", "--among=light=2", "--json").stdout)
    assert all(row["labels"]["person"] in ("7", "007") and row["labels"]["light"] == "2" for row in named)


def test_a_gallery_of_noise_has_few_outliers():
    x, y = np.random.default_rng(8).standard_normal((30, 40)), list(np.ndindex(6, 5))
    assert pa.CSMA(published=True).fit(x, y).report_.outliers < 0.1
