"""How a fit went."""

import warnings
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar


class PolyadWarning(UserWarning):
    """Something that did not stop a fit, but bears on its result."""


class ConvergenceWarning(PolyadWarning):
    """A solver stopped at its cap on iterations."""


@dataclass(frozen=True)
class Report:
    """The record that comes with every decomposition."""

    converged: bool
    """Whether the solver met its tolerance before its cap."""
    iterations: int
    """Iterations run; zero for a direct method."""
    relative_error: float
    """‖data − model‖ / ‖data‖ over the observed entries, outliers included."""
    warnings: tuple[str, ...]
    """The warnings that the fit gave."""
    error_bound: float | None = field(repr=False)
    """For `hosvd`, the bound on the relative error that the discarded singular values give."""
    history: tuple[float, ...] = field(repr=False)
    """After each iteration, the relative error; for a robust fit, the relative size of a typical residual."""
    rank_choice: dict[str, Any] | None = field(repr=False)
    """If the rank was left out: the ``rank`` chosen, and the ``trials`` with their held-out errors and diagnostics."""


@dataclass(frozen=True)
class RepairReport(Report):
    """What `repair` chose, and how far to trust it."""

    held_out_rmse: float
    """The root mean square error to expect in the holes that were filled, in the data's units."""
    held_out_error: float
    """That error over the root mean square of the sound values."""
    ordered: tuple[int, ...]
    """The modes that were taken as ordered, smoothest first."""
    periods: tuple[int, ...]
    """The periods that were found along `periodic_mode`, in steps."""
    periodic_mode: int | None
    scaled_mode: int | None
    """The mode whose slices each have their own level and scale."""
    cp_share: float
    """The share of the estimates that rests on the CP models, with or without kriging of their residuals."""
    unfolding_share: float
    """The share that rests on low-rank models of unfoldings."""
    kriging_share: float
    """The share that comes from kriging the data itself. What is left comes from the slices' levels."""
    cp_rank: int
    """The highest rank of the CP models."""
    ridge: float = field(repr=False)
    """The strength of their priors, averaged by their shares. 1 is the Bayesian ridge."""
    tucker_rank: tuple[int, ...] = field(repr=False)
    """For each mode, the rank of the model of its unfolding, or its size if it has none."""


AnyReport = TypeVar("AnyReport", bound=Report)


def report_of(kind: type[AnyReport], description: dict[str, Any]) -> AnyReport:
    report = description["report"]
    known = {**report, "converged": report["stop"] == "converged", "warnings": description["messages"]}
    values = (known[each.name] for each in fields(kind))
    return kind(*(tuple(value) if isinstance(value, list) else value for value in values))  # type: ignore[arg-type]


def warn(description: dict[str, Any], stacklevel: int) -> None:
    """Issues a fit's warnings. ``stacklevel`` counts from the caller."""
    for warning, message in zip(description["report"]["warnings"], description["messages"], strict=True):
        category = ConvergenceWarning if warning["kind"] == "iteration_limit" else PolyadWarning
        warnings.warn(message, category, stacklevel=stacklevel + 1)
