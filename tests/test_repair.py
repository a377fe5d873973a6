"""Repair: its estimates, the error that it states, and what it replaces."""

import warnings

import numpy as np
import pandas as pd
import polyad as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor, damaged, error, meters, tucker_tensor, with_outages
from scipy.ndimage import gaussian_filter
from sklearn import datasets
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

RNG = np.random.default_rng(0)
MEAN = cp_tensor((30, 30, 24), 3, positive=True)
X = MEAN + 0.02 * RNG.standard_normal(MEAN.shape)
HOLES = RNG.random(X.shape) < 0.2
DECADES = 10 ** np.linspace(0, 4, 30)[:, None, None]
METERS = meters()
SIZES = METERS.mean(1, keepdims=True)


def rmse(misses, where):
    return np.sqrt(np.mean(misses[where] ** 2))


def quietly(x, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pa.PolyadWarning)
        return pa.repair(x, **options)


def interpolated(x):
    return pd.DataFrame(np.atleast_2d(x).T).interpolate(limit_direction="both").to_numpy().T.reshape(x.shape)


def assert_honest(result, truth, holes):
    assert 2 / 3 < rmse(result.tensor - truth, holes) / result.report.held_out_rmse < 1.5
    low, high = result.interval(0.9)
    assert 0.82 < np.mean(((low <= truth) & (truth <= high))[holes]) < 0.96


@pytest.mark.parametrize(
    "truth",
    [cp_tensor((25, 25, 25), 4), tucker_tensor((25, 25, 25), (4, 5, 3)), cp_tensor((100, 80), 3)],
    ids=["cp", "tucker", "matrix"],
)
@pytest.mark.parametrize("noise", [0, 0.05])
def test_repair_changes_only_holes_and_outliers(truth, noise):
    x, wild = damaged(truth, noise=noise, missing=0.3, outliers=0.04)
    result = pa.repair(x)
    assert_array_equal(result.outliers, wild)
    changed = wild | np.isnan(x)
    assert_array_equal(result.tensor[~changed], x[~changed])
    assert error(result.tensor[changed], truth[changed]) < max(noise, 1e-4)
    assert result.report.held_out_error == pytest.approx(noise, rel=0.25, abs=1e-3)


def test_counts_stay_non_negative_and_busy_cells_are_not_flagged():
    rng = np.random.default_rng(0)
    rate = 300 * cp_tensor((30, 20, 40), 1, positive=True) ** 2 + 300 * cp_tensor((30, 20, 40), 1, 1, True) ** 2
    counts = rng.poisson(rate).astype(float)
    hidden = rng.random(rate.shape) < 0.4
    result = pa.repair(np.where(hidden, np.nan, counts))
    assert result.tensor.min() == 0
    assert result.outliers.mean() < 1e-3
    rmse = np.sqrt(np.mean((result.tensor - counts)[hidden] ** 2))
    assert rmse < 1.15 * np.sqrt(rate.mean())
    assert result.report.held_out_rmse == pytest.approx(rmse, rel=0.2)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.poisson(0.2, (30, 30, 30)),
        lambda rng: rng.poisson(3 * MEAN),
        lambda rng: rng.random(MEAN.shape) < MEAN / 2,
        lambda rng: rng.gamma(0.6, 5 * MEAN) * (rng.random(MEAN.shape) < 0.25),
        lambda rng: MEAN * rng.lognormal(0, 1, MEAN.shape),
        lambda rng: MEAN + 0.02 * rng.standard_t(3, MEAN.shape),
        lambda rng: X * (np.arange(24) < 10),
        lambda rng: np.round(METERS / SIZES * 4),
        lambda rng: np.maximum(METERS - SIZES, 0),
    ],
    ids=["sparse counts", "counts", "binary", "rain", "log-normal", "student", "nights", "coarse", "solar"],
)
def test_sound_values_stay_under_any_law_of_noise(draw):
    truth = draw(np.random.default_rng(0)).astype(float)
    holes = np.random.default_rng(1).random(truth.shape) < 0.2
    result = quietly(np.where(holes, np.nan, truth))
    assert result.outliers.mean() <= 2e-4
    assert rmse(result.tensor - truth, holes) < 1.01 * truth[holes].std()
    assert 2 / 3 < rmse(result.tensor - truth, holes) / result.report.held_out_rmse < 1.5


@pytest.mark.parametrize(
    ("scale", "offset"), [(1, 1e4), (DECADES, 0), (RNG.permutation(DECADES), 0)], ids=["offset", "rising", "mixed"]
)
def test_spikes_are_found_at_any_offset_and_in_any_units(scale, offset):
    spikes = (np.random.default_rng(2).random(X.shape) < 0.01) & ~HOLES
    result = pa.repair(np.where(HOLES, np.nan, X + spikes) * scale + offset)
    assert_array_equal(result.outliers, spikes)
    assert rmse((result.tensor - offset) / scale - MEAN, HOLES) < 0.007


@pytest.mark.parametrize("value", [5, -999, 0, 0.4])
def test_a_block_of_one_value_is_replaced(value):
    x = X.copy()
    x[0, :10] = value
    result = pa.repair(x)
    assert_array_equal(result.outliers, x != X)
    assert rmse(result.tensor - MEAN, x != X) < 0.01


def test_faults_are_replaced_and_a_holiday_is_left_alone():
    x, faults = METERS.copy(), np.zeros(METERS.shape, bool)
    x[:, 240:264] *= 0.4
    for series, hours, value in [
        (1, slice(50, 120), x[1, 49] + 1),
        (4, slice(400, 430), 0),
        (5, slice(90, 94), -999),
        (7, 333, 0),
        (8, 500, 4 * x[8, 500]),
    ]:
        x[series, hours], faults[series, hours] = value, True
    result = pa.repair(x)
    assert_array_equal(result.outliers, faults)
    assert rmse((result.tensor - METERS) / SIZES, faults) < 0.08
    assert result.anomalies["mode 1"].between(240, 263).sum() > 0.7 * 24 * len(x)

    only_filled = pa.repair(x, replace=False)
    assert_array_equal(only_filled.tensor, x)
    assert not only_filled.outliers.any()
    assert set(zip(*np.nonzero(faults), strict=True)) <= set(
        only_filled.anomalies.iloc[:, :2].itertuples(index=False, name=None)
    )


def test_a_power_cut_that_several_series_share_is_an_event():
    x = METERS.copy()
    x[:4, 300:320] = 0
    result = pa.repair(x)
    assert not result.outliers.any()
    assert (result.anomalies["value"] == 0).sum() == 80


@pytest.mark.parametrize("shape", [(4,) * 6, (7, 8), (3, 4, 5), (2, 9)])
def test_clean_small_arrays_are_not_touched(shape):
    for seed in range(5):
        truth = cp_tensor(shape, 2, seed)
        assert_array_equal(quietly(truth).tensor, truth)


def test_a_constant_column_is_no_stuck_sensor():
    x = X[:, :, 0].repeat(4, axis=0) + 0.02 * np.random.default_rng(0).standard_normal((120, 30))
    x[:, 5] = 3
    assert not pa.repair(x).outliers.any()


@pytest.mark.parametrize("name", ["wine", "breast_cancer"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_columns_in_their_own_units_are_filled_as_well_as_by_regression(name):
    truth = getattr(datasets, f"load_{name}")().data
    holes = np.random.default_rng(0).random(truth.shape) < 0.2
    x = np.where(holes, np.nan, truth)
    ours, theirs = (
        (filled - truth) / truth.std(0) for filled in (pa.repair(x).tensor, IterativeImputer().fit_transform(x))
    )
    assert rmse(ours, holes) < rmse(theirs, holes)


def test_outages_and_a_black_out_are_filled_from_the_cycle():
    x = with_outages(METERS / SIZES, 30, 3, 60)
    x[:, 300:306] = np.nan
    result, holes = pa.repair(x), np.isnan(x)
    assert (result.report.ordered[0], result.report.periods) == (1, (24, 168))
    by_hour = np.tile(np.nanmedian(x.reshape(len(x), -1, 168), axis=1), 4)
    assert rmse(result.tensor - METERS / SIZES, holes) < 0.9 * rmse(
        by_hour - METERS / SIZES, holes & ~np.isnan(by_hour)
    )
    assert_honest(result, METERS / SIZES, holes)


def test_a_single_series_is_folded():
    x = with_outages(METERS[0], 8, 5, 30)
    result, holes = pa.repair(x), np.isnan(x)
    assert result.report.periods[0] == 24
    assert rmse(result.tensor - METERS[0], holes) < 0.3 * rmse(interpolated(x) - METERS[0], holes)


def test_random_walks_are_filled_about_as_well_as_by_the_best_rule_and_least_surely_in_mid_gap():
    truth = np.random.default_rng(0).standard_normal((20, 500)).cumsum(1)
    x = with_outages(truth, 100, 1, 20)
    x[0, 200:240] = np.nan
    result, holes = pa.repair(x), np.isnan(x)
    assert rmse(result.tensor - truth, holes) < 1.04 * rmse(interpolated(x) - truth, holes)
    assert_honest(result, truth, holes)
    assert result.standard_errors[0, 220] > 1.5 * result.standard_errors[0, 200]
    assert_array_equal(result.interval()[0][~holes], x[~holes])


def test_a_field_is_filled_under_clouds_and_not_on_land():
    rng = np.random.default_rng(0)
    truth = (
        15
        + 20 * gaussian_filter(rng.standard_normal((6, 80, 90)), (0.7, 4, 4))
        + 0.05 * rng.standard_normal((6, 80, 90))
    )
    sea = np.add.outer(np.arange(80), np.arange(90)) > 40
    clouds = gaussian_filter(rng.standard_normal(truth.shape), (0, 3, 3)) > 0.04
    result = pa.repair(np.where(sea & ~clouds, truth, np.nan), where=sea)
    assert_array_equal(np.isnan(result.tensor), np.broadcast_to(~sea, truth.shape))
    assert rmse(result.tensor - truth, sea & clouds) < 0.4 * truth.std()
    assert_honest(result, truth, sea & clouds)


def test_ordered_overrides_what_the_data_shows():
    x = METERS.copy()
    x[:, 100] = np.nan
    with pytest.warns(pa.PolyadWarning, match="slice 100 of mode 1"):
        assert np.isnan(pa.repair(x, ordered=[]).tensor[:, 100]).all()
    assert_allclose(pa.repair(x, ordered=-1).tensor[:, 100], METERS[:, 100], rtol=0.15)
    with pytest.raises(ValueError, match="no mode 'time'"):
        pa.repair(x, ordered=["time"])
    with pytest.raises(ValueError, match=r"where has shape \(3,\)"):
        pa.repair(x, where=[1, 0, 1])
    with pytest.raises(ValueError, match="between 0 and 1"):
        pa.repair(x).interval(90)


@pytest.mark.parametrize("pattern", ["band", "alternate", "fibres"])
def test_a_pattern_that_does_not_tie_the_model_down_gets_an_honest_error(pattern):
    i, j, _ = np.indices(X.shape)
    seen = {"band": abs(i - j) < 3, "alternate": (i + j) % 2 == 0, "fibres": np.broadcast_to(HOLES[..., :1], X.shape)}[
        pattern
    ]
    result = quietly(np.where(seen, X, np.nan))
    assert 0.5 < rmse(result.tensor - X, ~seen & ~np.isnan(result.tensor)) / result.report.held_out_rmse < 1.5
    assert pattern == "fibres" or "does not tie the model down" in result.report.warnings[0]


def test_pure_noise_and_the_ceiling_are_warned_of():
    with pytest.warns(pa.PolyadWarning, match="pure noise"):
        pa.repair(np.where(HOLES, np.nan, np.random.default_rng(3).standard_normal(X.shape)))
    with pytest.warns(pa.PolyadWarning, match="rank 3, the ceiling; raise max_rank"):
        pa.repair(cp_tensor((20, 20, 20), 5), max_rank=3)


@pytest.mark.parametrize("method", [pa.cp, pa.tucker])
def test_a_rank_is_chosen_on_gaps_like_the_real_ones(method):
    """Each fibre has its own offset. Single entries reward a model for learning it, and missing fibres do not."""
    rng = np.random.default_rng(0)
    truth = cp_tensor((20, 20, 20), 2)
    x = truth + 0.3 * rng.standard_normal((20, 20, 1)) + 0.05 * rng.standard_normal(truth.shape)
    x[rng.random((20, 20)) < 0.3] = np.nan
    assert max(np.ravel(method(x).rank)) <= 3
