"""The Tucker family against planted truth, optimality conditions and independent solvers."""

import numpy as np
import polyad as pa
import pytest
import tensorly as tl
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor, damaged, error, tucker_tensor
from scipy.optimize import linprog

VARIANTS = ["classical", "sequential", "randomized"]


def slow_decay(shape, seed=0):
    return sum(cp_tensor(shape, 1, seed + k) / (1 + k) for k in range(40))


def test_classical_hosvd_is_the_svd_of_each_unfolding_with_its_bound():
    x, ranks = slow_decay((20, 90, 4)), (5, 6, 3)
    result = pa.hosvd(x, ranks, variant="classical")
    discarded = 0
    for mode, (factor, rank) in enumerate(zip(result.factors, ranks, strict=True)):
        u, s, _ = np.linalg.svd(tl.unfold(x, mode), full_matrices=False)
        assert_allclose(np.abs(factor.T @ u[:, :rank]), np.eye(rank), atol=1e-8)
        assert (factor[np.abs(factor).argmax(axis=0), range(rank)] > 0).all()
        discarded += np.sum(s[rank:] ** 2)
    assert result.report.error_bound == pytest.approx(np.sqrt(discarded) / np.linalg.norm(x))
    assert result.report.relative_error < result.report.error_bound


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("target", [0.3, 0.05, 1e-11])
def test_a_target_error_is_met_with_few_components(variant, target):
    x = slow_decay((70, 60, 50))
    result = pa.hosvd(x, error=target, variant=variant)
    assert error(result.to_tensor(), x) <= result.report.error_bound * (1 + 1e-9) <= target
    assert max(result.rank) <= 40


@pytest.mark.parametrize("variant", VARIANTS)
def test_singular_values_far_below_the_root_of_epsilon_are_kept(variant):
    x = sum(cp_tensor((30, 25, 20), 1, k) * 10.0 ** (-4 * k) for k in range(4))
    assert error(pa.hosvd(x, 4, variant=variant).to_tensor(), x) < 1e-13


def test_long_correlated_columns_in_single_precision():
    rng = np.random.default_rng(0)
    x = (1 + rng.random((100_000, 1)) + 0.05 * rng.standard_normal((100_000, 8))).astype(np.float32)
    assert error(pa.hosvd(x, 8).to_tensor(), x) < 1e-5


@pytest.mark.parametrize("shape", [(30, 25, 20), (130, 120, 110), (300, 280, 3), (400, 350), (14, 15, 13, 12)])
def test_hooi_is_as_good_as_tensorly(shape):
    x, ranks = slow_decay(shape), [min(4, size - 1) for size in shape]
    result = pa.tucker(x, ranks)
    theirs = tl.tucker_to_tensor(tl.decomposition.tucker(x, ranks, tol=1e-9))
    assert error(tl.tucker_to_tensor(tuple(result)), x) <= error(theirs, x) * 1.001
    for factor in result.factors:
        assert_allclose(factor.T @ factor, np.eye(factor.shape[1]), atol=1e-12)


def test_a_whole_mode_gives_glram():
    x = slow_decay((50, 20, 18))
    result = pa.tucker(x, [None, 4, 3], tol=1e-10)
    (core, _), _ = tl.decomposition.partial_tucker(x, [4, 3], modes=[1, 2], tol=1e-12)
    assert np.linalg.norm(result.core) == pytest.approx(np.linalg.norm(core), rel=1e-8)
    assert_array_equal(result.factors[0], np.eye(50))
    assert_allclose(result.transform(x[:5]), result.core[:5].reshape(5, -1), atol=1e-10)


@pytest.mark.parametrize(("shape", "missing"), [((40, 40, 40), 0.9), ((200, 150), 0.5), ((12, 13, 14, 15), 0.8)])
def test_holes_are_filled_exactly(shape, missing):
    truth = tucker_tensor(shape, [3] * len(shape))
    assert error(pa.tucker(damaged(truth, missing=missing)[0], 3).to_tensor(), truth) < 1e-7


@pytest.mark.parametrize("seed", range(10))
def test_heavy_tailed_entries_do_not_mislead_a_sparse_fit(seed):
    truth = cp_tensor((40, 41, 42), 3, seed)
    assert error(pa.tucker(damaged(truth, missing=0.9, seed=seed + 1)[0], 3).to_tensor(), truth) < 1e-7


def test_a_masked_fit_is_stationary():
    x = damaged(slow_decay((25, 20, 15)), missing=0.4)[0]
    result = pa.tucker(x, 3, tol=1e-12)
    residual = np.nan_to_num(x - result.to_tensor())
    for mode in range(3):
        reduced = tl.unfold(tl.tenalg.multi_mode_dot(residual, result.factors, skip=mode, transpose=True), mode)
        assert np.linalg.norm(reduced @ tl.unfold(result.core, mode).T) < 1e-5 * np.nansum(x**2)


@pytest.mark.parametrize("robust", [False, True])
def test_spare_components_do_not_go_wild_in_the_holes(robust):
    truth = tucker_tensor((150, 120), [3, 3])
    x = damaged(truth, missing=0.3, outliers=0.1 * robust)[0]
    assert error(pa.tucker(x, 8, robust=robust).to_tensor(), truth) < 1e-5


@pytest.mark.parametrize(("missing", "outliers"), [(0, 0.1), (0.3, 0.1), (0.9, 0.1), (0.3, 0.4)])
def test_robust_tucker_recovers_and_flags(missing, outliers):
    truth = tucker_tensor((50, 50, 50), (4, 3, 5))
    x, wild = damaged(truth, missing=missing, outliers=outliers)
    result = pa.tucker(x, (4, 3, 5), robust=True)
    assert error(result.to_tensor(), truth) < 1e-5
    assert_array_equal(result.outliers, wild)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_outliers_may_be_of_any_size(dtype):
    truth = tucker_tensor((30, 30, 30), (3, 3, 3))
    x, wild = damaged(truth, outliers=0.05)
    x[wild] = 9.97e36
    for fit in (pa.tucker(x.astype(dtype), 3, robust=True), pa.hosvd_l1(x.astype(dtype), 3)):
        assert error(fit.to_tensor(), truth) < 1e-5


def test_in_noise_the_flags_are_the_outliers():
    x, wild = damaged(tucker_tensor((30, 30, 30), (3, 3, 3)), noise=0.1, outliers=0.05)
    assert np.mean(pa.tucker(x, 3, robust=True).outliers != wild) < 1e-3


@pytest.mark.parametrize("variant", ["adaptive", "thesis"])
def test_svd_l1_is_the_svd_of_the_truth(variant):
    truth = cp_tensor((200, 120), 4)
    u, s, vt = pa.svd_l1(damaged(truth, missing=0.1, outliers=0.1)[0], 4, variant=variant)
    assert_allclose(s, np.linalg.svd(truth, compute_uv=False)[:4], rtol=1e-5)
    assert error(u * s @ vt, truth) < 1e-5


def test_each_row_of_svd_l1_solves_its_weighted_linear_programme():
    x = damaged(cp_tensor((60, 50), 2), noise=0.1, outliers=0.1)[0]
    weights = np.random.default_rng(0).uniform(0.2, 2, x.shape)
    u, s, vt = pa.svd_l1(x, 2, weights=weights)
    ours, best = np.sum(weights * np.abs(x - u * s @ vt)), 0
    for row, weight in zip(x, weights, strict=True):
        constraints, bounds = np.hstack([vt.T, np.eye(50), -np.eye(50)]), [(None, None)] * 2 + [(0, None)] * 100
        best += linprog(np.r_[0, 0, weight, weight], A_eq=constraints, b_eq=row, bounds=bounds).fun
    assert ours <= best * (1 + 1e-3)


def test_a_zero_weight_is_a_hole_and_a_negative_one_is_refused():
    x = damaged(cp_tensor((40, 30), 2), missing=0.2)[0]
    weights = 1.0 - np.isnan(x)
    assert_array_equal(pa.svd_l1(np.nan_to_num(x), 2, weights=weights).to_tensor(), pa.svd_l1(x, 2).to_tensor())
    weights[4, 5] = -1
    with pytest.raises(ValueError, match=r"weight at index \[4, 5\]"):
        pa.svd_l1(x, 2, weights=weights)


def test_hosvd_l1_takes_its_core_from_the_recovered_tensor():
    truth = tucker_tensor((50, 50, 50), (3, 3, 3))
    assert error(pa.hosvd_l1(damaged(truth, missing=0.2, outliers=0.05)[0], 3).to_tensor(), truth) < 1e-5


@pytest.mark.parametrize("ranks", [(2, 2, 2), (7, 3, 5), (12, 12, 12)])
def test_the_rank_is_found_whatever_the_ceiling(ranks):
    x = damaged(tucker_tensor((30, 30, 30), ranks), noise=0.1, missing=0.3)[0]
    assert {pa.tucker(x, max_rank=ceiling).rank for ceiling in (15, 30, None)} == {ranks}


def test_reaching_the_ceiling_is_a_warning():
    with pytest.warns(pa.PolyadWarning, match="ceiling"):
        assert pa.tucker(tucker_tensor((20, 20, 20), (5, 5, 5)), max_rank=3).rank == (3, 3, 3)


def test_hosvd_l1_leaves_out_an_unfolding_that_its_values_cannot_fix():
    truth = cp_tensor((80, 80, 3), 2, positive=True)
    assert error(pa.hosvd_l1(damaged(truth, missing=0.7)[0], 2).to_tensor(), truth) < 1e-5


@pytest.mark.parametrize(("dtype", "weakest"), [("f8", 0.1), ("f8", 1e-6), ("f4", 0.1), ("f4", 1e-3)])
@pytest.mark.parametrize("wide", [True, False])
def test_a_few_vectors_of_a_large_matrix_are_those_of_the_svd(dtype, weakest, wide):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((450, 4)) * np.geomspace(1, weakest, 4)) @ rng.standard_normal((4, 600))
    x = (x + 0.3 * weakest * rng.standard_normal(x.shape)).astype(dtype)
    x = x if wide else x.T
    u, s, vt = np.linalg.svd(x.astype(float), full_matrices=False)
    result = pa.hosvd(x, 4)
    assert error(result.to_tensor(), u[:, :4] * s[:4] @ vt[:4]) < (1e-8 if dtype == "f8" else 1e-5)
    assert result.report.error_bound == pytest.approx(np.linalg.norm(s[4:]) / np.linalg.norm(s), rel=1e-3)
