"""CP under constraints and under other losses than squares."""

import numpy as np
import polyad as pa
import pyttb
import tensorly as tl
from harness import Case, damage, relative_error
from pyttb.gcp.handles import Objectives
from pyttb.gcp.optimizers import LBFGSB

from .cp import by, ours, share


def spectra(*_):
    rng = np.random.default_rng(0)
    grids = [np.linspace(0, 1, size)[:, None] for size in (80, 150, 120)]
    bells = [np.exp(-0.5 * ((grid - rng.uniform(0.15, 0.85, 5)) / rng.uniform(0.05, 0.15, 5)) ** 2) for grid in grids]
    truth = tl.cp_to_tensor((None, bells))
    return {"x": damage(truth, rng, noise=0.5), "truth": truth}


def counts(*_):
    rng = np.random.default_rng(0)
    rates = tl.cp_to_tensor((None, list(rng.random((3, 100, 5)))))
    rates *= 0.2 / rates.mean()
    return {"x": rng.poisson(rates).astype(float), "truth": rates}


def poisson(case, name, run, rebuild, **options):
    def loss(result, p):
        rates = np.maximum(rebuild(result), 1e-10)
        return float((rates - p["x"] * np.log(rates)).sum())

    also = {"error of the rates": lambda result, p: relative_error(rebuild(result), p["truth"])}
    case.add(name, run, loss, also=also, **options)


def seeded(fit):
    def run(p):
        np.random.seed(0)  # noqa: NPY002, pyttb draws its start from the global generator
        return fit(pyttb.tensor(p["x"]))[0]

    return run


def log_normal(fit):
    def trial(seed):
        rng = np.random.default_rng(2000 + seed)
        truth = tl.cp_to_tensor((None, [rng.lognormal(0, 1.5, (size, 3)) for size in (30, 30, 24)]))
        return set(np.ravel(fit(damage(truth, rng, noise=0.01)).rank)) == {3}

    return lambda _: [trial(seed) for seed in range(100)]


POISSON = Case("Poisson CP, 100³, rank 5, mean 0.2", counts, "− log-likelihood")
poisson(POISSON, "polyad cp", lambda p: pa.cp(p["x"], 5, loss="poisson"), pa.CpResult.to_tensor)
poisson(POISSON, "polyad cp, least squares", lambda p: pa.cp(p["x"], 5), pa.CpResult.to_tensor)
for name, fit in {
    "pyttb gcp_opt": lambda x: pyttb.gcp_opt(x, 5, Objectives.POISSON, LBFGSB(), printitn=0),
    "pyttb cp_apr": lambda x: pyttb.cp_apr(x.to_sptensor(), 5, printitn=0, stoptime=60),
}.items():
    poisson(POISSON, name, seeded(fit), lambda model: model.full().data, slow=True)

CASES = [
    Case("Non-negative and unimodal CP, 80×150×120, rank 5, 50% noise", spectra)
    .add("polyad cp", lambda p: pa.cp(p["x"], 5, nonnegative=True, unimodal=True), ours)
    .add(
        "TensorLy constrained_parafac",
        lambda p: tl.decomposition.constrained_parafac(p["x"], 5, unimodality=True, random_state=0),
        by(tl.cp_to_tensor),
        slow=True,
    ),
    POISSON,
    Case("Rank choice, 100 trials with log-normal loadings and 1% noise", lambda *_: {}, "right")
    .add("polyad cp", log_normal(pa.cp), share, slow=True)
    .add("polyad tucker", log_normal(pa.tucker), share, slow=True),
]
