"""Robust fits and rank choice on data that is far from normal: counts, ties, offsets and slices of many sizes."""

import numpy as np
import polyad as pa
import pytest
from problems import cp_tensor, damaged

RNG = np.random.default_rng(0)
TRUTH = cp_tensor((30, 30, 24), 3, positive=True)
X = TRUTH + 0.02 * RNG.standard_normal(TRUTH.shape)
SPIKES = RNG.random(X.shape) < 0.01
SPIKED = X + SPIKES * RNG.choice([-3, 3], X.shape)
DECADES = np.logspace(-2, 2, 30)[:, None, None]
ROBUST = pytest.mark.parametrize("fit", [pa.tucker, pa.cp])

CLEAN = {
    "counts": RNG.poisson(TRUTH / 2),
    "binary": RNG.random(X.shape) < TRUTH / 2,
    "mostly ones": RNG.random(X.shape) > TRUTH / 2,
    "rainfall": (RNG.random(X.shape) < 0.3) * RNG.gamma(0.7, 5 * TRUTH),
    "closed hours": X * (np.arange(24) >= 14),
    "four decades": X * DECADES,
}


@ROBUST
@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.filterwarnings("ignore::polyad.PolyadWarning")
def test_clean_data_of_any_kind_is_not_flagged_or_erased(fit, name):
    x = CLEAN[name]
    result = fit(x, 3, robust=True)
    assert result.outliers.mean() <= (0 if x.dtype != float else 5e-4)
    assert 0.6 < result.to_tensor().mean() / x.mean() < 1.2
    assert result.diagnose(x).outliers.mean() <= 5e-4


@ROBUST
@pytest.mark.parametrize(("x", "rank"), [(SPIKED + 1e4, 4), (SPIKED * DECADES, 3)], ids=["offset", "four decades"])
def test_spikes_are_found_at_any_offset_and_in_slices_of_any_size(fit, x, rank):
    outliers = fit(x, rank, robust=True).outliers
    assert outliers[SPIKES].all()
    assert outliers[~SPIKES].mean() < 5e-4


@ROBUST
def test_a_run_and_a_slice_of_pure_noise_are_flagged(fit):
    x = X.copy()
    x[0, :10], x[3] = 5, np.random.default_rng(1).uniform(-5, 5, (30, 24))
    outliers = fit(x, 3, robust=True).outliers
    assert outliers[0, :10].all()
    assert outliers[3].mean() > 0.8
    assert outliers[4:].mean() < 5e-4


@pytest.mark.parametrize("seed", range(6))
def test_the_rank_is_found_under_log_normal_loadings(seed):
    factors = np.random.default_rng(seed).lognormal(0, 1.5, (3, 30, 3))
    x = damaged(np.einsum("ir,jr,kr->ijk", *factors), noise=0.01)[0]
    assert pa.cp(x).rank == 3


@pytest.mark.parametrize("fit", [pa.tucker, pa.cp, pa.hosvd])
def test_pure_noise_and_a_search_that_ends_at_its_ceiling_are_warned_of(fit):
    with pytest.warns(pa.PolyadWarning, match="pure noise"):
        fit(np.random.default_rng(0).standard_normal((20, 20, 20)))
    with pytest.warns(pa.PolyadWarning, match="ceiling"):
        fit(cp_tensor((20, 20, 20), 5), max_rank=2)


def test_a_rank_whose_equations_would_not_fit_is_refused():
    with pytest.raises(ValueError, match="rank 2048 is too high"):
        pa.cp(damaged(cp_tensor((20, 20, 20), 2), missing=0.1)[0], 2048)


def test_the_trials_are_typed_and_print_as_a_table():
    choice = pa.cp(X).report.rank_choice
    assert choice.trials[2].rank == choice["trials"][2]["rank"] == choice.rank == [3]
    assert repr(choice).splitlines()[4].startswith("* 3")
