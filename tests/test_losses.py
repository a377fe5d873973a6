"""CP under each loss, and with weights: optimality conditions, independent solvers and planted truth."""

import numpy as np
import polyad as pa
import pytest
import tensorly as tl
from numpy.testing import assert_allclose
from problems import cp_tensor, damaged, error, gradients, tucker_tensor
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import median_abs_deviation

SHAPE = (16, 15, 14)
# The derivative of each loss by the model's value.
DERIVATIVES = {
    "squares": lambda x, m: m - x,
    "poisson": lambda x, m: 1 - x / np.maximum(m, 1e-12),
    "bernoulli": lambda x, m: expit(m) - x,
    "gamma": lambda x, m: 1 / m - x / m**2,
}


def drawn(loss, shape=SHAPE, seed=0):
    """Data of rank 2 under the loss's own noise, and its mean."""
    rng, positive = np.random.default_rng(seed), cp_tensor(shape, 2, positive=True)
    if loss == "bernoulli":
        mean = expit(cp_tensor(shape, 2))
        return (rng.random(shape) < mean).astype(float), mean
    if loss == "poisson":
        return rng.poisson(6 * positive).astype(float), 6 * positive
    if loss == "gamma":
        return rng.gamma(4, positive / 4), positive
    return positive + 0.05 * rng.standard_t(2 if loss == "huber" else 100, shape), positive


@pytest.mark.parametrize("loss", DERIVATIVES)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_gradient_vanishes_wherever_a_factor_is_free(loss, weighted):
    x, rng = drawn(loss)[0], np.random.default_rng(1)
    weights = rng.uniform(0.2, 5, SHAPE) * (rng.random(SHAPE) < 0.8) if weighted else None
    result = pa.cp(x, 2, loss=loss, weights=weights, tol=1e-13, max_iter=5000)
    slopes = DERIVATIVES[loss](x, tl.cp_to_tensor(tuple(result))) * (weights if weighted else 1)
    sizes = gradients(np.abs(slopes), [np.abs(factor) for factor in result.factors])
    for factor, gradient, size in zip(result.factors, gradients(slopes, result.factors), sizes, strict=True):
        free = factor > 1e-6 if loss in ("poisson", "gamma") else True
        # Bernoulli's faint prior leaves a little.
        allowed = (2e-2 if loss == "bernoulli" else 1e-4) * size
        assert (np.where(free, np.abs(gradient), -gradient) <= allowed).all()


def test_hubers_loss_is_at_its_minimum_for_the_scale_of_the_residuals():
    x = drawn("huber")[0]
    result = pa.cp(x, 2, loss="huber", tol=1e-12)
    residuals = result.to_tensor() - x

    def steepness(threshold):
        return sum(np.abs(own).sum() for own in gradients(np.clip(residuals, -threshold, threshold), result.factors))

    thresholds = median_abs_deviation(residuals, None, scale="normal") * np.arange(1, 1.7, 0.005)
    assert min(map(steepness, thresholds)) < 0.01 * steepness(np.inf)


def test_poisson_reaches_the_likelihood_of_a_general_optimiser():
    x = drawn("poisson", (8, 7, 6))[0]

    def objective(flat):
        factors = np.split(flat.reshape(-1, 2), [8, 15])
        model = tl.cp_to_tensor((None, factors)) + 1e-10
        return (model - x * np.log(model)).sum(), np.concatenate(gradients(1 - x / model, factors)).ravel()

    starts = np.random.default_rng(0).uniform(0.5, 1.5, (5, 42))
    lowest = min(minimize(objective, start, jac=True, bounds=[(0, None)] * 42).fun for start in starts)
    ours = pa.cp(x, 2, loss="poisson").to_tensor() + 1e-10
    assert (ours - x * np.log(ours)).sum() <= lowest + 0.01


@pytest.mark.parametrize("loss", ["huber", "poisson", "bernoulli", "gamma"])
def test_the_right_loss_finds_the_rank_and_beats_least_squares(loss):
    x, mean = drawn(loss, (30, 28, 26))
    x[np.random.default_rng(2).random(x.shape) < 0.2] = np.nan
    result = pa.cp(x, loss=loss)
    assert result.rank == 2
    assert error(result.to_tensor(), mean) < error(pa.cp(x, 2).to_tensor(), mean)
    assert result.report.relative_error == pytest.approx(
        np.sqrt(np.nansum((x - result.to_tensor()) ** 2) / np.nansum(x**2))
    )


@pytest.mark.parametrize("loss", ["huber", "poisson", "gamma"])
def test_a_loss_combines_with_robustness_holes_and_constraints(loss):
    x, mean = drawn(loss, (30, 28, 26))
    rng = np.random.default_rng(3)
    spikes = rng.random(x.shape) < 0.02
    x = np.where(rng.random(x.shape) < 0.2, np.nan, np.where(spikes, 300 * mean.max(), x))
    result = pa.cp(x, 2, loss=loss, robust=True, simplex=[1], smooth={2: 1e-4})
    assert error(result.to_tensor(), mean) < 0.1
    assert result.outliers[spikes & ~np.isnan(x)].all()
    assert result.outliers[~spikes].mean() < (0.01 if loss == "huber" else 0.001)


@pytest.mark.parametrize("loss", DERIVATIVES)
def test_transform_and_a_saved_model_keep_the_loss(loss, tmp_path):
    x = drawn(loss)[0]
    result = pa.cp(x, 2, loss=loss, tol=1e-12, max_iter=5000)
    result.save(tmp_path / "model.safetensors")
    loaded = pa.load(tmp_path / "model.safetensors")
    assert_allclose(loaded.to_tensor(), result.to_tensor())
    assert_allclose(loaded.transform(x[:5]), result.factors[0][:5], atol=0.02 if loss == "bernoulli" else 1e-4)


@pytest.mark.parametrize("loss", ["huber", "poisson", "gamma"])
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_units_do_not_matter(loss, unit):
    x = drawn(loss)[0]
    assert error(pa.cp(unit * x, 2, loss=loss).to_tensor() / unit, pa.cp(x, 2, loss=loss).to_tensor()) < 5e-3


@pytest.mark.parametrize(("loss", "value"), [("poisson", -1), ("gamma", 0), ("bernoulli", 0.5)])
def test_a_value_outside_the_domain_is_named(loss, value):
    x = np.ones(SHAPE)
    x[0, 0, 0], x[3, 1, 4] = np.nan, value
    with pytest.raises(ValueError, match=rf"{loss} loss .* index \[3, 1, 4\] is {value}"):
        pa.cp(x, 1, loss=loss)


@pytest.mark.parametrize("fit", [pa.cp, pa.tucker])
def test_weights_undo_unequal_noise(fit):
    rng, truth = np.random.default_rng(0), cp_tensor(SHAPE, 2)
    noise = np.where(rng.random(SHAPE) < 0.3, 1, 0.01)
    x = truth + noise * rng.standard_normal(SHAPE)
    assert error(fit(x, 2, weights=noise**-2).to_tensor(), truth) < 0.05 * error(fit(x, 2).to_tensor(), truth)


def test_weighted_tucker_meets_its_optimality_conditions():
    x = damaged(tucker_tensor(SHAPE, (2, 3, 2)), noise=0.3)[0]
    weights = np.random.default_rng(4).uniform(0.1, 4, SHAPE)
    result = pa.tucker(x, (2, 3, 2), weights=weights, tol=1e-14)
    slopes = weights * (result.to_tensor() - x)
    for mode in range(3):
        projected = tl.tenalg.multi_mode_dot(slopes, result.factors, skip=mode, transpose=True)
        gradient = tl.unfold(projected, mode) @ tl.unfold(result.core, mode).T
        assert np.abs(gradient).max() < 1e-6 * np.linalg.norm(slopes) * np.linalg.norm(result.core)
