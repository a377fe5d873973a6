"""CP, and what every fitted decomposition can do with samples."""

import itertools

import matplotlib
import numpy as np
import polyad as pa
import pytest
import tensorly as tl
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor, damaged, error, tucker_tensor
from scipy.optimize import nnls


@pytest.mark.parametrize(("holes", "robust", "nonnegative"), list(itertools.product([False, True], repeat=3)))
@pytest.mark.parametrize("shape", [(25, 22, 20), (9, 10, 11, 12)])
def test_every_combination_recovers_the_truth(shape, holes, robust, nonnegative):
    truth = cp_tensor(shape, 3, positive=nonnegative)
    x, wild = damaged(truth, missing=0.4 * holes, outliers=0.08 * robust)
    x = np.abs(x) if nonnegative else x
    weights, factors = result = pa.cp(x, 3, robust=robust, nonnegative=nonnegative)
    assert error(tl.cp_to_tensor(tuple(result)), truth) < 1e-6
    assert (np.diff(weights) <= 0).all()
    assert_allclose([np.linalg.norm(factor, axis=0) for factor in factors], 1)
    assert not nonnegative or all((factor >= 0).all() for factor in factors)
    assert_array_equal(result.outliers, wild if robust else None)


@pytest.mark.parametrize("variant", ["accelerated", "als"])
def test_the_factors_are_tensorlys(variant):
    x = damaged(cp_tensor((20, 18, 16), 3), noise=0.1)[0]
    ours = pa.cp(x, 3, variant=variant, tol=1e-12)
    theirs = tl.decomposition.parafac(x, 3, tol=1e-14, n_iter_max=1000)
    assert error(ours.to_tensor(), tl.cp_to_tensor(theirs)) < 1e-5


def test_components_of_very_different_size_are_all_found():
    truth = sum(cp_tensor((30, 30, 30), 1, seed) * 0.4**seed for seed in range(7))
    for missing in (0, 0.3):
        assert error(pa.cp(damaged(truth, missing=missing)[0], 7).to_tensor(), truth) < 1e-6


def test_a_nonnegative_fit_meets_its_optimality_conditions():
    x = np.abs(damaged(cp_tensor((15, 14, 13), 3), missing=0.3)[0])
    result = pa.cp(x, 4, nonnegative=True, tol=1e-12, max_iter=5000)
    basis = tl.tenalg.khatri_rao(result.factors[1:]) * result.weights
    for sample, row in zip(x.reshape(15, -1), result.factors[0], strict=True):
        seen = ~np.isnan(sample)
        assert_allclose(row, nnls(basis[seen], sample[seen])[0], atol=1e-4)


def test_degenerate_components_and_negative_data_are_warned_of():
    a, b = np.linalg.qr(np.random.default_rng(0).standard_normal((8, 2)))[0].T
    no_best_fit = sum(np.einsum("i,j,k->ijk", *vectors) for vectors in ((a, a, b), (a, b, a), (b, a, a)))
    with pytest.warns(pa.PolyadWarning) as caught:
        pa.cp(no_best_fit, 2)
    assert any("components 0 and 1 are degenerate" in str(warning.message) for warning in caught)
    with pytest.warns(pa.PolyadWarning, match="values are negative"):
        pa.cp(cp_tensor((8, 8, 8), 2), 2, nonnegative=True)


@pytest.mark.parametrize("rank", [2, 6, 11])
def test_the_rank_is_found_whatever_the_ceiling(rank):
    x = damaged(cp_tensor((25, 25, 25), rank), noise=0.1, missing=0.3)[0]
    results = [pa.cp(x, max_rank=ceiling) for ceiling in (12, None)]
    assert [result.rank for result in results] == [rank, rank]
    trials = results[1].report.rank_choice["trials"]
    assert trials[rank - 1]["core_consistency"] > 0.95
    assert trials[rank - 1]["held_out_error"] == pytest.approx(0.1, rel=0.2)
    assert trials[1]["agreement"] > 0.95 or rank > 2
    assert trials[rank + 1]["agreement"] < 0.95


FITS = {
    "cp": lambda x: pa.cp(x, 3),
    "tucker": lambda x: pa.tucker(x, 3),
    "hosvd": lambda x: pa.hosvd(x, 3),
    "svd_l1": lambda x: pa.svd_l1(x[:, :, 0], 3),
}


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("mode", [0, 1, -1])
def test_damaged_samples_get_the_scores_of_the_clean_ones(name, mode):
    result = FITS[name](cp_tensor((60, 70, 12), 3))
    factor = (result.u, result.vt.T)[mode] if name == "svd_l1" else result.factors[mode]
    x, wild = damaged(result.to_tensor(), missing=0.2, outliers=0.05)
    diagnostics = result.diagnose(x, mode, robust=True)
    assert_allclose(diagnostics.scores, factor, atol=1e-6)
    assert_array_equal(diagnostics.outliers, wild)
    assert_allclose(result.transform(np.take(result.to_tensor(), 4, mode), mode), factor[4:5], atol=1e-6)
    hat = factor @ np.linalg.pinv(factor)
    assert_allclose(result.leverage(mode), np.diag(hat), atol=1e-9)
    assert_allclose(diagnostics.leverage, np.diag(hat), atol=1e-5)


def test_residuals_single_out_a_foreign_sample():
    x = damaged(tucker_tensor((40, 15, 12), (3, 3, 3)), noise=0.01, missing=0.1)[0]
    x[7] += 0.3 * np.nanstd(x) * np.random.default_rng(5).standard_normal(x[7].shape)
    result = pa.tucker(x, 3, tol=1e-12)
    expected = np.sqrt(np.nansum((x - result.to_tensor()) ** 2, axis=(1, 2)))
    assert_allclose(result.residuals(x), expected, rtol=1e-6)
    assert_allclose(result.residuals(x, relative=True), expected / np.sqrt(np.nansum(x**2, axis=(1, 2))), rtol=1e-6)
    assert expected.argmax() == 7


def test_transform_keeps_the_constraint_and_names_misfits():
    x = cp_tensor((12, 11, 10), 2, positive=True)
    result = pa.cp(x, 2, nonnegative=True)
    new = np.stack([-x[0], np.full_like(x[0], np.nan)])
    assert_array_equal(result.transform(new), [[0, 0], [np.nan, np.nan]])
    with pytest.raises(ValueError, match=r"\[12, 5, 10\].*\[12, 11, 10\]"):
        result.transform(x[:, :5])


def test_a_plot_draws_each_factor():
    matplotlib.use("Agg")
    result = pa.cp(cp_tensor((3, 11, 10), 2), 2)
    figure = result.plot(["$sample", "b", "c"], [["$a", "b", "c"], np.linspace(0, 1, 11), None])
    figure.canvas.draw()
    for component, (samples, grid, _) in enumerate(np.reshape(figure.axes, (2, 3))):
        assert_array_equal([bar.get_height() for bar in samples.patches], result.factors[0][:, component])
        assert_array_equal(grid.lines[1].get_ydata(), result.factors[1][:, component])
