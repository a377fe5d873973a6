"""Completion and repair."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import ArrayLike

from polyad import _core
from polyad._arguments import Floats, observed, options, to_json
from polyad._labelled import alongside, unlabel
from polyad._report import RepairReport, Report, report_of, warn

Method = Literal["halrtc", "lrtc", "silrtc", "silrtc_exact", "falrtc", "falrtc_exact"]


@dataclass(frozen=True)
class Completed:
    """The result of `complete`. Its tensor is labelled as the input was."""

    tensor: Any = field(repr=False)
    """The observed values exactly as they were, and the holes filled."""
    report: Report


@dataclass(frozen=True)
class Repaired:
    """The result of `repair`. Its tensor and its outliers are labelled as the input was."""

    tensor: Any = field(repr=False)
    """Sound observed values exactly as they were; holes and wild values replaced by the model's."""
    outliers: Any = field(repr=False)
    """True at each observed value that was replaced."""
    scores: Floats = field(repr=False)
    """For each of those, in C order, by how many standard deviations of the noise it was above the model."""
    report: RepairReport


def repair(
    x: ArrayLike, *, mask: ArrayLike | None = None, max_rank: int | None = None, random_state: int | None = 0
) -> Repaired:
    """Fill the holes of ``x``, and replace and flag its wild values.

    The rank and the regularisation are chosen on held-out entries, and ``report.held_out_rmse`` is the error to
    expect in a hole. Non-negative data stays non-negative. The parameters are those of `tucker`.

    Examples
    --------
    >>> import numpy as np, polyad as pa
    >>> table = np.outer(np.arange(1.0, 21.0), np.arange(1.0, 21.0))
    >>> table[2, 3], table[5, 6] = np.nan, -500
    >>> result = pa.repair(table)
    >>> result.tensor[[2, 5], [3, 6]].round(2).tolist(), int(result.outliers.sum())
    ([12.0, 42.0], 1)
    """
    plain, chosen = unlabel(x), options(random_state, max_rank=max_rank)
    (tensor, outliers, scores), described = _core.repair(to_json(chosen), *observed(plain.array, alongside(mask, x)))
    description = json.loads(described)
    warn(description, stacklevel=2)
    return Repaired(plain.like(tensor), plain.like(outliers), scores, report_of(RepairReport, description))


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
    tensor, described = _core.complete(to_json(chosen), *observed(plain.array, alongside(mask, x)))
    description = json.loads(described)
    warn(description, stacklevel=2)
    return Completed(plain.like(tensor), report_of(Report, description))
