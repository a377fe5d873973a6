"""Constraints, penalties and starts of CP and Tucker."""

import json

import numpy as np
import polyad as pa
import pytest
import tensorly as tl
import xarray as xr
from command import polyad
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor, damaged, error, gradients, peaks
from scipy.optimize import nnls
from sklearn.isotonic import isotonic_regression
from sklearn.linear_model import Lasso

FACTORS = peaks((20, 30, 25), 3)
TRUTH = tl.cp_to_tensor((None, FACTORS))
NOISY = damaged(TRUTH, noise=0.5)[0]
HOLED = damaged(TRUTH, noise=0.5, missing=0.3)[0]
CLOSELY = {"tol": 1e-13, "max_iter": 5000}
pytestmark = pytest.mark.filterwarnings("ignore:.*values are negative")


def is_unimodal(factor):
    steps = np.diff(factor, axis=0)
    return not (np.logical_or.accumulate(steps < 0) & (steps > 0)).any()


def slopes(result, x):
    return np.nan_to_num(result.to_tensor() - x)


@pytest.mark.parametrize("x", [NOISY, HOLED], ids=["complete", "holes"])
def test_each_unimodal_column_is_the_best_one_given_the_rest(x):
    result = pa.cp(x, 3, unimodal=[1], nonnegative=True, **CLOSELY)
    assert is_unimodal(result.factors[1])
    assert all((factor >= 0).all() for factor in result.factors)
    gradient = gradients(slopes(result, x), result.factors)[1]
    curvatures = gradients(1.0 * ~np.isnan(x), [factor**2 for factor in result.factors])[1]
    for column, slope, curvature in zip((result.factors[1] * result.weights).T, gradient.T, curvatures.T, strict=True):
        target = column - slope / curvature

        def split_at(peak, target=target, curvature=curvature):
            halves = zip(np.split(target, [peak]), np.split(curvature, [peak]), (True, False), strict=True)
            return np.concatenate(
                [isotonic_regression(y, sample_weight=w, y_min=0, increasing=up) for y, w, up in halves]
            )

        best = min(map(split_at, range(1, 30)), key=lambda own, t=target, c=curvature: (c * (own - t) ** 2).sum())
        assert_allclose(column, best, atol=1e-4 * column.max())


def test_unimodal_columns_find_their_sign():
    result = pa.cp(-NOISY, 3, unimodal=[1, 2])
    assert is_unimodal(result.factors[1])
    assert is_unimodal(result.factors[2])
    assert error(result.to_tensor(), -TRUTH) < error(pa.cp(-NOISY, 3).to_tensor(), -TRUTH)


@pytest.mark.parametrize("x", [NOISY, HOLED], ids=["complete", "holes"])
def test_smoothness_and_ridge_balance_the_gradient_in_every_mode(x):
    result = pa.cp(x, 3, smooth={1: 5.0}, ridge={0: 0.1}, **CLOSELY)
    weights, factors = result
    second = np.diff(np.eye(30), 2, axis=0)
    roughness = ((second @ factors[1]) ** 2).sum(axis=0)
    for mode, gradient in enumerate(gradients(slopes(result, x), factors)):
        smooth = second.T @ second @ factors[1] if mode == 1 else roughness * factors[mode]
        assert_allclose(gradient, -weights * (5.0 * smooth + 0.1 * factors[mode]), atol=1e-5 * weights[0])


def test_l1_gives_the_lasso_of_each_slice():
    result = pa.cp(NOISY, 3, l1={0: 0.2}, **CLOSELY)
    basis = tl.tenalg.khatri_rao(result.factors[1:])
    lasso = Lasso(0.2 / len(basis), fit_intercept=False, tol=1e-12, max_iter=100_000).fit(
        basis, NOISY.reshape(20, -1).T
    )
    assert_allclose(result.factors[0] * result.weights, lasso.coef_, atol=1e-4)
    assert_array_equal(result.factors[0] == 0, lasso.coef_ == 0)
    assert_allclose(result.transform(NOISY), result.factors[0], atol=1e-4)


def test_the_simplex_fits_as_non_negativity_does_with_columns_that_sum_to_one():
    result = pa.cp(HOLED, 3, simplex=[1, 2], **CLOSELY)
    assert_allclose([factor.sum(axis=0) for factor in result.factors[1:]], 1)
    basis = tl.tenalg.khatri_rao(result.factors[:2]) * result.weights
    for sample, row in zip(HOLED.reshape(-1, 25).T, result.factors[2], strict=True):
        assert_allclose(row, nnls(basis[~np.isnan(sample)], sample[~np.isnan(sample)])[0], atol=1e-5)


@pytest.mark.parametrize("unit", [1, 1e-20])
def test_a_strength_that_is_left_out_is_chosen_and_helps(unit):
    x = damaged(TRUTH, noise=1, missing=0.5)[0]
    result = pa.cp(unit * x, 3, smooth=[1, 2])
    assert [(own.penalty, own.mode) for own in result.report.strengths] == [("smooth", 1), ("smooth", 2)]
    assert error(result.to_tensor() / unit, TRUTH) < 0.95 * error(pa.cp(x, 3).to_tensor(), TRUTH)
    sparse = pa.cp(unit * x, 3, l1=[1])
    assert 0.1 < (sparse.factors[1] == 0).mean() < 0.9


def test_a_ridge_cures_degeneracy():
    a, b = np.linalg.qr(np.random.default_rng(0).standard_normal((8, 2)))[0].T
    no_best_fit = sum(np.einsum("i,j,k->ijk", *vectors) for vectors in ((a, a, b), (a, b, a), (b, a, a)))
    assert pa.cp(no_best_fit, 2, ridge=0.05).weights.max() < np.linalg.norm(no_best_fit)


def test_the_rank_is_chosen_under_the_constraints():
    assert pa.cp(HOLED, nonnegative=True, unimodal=True).rank == 3


def test_modes_go_by_name_by_number_or_by_flag():
    x = xr.DataArray(NOISY, dims=["sample", "emission", "excitation"])
    results = [pa.cp(x, 3, nonnegative=modes) for modes in (["excitation"], [2], [-1], [False, False, True])]
    for result in results:
        assert_array_equal(result.factors[2], results[0].factors[2])
        assert [(factor < 0).any() for factor in result.factors] == [True, True, False]
    assert_array_equal(pa.cp(x, 3, nonnegative=[False] * 3).weights, pa.cp(x, 3).weights)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"robust": "no"}, "robust.*boolean"),
        ({"nonnegative": "yes"}, "nonnegative"),
        ({"nonnegative": [True, False]}, "2 flags"),
        ({"loss": "cauchy"}, "loss.*poisson"),
        ({"unimodal": [3]}, "unimodal: there is no mode 3"),
        ({"smooth": ["time"]}, 'no mode named "time"'),
        ({"smooth": 1}, "ambiguous"),
        ({"unimodal": 0.5}, "no strength"),
        ({"l1": {0: -1.0}}, "l1 on mode 0 must be"),
        ({"simplex": [1], "l1": True}, "contradict each other on mode 1"),
        ({"fixed": [0]}, "init gives no factor"),
        ({"init": (None, FACTORS), "fixed": [0, 1, 2]}, "nothing to fit"),
        ({"init": (None, FACTORS), "fixed": {0: [3]}}, "gives it only 3"),
        ({"init": (None, FACTORS[::-1])}, "mode 0 has shape"),
        ({"init": (np.ones(2), FACTORS)}, "weights of shape"),
        ({"init": (None, [-FACTORS[0], None, None]), "fixed": [0], "nonnegative": True}, "mode 0 is fixed, but contra"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        pa.cp(NOISY, 3, **options)


@pytest.mark.parametrize("fit", [pa.cp, pa.tucker])
@pytest.mark.parametrize("x", [NOISY, HOLED], ids=["complete", "holes"])
def test_a_fit_that_starts_at_a_minimum_stays_there(fit, x):
    first = fit(x, 3, tol=1e-10)
    for init in (first, tuple(first)):
        again = fit(x, init=init)
        assert again.report.iterations <= 4
        assert error(again.to_tensor(), first.to_tensor()) < 1e-3


@pytest.mark.parametrize("fit", [pa.cp, pa.tucker])
@pytest.mark.parametrize("robust", [False, True])
def test_a_fixed_mode_comes_back_as_it_was_given(fit, robust):
    x = damaged(TRUTH, missing=0.3, outliers=0.05 * robust)[0]
    result = fit(x, 3, init=(None, [None, FACTORS[1], None]), fixed=[1], robust=robust)
    assert_array_equal(result.factors[1], FACTORS[1])
    assert error(result.to_tensor(), TRUTH) < 1e-4


def test_a_wrong_fixed_factor_is_not_corrected():
    wrong = np.roll(FACTORS[1], 4, axis=0)
    result = pa.tucker(TRUTH, 3, init=(None, [None, wrong, None]), fixed=[1])
    assert_allclose(result.to_tensor(), tl.tenalg.mode_dot(TRUTH, wrong @ np.linalg.pinv(wrong), 1), atol=1e-6)


def test_a_known_component_keeps_its_place_while_the_others_are_found():
    result = pa.cp(TRUTH, 3, init=(None, [None, FACTORS[1][:, 2], None]), fixed=[1], nonnegative=True)
    assert_array_equal(result.factors[1][:, 0], FACTORS[1][:, 2])
    assert_allclose(result.factors[0][:, 0], FACTORS[0][:, 2] / np.linalg.norm(FACTORS[0][:, 2]), atol=1e-5)
    start = [factor + 0.1 * (np.arange(3) != 1) for factor in FACTORS]
    assert error(pa.cp(TRUTH, init=(None, start), fixed={1: [1], 2: [1]}).to_tensor(), TRUTH) < 1e-6


@pytest.mark.parametrize("harm", [{}, {"missing": 0.5}, {"outliers": 0.05}], ids=str)
def test_non_negative_tucker_fits_as_well_as_the_truth(harm):
    rng = np.random.default_rng(0)
    truth = tl.tucker_to_tensor((rng.random((2, 3, 3)), [rng.random((20, rank)) ** 3 for rank in (2, 3, 3)]))
    x = np.abs(damaged(truth, noise=0.02, **harm)[0])
    core, factors = result = pa.tucker(x, (2, 3, 3), nonnegative=True, robust="outliers" in harm)
    assert min(part.min() for part in (core, *factors)) >= 0
    assert error(result.to_tensor(), truth) < 0.01
    assert (result.transform(-x[:2]) == 0).all()


def test_non_negative_tucker_meets_its_optimality_conditions_where_they_bind():
    x = np.abs(cp_tensor((12, 11, 10), 3))
    core, factors = result = pa.tucker(x, 3, nonnegative=True, tol=1e-12, max_iter=5000)
    basis = tl.tenalg.kronecker(factors)
    assert np.linalg.norm(result.to_tensor() - x) == pytest.approx(nnls(basis, x.ravel())[1], rel=1e-6)
    basis = tl.unfold(tl.tenalg.multi_mode_dot(core, factors, skip=0), 0).T
    assert_allclose(factors[0], [nnls(basis, sample.ravel())[0] for sample in x], atol=1e-3)


def test_the_command_takes_losses_constraints_and_starts(tmp_path):
    counts = np.random.default_rng(0).poisson(20 * TRUTH).astype(float)
    data, first, second = (tmp_path / name for name in ("x.npy", "a.safetensors", "b.safetensors"))
    np.save(data, counts)
    common = ["decompose", "--nonnegative", data, "--method", "cp", "--loss", "poisson"]
    polyad(*common, "--rank", 3, "--unimodal", "1,2", "--smooth", "1=0.01", "-o", first)
    expected = pa.cp(counts, 3, loss="poisson", unimodal=[1, 2], smooth={1: 0.01})
    assert_allclose(pa.load(first).to_tensor(), expected.to_tensor(), atol=1e-6)
    shown = json.loads(polyad(*common, "--init", first, "--fixed", "1,2=0+2", "-o", second, "--json").stdout)
    assert shown["options"]["loss"] == "poisson"
    assert_array_equal(pa.load(second).factors[1], pa.load(first).factors[1])
    assert "--unimodal does not apply" in polyad("decompose", data, "--unimodal", "all", status=2).stderr


@pytest.mark.parametrize("options", [{"loss": "poisson"}, {"simplex": True}, {"unimodal": [0], "nonnegative": True}])
@pytest.mark.filterwarnings("ignore::polyad.ConvergenceWarning")
def test_components_may_vanish(options):
    assert not pa.cp(np.zeros((6, 5, 4)), 2, **options).to_tensor().any()
    assert pa.cp(cp_tensor((9, 8, 7), 2, positive=True) + 0.1, **options).report.relative_error < 0.2


def test_a_labelled_start_must_lie_as_the_data_does():
    x = xr.DataArray(NOISY[:, :20], {"a": range(20), "b": range(20), "c": range(25)})
    first = pa.cp(x, 3)
    with pytest.raises(ValueError, match="mode 0 of init is a, but that of the data is b"):
        pa.cp(x.transpose("b", "a", "c"), init=first)
    with pytest.raises(ValueError, match="the fixed mode b has the labels"):
        pa.cp(x[:, ::-1], init=first, fixed=["b"])
