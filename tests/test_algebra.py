"""Tensor algebra against TensorLy."""

import subprocess
import sys

import numpy as np
import polyad as pa
import pytest
import tensorly as tl
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(0)
X = RNG.standard_normal((4, 5, 3, 6))


@pytest.mark.parametrize("x", [X, np.asfortranarray(X), X.astype(np.float32), X[::-1, ::2]])
@pytest.mark.parametrize("mode", range(4))
def test_unfoldings_and_products(x, mode):
    assert_array_equal(pa.unfold(x, mode), tl.unfold(x, mode))
    assert_array_equal(pa.fold(tl.unfold(x, mode), mode, x.shape), x)
    matrix = RNG.standard_normal((7, x.shape[mode])).astype(x.dtype)
    product = pa.mode_product(x, matrix, mode - 4)
    assert product.dtype == x.dtype
    assert_allclose(product, tl.tenalg.mode_dot(x, matrix, mode), atol=1e-5)
    assert_allclose(pa.mode_product(x, matrix[0], mode), tl.tenalg.mode_dot(x, matrix[0], mode), atol=1e-5)


def test_fibres_slices_and_norms():
    assert_array_equal(pa.fibre(X, 2, [1, 4, 5]), X[1, 4, :, 5])
    assert_array_equal(pa.tensor_slice(X, 1, 3), X[:, 3])
    assert pa.inner(X, np.asfortranarray(X + 1)) == pytest.approx(np.sum(X * (X + 1)))
    for unit in (1, 1e-200, 1e200):
        assert pa.norm(X * unit) == pytest.approx(np.linalg.norm(X) * unit, rel=1e-12, abs=0)


def test_the_kronecker_family():
    matrices = [RNG.standard_normal((rows, 3)) for rows in (2, 5, 4)]
    assert_allclose(pa.kronecker(matrices), tl.tenalg.kronecker(matrices))
    assert_allclose(pa.khatri_rao(matrices), tl.tenalg.khatri_rao(matrices))
    assert_allclose(pa.hadamard([X, X, X + 1]), X * X * (X + 1))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: pa.unfold(X, 4), "no mode 4"),
        (lambda: pa.fold(np.ones((4, 7)), 0, X.shape), r"\(4, 7\).*\(4, 90\)"),
        (lambda: pa.mode_product(X, np.ones((2, 9)), 0), r"\[2, 9\].*\[2, 4\]"),
        (lambda: pa.fibre(X, 0, [0, 0, 6]), "no index 6"),
        (lambda: pa.khatri_rao([np.ones((2, 2)), np.ones((2, 3))]), r"\[2, 3\]"),
        (lambda: pa.kronecker([np.ones((1000, 1000))] * 4), "does not fit in memory"),
        (lambda: pa.hadamard([]), "at least one"),
    ],
)
def test_misfits_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_importing_polyad_leaves_scikit_learn_alone():
    subprocess.run([sys.executable, "-c", "import sys, polyad; assert 'sklearn' not in sys.modules"], check=True)
