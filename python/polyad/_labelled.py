"""Arrays with labels: polyad's own, pandas' and xarray's."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polyad import _core
from polyad._arguments import Floats

Mode: TypeAlias = tuple[str, list[Any]]


@dataclass(frozen=True, eq=False)
class Data:
    """The numbers of a file. Any function takes it as an array; the decompositions and `repair` keep its labels."""

    values: NDArray[Any]
    """The array, with NaN in each hole."""
    modes: list[Mode]
    """The name and the labels of each mode; none unless it is from a table."""
    _table: _core.Table | None = field(default=None, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each mode."""
        return self.values.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Data, (self.values, self.modes)

    def __repr__(self) -> str:
        names = f", modes={[name for name, _ in self.modes]}" if self.modes else ""
        return f"Data(shape={self.shape}{names}, missing={np.isnan(self.values).sum()})"

    def to_xarray(self) -> Any:
        """The same as an ``xarray.DataArray``."""
        import xarray

        return xarray.DataArray(self.values, self.modes or None)

    def to_pandas(self) -> Any:
        """The same as a ``pandas.Series`` with one level of its index for each mode."""
        import pandas

        modes = self.modes or [(f"mode {mode}", list(range(size))) for mode, size in enumerate(self.shape)]
        index = pandas.MultiIndex.from_product([levels for _, levels in modes], names=[name for name, _ in modes])
        return pandas.Series(self.values.ravel(), index, name="value")


def as_it_is(values: Any) -> Any:
    return values


@dataclass(frozen=True)
class Labelled:
    """An input without its labels, those labels, and the way to put them on an array of its shape."""

    array: Any
    modes: list[Mode] = field(default_factory=list)
    like: Callable[[Any], Any] = as_it_is


def is_a(x: Any, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(x, getattr(sys.modules[module], kind))


def _mode(name: Any, default: str, labels: Any) -> Mode:
    plain = (bool, int, str)
    keep = [
        own if isinstance(own, plain) or (isinstance(own, float) and math.isfinite(own)) else str(own)
        for own in labels.tolist()
    ]
    return default if name is None else str(name), keep


def _like_data(x: Data, values: NDArray[Any]) -> Data:
    return replace(x, values=values)


def _like_xarray(dims: Any, coords: Any, name: Any, attrs: Any, values: Any) -> Any:
    return sys.modules["xarray"].DataArray(values, coords, dims, name, attrs)


def _like_frame(index: Any, columns: Any, values: Any) -> Any:
    return sys.modules["pandas"].DataFrame(values, index, columns)


def _like_series(levels: list[Any], entries: NDArray[np.intp], name: Any, framed: bool, values: NDArray[Any]) -> Any:
    """The rows that there were, and then one for each other entry."""
    pandas, absent = sys.modules["pandas"], np.ones(values.size, bool)
    absent[entries] = False
    order = np.concatenate([entries, np.flatnonzero(absent)])
    index = pandas.MultiIndex(levels, np.unravel_index(order, values.shape), names=[own.name for own in levels])
    series = pandas.Series(values.ravel()[order], index, name=name)
    return series.reset_index() if framed else series


def _of_series(x: Any, framed: bool) -> Labelled:
    found = [x.index.get_level_values(level).factorize(sort=True) for level in range(x.index.nlevels)]
    codes, levels = (
        [own for own, _ in found],
        [own.rename(name) for (_, own), name in zip(found, x.index.names, strict=True)],
    )
    modes = [_mode(own.name, f"mode {mode}", own) for mode, own in enumerate(levels)]
    for (name, _), own in zip(modes, codes, strict=True):
        if (own < 0).any():
            raise ValueError(f"row {own.argmin()} has no label of {name}")
    _core.check_grid([name for name, _ in modes], [len(own) for own in levels], len(x))
    entries = np.ravel_multi_index(codes, [len(own) for own in levels])
    if (twice := np.flatnonzero(x.index.duplicated())).size:
        raise ValueError(f"several rows have the labels {x.index[twice[0]]}; take their mean with groupby first")
    array: Floats = np.full([len(own) for own in levels], np.nan, np.float32 if x.dtype == np.float32 else float)
    array.flat[entries] = x.to_numpy(array.dtype, na_value=np.nan)
    return Labelled(array, modes, partial(_like_series, levels, entries, x.name, framed))


def unlabel(x: Any) -> Labelled:
    """A ``DataFrame`` of numbers is a matrix. One with other columns too is long, with its values last."""
    if isinstance(x, Data):
        return Labelled(x.values, x.modes, partial(_like_data, x))
    if is_a(x, "xarray", "DataArray"):
        modes = [_mode(name, "", x.get_index(name)) for name in x.dims]
        return Labelled(x.data, modes, partial(_like_xarray, x.dims, x.coords, x.name, x.attrs))
    if is_a(x, "pandas", "Series") and x.index.nlevels > 1:
        return _of_series(x, framed=False)
    if is_a(x, "pandas", "DataFrame"):
        if (
            any(dtype.kind not in "biuf" for dtype in x.convert_dtypes().dtypes.iloc[:-1])
            and x.iloc[:, :-1].notna().any().all()
        ):
            return _of_series(x.set_index(list(x.columns[:-1])).iloc[:, 0], framed=True)
        modes = [_mode(x.index.name, "row", x.index), _mode(x.columns.name, "column", x.columns)]
        return Labelled(x, modes, partial(_like_frame, x.index, x.columns))
    return Labelled(x)


def alongside(other: Any, x: Any) -> Any:
    """A mask or weights for ``x``, with its modes in the same order."""
    if is_a(other, "xarray", "DataArray") and is_a(x, "xarray", "DataArray"):
        return sys.modules["xarray"].align(x, other, join="left")[1].broadcast_like(x).transpose(*x.dims).data
    return np.nan_to_num(unlabel(other).array) if is_a(other, "pandas", "Series") else other
