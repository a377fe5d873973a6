"""Model files of every format version open, and give what they gave when they were written."""

from pathlib import Path

import numpy as np
import polyad as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

MODELS = Path(__file__).with_name("models")
# Of rank 2, in every sense. The models were fitted to it, with 1000 added at [1, 2, 3] for the robust decompositions.
TENSOR = 2 + np.einsum("i,j,k->ijk", *(np.cos(np.arange(size)) for size in (12, 11, 10)))
LABELLED = xr.DataArray(TENSOR.astype("f4"), {"a": list("abcdefghijkl"), "b": 400 + np.arange(11), "c": range(10)})
DAYS = np.datetime64("2024-01-01") + (np.cos(np.arange(12)) > 0).astype(int)


@pytest.mark.parametrize(
    "path", sorted(MODELS.glob("*/*.safetensors")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_model_opens(path):
    model = pa.load(path)
    if path.stem == "labelled_lda":
        assert_array_equal(model.predict(LABELLED[:, ::-1].T), DAYS, strict=True)
        assert model.components_.dtype == np.float32
    elif hasattr(model, "predict"):
        assert model.predict(TENSOR).tolist() == list("abcdefghijkl")
    elif hasattr(model, "separate"):
        # These are the values of 0.1.0. The mix of the stored pictures is a robust fit, whose weights may change.
        assert_allclose(model.separate(TENSOR).background[0, 0, :3], [2.9357, 2.5909, 1.5256], atol=1e-2)
    elif isinstance(model, pa.Monitor):
        assert_allclose(model.model.to_tensor(), TENSOR, atol=1e-4)
        assert model.check(TENSOR[0] + (np.arange(10) == 4)).to_pandas().loc[0, ["alarm", "variable"]].tolist() == [
            True,
            4,
        ]
    elif isinstance(model, pa.Imputer):
        assert_allclose(model.transform(np.where(np.arange(10) == 4, np.nan, TENSOR)), TENSOR, atol=1e-3)
    elif isinstance(model, pa.SpatialPyramid):
        assert_allclose(model.transform(TENSOR)[0, :4], [0.2282, 0.2440, 0.2402, 0.2326], atol=2e-3)
    elif hasattr(model, "inverse_transform"):
        assert_allclose(model.inverse_transform(model.transform(TENSOR)), TENSOR, atol=1e-4)
    else:
        assert_allclose(model.to_tensor(), TENSOR[:, :, 3] if path.stem == "svd_l1" else TENSOR, atol=1e-4)
        assert model.outliers is None or np.argwhere(model.outliers)[:, :2].tolist() == [[1, 2]]


def test_a_version_2_decomposition_has_its_labels_and_its_limit():
    model = pa.load(MODELS / "v2/labelled_tucker.safetensors")
    assert model.modes[0] == ("a", list("abcdefghijkl"))
    assert model.flag(TENSOR + 1).all()


def test_a_version_1_recogniser_gains_what_later_ones_store():
    model = pa.load(MODELS / "v1/tensor_faces.safetensors")
    assert type(model) is pa.TensorFaces
    assert_allclose(model.to_tucker().to_tensor().reshape(TENSOR.shape), TENSOR, atol=1e-3)
    assert np.isfinite(model.familiarity(TENSOR)).all()
