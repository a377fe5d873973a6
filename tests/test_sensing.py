"""Sketches."""

import numpy as np
import polyad as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.random_projection import johnson_lindenstrauss_min_dim

KINDS = ["gaussian", "sparse", "hadamard", "sampling"]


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
