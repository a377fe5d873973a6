"""Where basis pursuit and OMP stop recovering sparse signals from Gaussian measurements.

Usage: python examples/phase_transition.py [PICTURE.png]. It needs matplotlib.
"""

import sys

import numpy as np
import polyad as pa
from matplotlib.figure import Figure
from scipy.stats import norm

LENGTH, STEPS, TRIALS = 100, 20, 20
SHARES = (np.arange(STEPS) + 0.5) / STEPS


def recovered(solve, measurements, nonzeros):
    rng = np.random.default_rng([measurements, nonzeros])
    signals = rng.standard_normal((TRIALS, LENGTH)) * (rng.random((TRIALS, LENGTH)).argsort(axis=1) < nonzeros)
    matrix = pa.measurement_matrix(LENGTH, measurements, random_state=measurements + nonzeros)
    return np.mean(np.abs(solve(signals @ matrix, matrix) - signals).max(axis=1) < 1e-6)


def main(path="phase_transition.png"):
    # The limit for L1 as the length grows, in the parametric form of Donoho, Maleki and Montanari (2009).
    threshold = np.linspace(0.01, 4, 200)
    density, tail = norm.pdf(threshold), threshold * norm.sf(threshold)
    limit = 2 * density / (threshold + 2 * (density - tail)), 1 - tail / density

    figure = Figure((9, 4), layout="constrained")
    solvers = {"basis pursuit": pa.basis_pursuit, "OMP": lambda y, matrix: pa.omp(y, matrix, max_residual=1e-9)}
    for axes, (name, solve) in zip(figure.subplots(1, 2, sharey=True), solvers.items(), strict=True):
        counts = np.ceil(SHARES * LENGTH).astype(int)
        shares = [[recovered(solve, count, max(1, round(share * count))) for count in counts] for share in SHARES]
        picture = axes.imshow(shares, origin="lower", extent=(0, 1, 0, 1), cmap="Blues", vmin=0, vmax=1)
        axes.plot(*limit, color="tab:orange", label="limit of L1")
        axes.set(title=name, xlabel="measurements / length")
    figure.axes[0].set_ylabel("non-zeros / measurements")
    figure.axes[0].legend(loc="upper left")
    figure.colorbar(picture, label="share recovered exactly")
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    main(*sys.argv[1:])
