"""A repair that is fitted once and applied to new samples."""

import json
import pickle

import numpy as np
import pandas as pd
import polyad as pa
import pytest
from command import polyad
from numpy.testing import assert_allclose, assert_array_equal
from problems import cp_tensor, damaged, error, meters, with_outages
from sklearn.datasets import load_wine
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

WINE, GRAPES = load_wine(return_X_y=True, as_frame=True)
HOLED = WINE.mask(np.random.default_rng(0).random(WINE.shape) < 0.2)
HOURS = pd.date_range("2024-01-01", periods=24 * 42, freq="h", name="time")
METERS = pd.DataFrame(meters(days=42).T, HOURS, pd.Index([f"M{k}" for k in range(12)], name="meter")).round(2)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_accepts_it():
    check_estimator(pa.Imputer())


def test_it_fills_new_rows_one_by_one_in_a_pipeline():
    old, new = HOLED[::2], HOLED[1::2]
    imputer = pa.Imputer().set_output(transform="pandas").fit(old)
    filled, means = imputer.transform(new), SimpleImputer().fit(old).transform(new)
    assert list(filled) == list(WINE)
    assert np.linalg.norm((filled - WINE[1::2]) / WINE.std()) < 0.85 * np.linalg.norm((means - WINE[1::2]) / WINE.std())
    assert_allclose(pd.concat([imputer.transform(new[row : row + 1]) for row in range(9)]), filled[:9], rtol=1e-4)
    assert imputer.transform(new[:1] * np.nan).notna().all(axis=None)
    pipeline = make_pipeline(pa.Imputer(), StandardScaler(), LogisticRegression())
    assert cross_val_score(pipeline, HOLED, GRAPES, cv=3).mean() > 0.9
    with pytest.raises(ValueError, match="feature names"):
        imputer.transform(new[new.columns[::-1]])


def test_new_days_of_a_tensor_are_filled_and_their_errors_replaced(tmp_path):
    truth = cp_tensor((15, 60, 12), 3)
    x, wild = damaged(truth, noise=0.01, missing=0.3, outliers=0.01)
    imputer = pa.Imputer(mode=1).fit(x[:, :50])
    result = imputer.repair(x[:, 50:])
    assert error(result.tensor, truth[:, 50:]) < 0.015
    assert_array_equal(result.outliers, wild[:, 50:])
    imputer.save(tmp_path / "model")
    for copy in (pa.load(tmp_path / "model"), pickle.loads(pickle.dumps(imputer))):
        assert (copy.mode, copy.report_) == (1, imputer.report_)
        assert_array_equal(copy.transform(x[:, 50:]), result.tensor)
    with pytest.raises(ValueError, match=r"shape \[14, 10, 12\], but \[15, 10, 12\]"):
        imputer.transform(x[1:, 50:])


def test_new_hours_may_start_anywhere_in_the_cycle():
    imputer, truth = pa.Imputer().fit(METERS[: 24 * 28]), METERS[24 * 30 + 7 :]
    new = truth.where(~np.isnan(with_outages(truth.to_numpy().T, 15, 3, 30).T))
    result, holes = imputer.repair(new), new.isna().to_numpy()
    assert np.sqrt(np.mean((result.tensor / truth - 1).to_numpy()[holes] ** 2)) < 0.08
    low, high = result.interval(0.9)
    assert ((low <= truth) & (truth <= high)).to_numpy()[holes].mean() > 0.75
    assert imputer.transform(new.drop(new.index[40:44])).shape == (len(new) - 4, 12)


def test_the_command_saves_a_model_and_applies_it(tmp_path):
    long = METERS.stack().rename("kwh").reset_index()
    long[: 12 * 24 * 28].to_csv(tmp_path / "old.csv", index=False)
    new = long[12 * 24 * 28 :]
    new.drop(new.index[600:660]).to_csv(tmp_path / "new.csv", index=False)
    polyad("repair", "old.csv", "-o", "a.csv", "--save", "model", cwd=tmp_path)
    assert json.loads(polyad("info", "model", "--json", cwd=tmp_path).stdout)["report"]["periods"][0] == 24
    polyad("repair", "new.csv", "-o", "b.csv", "--model", "model", cwd=tmp_path)
    assert_allclose(pd.read_csv(tmp_path / "b.csv")["kwh"], new["kwh"], rtol=0.2)
    new[new["meter"] != "M3"].to_csv(tmp_path / "new.csv", index=False)
    refusal = polyad("repair", "new.csv", "-o", "b.csv", "--model", "model", cwd=tmp_path, status=1).stderr
    assert "M3 is not among" in refusal
