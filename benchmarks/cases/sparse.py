"""Sparse coding and dictionary learning."""

import os

import dictlearn
import numpy as np
import polyad as pa
import sets
import spams
from harness import Case, relative_error
from PIL import Image

THREADS = os.cpu_count()


def unit(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def with_columns(x, dictionary):
    """SPAMS gets its own layout ready made."""
    return {"x": x, "d": dictionary, "x_f": np.asfortranarray(x.T), "d_f": np.asfortranarray(dictionary.T)}


def faces(data, _):
    """Yale B as 504 random features: 32 pictures a person are the atoms, and the rest the signals."""
    (x, y), rng = sets.yale(data), np.random.default_rng(0)
    x = unit(x.reshape(len(x), -1) @ rng.standard_normal((x[0].size, 504)))
    atoms = np.concatenate([rng.permutation(np.flatnonzero(y[:, 0] == person))[:32] for person in range(38)])
    return with_columns(np.delete(x, atoms, axis=0), x[atoms])


def patches(count):
    def make(data, _):
        grey = [np.asarray(Image.open(file).convert("L")) / 255 for file in sorted((data / "images").glob("*.bmp"))]
        windows = [np.lib.stride_tricks.sliding_window_view(picture, (8, 8)).reshape(-1, 64) for picture in grey]
        x = np.random.default_rng(0).permutation(np.concatenate(windows))
        x = (x - x.mean(axis=1, keepdims=True))[x.std(axis=1) > 0][: count + 256]
        return with_columns(x[256:], unit(x[:256]))

    return make


def planted(signals, atoms, length, nonzeros):
    def make(*_):
        rng = np.random.default_rng(0)
        dictionary = unit(rng.standard_normal((atoms, length)))
        codes = rng.standard_normal((signals, atoms)) * (rng.random((signals, atoms)) < nonzeros / atoms)
        return with_columns(codes @ dictionary + 0.01 * rng.standard_normal((signals, length)), dictionary)

    return make


def dense(codes):
    return codes.T.toarray() if hasattr(codes, "toarray") else np.asarray(codes)


def residual(codes, problem):
    codes = dense(codes)
    return relative_error(codes @ problem["d"], problem["x"][: len(codes)])


def omp(name, make, nonzeros, *, needs_data=True):
    case = Case(f"OMP, {name}, {nonzeros} non-zeros", make, needs_data=needs_data)
    case.add("polyad omp", lambda p: pa.omp(p["x"], p["d"], nonzeros), residual)
    case.add("SPAMS", lambda p: spams.omp(p["x_f"], p["d_f"], L=nonzeros, numThreads=THREADS), residual)
    return case.add("dictlearn", lambda p: dictlearn.sparse_encode(p["x"], p["d"], n_nonzero_coefs=nonzeros), residual)


def one_at_a_time(name, make, nonzeros):
    def ours(p):
        dictionary = pa.Dictionary(p["d"])
        return [pa.omp(signal, dictionary, nonzeros) for signal in p["x"][:200]]

    def theirs(p):
        columns = (p["x_f"][:, [number]] for number in range(200))
        return [spams.omp(column, p["d_f"], L=nonzeros, numThreads=THREADS).toarray()[:, 0] for column in columns]

    case = Case(f"OMP, 200 signals one at a time, {name}", make, needs_data=True)
    return case.add("polyad omp, Dictionary", ours, residual).add("SPAMS", theirs, residual)


def lasso(name, make, alpha, solvers=(), *, needs_data=True):
    def objective(codes, problem):
        codes = dense(codes)
        return float(0.5 * np.sum((codes @ problem["d"] - problem["x"]) ** 2) + alpha * np.abs(codes).sum())

    case = Case(f"Lasso, {name}, alpha {alpha}", make, "objective", needs_data=needs_data)
    case.add("polyad lasso", lambda p: pa.lasso(p["x"], p["d"], alpha), objective)
    for solver in solvers:
        run = lambda p, solver=solver: pa.lasso(p["x"], p["d"], alpha, solver=solver)  # noqa: E731
        case.add(f"polyad lasso, {solver}", run, objective, slow=solver != "homotopy")
    return case.add("SPAMS", lambda p: spams.lasso(p["x_f"], D=p["d_f"], lambda1=alpha, numThreads=THREADS), objective)


def learned(model, problem):
    """Every dictionary is judged by the same coder."""
    return relative_error(pa.omp(problem["x"], model.components_, 6) @ model.components_, problem["x"])


CASES = [
    omp("Yale B", faces, 30),
    omp("100,000 patches", patches(100_000), 6),
    omp("3001 planted signals, 701×129", planted(3001, 701, 129, 12), 12, needs_data=False),
    one_at_a_time("Yale B", faces, 30),
    one_at_a_time("patches", patches(200), 6),
    lasso("Yale B", faces, 0.01, ["homotopy"]),
    lasso("30,000 patches", patches(30_000), 0.05, ["homotopy"]),
    lasso(
        "3001 planted signals, 701×129",
        planted(3001, 701, 129, 12),
        0.02,
        ["homotopy", "fista", "admm"],
        needs_data=False,
    ),
    Case("K-SVD, 30,000 patches, 256 atoms, 6 non-zeros, 20 iterations", patches(30_000), needs_data=True)
    .add("polyad KSVD", lambda p: pa.KSVD(256, 6, 20).fit(p["x"]), learned)
    .add("polyad KSVD, exact", lambda p: pa.KSVD(256, 6, 20, update="exact").fit(p["x"]), learned)
    .add("polyad KSVD, mod", lambda p: pa.KSVD(256, 6, 20, update="mod").fit(p["x"]), learned)
    .add(
        "dictlearn",
        lambda p: dictlearn.DictionaryLearning(256, n_nonzero_coefs=6, max_iter=20, random_state=0).fit(p["x"]),
        learned,
    ),
]
