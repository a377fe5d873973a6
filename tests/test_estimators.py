"""What holds for every estimator. A new one joins by being added to ESTIMATORS."""

import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import polyad as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

ESTIMATORS = [
    pa.CSMA(),
    pa.TensorFaces(),
    pa.MICA(),
    pa.SPMA(),
    pa.Nearest(),
    pa.Nearest(pa.LDA()),
    pa.PCA(),
    pa.PCA(0.9, whiten=True),
    pa.LDA(),
    pa.LPP(),
    pa.ICA(3),
    pa.ICA(3, architecture="basis"),
    pa.NMF(),
    pa.KSVD(),
    pa.SCFA(),
    pa.KCFA(),
    pa.CFA(),
    pa.MACE(),
    pa.OTSDF(),
    pa.SRC(),
    pa.KSVDClassifier(),
    pa.DKSVD(),
    pa.LCKSVD(),
]
RNG = np.random.default_rng(0)
Y = np.arange(90) % 3
X = np.round(40 + 150 * RNG.random((3, 20))[Y] + 5 * RNG.laplace(size=(90, 20))).clip(0, 255)


def over(condition=lambda _: True):
    return pytest.mark.parametrize("estimator", [each for each in ESTIMATORS if condition(each)], ids=repr)


def output(estimator, x, y=Y):
    return result(clone(estimator).fit(x, y), x)


def result(model, x):
    return model.transform(x) if hasattr(model, "transform") else model.decision_function(x)


def relative(values):
    values = values / np.abs(values).max()
    return values / np.linalg.norm(values) * len(values) ** 0.5


@pytest.mark.parametrize("kind", dict.fromkeys(map(type, ESTIMATORS)))
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_accepts_it(kind):
    check_estimator(kind())


@over(lambda each: not isinstance(each, pa.MACE | pa.OTSDF))
def test_it_works_in_a_pipeline_and_a_grid_search(estimator):
    steps = [FunctionTransformer(np.sqrt), estimator, *([] if is_classifier(estimator) else [KNeighborsClassifier()])]
    search = GridSearchCV(make_pipeline(*steps), {"functiontransformer__func": [np.sqrt, np.abs]}, cv=2)
    assert search.fit(X, Y).best_score_ == 1


@over()
def test_it_survives_saving_and_pickling(estimator, tmp_path):
    model = clone(estimator).fit(X, np.array(["a", "b", "c"])[Y])
    model.save(tmp_path / "model.safetensors")
    for copy in (pa.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is type(model)
        assert_array_equal(result(copy, X), result(model, X))
        assert_array_equal(output(copy, X), result(model, X))


@over()
@pytest.mark.parametrize("unit", [255, 1e-9, 1e-150, 1e150])
def test_units_do_not_matter(estimator, unit):
    assert_allclose(relative(output(estimator, X * unit)), relative(output(estimator, X)), atol=2e-3)


@over()
def test_dtype_layout_and_threads_do_not_matter(estimator):
    expected, read_only = output(estimator, X), X.copy()
    read_only.flags.writeable = False
    assert_array_equal(output(estimator, X), expected)
    forms = [X.astype(np.uint8), X.astype(np.float32), np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2], read_only]
    try:
        pa.set_threads(3)
        for form in (*forms, pd.DataFrame(X), X.tolist()):
            assert_allclose(relative(output(estimator, form)), relative(expected), atol=5e-3)
    finally:
        pa.set_threads(None)


@over()
def test_unusable_input_is_named(estimator):
    x = X.copy()
    x[4, 5] = np.inf
    with pytest.raises(ValueError, match=r"\[4, 5\] is infinite"):
        clone(estimator).fit(x, Y)
    if not get_tags(estimator).input_tags.allow_nan:
        x[4, 5] = x[7, 0] = np.nan
        for holed in (x, np.ma.masked_invalid(x)):
            with pytest.raises(ValueError, match=r"\[4, 5\] is missing; use \w"):
                clone(estimator).fit(holed, Y)
    if is_classifier(estimator):
        with pytest.raises(ValueError, match="only one class"):
            clone(estimator).fit(X, np.zeros(90, int))
    with pytest.raises(ValueError, match=r"\[5, 4\].*\[4, 5\]"):
        result(clone(estimator).fit(X.reshape(-1, 4, 5), Y), X.reshape(-1, 5, 4))


@over(is_classifier)
def test_a_class_may_have_one_sample(estimator):
    x, y = np.vstack([X, 255 - X[:1]]), np.array([*"abc" * 30, "lonely"])
    assert clone(estimator).fit(x, y).score(x, y) == 1


@over()
def test_odd_little_galleries_never_crash(estimator):
    rng = np.random.default_rng(0)
    for _ in range(60):
        shape = (rng.integers(2, 14), *rng.choice([1, 2, 3, 9], rng.integers(1, 4)))
        x = rng.choice([0.0, 1.0, 3.0, 1e6, rng.random()], shape[: rng.choice([1, 4])])
        x = np.broadcast_to(x.reshape(x.shape + (1,) * (len(shape) - x.ndim)), shape).astype(rng.choice(["f4", "f8"]))
        y = rng.integers(0, rng.choice([2, 5]), (shape[0], rng.integers(1, 4)))
        model = clone(estimator)
        if get_tags(estimator).input_tags.allow_nan:
            x[rng.random(shape) < rng.choice([0, 0.3])] = np.nan
        if hasattr(model, "rank"):
            model.set_params(rank=rng.choice([None, 1, 3]), basis=rng.choice([None, "ica_fibres"]))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                assert np.isfinite(result(model.fit(x, y), np.nan_to_num(x))).all()
            except ValueError as refusal:
                if not any(cause in str(refusal) for cause in ("one class", "all the same", "nothing is observed")):
                    raise


@over()
def test_the_samples_may_be_passed_as_scikit_learn_names_them(estimator):
    model = clone(estimator).fit(X=X, y=Y)
    assert len(model.transform(X=X) if hasattr(model, "transform") else model.predict(X=X)) == len(X)
    assert "x" not in model.get_metadata_routing().fit.requests


def test_a_random_state_is_drawn_from_as_in_scikit_learn():
    def atoms(random_state):
        return pa.KSVD(8, 2, random_state=random_state).fit(X).components_

    shared = np.random.RandomState(3)
    assert_array_equal(atoms(shared), atoms(np.random.RandomState(3)))
    assert not np.array_equal(atoms(shared), atoms(np.random.RandomState(3)))
    assert not np.array_equal(atoms(None), atoms(None))
    assert pa.cp(X.reshape(-1, 4, 5), 1, random_state=np.random.default_rng(0)).rank == 1


def test_threads_follow_joblib_and_threadpoolctl(monkeypatch):
    monkeypatch.delenv("RAYON_NUM_THREADS", raising=False)
    before = pa.get_threads()
    with threadpool_limits(before + 1):
        assert pa.get_threads() == before + 1
    assert pa.get_threads() == before
    with joblib.parallel_config("loky", inner_max_num_threads=3):
        assert joblib.Parallel(2)([joblib.delayed(pa.get_threads)()]) == [3]
