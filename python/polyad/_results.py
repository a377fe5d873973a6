"""Fitted decompositions."""

import json
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._alignment import Alignment, alongside, modes_and_values, observed
from polyad._arguments import Flags, Floats, mode_of, to_json
from polyad._arguments import count as counted
from polyad._cells import Anomalies, aligned_entries, anomalies_of, sparse_outliers, values_at
from polyad._coordinates import Absent, Sparse, of_other_library
from polyad._influence import Influence
from polyad._labelled import Mode, as_it_is, long_series
from polyad._large import copy_into, fill, is_dask, lazily, outliers_of
from polyad._plot import Ruler, plot_components, plot_maps, plot_slice
from polyad._report import Report, report_of
from polyad._slices import as_array
from polyad._tables import as_sparse

if TYPE_CHECKING:
    from polyad._monitor import Monitor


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
        return pandas.DataFrame(self._factor(mode), index).rename_axis(columns="component")

    def _factor(self, mode: int) -> Floats:
        return self._parts[1][mode]

    @property
    def center(self) -> dict[int, Floats]:
        """For each mode that the data was centred across, the means. They broadcast against the data."""
        return dict(self._model.preprocessing()[0])

    @property
    def scale(self) -> dict[int, Floats]:
        """For each mode that the data was then scaled within, what each of its slices was divided by."""
        return {mode: own.ravel() for mode, own in self._model.preprocessing()[1]}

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
        """For a robust fit, true at each observed entry that is far from the model; otherwise ``None``.

        For sparse data it is a `Sparse`.
        """
        if isinstance(self._source, Sparse):
            return sparse_outliers(self._model, self._source) if self._description["robust"] else None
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

    def at(self, coords: Any) -> Floats:
        """The model's values at some cells, without making the whole tensor.

        ``coords`` is cells × modes, or a tuple with an array for each mode. If the model has labels, a ``DataFrame``
        or a ``MultiIndex`` gives the cells by those.
        """
        values = values_at(self._model, coords, self.modes, len(self.shape))
        return values.astype(self._description["precision"], copy=False)

    def anomalies(self, x: Any = None, mode: int | str | None = None, *, count: int = 20) -> Anomalies:
        """The cells of the fitted data that are most surprising under the model or, given a ``mode``, its slices.

        ``x`` is the data that was fitted; a fit to sparse data remembers it. A cell's ``surprise`` is about minus the
        logarithm of the chance of so large a difference from the ``expected`` value. A slice's ``misfit`` says how much
        worse it is fitted than the others, and its ``profile`` how unusual its mix of components is. Both are in
        standard deviations, and its ``surprise`` is half the square of the larger.
        """
        if x is None and not isinstance(self._source, Sparse):
            raise ValueError("this model does not keep its data; pass the x that it was fitted to")
        number = None if mode is None else self._mode(mode)
        data = self._source if x is None else x
        return anomalies_of(
            self._model, data, self._absent(x), self.modes, len(self.shape), number, counted(count, "count")
        )

    def _absent(self, x: Any) -> Absent | None:
        """What the absent rows of a long table ``x`` stand for, if the fit to sparse data tells."""
        is_long = long_series(x, whatever_its_types=False) is not None
        return self._source.absent if is_long and isinstance(self._source, Sparse) else None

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
        robust = None if robust is None else bool(robust)
        absent = self._absent(x)
        sparse = of_other_library(x) if absent is None else as_sparse(x, absent, keep=True)
        if sparse is not None and mask is None:
            found = self._model.transform_sparse(aligned_entries(self._model, sparse, mode), mode, robust)
            scores, residual, relative, leverage = (array.astype(sparse._dtype, copy=False) for array in found)
            return Diagnostics(scores, residual, relative, leverage, None)
        values, seen, alignment = self._samples(x, mode, mask, self._is_ragged())
        arrays, outliers = self._model.transform(values, seen, mode, robust)
        scores, residual, relative, leverage = (array.astype(values.dtype, copy=False) for array in arrays)
        return Diagnostics(scores, residual, relative, leverage, alignment.undo(outliers))

    def _is_ragged(self) -> bool:
        return False

    def _samples(self, x: Any, mode: int, mask: Any, ragged: bool) -> tuple[Floats, Flags | None, Alignment]:
        """The values and the mask of samples, laid out as the model is. The rows of ``ragged`` ones go by position."""
        x, mask = as_array(x, mask)
        modes, given = modes_and_values(x)
        own = [("row", []) if ragged and number == 1 else each for number, each in enumerate(self.modes)]
        alignment = Alignment.of(modes, own, "the samples", samples=mode)
        values, seen = map(alignment.apply, observed(given, alongside(mask, x, "the mask")))
        if values.ndim == len(self.shape) - 1:
            values, seen = np.expand_dims(values, mode), None if seen is None else np.expand_dims(seen, mode)
        return values, seen, alignment

    def residuals(
        self, x: ArrayLike, mode: int | str = 0, *, mask: ArrayLike | None = None, relative: bool = False
    ) -> Floats:
        """The residual of each sample of ``x``, as `diagnose` finds it."""
        diagnostics = self.diagnose(x, mode, mask=mask)
        return diagnostics.relative_residual if relative else diagnostics.residual

    def leverage(self, mode: int | str = 0) -> Floats:
        """How much each slice of ``mode`` shapes the model, from 0 to 1. The values add up to the rank."""
        return self._model.leverage(self._mode(mode))

    def influence(self, x: Any, mode: int | str = 0, *, mask: Any = None) -> Influence:
        """The leverage and the residual of each sample of the ``x`` that was fitted, and which samples are outlying."""
        mode = self._mode(mode)
        found = json.loads(self._model.influence(*self._samples(x, mode, mask, self._is_ragged())[:2], mode))
        outlying = found["outlying"]
        labels = [self.modes[mode][1][sample] for sample in outlying] if self.modes else outlying
        leverage, residual = (np.array(found[name], float) for name in ("leverage", "residual"))
        limits = found["leverage_limit"], found["residual_limit"]
        return Influence(leverage, residual, *limits, np.array(outlying, np.intp), labels, mode)

    def monitor(
        self, x: Any, mode: int | str = 0, *, variables: int | str | None = None, level: float = 0.95, mask: Any = None
    ) -> "Monitor":
        """This model with limits, given the normal samples ``x`` that it was fitted to; see `polyad.monitor`."""
        from polyad._monitor import Monitor

        values, seen, _ = self._samples(x, self._mode(mode), mask, self._is_ragged())
        return Monitor(
            self._model.calibrate(to_json({"mode": mode, "variables": variables, "level": level}), values, seen)
        )

    def _drawn(self) -> list[list[Floats] | None]:
        return [None if factor is None else [factor] for factor in self._model.parts()[1]]

    def _ruler(self, mode: int, name: str | None = None, labels: Any = None, ordered: bool | None = None) -> Ruler:
        own = self.modes[mode] if self.modes else (f"mode {mode}", None)
        ordered = True if mode == 1 and self._is_ragged() else ordered
        factor = np.zeros((self.shape[mode], 1)) if self._drawn()[mode] is None else self._factor(mode)
        return Ruler.of(own[0] if name is None else name, own[1] if labels is None else labels, factor, ordered)

    def plot(
        self,
        names: Sequence[str] | None = None,
        coordinates: Sequence[ArrayLike | None] | None = None,
        components: int = 8,
        *,
        ordered: Sequence[int | str] | None = None,
    ) -> Any:
        """A matplotlib figure with one row a component and one column a mode. It needs the extra ``polyad[plot]``.

        ``names`` and ``coordinates`` give each mode's title and the positions or labels of its indices. Only the first
        ``components`` are drawn. The ``ordered`` modes get lines, and the others bars or dots; by default they are
        found from the labels and the loadings.
        """
        factors = self._drawn()
        for what, given in (("names", names), ("coordinates", coordinates)):
            if given is not None and len(given) != len(factors):
                raise ValueError(f"{what} needs one entry for each of the {len(factors)} modes, not {len(given)}")
        drawn = {mode: own for mode, own in enumerate(factors) if own is not None}
        if not drawn:
            raise ValueError("every mode was left whole, so there are no loadings")
        lined = None if ordered is None else [self._mode(mode) for mode in ordered]
        rulers = [
            self._ruler(
                mode,
                None if names is None else names[mode],
                None if coordinates is None else coordinates[mode],
                None if lined is None else mode in lined,
            )
            for mode in drawn
        ]
        return plot_components(list(drawn.values()), rulers, counted(components, "components"))

    def plot_slice(self, x: Any, *index: int, modes: Sequence[int | str] = (-2, -1)) -> Any:
        """A matplotlib figure with heat maps of one slice of the ``x`` that was fitted, its model and its residual.

        The slice spans two ``modes``, and ``index`` has its position in each of the others.
        """
        shown = [self._mode(mode) for mode in modes]
        others = [mode for mode in range(len(self.shape)) if mode not in shown]
        if len(set(shown)) != 2 or len(shown) != 2 or len(index) != len(others):
            raise ValueError(f"a slice needs two modes, and a position in each of the {len(self.shape) - 2} others")
        values = self._samples(x, 0, None, self._is_ragged())[:2]
        if values[0].shape != self.shape:
            raise ValueError(f"x has shape {values[0].shape}, but the model has shape {self.shape}")
        places = {mode: range(self.shape[mode])[place] for mode, place in zip(others, index, strict=True)}
        bounds = [
            (places[mode], places[mode] + 1) if mode in places else (0, size) for mode, size in enumerate(self.shape)
        ]
        block = tuple(slice(*own) for own in bounds)
        data = values[0][block] if values[1] is None else np.where(values[1][block], values[0][block], np.nan)
        data, fitted = (
            own.transpose(others + shown)[(0,) * len(others)] for own in (data, self._model.block(bounds, None))
        )
        title = ", ".join(
            str(self.modes[mode][1][place]) if self.modes else f"slice {place}" for mode, place in places.items()
        )
        return plot_slice(data, fitted, [self._ruler(mode) for mode in shown], title or "matrix")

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

    def plot_maps(self, modes: Sequence[int | str] = (-2, -1), components: int = 9) -> Any:
        """A matplotlib figure with a heat map of each component over two ``modes``, such as emission and excitation."""
        shown = [self._mode(mode) for mode in modes]
        if len(shown) != 2 or shown[0] == shown[1]:
            raise ValueError(f"a heat map needs two different modes, not {list(modes)}")
        return plot_maps(
            list(map(self._factor, shown)), list(map(self._ruler, shown)), counted(components, "components")
        )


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
    from polyad._parafac2 import Parafac2Result

    description = json.loads(model.describe())
    kinds: dict[str, type[Decomposition]] = {"svd_l1": SvdResult, "cp": CpResult, "parafac2": Parafac2Result}
    return kinds.get(description["method"]["name"], TuckerResult)(model, description, like, source)
