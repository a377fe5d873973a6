"""Arrays with labels: polyad's own, pandas' and xarray's."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polyad import _core
from polyad._arguments import Floats, mode_of
from polyad._label_types import storable

Mode: TypeAlias = tuple[str, list[Any]]
Places: TypeAlias = dict[int, NDArray[np.intp]]


@dataclass(frozen=True, eq=False)
class Data:
    """The numbers of a file. Any function takes it as an array; the decompositions and `repair` keep its labels."""

    values: NDArray[Any]
    """The array, with NaN in each hole."""
    modes: list[Mode]
    """The name and the labels of each mode; none unless the file has labels."""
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
    indexes: list[Any] = field(default_factory=list)
    """The pandas index of each mode, if it has one."""
    reindexed: "Callable[[list[Any], Places], Labelled] | None" = None
    """The same labelling for longer indexes, given the places in them of the present labels."""


def is_a(x: Any, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(x, getattr(sys.modules[module], kind, ()))


def labelled_mode(name: Any, default: str, index: Any) -> Mode:
    """The mode of a pandas index."""
    labels = index.tolist()
    is_plain = isinstance(index.dtype, np.dtype) and index.dtype.kind in "bi"
    return default if name is None else str(name), labels if is_plain else [storable(label) for label in labels]


def _like_data(x: Data, values: NDArray[Any]) -> Data:
    return replace(x, values=values)


def _like_xarray(dims: Any, coords: Any, name: Any, attrs: Any, values: Any) -> Any:
    return sys.modules["xarray"].DataArray(values, coords, dims, name, attrs)


def _like_frame(index: Any, columns: Any, values: Any) -> Any:
    return sys.modules["pandas"].DataFrame(values, index, columns)


def _like_single_series(index: Any, name: Any, values: Any) -> Any:
    return sys.modules["pandas"].Series(values, index, name=name)


def _like_log(index: Any, columns: Any, values: Any) -> Any:
    return _like_frame(index, columns, values).reset_index()


def _like_series(
    levels: list[Any], entries: NDArray[np.intp], times: list[int], name: Any, framed: bool, values: NDArray[Any]
) -> Any:
    """The rows that there were, and one for each other entry: in its place if there are times, and else last."""
    pandas, order = sys.modules["pandas"], _core.row_order(entries.astype(np.uintp), list(values.shape), times)
    places = np.unravel_index(order.astype(np.intp), values.shape)
    index = pandas.MultiIndex.from_arrays([own.take(place) for own, place in zip(levels, places, strict=True)])
    series = pandas.Series(values.ravel()[order], index, name=name)
    return series.reset_index() if framed else series


def _long(x: Any, framed: bool, codes: list[Any], array: Any, levels: list[Any], places: Places) -> Labelled:
    moved = [places[mode][own] if mode in places else own for mode, own in enumerate(codes)]
    entries = np.ravel_multi_index(moved, [len(own) for own in levels])
    modes = [labelled_mode(own.name, f"mode {mode}", own) for mode, own in enumerate(levels)]
    like = partial(_like_series, levels, entries, list(places), x.name, framed)
    return Labelled(array, modes, like, levels, partial(_long, x, framed, codes, array))


def _part_repeated_hours(x: Any, codes: list[Any], levels: list[Any]) -> None:
    """Gives a second label to each time that repeats because the clocks went back, and refuses other repeats."""
    twice = np.flatnonzero(x.index.duplicated())
    for mode, own in enumerate(levels):
        repeated, numbers = np.unique(codes[mode][twice], return_inverse=True)
        if twice.size and all(_core.may_repeat(str(own[level])) for level in repeated):
            codes[mode][twice], levels[mode] = len(own) + numbers, own.append(own[repeated])
            twice = twice[x.index[twice].duplicated()]
    if twice.size:
        raise ValueError(f"several rows have the labels {x.index[twice[0]]}; take their mean with groupby first")


def coded_index(x: Any) -> tuple[list[Any], list[Any]]:
    """For each level of the index of a ``Series``, every row's position among its labels; and those labels."""
    found = [x.index.get_level_values(level).factorize(sort=True) for level in range(x.index.nlevels)]
    codes = [own.copy() for own, _ in found]
    levels = [own.rename(name) for (_, own), name in zip(found, x.index.names, strict=True)]
    for name, own in zip(_names(levels), codes, strict=True):
        if (own < 0).any():
            raise ValueError(f"row {own.argmin()} has no label of {name}")
    return codes, levels


def _names(levels: list[Any]) -> list[str]:
    return [f"mode {mode}" if own.name is None else str(own.name) for mode, own in enumerate(levels)]


def _of_series(x: Any, framed: bool) -> Labelled:
    codes, levels = coded_index(x)
    _core.check_grid(_names(levels), [len(own) for own in levels], len(x))
    _part_repeated_hours(x, codes, levels)
    array: Floats = np.full([len(own) for own in levels], np.nan, np.float32 if x.dtype == np.float32 else float)
    array[tuple(codes)] = x.to_numpy(array.dtype, na_value=np.nan)
    return _long(x, framed, codes, array, levels, {})


def _with_carried(like: Callable[[Any], Any], carried: list[tuple[int, Any, Any]], values: Any) -> Any:
    frame = like(values)
    for position, mode, labels in carried:
        frame.insert(position, labels.name, labels.reindex(frame[mode]).array)
    return frame


def _regrid_carrying(
    reindexed: Any, carried: list[tuple[int, Any, Any]], indexes: list[Any], places: Places
) -> Labelled:
    return _carrying(reindexed(indexes, places), carried)


def _carrying(plain: Labelled, carried: list[tuple[int, Any, Any]]) -> Labelled:
    """A long table that gets back the columns that its modes determine: each one's position, mode and labels."""
    like, reindexed = partial(_with_carried, plain.like, carried), partial(_regrid_carrying, plain.reindexed, carried)
    return replace(plain, like=like, reindexed=reindexed)


def _modes_of_frame(x: Any) -> tuple[Any, list[int | None]]:
    """The values of a long frame, indexed by its modes; and for each column, the mode that determines it.

    As in a file, such a column is no mode, and a second column of measurements is refused.
    """
    names = list(x.columns[:-1])
    found = [x.iloc[:, position].factorize(use_na_sentinel=False) for position in range(len(names))]
    coded = [(str(name), len(own), codes.astype(np.uint32)) for name, (codes, own) in zip(names, found, strict=True)]
    determinants = _core.determinants(coded)
    modes = [position for position, mode in enumerate(determinants) if mode is None]
    _core.check_numbered([coded[own][0] for own in modes], [coded[own][1] for own in modes], len(x))
    _core.check_crossing([coded[position] for position in modes])
    return x.set_index([names[position] for position in modes]).iloc[:, -1], determinants


def _of_long_frame(x: Any) -> Labelled:
    names = list(x.columns[:-1])
    series, determinants = _modes_of_frame(x)
    plain = _of_series(series, framed=True)
    carried = [
        (position, names[mode], x.drop_duplicates(names[mode]).set_index(names[mode])[names[position]])
        for position, mode in enumerate(determinants)
        if mode is not None
    ]
    return _carrying(plain, carried)


def _of_xarray(x: Any, indexes: list[Any], places: Places) -> Labelled:
    coords = x.coords
    if places:
        # Other coordinates along a mode of times are NaN at the times that were missing.
        grown = {x.dims[mode]: np.arange(len(indexes[mode])) for mode in places}
        coords = x.coords.to_dataset().assign_coords({x.dims[mode]: own for mode, own in places.items()}).reindex(grown)
        coords = coords.assign_coords(
            {x.dims[mode]: (x.dims[mode], indexes[mode], x[x.dims[mode]].attrs) for mode in places}
        ).coords
    modes = [labelled_mode(name, "", index) for name, index in zip(x.dims, indexes, strict=True)]
    return Labelled(
        x.data, modes, partial(_like_xarray, x.dims, coords, x.name, x.attrs), indexes, partial(_of_xarray, x)
    )


def _of_frame(x: Any, like: Any, indexes: list[Any], _: Places) -> Labelled:
    modes = [labelled_mode(own.name, default, own) for own, default in zip(indexes, ("row", "column"), strict=True)]
    return Labelled(x, modes, partial(like, *indexes), indexes, partial(_of_frame, x, like))


def _of_single_series(x: Any, indexes: list[Any], _: Places) -> Labelled:
    array = x.to_numpy(np.float32 if x.dtype == np.float32 else float, na_value=np.nan)
    like = partial(_like_single_series, indexes[0], x.name)
    return Labelled(
        array, [labelled_mode(indexes[0].name, "row", indexes[0])], like, indexes, partial(_of_single_series, x)
    )


def _is_log(x: Any, numeric: list[bool]) -> bool:
    """Whether the rows are a logger's: a new time in each, and then several numbers. Those are all values."""
    if len(numeric) < 3 or numeric[0] or not all(numeric[1:]) or len(x) < 5 or x.iloc[:, 0].nunique() < 0.99 * len(x):
        return False
    return (x.iloc[:, 1:-1].nunique() > 1).all() and _core.time_grid([str(x.iloc[0, 0])]) is not None


def _numeric_columns(x: Any) -> list[bool]:
    return [dtype.kind in "biuf" for dtype in x.convert_dtypes().dtypes]


def _has_labels_in_columns(x: Any, numeric: list[bool]) -> bool:
    return not all(numeric[:-1]) and bool(x.iloc[:, :-1].notna().any().all())


def long_series(x: Any, *, whatever_its_types: bool) -> Any:
    """The values of ``x``, indexed by its modes, if it is a long table. A frame of numbers is one only if so wanted."""
    if is_a(x, "pandas", "Series") and x.index.nlevels > 1:
        return x
    if not is_a(x, "pandas", "DataFrame") or len(x.columns) < 2:
        return None
    if all(dtype.kind in "biuf" for dtype in x.dtypes):
        return x.set_index(list(x.columns[:-1])).iloc[:, -1] if whatever_its_types else None
    numeric = _numeric_columns(x)
    return _modes_of_frame(x)[0] if not _is_log(x, numeric) and _has_labels_in_columns(x, numeric) else None


def unlabel(x: Any, *, series: bool = False) -> Labelled:
    """A ``DataFrame`` of numbers is a matrix. One with other columns too is long, with its values last.

    A ``Series`` with a plain index keeps its labels only if ``series`` is set.
    """
    if isinstance(x, Data):
        return Labelled(x.values, x.modes, partial(_like_data, x))
    if is_a(x, "xarray", "DataArray"):
        return _of_xarray(x, [x.get_index(name) for name in x.dims], {})
    if is_a(x, "pandas", "Series") and x.index.nlevels > 1:
        return _of_series(x, framed=False)
    if is_a(x, "pandas", "Series") and series:
        return _of_single_series(x, [x.index], {})
    if is_a(x, "pandas", "DataFrame"):
        numeric = _numeric_columns(x)
        if _is_log(x, numeric):
            x = x.set_index(x.columns[0])
            return _of_frame(x, _like_log, [x.index, x.columns], {})
        if _has_labels_in_columns(x, numeric):
            return _of_long_frame(x)
        return _of_frame(x, _like_frame, [x.index, x.columns], {})
    return Labelled(x)


def position_of(mode: int | str, modes: list[Mode], order: int) -> int:
    """The mode that has this number or name."""
    names = [name for name, _ in modes]
    if isinstance(mode, str) and mode not in names:
        raise ValueError(f"there is no mode {mode!r}; " + (f"the modes are {names}" if names else "give its number"))
    return names.index(mode) if isinstance(mode, str) else mode_of(mode, order)
