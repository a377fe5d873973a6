"""SCFA."""

import numpy as np
import polyad as pa
import sets
from dictlearn.classification import SRCClassifier
from harness import Case
from sklearn.svm import SVC


def faces(data, _):
    x, y = sets.yale(data)
    x, y, enrolled = sets.random_faces(x, 504, 0), y[:, 0], sets.divided(y[:, 0], 32, 0)
    return {"x": x[enrolled], "y": y[enrolled], "probes": x[~enrolled], "truth": y[~enrolled]}


def clusters(*_):
    rng, y = np.random.default_rng(0), np.arange(12_000) % 100
    x = rng.standard_normal((100, 300))[y] + rng.standard_normal((len(y), 60)) @ rng.standard_normal((60, 300))
    x += 2 * rng.standard_normal(x.shape)
    return {"x": x[:10_000], "y": y[:10_000], "probes": x[10_000:], "truth": y[10_000:]}


def right(named, problem):
    return float(np.mean(named == problem["truth"]))


def naming(make):
    """The first call, which is not timed, fits."""
    models = []

    def run(problem):
        if not models:
            models.append(make().fit(problem["x"], problem["y"]))
        return models[0].predict(problem["probes"])

    return run


def fitting(case):
    for name, make in {"polyad SCFA": pa.SCFA, "scikit-learn linear SVC": lambda: SVC(kernel="linear", C=100)}.items():
        case.add(
            name, lambda p, make=make: make().fit(p["x"], p["y"]), lambda model, p: right(model.predict(p["probes"]), p)
        )
    return case


CASES = [
    Case("SCFA names 1,198 faces of 504 random features", faces, "accuracy", needs_data=True)
    .add("polyad SCFA", naming(pa.SCFA), right)
    .add("polyad SRC", naming(pa.SRC), right)
    .add("dictlearn SRC", naming(lambda: SRCClassifier(n_nonzero_coefs=30)), right)
    .add("scikit-learn linear SVC", naming(lambda: SVC(kernel="linear", C=100)), right),
    fitting(
        Case("SCFA is fitted to 1,216 such faces, with its own model selection", faces, "accuracy", needs_data=True)
    ),
    fitting(Case("SCFA is fitted to 10,000 samples of 300 values", clusters, "accuracy")),
]
