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
    """The error on sound entries that the model had not seen, in the data's units: what to expect in a hole."""
    held_out_error: float
    """That error over the root mean square of those entries."""
    cp_share: float
    """The share of the estimate that comes from the CP model; the rest is from the Tucker model."""
    cp_rank: int
    ridge: float
    """The CP model's ridge, in units of noise² / (a typical entry of a factor)²."""
    tucker_rank: tuple[int, ...]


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
