"""Sparse coding against planted codes, optimality conditions, SciPy and scikit-learn."""

import itertools
import pickle
import warnings

import numpy as np
import polyad as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import error
from scipy.linalg import hadamard
from scipy.optimize import linprog
from sklearn.linear_model import Lasso, orthogonal_mp

LASSOS = ["active_set", "homotopy", "fista", "admm"]
SOLVERS = {
    "omp": lambda x, d, unit=1, **more: pa.omp(x, d, 4, **more),
    "omp-residual": lambda x, d, unit=1, **more: pa.omp(x, d, max_residual=0.3 * unit, **more),
    "matching_pursuit": lambda x, d, unit=1, **more: pa.matching_pursuit(x, d, 4, **more),
    "sparsest": lambda x, d, unit=1, **more: pa.sparsest(x, d, 3, **more),
    "basis_pursuit": lambda x, d, unit=1, **more: pa.basis_pursuit(x, d, **more),
    "basis_pursuit-noise": lambda x, d, unit=1, **more: pa.basis_pursuit(x, d, 0.3 * unit, **more),
    "minimum_norm": lambda x, d, unit=1, **more: pa.minimum_norm(x, d, **more),
    "group": lambda x, d, unit=1, **more: pa.lasso(x, d, groups=np.arange(len(d)) // 2, **more),
    **{name: lambda x, d, unit=1, name=name, **more: pa.lasso(x, d, solver=name, **more) for name in LASSOS},
}
every = pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)


def planted(atoms=40, length=20, signals=12, nonzeros=3, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    dictionary = rng.standard_normal((atoms, length))
    dictionary /= np.linalg.norm(dictionary, axis=1, keepdims=True)
    used = rng.random((signals, atoms)).argsort(axis=1) < nonzeros
    codes = used * rng.uniform(1, 2, used.shape) * rng.choice([-1, 1], used.shape)
    return codes @ dictionary + noise * rng.standard_normal((signals, length)), dictionary, codes


def awkward(seed):
    """Atoms of small whole numbers and mixed lengths, so with repeats, zeros, dependence and ties."""
    rng = np.random.default_rng(seed)
    atoms, length = rng.integers(1, 25), rng.integers(1, 9)
    dictionary = rng.integers(-1, 2, (atoms, length)) * rng.choice([1.0, 1, 2, 0.1], (atoms, 1))
    return rng.integers(-2, 3, (4, atoms)) * (rng.random((4, atoms)) < 0.3) @ dictionary, dictionary


@pytest.mark.parametrize("solve", [pa.omp, pa.sparsest, pa.matching_pursuit, lambda x, d, _: pa.basis_pursuit(x, d)])
def test_planted_codes_are_found_through_holes(solve):
    x, dictionary, codes = planted(atoms=120, length=100)
    x[1::2, ::3] = np.nan
    assert_allclose(solve(x, dictionary, 3 if solve is not pa.matching_pursuit else 20), codes, atol=1e-9)


def test_omp_by_correlation_is_scikit_learns():
    x, dictionary, _ = planted(noise=0.2)
    assert_allclose(
        pa.omp(x, dictionary, 9, selection="correlation").T,
        orthogonal_mp(dictionary.T, x.T, n_nonzero_coefs=9),
        atol=1e-10,
    )
    assert_allclose(
        pa.omp(x, dictionary, max_residual=0.5, selection="correlation").T,
        orthogonal_mp(dictionary.T, x.T, tol=0.25),
        atol=1e-10,
    )


def left(signal, dictionary, atoms):
    chosen = dictionary[list(atoms)].T
    return np.linalg.norm(signal - chosen @ np.linalg.lstsq(chosen, signal)[0])


def test_omp_takes_the_atom_that_lowers_the_residual_most():
    x, dictionary, _ = planted(noise=0.3, signals=4)
    for signal, code in zip(x, pa.omp(x, dictionary, 6), strict=True):
        taken = []
        for _ in range(6):
            taken.append(min(range(40), key=lambda atom: left(signal, dictionary, [*taken, atom])))
        assert set(np.flatnonzero(code)) == set(taken)
        assert np.linalg.norm(signal - code @ dictionary) == pytest.approx(left(signal, dictionary, taken))


def test_sparsest_is_the_best_subset_and_refuses_a_large_search():
    x, dictionary, _ = planted(atoms=35, length=6, noise=0.5, signals=2)
    for signal, code in zip(x, pa.sparsest(x, dictionary, 3), strict=True):
        best = min(itertools.combinations(range(35), 3), key=lambda atoms: left(signal, dictionary, atoms))
        assert tuple(np.flatnonzero(code)) == best
    assert np.count_nonzero(pa.sparsest(dictionary[3] - dictionary[34], dictionary, 4)) == 2
    with pytest.raises(ValueError, match=r"limit is 1e7; use omp.*coherence"):
        pa.sparsest(np.ones(30), np.ones((500, 30)), 10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pursuit_skips_repeats_rescales_and_stops_at_zero(dtype):
    x, dictionary, codes = planted(length=36)
    lengths = np.geomspace(1e-6, 1e6, 40)[:, None]
    odd = np.vstack([dictionary * lengths, np.zeros((1, 36)), dictionary * lengths, -3 * dictionary]).astype(dtype)
    found = pa.omp(np.vstack([x, 0 * x[:1]]).astype(dtype), odd, 500)
    assert np.count_nonzero(found, axis=1).tolist() == [3] * 12 + [0]
    assert_allclose(found[:12, :40] * lengths.T + found[:12, 41:81] * lengths.T - 3 * found[:12, 81:], codes, atol=1e-4)


def assert_optimal(codes, x, dictionary, penalties, nonnegative=False, tolerance=1e-6):
    pulls = np.nan_to_num(x - codes @ dictionary) @ dictionary.T
    assert_allclose(np.where(codes != 0, pulls - penalties * np.sign(codes), 0), 0, atol=tolerance)
    assert ((pulls if nonnegative else np.abs(pulls)) <= penalties + tolerance).all()
    assert not nonnegative or codes.min() >= 0


@pytest.mark.parametrize("solver", LASSOS)
@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("alpha", [0.3, 0.003])
def test_every_lasso_is_optimal_with_weights_and_holes(solver, nonnegative, alpha):
    x, dictionary, _ = planted(noise=0.2)
    rng = np.random.default_rng(1)
    dictionary, weights = dictionary * rng.uniform(0.3, 3, (40, 1)), np.r_[0, rng.uniform(0.5, 2, 39)]
    x[::3, 2:6] = np.nan
    codes = pa.lasso(x, dictionary, alpha, weights=weights, nonnegative=nonnegative, solver=solver)
    assert_optimal(codes, x, dictionary, alpha * weights, nonnegative)
    assert_allclose(codes, pa.lasso(x, dictionary, alpha, weights=weights, nonnegative=nonnegative), atol=1e-4)


def test_lasso_is_scikit_learns_times_the_length():
    x, dictionary, _ = planted(atoms=150, length=60, nonzeros=20, noise=0.1)
    theirs = Lasso(0.05 / 60, fit_intercept=False, tol=1e-12, max_iter=10**6).fit(dictionary.T, x.T).coef_
    assert_allclose(pa.lasso(x, dictionary, 0.05), theirs, atol=1e-7)


@pytest.mark.parametrize("solver", LASSOS)
def test_lasso_is_optimal_on_awkward_dictionaries(solver):
    for seed in range(150 if solver in LASSOS[:2] else 30):
        x, dictionary = awkward(seed)
        alpha, nonnegative = [0.01, 0.5, 2][seed % 3], seed % 2 == 0
        codes = pa.lasso(x, dictionary, alpha, nonnegative=nonnegative, solver=solver)
        assert_optimal(codes, x, dictionary, alpha, nonnegative, 1e-9 if solver in LASSOS[:2] else 1e-3)


@pytest.mark.parametrize("solver", [None, "fista"])
def test_the_group_lasso_is_optimal(solver):
    x, dictionary, _ = planted(noise=0.1)
    dictionary = dictionary * np.linspace(0.5, 2, 40)[:, None]
    groups, weights = np.array([*"edcba" * 4, *"fghij" * 4]), np.linspace(1, 2, 10)
    codes = pa.lasso(x, dictionary, 0.4, groups=groups, weights=weights, solver=solver)
    pulls, idle = (x - codes @ dictionary) @ dictionary.T, 0
    for name, weight in zip("abcdefghij", weights, strict=True):
        for code, pull in zip(codes[:, groups == name], pulls[:, groups == name], strict=True):
            idle += not code.any()
            assert np.linalg.norm(pull) <= 0.4 * weight + 1e-6
            assert_allclose(pull * np.linalg.norm(code), 0.4 * weight * code, atol=1e-6)
    assert 30 < idle < 100


def least_l1(signal, dictionary, nonnegative=False):
    matrix = dictionary.T if nonnegative else np.c_[dictionary.T, -dictionary.T]
    return linprog(np.ones(matrix.shape[1]), A_eq=matrix, b_eq=signal).x


@pytest.mark.parametrize("shape", [(40, 20), (200, 60), (30, 30)])
def test_basis_pursuit_is_linprogs(shape):
    x, dictionary, _ = planted(*shape, signals=4, noise=0.5)
    dictionary = dictionary * np.linspace(0.5, 2, shape[0])[:, None]
    for signal, code in zip(x, pa.basis_pursuit(x, dictionary), strict=True):
        assert_allclose(code, np.subtract(*np.split(least_l1(signal, dictionary), 2)), atol=1e-7)


def test_basis_pursuit_is_linprogs_on_awkward_dictionaries():
    spikes_and_waves = np.vstack([np.eye(16), hadamard(16) / 4])
    problems = [awkward(seed) for seed in range(120)] + [
        (np.random.default_rng(0).integers(-2, 3, (9, 16)), spikes_and_waves)
    ]
    for number, (x, dictionary) in enumerate(problems):
        x = np.abs(pa.minimum_norm(x, dictionary)).round() @ dictionary if number % 4 == 1 else x
        codes = pa.basis_pursuit(x, dictionary, nonnegative=number % 4 == 1)
        assert_allclose(codes @ dictionary, x, atol=1e-9)
        assert_allclose(
            np.abs(codes).sum(axis=1), [least_l1(own, dictionary, number % 4 == 1).sum() for own in x], atol=1e-7
        )


@pytest.mark.parametrize("bound", [1e-4, 0.3, 1.2])
def test_basis_pursuit_with_noise_is_the_lasso_that_meets_the_bound(bound):
    x, dictionary, _ = planted(noise=0.1)
    codes = pa.basis_pursuit(x, dictionary, bound)
    residuals = x - codes @ dictionary
    assert_allclose(np.linalg.norm(residuals, axis=1), bound, rtol=1e-7)
    assert_optimal(codes, x, dictionary, np.abs(residuals @ dictionary.T).max(axis=1, keepdims=True), tolerance=1e-10)
    assert not pa.basis_pursuit(x, dictionary, 100).any()


def test_a_signal_outside_the_span_gets_least_squares_and_a_warning():
    x, dictionary, _ = planted(atoms=8, noise=0.1)
    with pytest.warns(pa.PolyadWarning, match="cannot explain 12 of the signals"):
        assert_allclose(pa.basis_pursuit(x, dictionary), x @ np.linalg.pinv(dictionary), atol=1e-10)


def test_minimum_norm_is_the_pseudo_inverse():
    for seed in range(20):
        x, dictionary = awkward(seed)
        assert_allclose(pa.minimum_norm(x + 1, dictionary), (x + 1) @ np.linalg.pinv(dictionary), atol=1e-9)


@every
def test_a_hole_is_a_value_left_out(solve):
    x, dictionary, _ = planted(noise=0.1)
    holed, seen = x.copy(), np.ones(x.shape, bool)
    seen[4, 15:] = seen[7] = False
    holed[~seen] = np.nan
    with pytest.warns(pa.PolyadWarning, match="slice 7"):
        codes, masked = solve(holed, dictionary), solve(np.where(seen, x, -999), dictionary, mask=seen)
    assert_array_equal(codes, masked)
    assert np.isnan(codes[7]).all()
    assert_allclose(codes[4], solve(x[4, :15], dictionary[:, :15]), atol=1e-5)
    assert_allclose(codes[:4], solve(x[:4], dictionary), atol=1e-6)


@every
@pytest.mark.parametrize("unit", [255, 1e-9, 1e-150, 1e150])
def test_units_do_not_matter(solve, unit):
    x, dictionary, _ = planted(noise=0.1)
    expected = solve(x, dictionary)
    assert error(solve(x * unit, dictionary, unit) / unit, expected) < 1e-6
    assert error(solve(x, dictionary * unit) * unit, expected) < 1e-6


@every
def test_dtype_layout_and_threads_do_not_matter(solve):
    x, dictionary, _ = planted(noise=0.1, signals=50)
    expected, single = solve(x, dictionary), solve(x.astype(np.float32), dictionary.astype(np.float32))
    assert single.dtype == np.float32
    assert error(single, expected) < 1e-4
    try:
        pa.set_threads(3)
        assert_array_equal(
            solve(np.asfortranarray(x), np.repeat(dictionary, 2, axis=1)[:, ::2]).round(9), expected.round(9)
        )
    finally:
        pa.set_threads(None)


@every
def test_unusable_input_is_named(solve):
    x, dictionary, _ = planted()
    holed = dictionary.copy()
    holed[2, 3] = np.nan
    for signals, atoms, cause in [
        (x, dictionary.T, "20 values, but an atom has 40"),
        (x, holed, r"\[2, 3\] is missing"),
        (x * np.inf, dictionary, r"\[0, 0\] is infinite"),
        (x[:0], dictionary, "empty"),
    ]:
        with pytest.raises(ValueError, match=cause):
            solve(signals, atoms)
    assert not solve(0 * x, dictionary).any()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the atoms cannot explain")
        assert not solve(x, 0 * dictionary).any()


def test_a_prepared_dictionary_codes_one_signal_as_a_batch_does():
    x, dictionary, _ = planted(atoms=300, noise=0.1)
    prepared = pickle.loads(pickle.dumps(pa.Dictionary(dictionary)))
    for solve in (pa.omp, pa.lasso):
        for form in (prepared, dictionary):
            assert_allclose([solve(signal, form) for signal in x], solve(x, dictionary), atol=1e-10)


@pytest.mark.parametrize("solver", LASSOS)
def test_the_cap_on_iterations_is_a_warning(solver):
    with pytest.warns(pa.ConvergenceWarning, match="cap of 2 "):
        pa.lasso(*planted(noise=0.3)[:2], 0.01, solver=solver, max_iter=2)


def recovered(atoms, dictionary):
    return np.mean(np.abs(dictionary @ atoms.T).max(axis=1) > 0.99)


@pytest.mark.parametrize("update", [None, "exact", "mod"])
@pytest.mark.parametrize("seed", range(2))
def test_a_planted_dictionary_is_learned_at_20_db(update, seed):
    x, dictionary, _ = planted(50, 20, 1500, noise=0.1 * np.sqrt(7 / 20), seed=seed)
    model = pa.KSVD(50, 3, update=update, random_state=seed).fit(x)
    assert recovered(model.components_, dictionary) >= 0.96
    assert model.report_.relative_error == pytest.approx(error(model.inverse_transform(model.transform(x)), x))


def test_a_dictionary_is_learned_through_holes():
    x, dictionary, _ = planted(30, 30, 1000, nonzeros=2)
    x[np.random.default_rng(0).random(x.shape) < 0.2] = np.nan
    assert recovered(pa.KSVD(30, 2).fit(x).components_, dictionary) >= 0.96


def test_learning_resumes_from_a_saved_model_and_replaces_idle_atoms(tmp_path):
    x, dictionary, _ = planted(30, 20, 900, noise=0.02)
    with pytest.warns(pa.ConvergenceWarning):
        first = pa.KSVD(30, 3, max_iter=4).fit(x)
    first.save(tmp_path / "model")
    resumed = pa.KSVD(n_nonzero=3, dictionary=pa.load(tmp_path / "model").components_).fit(x)
    assert resumed.report_.history[0] < first.report_.relative_error
    spoiled = np.vstack([dictionary[:24], dictionary[:3], np.zeros((3, 20))])
    assert recovered(pa.KSVD(n_nonzero=3, dictionary=spoiled).fit(x).components_, dictionary) == 1
