"""PARAFAC2, ranks that replicate, and monitoring."""

import numpy as np
import polyad as pa
import tensorly as tl
from harness import Case, relative_error
from matcouply.decomposition import parafac2_aoadmm
from sklearn.decomposition import PCA
from sklearn.metrics import r2_score, roc_auc_score

RANK = 5


def ragged(profiles_of, draw):
    """120 slices of 150 to 260 × 80 with 10% noise, one below another."""

    def make(*_):
        rng = np.random.default_rng(0)
        lengths, loadings, profiles = rng.integers(150, 261, 120), draw(rng, (80, RANK)), profiles_of(rng)
        truth = np.vstack([profiles(rows) * rng.uniform(0.2, 1.2, RANK) @ loadings.T for rows in lengths])
        return {"x": truth + rng.normal(0, 0.1 * np.sqrt(np.mean(truth**2)), truth.shape), "ends": lengths.cumsum()}

    return make


def turned(rng):
    root = rng.standard_normal((RANK, RANK))
    return lambda rows: np.linalg.qr(rng.standard_normal((rows, RANK)))[0] @ root


def shifted_peaks(rng):
    def profiles(rows):
        times = np.arange(rows)[:, None] - rng.uniform(0, rows - 140)
        return np.exp(-0.5 * ((times - np.linspace(30, 110, RANK)) / 9) ** 2)

    return profiles


def slices(problem):
    return np.split(problem["x"], problem["ends"][:-1])


def by(rebuild):
    return lambda result, problem: relative_error(np.vstack(rebuild(result)), problem["x"])


def free(name, make):
    return (
        Case(f"PARAFAC2, 120 slices, rank 5, {name}", make)
        .add("polyad parafac2", lambda p: pa.parafac2(slices(p), RANK), by(lambda fit: fit.to_slices()))
        .add(
            "TensorLy parafac2",
            lambda p: tl.decomposition.parafac2(slices(p), RANK, random_state=0),
            by(tl.parafac2_tensor.parafac2_to_slices),
        )
    )


def dorrit(data, _):
    eem = (
        pa.read(data / "tensors/dorrit.mat", "EEM")
        .to_xarray()
        .sel(Emission=slice(250, 482), Excitation=slice(230, None))
    )
    return {
        "x": pa.hide_scatter(eem, rayleigh=12, raman=0).values,
        "y": pa.read(data / "tensors/dorrit.mat", "Y").values,
    }


def interpret(problem):
    fit = pa.cp(problem["x"])
    kept = fit.influence(problem["x"]).kept
    return fit.rank, kept, pa.split_half(problem["x"][kept], fit.rank)


def held_out_r2(result, problem):
    """The worst compound's R², when each half's model and calibration predict the other half."""
    _, kept, split = result
    x, y = problem["x"][kept], problem["y"][kept]
    predicted = np.empty_like(y)
    for model, own, other in zip(split.models, split.halves, split.halves[::-1], strict=True):
        predicted[other] = model.transform(x[other]) @ np.linalg.lstsq(model.factors[0], y[own])[0]
    return r2_score(y, predicted, multioutput="raw_values").min()


def etch(data, _):
    """Without the columns of time and step. The test set is a quarter of the normal wafers, and the faulty ones."""
    normal, faulty = (
        pa.read(data / "tensors/etch.mat", f"LAMDATA.{key}").values[:, :, 2:] for key in ("calibration", "test")
    )
    is_held = np.random.default_rng(0).permutation(len(normal)) < len(normal) // 4
    test = pa.slices([*normal[is_held], *faulty]).values
    return {"x": normal[~is_held], "test": test, "faulty": np.arange(len(test)) >= is_held.sum()}


def unfolded_pca(problem):
    """Q of three components, on wafers that are resampled to 100 times and scaled to unit variance."""

    def resampled(wafer):
        rows = wafer[~np.isnan(wafer).all(axis=1)]
        return np.concatenate([np.interp(np.linspace(0, len(rows) - 1, 100), range(len(rows)), own) for own in rows.T])

    normal, test = (np.array([resampled(wafer) for wafer in problem[key]]) for key in ("x", "test"))
    scales = np.where(normal.std(axis=0) > 0, normal.std(axis=0), 1)
    model = PCA(3).fit(normal / scales)
    return np.sum((test / scales - model.inverse_transform(model.transform(test / scales))) ** 2, axis=1)


CASES = [
    free("normal factors", ragged(turned, lambda rng, shape: rng.standard_normal(shape))),
    free("shifted peaks", ragged(shifted_peaks, lambda rng, shape: rng.random(shape))),
    Case(
        "Non-negative PARAFAC2, 120 slices, rank 5, shifted peaks",
        ragged(shifted_peaks, lambda rng, shape: rng.random(shape)),
    )
    .add("polyad parafac2", lambda p: pa.parafac2(slices(p), RANK, nonnegative=True), by(lambda fit: fit.to_slices()))
    .add(
        "MatCoupLy parafac2_aoadmm",
        lambda p: parafac2_aoadmm(slices(p), RANK, non_negative=True, random_state=0),
        by(lambda fit: fit.to_matrices()),
        slow=True,
    ),
    Case("Components of dorrit, rank left out", dorrit, "split-half", needs_data=True).add(
        "polyad cp, influence, split_half",
        interpret,
        lambda result, _: result[2].score,
        also={"rank": lambda result, _: result[0], "R²": held_out_r2},
    ),
    Case("Monitoring of the etch wafers", etch, "AUC", needs_data=True)
    .add(
        "polyad monitor",
        lambda p: pa.monitor(p["x"]).check(p["test"]),
        lambda checked, p: roc_auc_score(p["faulty"], checked.score),
        also={
            "false alarms": lambda checked, p: checked.alarm[~p["faulty"]].mean(),
            "faults found": lambda checked, p: checked.alarm[p["faulty"]].mean(),
        },
    )
    .add("scikit-learn PCA, unfolded", unfolded_pca, lambda q, p: roc_auc_score(p["faulty"], q)),
]
