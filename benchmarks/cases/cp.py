"""CP, fits with holes, and the choice of rank."""

import numpy as np
import polyad as pa
import pytensorlab
import pyttb
import tensorly as tl
from harness import Case, damage, relative_error
from scipy.io import loadmat

from . import tucker


def cp_tensor(shape, rank, rng, uniform):
    return tl.cp_to_tensor((None, [(rng.random if uniform else rng.standard_normal)((n, rank)) for n in shape]))


def planted(shape, rank, *, uniform=False, **harm):
    def make(*_):
        rng = np.random.default_rng(0)
        truth = cp_tensor(shape, rank, rng, uniform)
        x = damage(truth, rng, **harm)
        return {"x": x, "truth": x if set(harm) == {"noise"} else truth}

    return make


def by(rebuild):
    """The error on the entries at which the truth is known."""

    def score(result, problem):
        known = ~np.isnan(problem["truth"])
        return relative_error(rebuild(result)[known], problem["truth"][known])

    return score


ours = by(lambda result: result.to_tensor())


def masked(fit, *arguments, **options):
    return lambda p: fit(np.nan_to_num(p["x"]), *arguments, mask=~np.isnan(p["x"]), **options)


def dense(name, shape, rank, uniform):
    return (
        Case(name, planted(shape, rank, uniform=uniform, noise=0.05))
        .add("polyad cp", lambda p: pa.cp(p["x"], rank), ours)
        .add("pyTensorlab cpd", lambda p: pytensorlab.cpd(p["x"], rank)[0], by(np.array))
        .add(
            "pyttb cp_als",
            lambda p: pyttb.cp_als(pyttb.tensor(p["x"]), rank, printitn=0)[0],
            by(lambda k: k.full().data),
            slow=True,
        )
        .add("TensorLy parafac", lambda p: tl.decomposition.parafac(p["x"], rank), by(tl.cp_to_tensor), slow=True)
    )


def chosen_ranks(fit, make):
    """100 seeded trials with ranks from 2 to 12."""

    def run(_):
        trials = [(2 + seed % 11, np.random.default_rng(1000 + seed)) for seed in range(100)]
        return [
            set(np.ravel(fit(damage(make(rank, rng), rng, noise=0.1, missing=0.3)).rank)) == {rank}
            for rank, rng in trials
        ]

    return run


def planted_tucker(rank, rng):
    return tl.tucker_to_tensor((rng.standard_normal([rank] * 3), [rng.standard_normal((40, rank)) for _ in range(3)]))


def amino(data, _):
    stored = loadmat(data / "tensors/amino.mat")
    return {"x": stored["X"], "y": stored["y"]}


def worst_correlation(result, problem):
    """Zero unless rank 3 is chosen."""
    return np.abs(np.corrcoef(result.factors[0].T, problem["y"].T)[:3, 3:]).max(axis=0).min() if result.rank == 3 else 0


def real(name, rank):
    def make(data, _):
        x = np.load(data / f"tensors/{name}.npy")
        return {"x": x, "truth": x}

    def best_of_five(p):
        fits = [
            masked(tl.decomposition.non_negative_parafac, rank, init="random", random_state=seed)(p)
            for seed in range(5)
        ]
        return min(fits, key=lambda fit: by(tl.cp_to_tensor)(fit, p))

    return (
        Case(f"Non-negative CP of {name}, rank {rank}", make, needs_data=True)
        .add("polyad cp", lambda p: pa.cp(p["x"], rank, nonnegative=True), ours)
        .add("TensorLy, best of five", best_of_five, by(tl.cp_to_tensor))
    )


def share(rights, _):
    return np.mean(rights)


CASES = [
    dense("CP, 200³, rank 20, uniform factors, 5% noise", (200,) * 3, 20, True),
    dense("CP, 43×37×51×47, rank 9, normal factors, 5% noise", (43, 37, 51, 47), 9, False),
    dense("CP, 30³, rank 4, uniform factors, 5% noise", (30,) * 3, 4, True),
    # TensorLy gets as many iterations as it needs for an error of 1e-5.
    Case("CP, 100³, rank 5, 90% missing", planted((100,) * 3, 5, missing=0.9))
    .add("polyad cp", lambda p: pa.cp(p["x"], 5), ours)
    .add("TensorLy parafac", masked(tl.decomposition.parafac, 5, n_iter_max=160, tol=0), by(tl.cp_to_tensor)),
    Case("Tucker, 100³, rank 5, 90% missing", tucker.planted((100,) * 3, 5, missing=0.9))
    .add("polyad tucker", lambda p: pa.tucker(p["x"], 5), ours)
    .add("TensorLy tucker", masked(tl.decomposition.tucker, [5] * 3, n_iter_max=160, tol=0), by(tl.tucker_to_tensor)),
    Case("Rank choice, 100 trials at 40³, 10% noise, 30% missing", lambda *_: {}, "right")
    .add(
        "polyad cp, normal factors",
        chosen_ranks(pa.cp, lambda rank, rng: cp_tensor((40,) * 3, rank, rng, False)),
        share,
        slow=True,
    )
    .add(
        "polyad cp, uniform factors",
        chosen_ranks(pa.cp, lambda rank, rng: cp_tensor((40,) * 3, rank, rng, True)),
        share,
        slow=True,
    )
    .add("polyad tucker", chosen_ranks(pa.tucker, planted_tucker), share, slow=True),
    Case("CP of amino, rank left out", amino, "correlation", needs_data=True).add(
        "polyad cp", lambda p: pa.cp(p["x"]), worst_correlation
    ),
    real("kinetic", 4),
    real("il2", 3),
]
