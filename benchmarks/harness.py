"""What a benchmark is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Case:
    """One job, and the contenders that do it. The first contender is polyad."""

    name: str
    make: Callable
    """Takes the data folder and a scratch folder, and returns the arrays of the problem by name. ``x`` is the input."""
    measure: str = "error"
    needs_data: bool = False
    contenders: dict = field(default_factory=dict)

    def add(self, name, run, score, *, also=None, slow=False):
        """``run(problem)`` is timed. ``score(result, problem)`` is not, nor are the named scores in ``also``.

        ``--quick`` leaves out the slow.
        """
        self.contenders[name] = (run, score, also or {}, slow)
        return self


def relative_error(estimate, truth):
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth))


def expand(core, factors):
    for factor in factors:
        core = np.tensordot(core, factor, (0, 1))
    return core


def damage(truth, rng, noise=0.0, missing=0.0, outliers=0.0):
    """Normal noise as a share of the norm, outliers of ±10σ, and NaN."""
    size = np.linalg.norm(truth) / np.sqrt(truth.size)
    x = truth + noise * size * rng.standard_normal(truth.shape)
    wild = rng.random(truth.shape) < outliers
    x[wild] += rng.choice([-10.0, 10.0], wild.sum()) * truth.std()
    x[rng.random(truth.shape) < missing] = np.nan
    return x
