"""Signals as sparse mixes of atoms.

``x`` is one signal, or signals × values, with NaN for holes. ``dictionary`` is atoms × values, or a `Dictionary`. Its
atoms may be of any length, zero, or repeated. Each solver returns codes, so that ``codes @ dictionary ≈ x``.
"""

import json
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._alignment import Alignment, axes_of, feature_modes, observed
from polyad._arguments import Floats, count, floats, options, to_json
from polyad._report import warn


class Dictionary:
    """Atoms made ready once, for coding many batches or one signal at a time. Every solver takes it."""

    def __init__(self, atoms: ArrayLike) -> None:
        self._prepared = _core.Dictionary(*observed(atoms), True)
        self._modes = feature_modes(atoms)

    @property
    def atoms(self) -> Floats:
        """Atoms × values."""
        return self._prepared.atoms()

    def __reduce__(self) -> tuple[Any, ...]:
        return Dictionary, (self.atoms,), {"_modes": self._modes}

    def __repr__(self) -> str:
        return "Dictionary({} atoms of {} values)".format(*self.atoms.shape)


def prepared(dictionary: ArrayLike | Dictionary) -> _core.Dictionary:
    return (
        dictionary._prepared if isinstance(dictionary, Dictionary) else _core.Dictionary(*observed(dictionary), False)
    )


def warned(result: tuple[Floats, str | None], stacklevel: int) -> Floats:
    if result[1]:
        warn(json.loads(result[1]), stacklevel + 1)
    return result[0]


def _code(name: str, x: ArrayLike, dictionary: ArrayLike | Dictionary, mask: ArrayLike | None, **given: Any) -> Floats:
    values, seen = observed(x, mask)
    one = values.ndim == 1
    modes = dictionary._modes if isinstance(dictionary, Dictionary) else feature_modes(dictionary)
    if modes and (alignment := Alignment.of(axes_of(x, rows=False), modes, "x", samples=0)):
        values, seen = alignment.apply(values), alignment.apply(seen)
    elif one:
        values, seen = values[None], None if seen is None else seen[None]
    if given.get("nonzeros") is not None:
        given["nonzeros"] = count(given["nonzeros"], "n_nonzero")
    if given.get("weights") is not None:
        given["weights"] = floats(given["weights"]).ravel()
    codes = warned(_core.code(to_json({name: options(None, **given)}), prepared(dictionary), values, seen), 3)
    return codes[0] if one else codes


def omp(
    x: ArrayLike,
    dictionary: ArrayLike | Dictionary,
    n_nonzero: int | None = None,
    *,
    max_residual: float | None = None,
    selection: Literal["residual", "correlation"] | None = None,
    mask: ArrayLike | None = None,
) -> Floats:
    """Orthogonal matching pursuit: takes one atom at a time, and fits the signal by least squares on all taken.

    It stops at ``n_nonzero`` atoms, at a residual of length ``max_residual``, or when no atom helps. With neither,
    ``n_nonzero`` is a tenth of a signal's values. The next atom is the one that lowers the ``"residual"`` most, as in
    SPAMS, or the one of highest ``"correlation"`` with it, as in scikit-learn.

    >>> omp([3.0, 3.0], [[2, 0], [0, 1], [1, 1]], 1).round(6)
    array([0., 0., 3.])
    """
    return _code("omp", x, dictionary, mask, nonzeros=n_nonzero, max_residual=max_residual, selection=selection)


def matching_pursuit(
    x: ArrayLike,
    dictionary: ArrayLike | Dictionary,
    n_nonzero: int | None = None,
    *,
    max_residual: float | None = None,
    mask: ArrayLike | None = None,
) -> Floats:
    """Matching pursuit: takes the atom that correlates most out of the residual, again and again. It stops as `omp`."""
    return _code("matching_pursuit", x, dictionary, mask, nonzeros=n_nonzero, max_residual=max_residual)


def sparsest(
    x: ArrayLike,
    dictionary: ArrayLike | Dictionary,
    n_nonzero: int,
    *,
    max_residual: float | None = None,
    mask: ArrayLike | None = None,
) -> Floats:
    """The fewest atoms, up to ``n_nonzero``, that explain each signal within ``max_residual``, or else come nearest.

    It tries every subset, and refuses at once if there are over 10⁷.
    """
    return _code("sparsest", x, dictionary, mask, nonzeros=n_nonzero, max_residual=max_residual)


def lasso(
    x: ArrayLike,
    dictionary: ArrayLike | Dictionary,
    alpha: float | None = None,
    *,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    nonnegative: bool | None = None,
    solver: Literal["active_set", "homotopy", "lars", "fista", "admm"] | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    mask: ArrayLike | None = None,
) -> Floats:
    """For each signal, the code c that minimises ½‖x − cD‖² + alpha · Σ weights · |c|.

    Parameters
    ----------
    alpha
        By default, for each signal, a tenth of the one from which its code is zero.
    weights
        One for each atom or, with ``groups``, for each group in sorted order.
    groups
        A label for each atom. The penalty is then on the length of each group's part of the code: the group Lasso.
    solver
        ``"active_set"``, the default and the fastest, and ``"homotopy"`` (``"lars"``) are exact. ``"fista"`` stops on
        the duality gap, and ``"admm"``, the default for groups, on its residuals, both at ``tol`` (1e-8).

    >>> lasso([3.0, 0.5], np.eye(2), 1.0)
    array([2., 0.])
    """
    groups = None if groups is None else np.unique(np.ravel(groups), return_inverse=True)[1]
    given = {"weights": weights, "groups": groups, "nonnegative": nonnegative, "tol": tol, "max_iter": max_iter}
    return _code("lasso", x, dictionary, mask, alpha=alpha, solver=solver, **given)


def basis_pursuit(
    x: ArrayLike,
    dictionary: ArrayLike | Dictionary,
    max_residual: float | None = None,
    *,
    weights: ArrayLike | None = None,
    nonnegative: bool | None = None,
    mask: ArrayLike | None = None,
) -> Floats:
    """For each signal, the code of least Σ weights · |c| that explains it: exactly, or within ``max_residual``.

    A signal that the atoms cannot explain so closely gets such a code for the least residual, and a warning.
    """
    given = {"max_residual": max_residual, "weights": weights, "nonnegative": nonnegative}
    return _code("basis_pursuit", x, dictionary, mask, **given)


def minimum_norm(x: ArrayLike, dictionary: ArrayLike | Dictionary, *, mask: ArrayLike | None = None) -> Floats:
    """For each signal, the shortest code among those with the least residual. It is not sparse."""
    return _code("minimum_norm", x, dictionary, mask)
