"""Sketches, measurement matrices and their diagnostics."""

import itertools

import numpy as np
import polyad as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import hadamard
from scipy.optimize import linprog
from scipy.spatial.distance import pdist
from sklearn.random_projection import johnson_lindenstrauss_min_dim

KINDS = ["gaussian", "bernoulli", "sparse", "hadamard", "sampling"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_sketch_of_the_promised_size_keeps_distances(kind):
    x, size = np.random.default_rng(0).standard_normal((37, 5000)), pa.johnson_lindenstrauss(37, 0.25)
    assert size == johnson_lindenstrauss_min_dim(37, eps=0.25) + 1
    sketched = pa.sketch(x, size, kind)
    assert_allclose(pdist(sketched, "sqeuclidean"), pdist(x, "sqeuclidean"), rtol=0.25)
    assert_allclose(pa.sketch(x[:1] - 2 * x[20:21], size, kind)[0], sketched[0] - 2 * sketched[20], atol=1e-10)
    assert not np.allclose(pa.sketch(x, size, kind, random_state=1), sketched)


@pytest.mark.parametrize("kind", ["sparse", "hadamard"])
def test_the_fast_sketches_keep_the_length_of_a_spike(kind):
    assert_allclose(np.linalg.norm(pa.sketch(np.eye(300, dtype=np.float32), 50, kind), axis=1), 1, rtol=1e-5)


def test_only_sampling_takes_holes():
    x = np.ones((3, 40))
    x[1] = np.nan
    assert_array_equal(pa.sketch(x, 10, "sampling"), 2 * x[:, :10])
    with pytest.raises(ValueError, match=r"\[1, 0\] is missing; use a sampling sketch"):
        pa.sketch(x, 10)
    with pytest.raises(ValueError, match="from 1 to 40, not 41"):
        pa.sketch(x, 41)


def test_the_hadamard_matrix_is_sylvesters_and_the_transform_applies_it():
    assert_allclose(pa.measurement_matrix(64, 64, "hadamard") * 8, hadamard(64))
    for count in (3, 40):
        x = np.random.default_rng(0).standard_normal((count, 1024))
        assert_allclose(pa.hadamard_transform(x), x @ hadamard(1024) / 32, atol=1e-12)
    with pytest.raises(ValueError, match="power of two"):
        pa.hadamard_transform(np.ones(12))


def test_the_structure_of_the_other_matrices():
    s = pa.measurement_matrix(15, 15, "s_matrix")
    assert_allclose(np.linalg.inv(s), (2 * s.T - 1) / 8, atol=1e-12)
    toeplitz = pa.measurement_matrix(9, 5, "toeplitz")
    assert_array_equal(toeplitz[1:, 1:], toeplitz[:-1, :-1])
    assert set(pa.measurement_matrix(9, 4, "bernoulli").ravel()) == {-0.5, 0.5}
    for kind in ("gaussian", "bernoulli"):
        assert_allclose(pa.measurement_matrix(30, 7, kind), pa.sketch(np.eye(30), 7, kind))


@pytest.mark.parametrize("kind", ["gaussian", "bernoulli", "hadamard", "s_matrix", "toeplitz"])
def test_sparse_signals_come_back_from_few_measurements(kind):
    rng, matrix = np.random.default_rng(0), pa.measurement_matrix(127, 60, kind)
    x = rng.standard_normal((10, 127)) * (rng.random((10, 127)).argsort(axis=1) < 5)
    assert_allclose(pa.basis_pursuit(x @ matrix, matrix), x, atol=1e-9)


def null_space_by_linprog(atoms, order):
    count, worst = len(atoms), 0
    for support in map(list, itertools.combinations(range(count), order)):
        for signs in itertools.product([-1, 1], repeat=order):
            gain, rest = np.zeros(count), np.ones(count)
            gain[support], rest[support] = signs, 0
            null = {"A_eq": np.c_[atoms.T, -atoms.T], "b_eq": np.zeros(atoms.shape[1])}
            worst = max(worst, -linprog(np.r_[-gain, gain], [np.r_[rest, rest]], [1], **null).fun)
    return worst


@pytest.mark.parametrize("seed", range(3))
def test_the_exact_constants_and_their_bounds(seed):
    atoms = np.random.default_rng(seed).standard_normal((9, 6)) / 6**0.5
    units, bounds = atoms / np.linalg.norm(atoms, axis=1, keepdims=True), pa.guarantees(atoms, 3)
    assert bounds.welch_bound < bounds.coherence == pytest.approx(np.abs(units @ units.T - np.eye(9)).max())
    subsets = (atoms[list(own)] for own in itertools.combinations(range(9), 3))
    rip = max(np.abs(np.linalg.eigvalsh(own @ own.T) - 1).max() for own in subsets)
    assert pa.rip_constant(atoms, 3) == pytest.approx(rip)
    assert bounds.rip_at_least - 1e-12 <= rip <= bounds.rip_at_most
    assert pa.null_space_constant(atoms, 2) == pytest.approx(null_space_by_linprog(atoms, 2))
    assert bounds.spark_at_least <= pa.spark(atoms) == bounds.spark_at_most == 7
    atoms[8] = atoms[1] - 2 * atoms[4] + atoms[6]
    assert (pa.spark(atoms), pa.spark(atoms[:6]), pa.null_space_constant(atoms, 4)) == (4, np.inf, np.inf)


def test_known_frames():
    simplex = np.linalg.svd(np.eye(12) - 1 / 12)[0][:, :11] * (12 / 11) ** 0.5
    assert pa.coherence(simplex) == pytest.approx(pa.welch_bound(12, 11))
    assert pa.null_space_constant(simplex, 1) == pytest.approx(1 / 11)
    assert pa.guarantees(simplex).null_space_at_most == pytest.approx(2**0.5 / 10)
    bounds = pa.guarantees(np.vstack([np.eye(64), hadamard(64) / 8]))
    assert (bounds.coherence, bounds.spark_at_least, bounds.unique_up_to, bounds.recovered_up_to) == (0.125, 9, 4, 4)


def test_an_exponential_search_is_refused_with_the_bound_to_use():
    atoms = pa.measurement_matrix(200, 50)
    for call, bound in [
        (pa.spark, "spark_at_least"),
        (lambda atoms: pa.rip_constant(atoms, 10), "rip_at_most"),
        (lambda atoms: pa.null_space_constant(atoms, 2), "null_space_at_most"),
    ]:
        with pytest.raises(ValueError, match=f"limit is 2e6; use the bound {bound}"):
            call(atoms)
    assert pa.spark(np.vstack([atoms, 2 * atoms[:1]])) == 2


def test_best_term_error():
    assert [pa.best_term_error([3, -9, 0, 4], 1, p) for p in (1, 2, np.inf)] == pytest.approx([7, 5, 4])
    assert pa.best_term_error([[3, -9, 0], [1, 1, 1]], 2).tolist() == [0, 1]
