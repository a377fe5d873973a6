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


@dataclass(frozen=True, eq=False)
class MultifactorReport(Record):
    """The record that comes with `CSMA` and its kin."""

    chosen: list[Trial]
    """For each factor, the trial that won."""
    trials: list[list[Trial]] = field(repr=False)
    """For each factor, all that were made."""
    alignments: list[float | None]
    """For each factor, the relative error that the alignment of its shapes left; ``None`` if there was none."""
    compressed: int | None
    """The values of a sample that the sketch keeps, if there is one."""
    strangers: Strangers = field(repr=False)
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
