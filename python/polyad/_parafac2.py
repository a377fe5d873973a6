"""PARAFAC2."""

from functools import cached_property
from typing import Any, cast

import numpy as np

from polyad import _core
from polyad._alignment import modes_json
from polyad._arguments import Floats, Seed, options, rank_option, seed_of, to_json
from polyad._decompose import Modes, Steps, _decompose
from polyad._labelled import is_a, unlabel
from polyad._report import warn
from polyad._results import CpResult, result_of
from polyad._slices import as_array, is_list_of_matrices, matrices_of


class Parafac2Result(CpResult):
    """A PARAFAC2 model: slice k is ``profiles[k] * (weights * factors[0][k]) @ factors[2].T``.

    It unpacks as TensorLy's does, as ``(weights, factors, projections)``. There ``factors[1]`` is the square matrix H
    for which ``profiles[k]`` is ``projections[k] @ H``. As a tensor it has NaN after the end of each shorter slice.
    """

    @cached_property
    def _profiles(self) -> list[list[Floats]]:
        shared, each = self._model.profiles()
        return [[own.astype(self._description["precision"], copy=False) for own in part] for part in (shared, *each)]

    @cached_property
    def _parts(self) -> tuple[Floats, list[Floats]]:
        weights, (scores, _, loadings) = super()._parts
        return weights, [scores, self._profiles[0][0], loadings]

    @property
    def profiles(self) -> list[Floats]:
        """For each slice, its rows × rank with columns of unit length. A row with nothing observed is NaN."""
        return self._profiles[1]

    @property
    def projections(self) -> list[Floats]:
        """For each slice, its rows × rank with orthonormal columns; with non-negative profiles, nearly so."""
        return self._profiles[2]

    def to_slices(self) -> list[Floats]:
        """The model of each slice, in the data's units."""
        dtype, columns = self._description["precision"], self.shape[2]
        blocks = [[(number, number + 1), (0, len(own)), (0, columns)] for number, own in enumerate(self.profiles)]
        return [self._model.block(bounds, None)[0].astype(dtype, copy=False) for bounds in blocks]

    def _factor(self, mode: int) -> Floats:
        """For the rows, the mean profiles."""
        return self._profiles[0][1] if mode == 1 else super()._factor(mode)

    def _drawn(self) -> list[list[Floats] | None]:
        return [[self.factors[0]], self.profiles, [self.factors[2]]]

    def _is_ragged(self) -> bool:
        return True

    def _tuple(self) -> tuple[Any, ...]:
        return *self._parts, self.projections


def parafac2(
    slices: Any,
    rank: int | None = None,
    *,
    mask: Any = None,
    nonnegative: Modes = False,
    center: Steps = None,
    scale: Steps = None,
    restarts: int | None = None,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    random_state: Seed = 0,
) -> Parafac2Result:
    """CP for slices whose profiles shift, stretch or differ in length, such as chromatograms or batches.

    Parameters
    ----------
    slices
        A list or a dict of matrices with the same columns; an array of slices × rows × columns; a long table; or the
        path of a folder or a file. `slices` reads other tables. NaN is missing.
    rank
        The number of components; no slice may have fewer observed rows. Left out, it is the highest that predicts
        held-out values and whose loadings come back in halves of the slices.
    mask
        True where a value is observed; for a list, a list.
    nonnegative
        ``True``, or a list of modes: 0 is the scores of the slices, 1 their profiles, and 2 the loadings.
    center, scale
        As in `cp`, on slices × rows × columns. ``center=1`` centres each column of each slice.

    The other parameters are those of `cp`.

    Returns
    -------
    Parafac2Result
        With `Parafac2Result.profiles`, `Parafac2Result.to_slices`, and all that a `CpResult` has.

    References
    ----------
    Kiers, ten Berge and Bro (1999), "PARAFAC2. Part I", Journal of Chemometrics 13.

    Roald, Schenker, Calhoun, Adali, Bro, Cohen and Acar (2022), "An AO-ADMM approach to constraining PARAFAC2 on all
    modes", SIAM Journal on Mathematics of Data Science 4.

    Examples
    --------
    >>> import numpy as np, polyad as pa
    >>> peaks = [np.exp(-((np.arange(rows) - rows / 2) ** 2) / 9) for rows in (30, 41, 36)]
    >>> fit = pa.parafac2([np.outer(peak, [1, 2, 5]) for peak in peaks], 1)
    >>> [int(profile.argmax()) for profile in fit.profiles][::2], fit.to_slices()[1].shape
    ([15, 18], (41, 3))
    """
    given = {"nonnegative": nonnegative, "center": center, "scale": scale, "restarts": restarts, "max_rank": max_rank}
    chosen = options(seed_of(random_state), tol, max_iter, method="parafac2", rank=rank_option(rank), **given)
    if isinstance(slices, list | tuple | dict) and not slices:
        raise ValueError("there are no slices")
    if not is_list_of_matrices(slices):
        x, mask = as_array(slices, mask)
        if is_a(x, "pandas", "DataFrame") and np.ndim(unlabel(x).array) != 3:
            raise ValueError(
                "the table does not have three modes; name its column of slices with pa.slices(table, modes)"
            )
        return cast(Parafac2Result, _decompose(x, mask, None, None, None, chosen))
    matrices, modes = matrices_of(slices, mask)
    result = result_of(_core.decompose_slices(to_json(chosen), matrices, modes_json(modes)))
    warn(result._description, stacklevel=2)
    return cast(Parafac2Result, result)
