"""How a fit went."""

import types
import typing
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, TypeVar


class PolyadWarning(UserWarning):
    """Something that did not stop a fit, but bears on its result."""


class ConvergenceWarning(PolyadWarning):
    """A solver stopped at its cap on iterations."""


@dataclass(frozen=True, eq=False)
class Record(Mapping[str, Any]):
    """Named facts, which can also be looked up as in a dict."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


@dataclass(frozen=True, eq=False)
class RankTrial(Record):
    """One rank that a search tried."""

    rank: list[int]
    """One number, or one for each mode."""
    held_out_error: float
    """The relative error on entries that the fit did not see; in a robust fit, on the inliers among them."""
    core_consistency: float | None
    """For CP, the core consistency of Bro and Kiers (2003): near 1 if the components need no interactions."""
    agreement: float | None
    """For CP, how well the components of two fits from different starts match, from 0 to 1."""
    replication: float | None
    """If the rank was put to that test, how well its weakest component comes back, from 0 to 1. A rank needs 0.9."""


@dataclass(frozen=True, eq=False)
class RankChoice(Record):
    """The search for a rank that was left out."""

    rank: list[int]
    """The rank chosen: one number, or one for each mode."""
    trials: list[RankTrial]

    def __repr__(self) -> str:
        def line(trial: RankTrial) -> str:
            figures = (trial.held_out_error, trial.core_consistency, trial.agreement, trial.replication)
            cells = "".join(f"{'' if own is None else format(own, '.4g'):>18}" for own in figures)
            return f"{'*' if trial.rank == self.rank else ' '} {' × '.join(map(str, trial.rank)):14}{cells}".rstrip()

        names = ("held-out error", "core consistency", "agreement", "replication")
        heading = f"  {'rank':14}" + "".join(f"{name:>18}" for name in names)
        return "\n".join([f"RankChoice(rank={self.rank})", heading, *map(line, self.trials)])


@dataclass(frozen=True, eq=False)
class Strength(Record):
    """The strength that validation chose for one penalty on one mode."""

    penalty: str
    mode: int
    strength: float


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
    rank_choice: RankChoice | None = field(repr=False)
    """If the rank was left out: the ``rank`` chosen, and the ``trials`` with their held-out errors and diagnostics."""
    strengths: tuple[Strength, ...] = field(repr=False)
    """The strength of each penalty that was given none."""
    core_consistency: float | None = field(repr=False)
    """For CP and PARAFAC2, the core consistency of Bro and Kiers (2003), if it is defined and the data is in memory."""
    preprocessed_error: float | None = field(repr=False)
    """If the data was centred or scaled, the relative error of the fit to what that left."""


@dataclass(frozen=True)
class RepairReport(Report):
    """What `repair` chose, and how far to trust it."""

    held_out_rmse: float
    """The root mean square error to expect in the holes that were filled, in the data's units."""
    held_out_error: float
    """That error over the root mean square of the inliers."""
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


_hints = cache(typing.get_type_hints)


def typed(kind: Any, value: Any) -> Any:
    """``value``, as JSON gave it, in the type ``kind``: a dataclass, or a list, tuple or optional one of those."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if value is None:
        return None
    if origin is types.UnionType:
        return typed(arguments[0], value)
    if origin in (list, tuple):
        return origin(value if arguments[0] in (int, float, str) else (typed(arguments[0], each) for each in value))
    if hasattr(kind, "__dataclass_fields__"):
        return kind(*(typed(_hints(kind)[each.name], value.get(each.name)) for each in fields(kind)))
    return value


def report_of(kind: type[AnyReport], description: dict[str, Any]) -> AnyReport:
    report = description["report"]
    known = {"strengths": [], **report, "converged": report["stop"] == "converged", "warnings": description["messages"]}
    result: AnyReport = typed(kind, known)
    return result


def warn(description: dict[str, Any], stacklevel: int) -> None:
    """Issues a fit's warnings. ``stacklevel`` counts from the caller."""
    for warning, message in zip(description["report"]["warnings"], description["messages"], strict=True):
        category = ConvergenceWarning if warning["kind"] == "iteration_limit" else PolyadWarning
        warnings.warn(message, category, stacklevel=stacklevel + 1)
