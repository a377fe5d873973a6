"""Repair and completion of real data. The score is on the entries that were hidden."""

import numpy as np
import polyad as pa
import tensorly as tl
from harness import Case
from PIL import Image
from scipy.io import loadmat

from .cp import masked


def load(data, name):
    if name == "hangzhou":
        counts = loadmat(data / "tensors/hangzhou.mat")["tensor"].astype(float)
        return np.where(counts == 0, np.nan, counts)
    return loadmat(data / "tensors/amino.mat")["X"] if name == "amino" else np.load(data / f"tensors/{name}.npy")


def rmse(estimate, problem):
    hidden = np.isnan(problem["x"]) & ~np.isnan(problem["truth"])
    return float(np.sqrt(np.mean((estimate - problem["truth"])[hidden] ** 2)))


def flagged(result, problem):
    """Of the planted values that are over 10 RMSE from the truth, the share that is flagged."""
    return result.outliers[np.abs(problem["x"] - problem["truth"]) > 10 * rmse(result.tensor, problem)].mean()


def trial(name, ranks):
    def make(data, _):
        truth, rng = load(data, name), np.random.default_rng(0)
        clean = np.where(rng.random(truth.shape) < 0.4, np.nan, truth)
        wild = (rng.random(truth.shape) < 0.03) & ~np.isnan(clean)
        return {
            "x": np.where(wild, rng.uniform(0, 3 * np.nanmax(truth), truth.shape), clean),
            "clean": clean,
            "truth": truth,
        }

    def best_rank(p):
        fits = [
            masked(tl.decomposition.parafac, rank, init="random", random_state=0, n_iter_max=300)({"x": p["clean"]})
            for rank in ranks
        ]
        return min(map(tl.cp_to_tensor, fits), key=lambda estimate: rmse(estimate, p))

    return (
        Case(f"Repair of {name}, 40% hidden, 3% outliers", make, "RMSE", needs_data=True)
        .add("polyad repair", lambda p: pa.repair(p["x"]).tensor, rmse)
        .add("  (share of wild values flagged)", lambda p: pa.repair(p["x"]), flagged)
        .add(
            "TensorLy robust_pca", masked(tl.decomposition.robust_pca, verbose=0), lambda r, p: rmse(r[0], p), slow=True
        )
        .add("TensorLy best-rank CP, none wild", best_rank, rmse, slow=True)
    )


def facade(data, _):
    truth = np.asarray(Image.open(data / "images/facade.bmp"), float)
    return {"x": np.where(np.random.default_rng(0).random(truth.shape) < 0.5, np.nan, truth), "truth": truth}


completion = Case("Completion of the facade, 50% missing", facade, "RMSE", needs_data=True)
for method in ("halrtc", "lrtc", "silrtc", "silrtc_exact", "falrtc", "falrtc_exact"):
    completion.add(f"polyad {method}", lambda p, m=method: pa.complete(p["x"], m).tensor, rmse, slow=method != "halrtc")
completion.add("TensorLy robust_pca", masked(tl.decomposition.robust_pca, verbose=0), lambda r, p: rmse(r[0], p))

CASES = [
    trial("hangzhou", [5, 10, 15, 20, 30]),
    trial("kinetic", [3, 4, 6, 10, 20, 30]),
    trial("amino", [3, 5, 8, 12, 16]),
    completion,
]
