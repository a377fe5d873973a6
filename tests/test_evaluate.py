"""Evaluation against scikit-learn's metrics; the commands that compare, enrol and render."""

import csv
import io
import json

import numpy as np
import pandas as pd
import polyad as pa
import pytest
from command import PATTERN, face, gallery, polyad
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

RNG = np.random.default_rng(0)
Y = pd.DataFrame(np.ndindex(6, 9, 4), columns=["person", "light", "pose"])
X = sum(RNG.standard_normal((9, 12))[Y[name]] for name in Y) + RNG.standard_normal((len(Y), 12))


@pytest.mark.parametrize("method", [pa.CSMA(), pa.Nearest(pa.LDA()), KNeighborsClassifier(7)], ids=repr)
def test_the_figures_are_those_of_scikit_learn(method):
    result = pa.evaluate(X, Y, {"it": method}, hold_out={"light": [2, 5]})
    ((enrolled, probes),), outcome = result.splits, result["it"]
    foreign = isinstance(method, KNeighborsClassifier)
    method.fit(X[enrolled], Y["person"].iloc[enrolled] if foreign else Y.iloc[enrolled])
    assert outcome.accuracy["person"] == method.score(X[probes], Y["person"].iloc[probes])
    assert list(outcome.accuracy) == (["person"] if foreign else ["person", "pose"])
    scores = (method.predict_proba if foreign else method.decision_function)(X[probes]).ravel()
    truth = np.eye(6)[Y["person"].iloc[probes]].ravel()
    false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
    assert outcome.roc.area == pytest.approx(roc_auc_score(truth, scores))
    assert outcome.roc.equal_error_rate == pytest.approx(np.interp(1, false + true, false))
    assert_allclose(outcome.roc.true_accepts, [true[false <= rate + 1e-12].max() for rate in outcome.roc.false_accepts])


def sides(**protocol):
    return [(Y.iloc[a], Y.iloc[b]) for a, b in pa.evaluate(X, Y, ["pca"], **protocol).splits]


def test_protocols():
    thirds = sides(hold_out="light")
    assert sorted(level for _, probes in thirds for level in set(probes["light"])) == list(range(9))
    for enrolled, probes in sides(enrol={"light": 2}, hold_out={2: [0]}, repeats=5):
        assert (enrolled["light"].nunique(), probes["light"].nunique(), set(probes["pose"])) == (2, 7, {0})
        assert not set(enrolled["light"]) & set(probes["light"])
        assert 0 not in set(enrolled["pose"])
    assert {size for _, probes in sides(hold_out=2) for size in probes["person"].value_counts()} == {2}
    assert {size for enrolled, _ in sides(enrol=5) for size in enrolled["person"].value_counts()} == {5}
    assert sorted(index for _, probes in sides() for index in probes.index) == list(Y.index)
    assert not sides(enrol=5)[0][0].equals(sides(enrol=5, random_state=1)[0][0])
    for protocol, cause in [
        ({"hold_out": "mood"}, "no factor 'mood'; the factors are person, light, pose"),
        ({"hold_out": {"pose": [7]}}, "no level 7"),
        ({"hold_out": {"pose": 4}}, "no sample to enrol"),
        ({"enrol": 99}, "no sample to predict"),
    ]:
        with pytest.raises(ValueError, match=cause):
            sides(**protocol)


def test_a_method_that_cannot_take_the_holes_is_left_out():
    x = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
    filled = make_pipeline(SimpleImputer(), pa.LDA())
    with pytest.warns(pa.PolyadWarning, match="lda was left out.*use csma"):
        result = pa.evaluate(x, Y, {"csma": "csma", "lda": "lda", "filled": filled}, repeats=1)
    assert [line.split()[0] for line in repr(result).splitlines()] == ["method", "csma", "filled"]
    assert min(outcome.accuracy["person"] for outcome in result.values()) > 0.5


@pytest.mark.parametrize("method", ["csma", "tensorfaces", "mica", "spma", "pca", "lda", "lpp", "ica", "nmf"])
def test_every_method_fits_predicts_and_draws_its_bases_from_the_command_line(tmp_path, method):
    folder, model = gallery(tmp_path / "faces"), tmp_path / "model"
    described = json.loads(
        polyad("fit", folder, "--pattern", PATTERN, "--method", method, "-o", model, "--json").stdout
    )
    assert described["method"] == method
    pictures = pa.read_pictures(folder, PATTERN)
    rows = csv.DictReader(io.StringIO(polyad("predict", model, folder).stdout))
    assert (
        [row["person"] for row in rows]
        == pictures.y[:, 0].tolist()
        == pa.load(model).predict(pictures.x)[:, 0].tolist()
    )
    polyad("render", model, "--bases", "-o", tmp_path / "bases.png")
    assert np.asarray(Image.open(tmp_path / "bases.png"))[40:150, 100:].std() > 10


def test_the_command_evaluates_as_python_does(tmp_path):
    folder = gallery(tmp_path / "faces")
    arguments = ["evaluate", folder, "--pattern", PATTERN, "--hold-out", "light", "--methods", "csma,pca"]
    found = json.loads(polyad(*arguments, "--components", 2, "--roc", tmp_path / "roc.csv", "--json").stdout)[
        "outcomes"
    ]
    pictures = pa.read_pictures(folder, PATTERN)
    expected = pa.evaluate(pictures.x, pictures.y, ["csma", pa.PCA(2)], hold_out={1: None})
    for outcome, own in zip(found, expected.values(), strict=True):
        assert outcome["accuracy"][0]["splits"] == own.splits["factor0"].tolist()
        assert outcome["roc"]["equal_error_rate"] == pytest.approx(own.roc.equal_error_rate)
    assert pd.read_csv(tmp_path / "roc.csv").groupby("method")["true_accepts"].max().tolist() == [1, 1]
    assert "100.0% ± 0.0" in polyad(*arguments).stdout
    assert "no factor mood; the factors are person, light" in polyad(*arguments, "--enrol", "mood", status=1).stderr


def test_the_commands_enrol_and_render(tmp_path):
    folder, model, more, out = gallery(tmp_path / "faces"), tmp_path / "model", tmp_path / "more", tmp_path / "out.png"
    (folder / "S2/shot_a_2.png").unlink()
    polyad("fit", folder, "--pattern", PATTERN, "-o", model)
    polyad("render", model, "--set", "person=S10", "--set", "light=1", "-o", out)
    assert np.mean(np.asarray(Image.open(out)) == face(1, 1)) > 0.99
    for source in (["--set", "person=S2"], ["--from", folder / "S2/shot_a_0.png"]):
        polyad("render", model, *source, "--set", "light=2", "-o", out)
        assert np.abs(np.asarray(Image.open(out), float) - face(0, 2)).mean() < 6
    assert "no level 5" in polyad("render", model, "--set", "light=5", "-o", out, status=1).stderr

    (tmp_path / "new/ada").mkdir(parents=True)
    Image.fromarray(face(9, 0)).save(tmp_path / "new/ada/shot_0.png")
    Image.fromarray(face(9, 1)).save(out)
    assert "is an input" in polyad("enrol", model, tmp_path / "new", "--pattern", PATTERN, "-o", model, status=1).stderr
    polyad("enrol", model, tmp_path / "new", "--pattern", PATTERN, "-o", more)
    before, after = (json.loads(polyad("predict", each, out, "--json").stdout)[0] for each in (model, more))
    assert after["labels"]["person"] == "ada"
    assert after["familiarity"] > before["familiarity"] + 2
