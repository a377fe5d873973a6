"""Model files of every format version open, and give what they gave when they were written."""

from pathlib import Path

import numpy as np
import polyad as pa
import pytest
from numpy.testing import assert_allclose

MODELS = Path(__file__).with_name("models")
# Of rank 2, in every sense. The version 1 models were fitted to it with 1000 added at [1, 2, 3] for the robust ones.
TENSOR = 2 + np.einsum("i,j,k->ijk", *(np.cos(np.arange(size)) for size in (12, 11, 10)))


@pytest.mark.parametrize(
    "path", sorted(MODELS.glob("*/*.safetensors")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_model_opens(path):
    model = pa.load(path)
    if path.stem == "tensor_faces":
        assert model.predict(TENSOR).tolist() == list("abcdefghijkl")
    else:
        assert_allclose(model.to_tensor(), TENSOR[:, :, 3] if path.stem == "svd_l1" else TENSOR, atol=1e-4)
        assert model.outliers is None or np.argwhere(model.outliers)[:, :2].tolist() == [[1, 2]]
