"""Completion."""

import numpy as np
import polyad as pa
import pytest
import tensorly as tl
from numpy.testing import assert_array_equal
from problems import cp_tensor, damaged, error, tucker_tensor

EXACT, RELAXED = ["halrtc", "silrtc_exact", "falrtc_exact"], ["lrtc", "SiLRTC", "FaLRTC"]


@pytest.mark.parametrize("method", EXACT + RELAXED)
def test_completion_recovers_a_planted_tensor(method):
    truth = tucker_tensor((25, 25, 25), (2, 2, 2))
    x = damaged(truth, missing=0.5)[0]
    tensor = pa.complete(x, method).tensor
    assert error(tensor, truth) < (1e-4 if method in EXACT else 0.02)
    assert_array_equal(tensor[~np.isnan(x)], x[~np.isnan(x)])


def test_the_exact_methods_reach_one_minimum_of_the_nuclear_norms():
    x = damaged(cp_tensor((10, 9, 8), 6), noise=0.2, missing=0.4)[0]
    alpha = [0.5, 0.3, 0.2]

    def objective(tensor):
        return sum(weight * np.linalg.norm(tl.unfold(tensor, mode), "nuc") for mode, weight in enumerate(alpha))

    tensors = [pa.complete(x, method, alpha=alpha, max_iter=20000).tensor for method in EXACT]
    least = objective(tensors[0])
    assert [objective(tensor) for tensor in tensors] == pytest.approx([least] * 3, rel=1e-4)
    for nudge in np.random.default_rng(0).standard_normal((10, *x.shape)):
        assert objective(tensors[0] + 0.01 * nudge * np.isnan(x)) > least


def test_both_solvers_of_the_relaxed_problem_agree():
    x = damaged(cp_tensor((10, 9, 8), 6), missing=0.4)[0]
    slow, fast = (pa.complete(x, method, relaxation=0.02, tol=1e-9).tensor for method in ("silrtc", "falrtc"))
    assert error(slow, fast) < 1e-6


def test_an_unknown_method_lists_the_known():
    with pytest.raises(ValueError, match="halrtc"):
        pa.complete(np.ones((3, 3)), "best")
