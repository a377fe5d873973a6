"""PCA, NMF, ICA and LDA."""

import numpy as np
import polyad as pa
import sets
from harness import Case, relative_error
from picard import Picard, amari_distance
from sklearn.decomposition import NMF, PCA, FastICA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis


def yale(dtype):
    def make(data, _):
        x, y = sets.yale(data)
        return {"x": x.reshape(len(x), -1).astype(dtype), "y": y[:, 0]}

    return make


def fit(model):
    return lambda problem: model.fit(problem["x"])


def rebuilding_error(model, problem):
    x = problem["x"].astype(float)
    return relative_error(model.inverse_transform(model.transform(problem["x"])), x)


def pca(name, make, components, *, needs_data=False):
    case = Case(f"PCA, {name}, {components} components", make, needs_data=needs_data)
    case.add("polyad PCA", fit(pa.PCA(components)), rebuilding_error)
    return case.add("scikit-learn PCA", fit(PCA(components, random_state=0)), rebuilding_error)


def decaying(samples, features):
    def make(*_):
        rng = np.random.default_rng(0)
        scaled = rng.standard_normal((samples, features)) / np.arange(1, features + 1) ** 0.5
        return {"x": scaled @ np.linalg.qr(rng.standard_normal((features, features)))[0]}

    return make


def mixed(*_):
    rng = np.random.default_rng(0)
    sources, mixing = np.c_[rng.laplace(size=(50000, 20)), rng.uniform(size=(50000, 20))], rng.standard_normal((40, 40))
    return {"x": sources @ mixing.T, "mixing": mixing}


def amari(model, problem):
    return amari_distance(model.components_, problem["mixing"])


def on_half(model):
    return lambda problem: model.fit(problem["x"][::2], problem["y"][::2])


def other_half(model, problem):
    return model.score(problem["x"][1::2], problem["y"][1::2])


CASES = [
    pca("Yale B", yale(np.float64), 100, needs_data=True),
    pca("Yale B as float32", yale(np.float32), 100, needs_data=True),
    pca("100003×97", decaying(100003, 97), 10),
    pca("3001×1703", decaying(3001, 1703), 20),
    pca("150×8", decaying(150, 8), 2),
    Case("NMF, Yale B, 30 components", yale(np.float64), needs_data=True)
    .add("polyad NMF", fit(pa.NMF(30)), rebuilding_error)
    .add("scikit-learn NMF", fit(NMF(30, random_state=0)), rebuilding_error, slow=True),
    Case("ICA, 50000×40", mixed, "Amari")
    .add("polyad ICA", fit(pa.ICA()), amari)
    .add("scikit-learn FastICA, eigh", fit(FastICA(whiten_solver="eigh", random_state=0)), amari)
    .add("scikit-learn FastICA", fit(FastICA(random_state=0)), amari)
    .add("Picard", fit(Picard(random_state=0)), amari),
    Case("LDA, half of Yale B", yale(np.float64), "accuracy", needs_data=True)
    .add("polyad LDA", on_half(pa.LDA()), other_half)
    .add("scikit-learn LDA", on_half(LinearDiscriminantAnalysis()), other_half),
]
