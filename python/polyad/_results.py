"""Fitted decompositions."""

import json
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._alignment import Alignment, alongside, modes_and_values, observed
from polyad._arguments import Flags, Floats, mode_of
from polyad._labelled import Mode, as_it_is
from polyad._large import copy_into, fill, is_dask, lazily, outliers_of
from polyad._plot import plot_loadings
from polyad._report import Report, report_of


def _identity(size: int, dtype: Any) -> Floats:
    """A read-only identity matrix whose memory grows with its side, not with its area."""
    pulse = np.zeros(2 * size - 1, dtype)
    pulse[size - 1] = 1
    return np.lib.stride_tricks.sliding_window_view(pulse, size)[::-1]


@dataclass(frozen=True)
class Diagnostics:
    """Samples in the terms of a model. All is NaN for a sample with nothing observed."""

    scores: Floats
    """Samples × components, comparable with the rows of the model's own factor."""
    residual: Floats
    """For each sample, the norm of what the model leaves of its observed entries, outliers included."""
    relative_residual: Floats
    """That norm over the sample's own."""
    leverage: Floats
    """How unusual each sample's scores are; see `Decomposition.leverage`."""
    outliers: Flags | None
    """If robust, true at each entry that was left out as an outlier."""


class Decomposition:
    """What every fitted decomposition can do. It unpacks like a tuple, and TensorLy accepts ``tuple(result)``."""

    def __init__(
        self, model: _core.Model, description: dict[str, Any], like: Callable[[Any], Any], source: Any
    ) -> None:
        self._model, self._description, self._like, self._source = model, description, like, source

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the data."""
        return tuple(self._description["shape"])

    @property
    def modes(self) -> list[Mode]:
        """The name and the labels of each mode; none if the data had none."""
        return [(mode["name"], mode["levels"]) for mode in self._description["modes"]]

    def loadings(self, mode: int | str = 0) -> Any:
        """One mode's factor as a ``pandas.DataFrame``, with its labels down and the components across."""
        import pandas

        mode, modes = self._mode(mode), self.modes
        index = pandas.Index(modes[mode][1], name=modes[mode][0]) if modes else None
        return pandas.DataFrame(self._parts[1][mode], index).rename_axis(columns="component")

    def _mode(self, mode: int | str) -> int:
        names = [own["name"] for own in self._description["modes"]]
        if isinstance(mode, str) and mode not in names:
            raise ValueError(f"there is no mode {mode}; the names of the modes are {names}")
        return names.index(mode) if isinstance(mode, str) else mode_of(mode, len(self.shape))

    @cached_property
    def report(self) -> Report:
        """How the fit went."""
        return report_of(Report, self._description)

    @cached_property
    def outliers(self) -> Any:
        """For a robust fit, true at each observed entry that is far from the model; otherwise ``None``."""
        if self._source is not None and self._description["robust"]:
            return self._like(outliers_of(self._model, self._source, self.shape, None))
        flags = self._model.outliers()
        return None if flags is None else self._like(flags)

    def flag(self, x: Any, out: Any = None) -> Any:
        """The `outliers` of a robust fit to ``x``, found block by block. ``out`` is as in `to_tensor`."""
        modes, values = modes_and_values(x)
        alignment = Alignment.of(modes, self.modes, "x")
        if not alignment:
            return outliers_of(self._model, values, self.shape, out)
        if np.size(values) != math.prod(self.shape):
            raise ValueError(f"x has shape {np.shape(values)}, but the model has shape {self.shape}")
        flags = alignment.undo(outliers_of(self._model, alignment.apply(values), self.shape, None))
        return flags if out is None else copy_into(out, flags)

    def to_tensor(self, out: Any = None) -> Any:
        """The model's value at every entry: the data without its noise, holes and outliers, labelled as it was.

        For a Dask array it is a lazy one. It goes block by block into ``out``, such as a memory map or a Zarr array.
        """
        if out is not None:
            return fill(out, self.shape, lambda bounds: self._model.block(bounds, None))
        if is_dask(self._source):
            return self._like(lazily(self._model, self._source, self._description["precision"]))
        return self._like(self._model.to_tensor())

    def transform(
        self, new: ArrayLike, mode: int | str = 0, *, mask: ArrayLike | None = None, robust: bool | None = None
    ) -> Floats:
        """The scores of new samples, which lie along ``mode``: the rows that they would add to that factor.

        The samples may have holes. Their outliers are left out if ``robust``, which by default is as in the fit.
        One sample may come without its mode. For a mode left whole, the scores are slices of the core, flattened.
        Labelled samples are aligned with the model by the names and the labels of their modes.
        """
        return self.diagnose(new, mode, mask=mask, robust=robust).scores

    def diagnose(
        self, x: ArrayLike, mode: int | str = 0, *, mask: ArrayLike | None = None, robust: bool | None = None
    ) -> Diagnostics:
        """As `transform`, with each sample's residual, leverage and outliers. ``x`` may be the fitted data itself."""
        mode = self._mode(mode)
        modes, given = modes_and_values(x)
        alignment = Alignment.of(modes, self.modes, "the samples", samples=mode)
        values, seen = map(alignment.apply, observed(given, alongside(mask, x, "the mask")))
        if values.ndim == len(self.shape) - 1:
            values, seen = np.expand_dims(values, mode), None if seen is None else np.expand_dims(seen, mode)
        arrays, outliers = self._model.transform(values, seen, mode, None if robust is None else bool(robust))
        scores, residual, relative, leverage = (array.astype(values.dtype, copy=False) for array in arrays)
        return Diagnostics(scores, residual, relative, leverage, alignment.undo(outliers))

    def residuals(
        self, x: ArrayLike, mode: int | str = 0, *, mask: ArrayLike | None = None, relative: bool = False
    ) -> Floats:
        """The residual of each sample of ``x``, as `diagnose` finds it."""
        diagnostics = self.diagnose(x, mode, mask=mask)
        return diagnostics.relative_residual if relative else diagnostics.residual

    def leverage(self, mode: int | str = 0) -> Floats:
        """How much each slice of ``mode`` shapes the model, from 0 to 1. The values add up to the rank."""
        return self._model.leverage(self._mode(mode))

    def plot(
        self,
        names: Sequence[str] | None = None,
        coordinates: Sequence[ArrayLike | None] | None = None,
        components: int = 8,
    ) -> Any:
        """A matplotlib figure with the loadings of each mode. It needs the extra ``polyad[plot]``.

        ``names`` and ``coordinates`` give each mode's title and the positions or labels of its indices. Only the first
        ``components`` are drawn.
        """
        if names is None and self.modes:
            names = [name for name, _ in self.modes]
        if coordinates is None and self.modes:
            coordinates = [levels for _, levels in self.modes]
        return plot_loadings(self._model.parts()[1], names, coordinates, components)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `polyad.load`, the command line and Rust all read."""
        self._model.save(path)

    @cached_property
    def _parts(self) -> tuple[Floats, list[Floats]]:
        dtype = self._description["precision"]
        middle, factors = self._model.parts()
        return middle.astype(dtype, copy=False), [
            _identity(size, dtype) if factor is None else factor.astype(dtype, copy=False)
            for size, factor in zip(self.shape, factors, strict=True)
        ]

    def _tuple(self) -> tuple[Any, ...]:
        return self._parts

    def __iter__(self) -> Iterator[Any]:
        return iter(self._tuple())

    def __len__(self) -> int:
        return len(self._tuple())

    def __getitem__(self, position: int) -> Any:
        return self._tuple()[position]

    def __reduce__(self) -> tuple[Any, ...]:
        return result_of, (self._model, self._like)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(shape={self.shape}, rank={getattr(self, 'rank', None)}, "
            f"relative_error={self.report.relative_error:.4g}, converged={self.report.converged})"
        )


class TuckerResult(Decomposition):
    """A Tucker model. It unpacks as ``(core, factors)``."""

    @property
    def core(self) -> Floats:
        """How the factors' columns interact."""
        return self._parts[0]

    @property
    def factors(self) -> list[Floats]:
        """For each mode, size × rank with orthonormal columns; the identity for a mode left whole."""
        return self._parts[1]

    @property
    def rank(self) -> tuple[int, ...]:
        """The rank of each mode."""
        return self.core.shape


class CpResult(Decomposition):
    """A CP model. It unpacks as ``(weights, factors)``."""

    @property
    def weights(self) -> Floats:
        """The size of each component, largest first."""
        return self._parts[0]

    @property
    def factors(self) -> list[Floats]:
        """For each mode, size × rank with columns of unit length."""
        return self._parts[1]

    @property
    def rank(self) -> int:
        """The number of components."""
        return len(self.weights)


class SvdResult(Decomposition):
    """A matrix of low rank. It unpacks as ``(u, s, vt)``."""

    @property
    def u(self) -> Floats:
        """Rows × rank, with orthonormal columns."""
        return self._parts[1][0]

    @property
    def s(self) -> Floats:
        """The singular values, largest first."""
        return self._parts[0].diagonal().copy()

    @property
    def vt(self) -> Floats:
        """Rank × columns, with orthonormal rows."""
        return self._parts[1][1].T

    @property
    def rank(self) -> int:
        """The number of components."""
        return len(self._parts[0])

    def _tuple(self) -> tuple[Any, ...]:
        return self.u, self.s, self.vt


def result_of(model: _core.Model, like: Callable[[Any], Any] = as_it_is, source: Any = None) -> Decomposition:
    description = json.loads(model.describe())
    kinds: dict[str, type[Decomposition]] = {"svd_l1": SvdResult, "cp": CpResult}
    return kinds.get(description["method"]["name"], TuckerResult)(model, description, like, source)
