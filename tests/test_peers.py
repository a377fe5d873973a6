"""On seeded problems of random shape, rank, noise and precision, the defaults do no worse than the peers."""

import numpy as np
import polyad as pa
import pytest
import tensorly as tl
from numpy.testing import assert_allclose
from problems import cp_tensor, damaged, error
from scipy.spatial import procrustes
from sklearn import decomposition, linear_model

pytestmark = [pytest.mark.parametrize("seed", range(8)), pytest.mark.filterwarnings("ignore")]


def tensor(seed, missing=0.0):
    rng = np.random.default_rng(seed)
    shape, rank = tuple(rng.integers(6, 16, rng.integers(3, 5))), int(rng.integers(1, 5))
    truth = cp_tensor(shape, rank + rng.integers(0, 2), positive=True, seed=seed)
    return damaged(truth, noise=rng.choice([0.01, 0.1, 0.5]), missing=missing, seed=seed)[0], rank


def matrix(seed):
    rng = np.random.default_rng(seed)
    rows, columns = np.geomspace([12, 5], [900, 300], 9).astype(int)[rng.integers(9, size=2), [0, 1]]
    return rng.standard_normal((rows, columns)) / np.arange(1, columns + 1) ** rng.random() + 5 * rng.random(columns)


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("method", ["tucker", "parafac", "non_negative_parafac"])
def test_decompositions_fit_as_well_as_tensorlys(seed, method, missing):
    x, rank = tensor(seed, missing)
    seen, peer = ~np.isnan(x), getattr(tl.decomposition, method)
    theirs = peer(np.nan_to_num(x), rank, mask=seen if missing else None, random_state=0)
    single = x.astype(np.float32 if seed % 2 else float)
    ours = pa.tucker(single, rank) if method == "tucker" else pa.cp(single, rank, nonnegative=method != "parafac")
    assert error(ours.to_tensor()[seen], x[seen]) < 1.002 * error(theirs.to_tensor()[seen], x[seen])


def test_pca_is_scikit_learns(seed):
    x = matrix(seed)
    ours, theirs = pa.PCA(3).fit(x), decomposition.PCA(3, svd_solver="full").fit(x)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_, rtol=1e-4)
    assert error(ours.inverse_transform(ours.transform(x)), theirs.inverse_transform(theirs.transform(x))) < 1e-3


def test_nmf_fits_as_well_as_scikit_learns(seed):
    x = np.abs(matrix(seed))
    ours, theirs = (model.inverse_transform(model.fit_transform(x)) for model in (pa.NMF(3), decomposition.NMF(3)))
    assert error(ours, x) < 1.005 * error(theirs, x)


def test_the_lasso_is_as_low_as_scikit_learns(seed):
    signal, *atoms = matrix(seed)
    alpha = 0.02 * np.abs(np.dot(atoms, signal)).max()
    theirs = linear_model.Lasso(alpha / len(signal), fit_intercept=False).fit(np.transpose(atoms), signal).coef_
    ours, theirs = (
        np.sum((code @ atoms - signal) ** 2) / 2 + alpha * np.abs(code).sum()
        for code in (pa.lasso(signal, atoms, alpha), theirs)
    )
    assert ours <= theirs * (1 + 1e-9)


def test_two_shapes_meet_as_scipys_do(seed):
    rng = np.random.default_rng(seed)
    shape = rng.standard_normal((rng.integers(5, 40), rng.integers(2, 4)))
    other = 3 * shape @ np.linalg.qr(rng.standard_normal([shape.shape[1]] * 2))[0] + 0.1 * rng.random(shape.shape)
    a, b = pa.procrustes([shape, other], reflect=True).shapes
    assert error(b, a) ** 2 == pytest.approx(procrustes(shape, other)[2], rel=0.01)


def test_cp_with_holes_uses_every_component_that_it_is_given(seed):
    x = damaged(cp_tensor((9, 9, 6), 4, seed, positive=True), noise=0.5, missing=0.3, seed=seed)[0]
    weights = pa.cp(x, 4).weights
    assert weights[-1] > 0.01 * weights[0]
