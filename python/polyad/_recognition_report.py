"""What the fit of a recogniser found and chose."""

from dataclasses import dataclass, field
from typing import Any

from polyad._report import Record


@dataclass(frozen=True, eq=False)
class Hyperparameters(Record):
    """How a multifactor model matches one factor."""

    front_end: str
    rule: str
    ridge: float
    """As a share of the gallery's variance."""
    width: float | None
    """The squared width of the kernel rule, in variances of the gallery."""


@dataclass(frozen=True, eq=False)
class Trial(Record):
    """How one choice of hyperparameters did on samples that validation left out."""

    reader: Hyperparameters
    probes: int
    accuracy: float
    margin: float
    """The mean lead of the right level over the best wrong one, squashed to ±1."""


@dataclass(frozen=True, eq=False)
class Strangers(Record):
    """The best score that a sample gets in the first factor when its own level is not enrolled."""

    mean: float
    deviation: float
    """Widened so that about one stranger in forty scores over two of them above the mean."""


@dataclass(frozen=True, eq=False)
class Scarce(Record):
    """The levels of the first factor that have far fewer samples than the others, and how they are scored."""

    levels: list[int]
    """Their positions in ``classes_``."""
    slope: float
    offset: float
    """A score is the slope times the level's likeness to the probe, plus this."""


@dataclass(frozen=True, eq=False)
class Step(Record):
    """One step of a fit."""

    name: str
    factor: str | None
    """The factor that it is about, if it is about one."""
    note: str
    """What came of it or, if it was skipped, why."""

    def __repr__(self) -> str:
        return f"<{self.name}{'' if self.factor is None else f' ({self.factor})'}: {self.note}>"


@dataclass(frozen=True, eq=False)
class MultifactorReport(Record):
    """The record that comes with `CSMA` and its kin."""

    steps: list[Step]
    """The steps that ran, in order."""
    skipped: list[Step]
    """The steps of the method that could not run, each with its reason."""
    chosen: list[Trial]
    """For each factor, the trial that won."""
    trials: list[list[Trial]] = field(repr=False)
    """For each factor, all that were made."""
    alignments: list[float | None]
    """For each factor, the relative error that the alignment of its shapes left; ``None`` if there was none."""
    compressed: int | None
    """The values of a sample that the sketch keeps, if there is one."""
    strangers: Strangers = field(repr=False)
    scarce: Scarce | None = field(repr=False)
    """How levels with few samples are scored, if there are any."""
    robust: bool
    """Whether outliers are replaced before matching."""
    missing: float
    """The share of the gallery's values that was missing."""
    outliers: float
    """The share that was replaced."""
    warnings: list[dict[str, Any]] = field(repr=False)


@dataclass(frozen=True, eq=False)
class ClassifierHyperparameters(Record):
    """How `SCFA` or one of its rivals treats one factor. What does not apply to the method is ``None``."""

    front_end: str
    whitening: str
    shrinkage: float
    nonzeros: int | None
    alpha: float | None
    width: float | None
    sharpness: float | None
    """The γ in the kernel exp(−γ‖x − y‖²/2) that the width gave."""
    ridge: float
    penalty: float | None
    accuracy: float | None
    """The share of the samples left out in validation that it predicted correctly, if there was a choice to make."""
