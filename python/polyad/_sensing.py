"""Measuring long vectors with few values, and judging whether sparse ones can then be found again."""

import json
import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._alignment import observed
from polyad._arguments import Flags, Floats, Seed, count, seed_of, to_json

SketchKind: TypeAlias = Literal["hadamard", "gaussian", "bernoulli", "sparse", "sampling"]


def sketch(x: ArrayLike, size: int, kind: SketchKind | None = None, *, random_state: Seed = 0) -> Floats:
    """Each sample of ``x`` as ``size`` values with the same expected squared length. One seed is one map.

    ``"hadamard"``, the default, and ``"sparse"`` are fast, and ``"gaussian"`` and ``"bernoulli"`` are dense
    products. ``"sampling"`` picks values, and is the only kind that takes holes and leaves an outlier in one place.
    """
    return _core.sketch(to_json(kind), count(size, "size"), seed_of(random_state), *observed(x))


def johnson_lindenstrauss(n_samples: int, distortion: float = 0.1) -> int:
    """The size of a sketch that keeps all squared distances among so many samples within 1 ± ``distortion``.

    >>> johnson_lindenstrauss(1000, 0.5)
    332
    """
    return _core.johnson_lindenstrauss(count(n_samples, "n_samples"), distortion)


def measurement_matrix(
    length: int,
    n_measurements: int,
    kind: Literal["gaussian", "bernoulli", "hadamard", "s_matrix", "toeplitz"] | None = None,
    *,
    random_state: Seed = 0,
) -> Floats:
    """A matrix of ``length`` × ``n_measurements``: the dictionary of the measurements ``signals @ matrix``.

    Its rows are of unit length, on average if they are normal, as by default. An S-matrix has only zeros and ones.
    """
    sides = count(length, "length"), count(n_measurements, "n_measurements")
    return _core.measurement_matrix(to_json(kind), *sides, seed_of(random_state))


def _signals(x: ArrayLike) -> tuple[Floats, Flags | None]:
    values, seen = observed(x)
    return np.atleast_2d(values), None if seen is None else np.atleast_2d(seen)


def hadamard_transform(x: ArrayLike) -> Floats:
    """Each signal times the square Hadamard `measurement_matrix`, in O(n log n). It is its own inverse.

    >>> hadamard_transform([1, 0, 0, 0])
    array([0.5, 0.5, 0.5, 0.5])
    """
    return _core.hadamard_transform(*_signals(x)).reshape(np.shape(x))


def best_term_error(x: ArrayLike, n_terms: int, p: float = 2) -> Floats:
    """For each signal, the p-norm of all but its ``n_terms`` largest values."""
    errors = _core.best_term_error(count(n_terms, "n_terms", 0), p, *_signals(x))
    return errors[0] if np.ndim(x) == 1 else errors


def _atoms(dictionary: ArrayLike) -> tuple[Floats, Flags | None]:
    values, seen = observed(getattr(dictionary, "atoms", dictionary))
    return values.astype(np.float64, copy=False), seen


def coherence(dictionary: ArrayLike) -> float:
    """The mutual coherence: the largest size of the cosine of two atoms, which are rows."""
    return _core.diagnose("coherence", 0, *_atoms(dictionary))


def welch_bound(n_atoms: int, length: int) -> float:
    """The least coherence that so many atoms of so many values can have."""
    return _core.welch_bound(count(n_atoms, "n_atoms"), count(length, "length"))


def spark(dictionary: ArrayLike) -> float:
    """The size of the smallest dependent set of atoms; infinite if they are independent.

    Like `rip_constant` and `null_space_constant`, it refuses at once to try over 2·10⁶ subsets; see `guarantees`.
    """
    size = _core.diagnose("spark", 0, *_atoms(dictionary))
    return int(size) if math.isfinite(size) else size


def rip_constant(dictionary: ArrayLike, order: int) -> float:
    """The least δ for which (1 − δ)‖c‖² ≤ ‖cD‖² ≤ (1 + δ)‖c‖² for every code of ``order`` non-zeros."""
    return _core.diagnose("rip", count(order, "order"), *_atoms(dictionary))


def null_space_constant(dictionary: ArrayLike, order: int) -> float:
    """The largest ratio of the L1 norms of a zero mix of the atoms on ``order`` of them and on the others.

    `basis_pursuit` finds every code of ``order`` non-zeros exactly if it is below one.
    """
    return _core.diagnose("null_space", count(order, "order"), *_atoms(dictionary))


@dataclass(frozen=True)
class Guarantees:
    """Bounds on what is exponential to compute, for codes of some number k of non-zeros."""

    coherence: float
    """The mutual coherence μ."""
    welch_bound: float
    """The least that it could be for this shape."""
    spark_at_least: float
    """1 + 1/μ, rounded up; infinite if the atoms are independent."""
    spark_at_most: float
    """The rank plus one; infinite if the atoms are independent."""
    unique_up_to: int
    """A code with no more non-zeros is the only sparsest one of its signal."""
    recovered_up_to: int
    """`omp` and `basis_pursuit` find every code with no more non-zeros, if the atoms are of one length."""
    rip_at_least: float
    """The restricted isometry constant of order k, on the k atoms that lie closest together."""
    rip_at_most: float
    """Its bound by Gershgorin's discs."""
    null_space_at_most: float
    """√2·δ/(1 − δ), from the bound on the isometry constant δ of order 2k; infinite if that is not below one."""


def guarantees(dictionary: ArrayLike, order: int = 1) -> Guarantees:
    """The bounds for codes of ``order`` non-zeros. They are quick at any size."""
    found = json.loads(_core.guarantees(count(order, "order"), *_atoms(dictionary)))
    return Guarantees(**{name: math.inf if value is None else value for name, value in found.items()})  # type: ignore[arg-type]
