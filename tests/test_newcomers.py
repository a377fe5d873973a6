"""People whom a multifactor model has seen once, or never."""

import numpy as np
import polyad as pa
import pytest
from command import PATTERN, face, gallery, polyad
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from problems import error
from scipy.ndimage import gaussian_filter


def people(count, conditions=12, noise=0.8, seed=0):
    """Each sample is its person, plus strong variation in a few directions that all share, plus noise."""
    rng = np.random.default_rng(seed)
    y = np.array(list(np.ndindex(count, conditions)))
    shared = 1.5 * rng.standard_normal((len(y), 6)) @ rng.standard_normal((6, 150))
    return rng.standard_normal((count, 150))[y[:, 0]] + shared + noise * rng.standard_normal(shared.shape), y


@pytest.mark.parametrize("rule", [None, "subspace"])
def test_one_sample_of_a_newcomer_competes_with_many_of_the_others(rule, tmp_path):
    x, y = people(30, 16)
    new = y[:, 0] >= 18
    learned, once, probes = ~new & (y[:, 1] < 12), new & (y[:, 1] == 0), y[:, 1] >= 12
    model = pa.CSMA(rule).fit(x[learned], y[learned])
    before = model.score(x[probes & ~new], y[probes & ~new])
    model.enrol(x[once], y[once])
    assert model.report_.scarce.levels == list(range(18, 30))
    assert model.score(x[probes & new], y[probes & new]) >= (0.85 if rule is None else 0.5)
    assert model.score(x[probes & ~new], y[probes & ~new]) >= before - 0.03
    model.save(tmp_path / "model")
    assert_array_equal(pa.load(tmp_path / "model").decision_function(x), model.decision_function(x))


def test_a_fit_treats_scarce_classes_as_enrolment_does():
    x, y = people(30, 16)
    new = y[:, 0] >= 18
    enrolled, probes = y[:, 1] < np.where(new, 1, 12), new & (y[:, 1] >= 12)
    assert pa.CSMA().fit(x[enrolled], y[enrolled, 0]).score(x[probes], y[probes, 0]) >= 0.85
    assert pa.CSMA().fit(x[~new], y[~new]).report_.scarce is None


@pytest.mark.parametrize("kind", [pa.CSMA, pa.Nearest, pa.KCFA])
def test_among_gives_the_best_of_the_labels_that_are_listed(kind):
    x, y = people(6, 4)
    model = kind().fit(x, y)
    people_scores, condition_scores = model.factor_scores(x)
    assert_array_equal(model.predict(x, among=[4, 1])[:, 0], np.where(people_scores[:, 4] > people_scores[:, 1], 4, 1))
    named = model.predict(x, among={0: 5, "factor1": range(2)})
    assert_array_equal(named, np.c_[np.full(24, 5), condition_scores[:, :2].argmax(axis=1)])
    for among, cause in (([9], "no level 9"), ([], "at least one level"), ({"pose": [0]}, "no factor 'pose'")):
        with pytest.raises(ValueError, match=cause):
            model.predict(x, among=among)


@pytest.mark.parametrize("published", [False, True])
def test_few_strangers_pass_a_familiarity_of_two_in_small_galleries(published):
    admitted, accepted = [], []
    for seed in range(12):
        x, y = people(48, 4, noise=0.5, seed=seed)
        known, enrolled = y[:, 0] < 8, (y[:, 0] < 8) & (y[:, 1] < 3)
        passed = pa.TensorFaces(published=published).fit(x[enrolled], y[enrolled]).familiarity(x) > 2
        admitted.append(passed[~known].mean())
        accepted.append(passed[known & ~enrolled].mean())
    assert np.mean(admitted) <= 0.05
    assert published or np.mean(accepted) >= 0.7


def test_familiarity_keeps_its_meaning_when_the_gallery_grows():
    x, y = people(120, 6, noise=0.5)
    first, more, strangers = y[:, 0] < 10, (y[:, 0] >= 10) & (y[:, 0] < 60) & (y[:, 1] == 0), y[:, 0] >= 60
    model = pa.CSMA().fit(x[first], y[first]).enrol(x[more], y[more])
    assert np.mean(model.familiarity(x[strangers]) > 2) <= 0.05
    assert np.mean(model.familiarity(x[np.roll(more, 1)]) > 2) >= 0.7


def test_a_stranger_is_relit_with_their_own_face():
    rng = np.random.default_rng(1)
    faces = 1 + 0.6 * gaussian_filter(rng.standard_normal((14, 1, 20, 20)), (0, 0, 1, 1))
    grid = faces * np.exp(np.linspace(-1, 1, 4)[:, None, None] * np.linspace(-1, 1, 20))
    model = pa.CSMA(robust=False).fit(grid[:10].reshape(-1, 20, 20), list(np.ndindex(10, 4)))
    strangers = grid[10:]
    for known in (None, {1: 0}):
        assert error(model.rerender(strangers[:, 0], {1: 3}, known=known), strangers[:, 3]) < 0.05
    assert error(model.render({1: 3}), strangers[0, 3]) > 0.1
    assert_allclose(model.rerender(strangers[:, 1], {1: 1}), strangers[:, 1], atol=1e-4)
    assert_allclose(model.rerender(strangers[:, 1], {}), strangers[:, 1], atol=1e-4)
    assert_allclose(model.rerender(strangers[:1, 1], {0: 2, 1: 3})[0], grid[2, 3], atol=1e-4)


def test_what_does_not_last_from_one_condition_to_another_is_not_carried():
    rng = np.random.default_rng(2)
    grid = 5 * rng.standard_normal((2, 300)) + rng.standard_normal((31, 2, 300))
    model = pa.CSMA().fit(grid[:30].reshape(-1, 300), list(np.ndindex(30, 2)))
    made = model.rerender(grid[30, :1], {1: 1})[0]
    assert np.std(made - grid[:30, 1].mean(axis=0)) < 0.4


def test_the_command_line_relights_a_stranger(tmp_path):
    model, photo, relit = tmp_path / "model.safetensors", tmp_path / "photo.png", tmp_path / "relit.png"
    polyad("fit", gallery(tmp_path / "faces"), "--pattern", PATTERN, "-o", model)
    Image.fromarray(face(9, 0)).save(photo)
    polyad("render", model, "--from", photo, "--known", "light=0", "--set", "light=2", "-o", relit)
    assert error(np.asarray(Image.open(relit), float), face(9, 2).astype(float)) < 0.03
