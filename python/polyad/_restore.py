"""Completion and repair."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._alignment import alongside, observed
from polyad._arguments import Flags, Floats, Seed, flags, options, seed_of, to_json
from polyad._labelled import Labelled, position_of, unlabel
from polyad._report import RepairReport, Report, report_of, warn
from polyad._times import Gridded, on_time_grid

Ordered = bool | int | str | Sequence[int | str] | None
Method = Literal["halrtc", "lrtc", "silrtc", "silrtc_exact", "falrtc", "falrtc_exact"]


@dataclass(frozen=True)
class Completed:
    """The result of `complete`. Its tensor is labelled as the input was."""

    tensor: Any = field(repr=False)
    """The observed values exactly as they were, and the holes filled."""
    report: Report


@dataclass(frozen=True)
class Repaired:
    """The result of `repair`. Its arrays are labelled as the input was, with the times that it lacked."""

    tensor: Any = field(repr=False)
    """Observed inliers exactly as they were; holes and errors replaced by estimates."""
    outliers: Any = field(repr=False)
    """True at each observed value that was replaced."""
    scores: Floats = field(repr=False)
    """For each of those, in C order, by how many standard deviations of the noise it was above its estimate."""
    report: RepairReport
    _arrays: tuple[Floats, Floats] = field(repr=False)
    _description: dict[str, Any] = field(repr=False)
    _labelled: Labelled = field(repr=False)

    @property
    def standard_errors(self) -> Any:
        """The root mean square error to expect at each entry; zero where it is as observed."""
        return self._labelled.like(self._arrays[1])

    def interval(self, level: float = 0.9) -> tuple[Any, Any]:
        """``(low, high)``, which hold each true value with probability ``level``. An observed value is both."""
        low, high = _core.interval(to_json(self._description["intervals"]), *self._arrays, level)
        return self._labelled.like(low), self._labelled.like(high)

    @cached_property
    def anomalies(self) -> Any:
        """What is unusual but was left alone: each mode's label, then ``value``, ``estimate`` and ``score``.

        It is a ``DataFrame`` or, without pandas, a NumPy record array.
        """
        rows, labelled = self._description["anomalies"], self._labelled
        indices = np.array([row["index"] for row in rows], np.intp).reshape(len(rows), self._arrays[0].ndim)
        columns = [(f"mode {mode}", own) for mode, own in enumerate(indices.T)]
        for mode, (name, levels) in enumerate(labelled.modes):
            labels = labelled.indexes[mode] if labelled.indexes else np.array(levels, object)
            columns[mode] = name, labels[indices[:, mode]]
        columns += [(name, np.array([row[name] for row in rows], float)) for name in ("value", "estimate", "score")]
        names = [name for name, _ in columns]
        if find_spec("pandas") is None:
            return np.rec.fromarrays([own for _, own in columns], names=names)  # type: ignore[call-overload]
        import pandas

        return pandas.DataFrame({number: own for number, (_, own) in enumerate(columns)}).set_axis(names, axis=1)


def repaired_of(parts: tuple[Any, str], labelled: Labelled) -> Repaired:
    (tensor, outliers, scores, errors), description = parts[0], json.loads(parts[1])
    report = report_of(RepairReport, description)
    return Repaired(
        labelled.like(tensor), labelled.like(outliers), scores, report, (tensor, errors), description, labelled
    )


def repair_options(
    gridded: Gridded, order: int, ordered: Ordered, replace: bool, max_rank: int | None, random_state: Seed
) -> Any:
    if not isinstance(replace, bool | np.bool_):
        raise TypeError(f"replace must be True or False, not {replace!r}")
    modes: Any = [ordered] if isinstance(ordered, str | int | np.integer) else ordered
    if isinstance(ordered, bool):
        modes = range(order if ordered else 0)
    elif modes is not None and len(modes) and all(isinstance(own, bool | np.bool_) for own in modes):
        if len(modes) != order:
            raise ValueError(f"ordered has {len(modes)} flags, but the data has {order} modes")
        modes = np.flatnonzero(modes)
    positions = None if modes is None else [position_of(own, gridded.labelled.modes, order) for own in modes]
    return options(
        seed_of(random_state), ordered=positions, times=list(gridded.places), replace=replace, max_rank=max_rank
    )


def _region(where: ArrayLike, x: Any, gridded: Gridded, shape: tuple[int, ...]) -> Flags:
    """``where`` on the grid. A time that was missing is filled wherever any other may be."""
    given = list(shape)
    for mode, places in gridded.places.items():
        given[mode] = len(places)
    region = flags(np.nan_to_num(np.asarray(alongside(where, x, "where"), float)))
    try:
        region = np.broadcast_to(region, given)
    except ValueError:
        raise ValueError(f"where has shape {region.shape}, but the data has shape {tuple(given)}") from None
    if not gridded.places:
        return region
    return flags(gridded.spread(region, True) & region.any(tuple(gridded.places), keepdims=True))


def repair(
    x: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    ordered: Ordered = None,
    where: ArrayLike | None = None,
    replace: bool = True,
    max_rank: int | None = None,
    random_state: Seed = 0,
) -> Repaired:
    """Fill the holes of ``x``, replace what is surely an error, and list what is only unusual.

    The estimates blend Bayesian low-rank models with kriging along the ordered modes. The blend, the intervals and
    ``report.held_out_rmse`` come from entries that are held out in gaps like the real ones. Dates and timestamps among
    the labels are put on their grid, so missing ones are holes. Non-negative data stays non-negative.

    Parameters
    ----------
    mask
        True where a value is observed. NaN is missing too.
    ordered
        The modes along which neighbours are alike, by number or by name. By default, the times and those that
        the data shows.
    where
        True where values may be filled or replaced, such as at sea. It is broadcast to the shape of ``x``.
    replace
        If false, only holes are filled. Errors are still kept out of the model, and are listed in ``anomalies``.
    max_rank
        The ceiling of the search for a rank; 64 by default.

    Examples
    --------
    >>> import numpy as np, polyad as pa
    >>> table = np.outer(np.arange(1.0, 21.0), np.arange(1.0, 21.0))
    >>> table[2, 3], table[5, 6] = np.nan, -500
    >>> result = pa.repair(table)
    >>> result.tensor[[2, 5], [3, 6]].round(2).tolist(), int(result.outliers.sum())
    ([12.0, 42.0], 1)
    """
    gridded = on_time_grid(x)
    plain = gridded.labelled
    mask = alongside(mask, x, "the mask")
    if mask is not None and gridded.places:
        mask = gridded.spread(observed(gridded.gathered(np.asarray(plain.array)), mask)[1], False)  # type: ignore[arg-type]
    values, seen = observed(plain.array, mask)
    region = None if where is None else _region(where, x, gridded, values.shape)
    chosen = repair_options(gridded, values.ndim, ordered, replace, max_rank, random_state)
    result = repaired_of(_core.repair(to_json(chosen), values, seen, region), plain)
    warn(result._description, stacklevel=2)
    return result


def complete(
    x: ArrayLike,
    method: Method | None = None,
    *,
    mask: ArrayLike | None = None,
    alpha: Sequence[float] | None = None,
    relaxation: float | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
) -> Completed:
    """Fill the holes so that the unfoldings have the lowest nuclear norms (Liu et al. 2013). It needs no rank.

    Observed values are trusted as they are; `repair` is for data with noise or errors.

    Parameters
    ----------
    method
        ``"halrtc"`` (the default), ``"lrtc"``, ``"silrtc"`` or ``"falrtc"``, in any case. ``"silrtc_exact"`` and
        ``"falrtc_exact"`` are those two without relaxation.
    alpha
        The weight of each mode's norm. By default, the root of the shorter side of its unfolding.
    relaxation
        For the relaxed methods, the threshold as a share of the data's norm; 0.002 by default.
    """
    name = None if method is None else str(method).lower().replace("-", "_")
    chosen = options(None, tol, max_iter, method=name, alpha=alpha, relaxation=relaxation)
    plain = unlabel(x)
    tensor, described = _core.complete(to_json(chosen), *observed(plain.array, alongside(mask, x, "the mask")))
    description = json.loads(described)
    warn(description, stacklevel=2)
    return Completed(plain.like(tensor), report_of(Report, description))
