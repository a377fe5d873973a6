"""PARAFAC2: planted slices, TensorLy's fit, and every way to bring slices in."""

import json
import pickle

import numpy as np
import pandas as pd
import polyad as pa
import pytest
import tensorly as tl
from command import polyad
from numpy.testing import assert_allclose, assert_array_equal
from problems import error


def planted(count=20, rank=3, noise=0.0, missing=0.0, signed=False, seed=0):
    """The damaged slices, the true ones, and the scores and loadings."""
    rng = np.random.default_rng(seed)
    scores, loadings = rng.uniform(0.2, 1.2, (count, rank)), rng.standard_normal((12, rank))
    scores *= rng.choice([-1, 1], scores.shape) if signed else 1
    root = np.eye(rank) + 0.3
    bases = [np.linalg.qr(rng.standard_normal((rows, rank)))[0] for rows in rng.integers(15, 30, count)]
    truth = [basis @ root * own @ loadings.T for basis, own in zip(bases, scores, strict=True)]
    size = np.vstack(truth).std()
    slices = [np.where(rng.random(x.shape) < missing, np.nan, x + rng.normal(0, noise * size, x.shape)) for x in truth]
    return slices, truth, [scores, loadings]


def chromatograms(count=16, noise=0.02):
    """Three overlapping peaks that move together."""
    rng = np.random.default_rng(0)
    scores, loadings = rng.uniform(0.2, 1.2, (count, 3)), rng.random((15, 3)) ** 3
    times = [np.arange(rows)[:, None] - rng.uniform(0, 8) for rows in rng.integers(45, 55, count)]
    profiles = [np.exp(-((own - [12, 19, 27]) ** 2) / 18) for own in times]
    slices = [own * sizes @ loadings.T for own, sizes in zip(profiles, scores, strict=True)]
    return [np.abs(x + rng.normal(0, noise * x.std(), x.shape)) for x in slices], [
        scores,
        np.vstack(profiles),
        loadings,
    ]


@pytest.mark.parametrize(("missing", "signed"), [(0, False), (0.25, False), (0, True)])
def test_the_truth_is_recovered_and_new_slices_get_its_scores(missing, signed):
    slices, truth, (scores, loadings) = planted(missing=missing, signed=signed)
    fit = pa.parafac2(slices, 3)
    assert error(np.vstack(fit.to_slices()), np.vstack(truth)) < 1e-6
    assert (
        pa.factor_match([abs(fit.factors[0]), fit.factors[2], fit.factors[2]], [abs(scores), loadings, loadings])
        > 0.9999
    )
    assert_allclose([own.T @ own for own in fit.profiles], [fit.factors[1].T @ fit.factors[1]] * 20, atol=1e-9)
    assert_allclose(fit.transform(slices[3:6]), fit.factors[0][3:6], atol=1e-5)
    assert fit.report.core_consistency > 0.999


def test_the_fit_is_as_good_as_tensorlys_and_tensorly_takes_it():
    slices = planted(noise=0.1)[0]
    fit = pa.parafac2(slices, 3)
    rebuilt = [
        np.vstack(tl.parafac2_tensor.parafac2_to_slices(own))
        for own in (tuple(fit), tl.decomposition.parafac2(slices, 3, random_state=0))
    ]
    assert_allclose(rebuilt[0], np.vstack(fit.to_slices()), atol=1e-10)
    assert fit.report.relative_error == pytest.approx(error(rebuilt[0], np.vstack(slices)))
    assert fit.report.relative_error < (1 + 1e-5) * error(rebuilt[1], np.vstack(slices))


@pytest.mark.parametrize("nonnegative", [True, [0, 2]])
def test_shifted_peaks_are_resolved_where_cp_fails(nonnegative):
    slices, truth = chromatograms()
    fit = pa.parafac2(slices, 3, nonnegative=nonnegative)
    assert pa.factor_match(fit, truth) > 0.99
    assert min(fit.factors[0].min(), fit.factors[2].min()) >= 0
    assert (np.vstack(fit.profiles).min() >= 0) == (nonnegative is True)
    assert fit.report.relative_error == pytest.approx(error(np.vstack(fit.to_slices()), np.vstack(slices)))
    assert_allclose([own.T @ own for own in fit.projections], [np.eye(3)] * 16, atol=0.02)
    assert_allclose(fit.transform(slices[:4]), fit.factors[0][:4], atol=2e-3)
    assert pa.cp(pa.slices(slices), 3, ridge=1e-3).report.relative_error > 5 * fit.report.relative_error


@pytest.mark.parametrize(("rank", "count"), [(2, 8), (4, 24)])
def test_the_rank_is_chosen_and_replicates(rank, count):
    slices = planted(count, rank, noise=0.05, missing=0.1)[0]
    assert pa.parafac2(slices).rank == rank
    assert count < 16 or pa.split_half(slices, rank, method="parafac2").score > 0.95


def test_units_precision_and_saving_change_nothing(tmp_path):
    slices = planted(noise=0.05)[0]
    fit = pa.parafac2(slices, 3, center=1, scale=2)
    assert_allclose(
        pa.parafac2([x * 1e150 for x in slices], 3, center=1, scale=2).to_tensor() / 1e150, fit.to_tensor(), atol=1e-5
    )
    assert_allclose(fit.transform([x + 7 for x in slices[:2]]), fit.factors[0][:2], atol=1e-3)
    assert pa.parafac2([x.astype("f4") for x in slices], 3).to_slices()[0].dtype == np.float32
    fit.save(tmp_path / "model.safetensors")
    for other in (pa.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(fit))):
        assert_array_equal(np.vstack(other.to_slices()), np.vstack(fit.to_slices()))
        assert_array_equal(other.transform(slices[0]), fit.transform(slices[0]))


def test_a_list_a_folder_and_tables_give_one_model(tmp_path):
    slices = planted(6, 2, noise=0.05)[0]
    frames = {f"run{k}": pd.DataFrame(x).add_prefix("v") for k, x in enumerate(slices)}
    (tmp_path / "runs").mkdir()
    for name, frame in frames.items():
        frame.to_csv(tmp_path / "runs" / f"{name}.csv", index=False)
    wide = pd.concat(frames, names=["run", "time"]).reset_index()
    long = wide.melt(["run", "time"])
    long.to_csv(tmp_path / "long.csv", index=False)
    # Each run has times of its own, and the lines are in no order.
    stamped = wide.assign(time=np.arange(len(wide)) * 0.5).sample(frac=1, random_state=0)
    stamped.to_csv(tmp_path / "stamped.csv", index=False)
    expected = pa.parafac2(slices, 2)
    frames["run3"] = frames["run3"].iloc[:, ::-1]
    tables = [
        long,
        tmp_path / "long.csv",
        *(pa.slices(own, ["run", "time"]) for own in (stamped, tmp_path / "stamped.csv")),
    ]
    for given in (frames, tmp_path / "runs", *tables):
        fit = pa.parafac2(given, 2)
        assert fit.modes[0][1] == list(frames)
        assert [len(own) for own in fit.profiles] == list(map(len, slices))
        assert_allclose(fit.factors[0], expected.factors[0], atol=1e-3)
    done = polyad(
        "decompose", "runs", "--method", "parafac2", "--rank", 2, "-o", "m.safetensors", "--json", cwd=tmp_path
    )
    assert json.loads(done.stdout)["relative_error"] == pytest.approx(expected.report.relative_error)
    rows = json.loads(
        polyad("apply", "m.safetensors", "stamped.csv", "--modes", "run,time", "--json", cwd=tmp_path).stdout
    )
    assert_allclose([row["component_1"] for row in rows], expected.factors[0][:, 1], atol=1e-3)


def test_what_is_not_observed_stays_nan():
    slices, truth, _ = planted()
    for x in slices:
        x[:, 4] = np.nan
    slices[2][:] = np.nan
    slices[5] = np.insert(slices[5], [0, 3, len(slices[5])], np.nan, axis=0)
    with pytest.warns(pa.PolyadWarning, match="slice 2 of mode 0|slice 4 of mode 2"):
        fit = pa.parafac2(slices, 3)
    assert_allclose(np.vstack(fit.to_slices()), np.vstack(slices), atol=1e-6)
    assert_allclose(fit.transform(truth[:2]), fit.factors[0][:2], atol=1e-5)
    zero = pa.parafac2([np.zeros((5, 3)), np.zeros((4, 3))], 2)
    assert zero.report.relative_error == 0
    assert not np.vstack(zero.to_slices()).any()


def test_bad_slices_are_named():
    slices = planted()[0]
    named = [pd.DataFrame(x).add_prefix("v") for x in slices[:2]]
    for given, message in [
        ([*slices[:2], slices[2][:, :5]], "slice 2 has 5 columns, but slice 0 has 12"),
        ([named[0], named[1].rename(columns={"v3": "w"})], "slice 1 and the first do not have the same columns"),
        ([*slices[:4], slices[4][:2]], "slice 4 has 2 observed rows, fewer than the rank 3"),
        ([slices[0], np.full((5, 12), np.inf)], r"\[1, 0, 0\] is infinite"),
        ([slices[0], slices[1][0]], "slice 1 has shape"),
        (slices[0], "slices × rows × columns"),
        ([], "no slices"),
    ]:
        with pytest.raises(ValueError, match=message):
            pa.parafac2(given, 3)
    with pytest.warns(pa.PolyadWarning, match="slice 20 has only so many"):
        assert pa.parafac2([*slices, slices[0][:1]]).rank == 1
    for method in (pa.cp, pa.tucker, pa.split_half):
        with pytest.raises(ValueError, match="use parafac2"):
            method(slices, 3)
