"""Telling whether new samples are like the normal ones."""

import json
import os
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from polyad import _core
from polyad._alignment import alongside, modes_and_values, modes_json, observed
from polyad._arguments import Flags, Floats, Rank, Seed, to_json
from polyad._labelled import Mode, unlabel
from polyad._plot import BLUE, GREY, RED, Ruler, subplots, zero_line
from polyad._report import PolyadWarning, warn
from polyad._results import Decomposition, result_of
from polyad._slices import as_array
from polyad._study import request_of


@dataclass(frozen=True)
class Limits:
    """The values that a normal sample stays within, each with the probability ``level``."""

    level: float
    t2: float
    q: float
    score: float


@dataclass(frozen=True, eq=False, repr=False)
class Checked:
    """New samples as a `Monitor` sees them. All is NaN for a sample with nothing observed."""

    t2: Floats
    """Hotelling's T²: how unusual each sample's scores are."""
    q: Floats
    """The mean of its squared residuals, after centring and scaling."""
    score: Floats
    """The statistic that raises the alarm: T² plus each variable's squared standard scores."""
    p_value: Floats
    """The share of normal samples whose score is at least as high."""
    scores: Floats
    """Samples × components."""
    contributions: Floats
    """Samples × variables. Each row adds up to the score."""
    t2_contributions: Floats
    """The same for T². They may be negative."""
    q_contributions: Floats
    """The same for Q."""
    limits: Limits
    samples: Mode = field(repr=False)
    """The name and the labels of the samples."""
    variables: Mode = field(repr=False)
    """The name and the labels of the variables."""

    @property
    def alarm(self) -> Flags:
        """True for each sample whose score is above its limit."""
        return self.score > self.limits.score

    def __repr__(self) -> str:
        alarms = np.flatnonzero(self.alarm).tolist()
        return f"Checked(samples={len(self.score)}, alarms={alarms}, level={self.limits.level})"

    def to_pandas(self) -> Any:
        """A ``pandas.DataFrame`` with each sample's statistics, its alarm, and the variable that contributes most."""
        import pandas

        most = np.nan_to_num(self.contributions).argmax(axis=1)
        columns = {name: getattr(self, name) for name in ("t2", "q", "score", "p_value", "alarm")}
        columns["variable"] = [
            None if np.isnan(own) else self.variables[1][place] for own, place in zip(self.score, most, strict=True)
        ]
        return pandas.DataFrame(columns, pandas.Index(self.samples[1], name=self.samples[0]))

    def plot(self, sample: int | None = None) -> Any:
        """A matplotlib figure: control charts of T², Q and the score, and the contributions of one ``sample``.

        That is a position; by default, that of the highest score.
        """
        sample = int(np.nanargmax(self.score)) if sample is None else sample
        figure, axes = subplots(2, 2, (4.0, 2.6))
        samples = Ruler.of(*self.samples, np.zeros((len(self.score), 1))).as_categories()
        for axis, name, title in zip(axes.flat, ("t2", "q", "score"), ("T²", "Q", "score"), strict=False):
            values, limit = getattr(self, name), getattr(self.limits, name)
            axis.scatter(samples.positions, values, 14, np.where(values > limit, RED, BLUE))
            axis.axhline(limit, color=GREY, linestyle="--", linewidth=0.9, label=f"{100 * self.limits.level:g}% limit")
            axis.set(ylabel=title, yscale="log" if np.nanmax(values) > 10 * limit > 0 else "linear")
            samples.mark(axis.xaxis)
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper right", frameon=False)
        variables, axis = Ruler.of(*self.variables, self.contributions[sample, :, np.newaxis]), axes[1, 1]
        zero_line(axis)
        variables.draw(axis, self.contributions[sample])
        variables.mark(axis.xaxis)
        axis.set_ylabel("contribution to the score")
        axis.set_title(f"{self.samples[0]} {self.samples[1][sample]}", fontsize=10, parse_math=False)
        return figure


class Monitor:
    """A model of normal samples, with limits from held-out ones. `monitor` and `Decomposition.monitor` make one."""

    def __init__(self, model: _core.Model) -> None:
        self._model = model

    @cached_property
    def _calibration(self) -> dict[str, Any]:
        calibration: dict[str, Any] = json.loads(self._model.describe())["calibration"]
        return calibration

    @cached_property
    def model(self) -> Decomposition:
        """The decomposition of the normal samples."""
        return result_of(self._model.monitored())

    def limits(self, level: float | None = None) -> Limits:
        """The limits at this level, or else at the monitor's own. 0.95 needs 19 normal samples, and 0.99 needs 99."""
        return Limits(**json.loads(self._model.limits(level)))

    def check(self, new: Any, *, mask: Any = None, level: float | None = None) -> Checked:
        """T², Q, the score, the alarm and each variable's contribution, for each new sample.

        The samples may have holes, and may differ in length if the normal ones did. One may come without its mode.
        """
        limits, mode, variables = self.limits(level), self._calibration["mode"], self._calibration["variables"]
        new, mask = as_array(new, mask)
        values, seen, alignment = self.model._samples(new, mode, mask, self._calibration["is_ragged"])
        vectors, matrices, warning = self._model.check(values, seen)
        if warning:
            warnings.warn(warning, PolyadWarning, stacklevel=2)
        given, own = modes_and_values(new)[0], self.model.modes
        axis = alignment.axes[mode] if alignment else mode if len(given) == values.ndim else None
        samples = given[axis] if axis is not None and given[axis][1] else ("sample", list(range(values.shape[mode])))
        names = own[variables] if own else ("variable", list(range(values.shape[variables])))
        return Checked(*vectors, *matrices, limits, samples, names)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `polyad.load` and ``polyad apply`` read."""
        self._model.save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Monitor, (self._model,)

    def __repr__(self) -> str:
        return f"Monitor({self.model!r}, {self.limits()})"


def monitor(
    normal: Any,
    rank: Rank = None,
    *,
    method: Literal["cp", "parafac2", "tucker"] = "cp",
    mode: int | str = 0,
    variables: int | str | None = None,
    level: float = 0.95,
    mask: Any = None,
    random_state: Seed = 0,
    **options: Any,
) -> Monitor:
    """Learn what normal samples look like, so as to tell faulty ones and the variables at fault.

    The data is centred across the samples and scaled within the variables. The limits come from fitting it again
    without each tenth of the samples, and checking that tenth.

    Parameters
    ----------
    normal
        The normal samples: an array such as batches × times × variables, or anything that `slices` takes.
    rank
        The number of components. Left out, it is chosen, up to a ``max_rank`` of 6.
    mode, variables
        The modes of the samples and of the variables; by default the first and the last.
    level
        The share of normal samples that stay within each limit.
    **options
        Those of the ``method``. ``center=False`` and ``scale=False`` leave the data as it is.

    Returns
    -------
    Monitor
        Its `Monitor.check` judges new samples.

    References
    ----------
    Nomikos and MacGregor (1995), "Multivariate SPC charts for monitoring batch processes", Technometrics 37.

    Westerhuis, Gurden and Smilde (2000), "Generalized contribution plots in multivariate statistical process
    monitoring", Chemometrics and Intelligent Laboratory Systems 51.

    Examples
    --------
    >>> import numpy as np, polyad as pa
    >>> batches = np.random.default_rng(0).standard_normal((41, 30, 4)) * [1, 10, 100, 1000]
    >>> batches[40, :, 1] += 15
    >>> checked = pa.monitor(batches[:40], 1).check(batches[40])
    >>> checked.alarm, checked.contributions.argmax(axis=1)
    (array([ True]), array([1]))
    """
    normal, mask = as_array(normal, mask)
    plain = unlabel(normal)
    values, seen = observed(plain.array, alongside(mask, normal, "the mask"))
    own = to_json({"mode": mode, "variables": variables, "level": level})
    result = Monitor(
        _core.fit_monitor(request_of(method, rank, random_state, options), own, values, seen, modes_json(plain.modes))
    )
    warn(result.model._description, stacklevel=2)
    return result
