"""How a fit went."""

import warnings
from dataclasses import dataclass, field
from typing import Any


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
    """If the rank was left out: the ``rank`` chosen, and the ``trials`` with their held-out errors."""


def report_of(description: dict[str, Any]) -> Report:
    report = description["report"]
    return Report(
        converged=report["stop"] == "converged",
        iterations=report["iterations"],
        relative_error=report["relative_error"],
        warnings=tuple(description["messages"]),
        error_bound=report["error_bound"],
        history=tuple(report["history"]),
        rank_choice=report["rank_choice"],
    )


def warn(description: dict[str, Any], stacklevel: int) -> None:
    """Issues a fit's warnings. ``stacklevel`` counts from the caller."""
    for warning, message in zip(description["report"]["warnings"], description["messages"], strict=True):
        category = ConvergenceWarning if warning["kind"] == "iteration_limit" else PolyadWarning
        warnings.warn(message, category, stacklevel=stacklevel + 1)
