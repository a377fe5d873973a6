"""Sparse tensors: lists of coordinates and values."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyad import _core
from polyad._arguments import Floats, count, floats
from polyad._labelled import Data, Mode, as_it_is, is_a

Absent: TypeAlias = Literal["zero", "missing"]

# The types of coordinates that the extension takes without a copy.
_COORDINATE_TYPES = (np.int64, np.int32, np.uint32, np.float64)


def columns_of(coords: Any, order: int | None) -> list[NDArray[Any]]:
    """The coordinates of each mode, from an array of entries × modes or a tuple with an array for each mode."""
    is_by_mode = isinstance(coords, tuple) and len(coords) > 0 and all(isinstance(own, np.ndarray) for own in coords)
    table = None if is_by_mode else np.asarray(coords)
    if table is not None and table.shape == (0,) and order is not None:
        table = table.reshape(0, order)
    columns = list(coords) if table is None else list(table.T) if table.ndim == 2 else []
    if not columns or order not in (None, len(columns)) or {own.shape for own in columns} != {(columns[0].size,)}:
        found = [own.shape for own in coords] if table is None else table.shape
        modes = "modes" if order is None else f"{order} modes"
        raise ValueError(f"coords must be entries × {modes}, not of shape {found}")
    if any(own.dtype.kind not in "iuf" for own in columns):
        raise ValueError("coords must be whole numbers")
    return [own if own.dtype in _COORDINATE_TYPES and own.flags.aligned else own.astype(float) for own in columns]


def least_size(column: NDArray[Any]) -> int:
    """The size of a mode that has these coordinates. Those that cannot be used are left for a later error."""
    return int(np.clip(np.max(column, initial=0, where=np.isfinite(column)), 0, 2**62)) + 1


def entries_of(coords: Any, values: Any, shape: Sequence[int] | None, absent: str) -> _core.Entries:
    columns = columns_of(coords, None if shape is None else len(shape))
    sizes = [least_size(own) for own in columns] if shape is None else [count(size, "a size") for size in shape]
    numbers = floats(values, np.float64)
    if numbers.ndim == 0:
        numbers = np.full(len(columns[0]), numbers)
    if numbers.shape not in (columns[0].shape, (len(columns[0]), 1)):
        raise ValueError(f"there are {len(columns[0])} rows of coords, but values has shape {numbers.shape}")
    return _core.Entries(columns, numbers.ravel(), sizes, absent)


def check_absent(absent: Any) -> None:
    if absent not in ("zero", "missing"):
        raise ValueError(f'absent must be "zero" or "missing", not {absent!r}')


def parsed_modes(described: str) -> list[Mode]:
    return [(mode["name"], mode["levels"]) for mode in json.loads(described)]


class Sparse:
    """A tensor as a list of its entries. A decomposition of it costs in proportion to those, not to its cells.

    Parameters
    ----------
    coords
        Entries × modes, counted from 0; or a tuple with an array for each mode, as `numpy.nonzero` gives. A Dask
        ``DataFrame``, with a Dask ``Series`` of values, stays on its cluster.
    values
        The value of each entry, or one for all. NaN is missing.
    shape
        The size of each mode. By default, just enough for the coordinates.
    absent
        What the other cells stand for. Where they are ``"zero"``, entries with the same coordinates are added. Where
        they are ``"missing"``, such entries are refused.

    Attributes
    ----------
    shape, absent
        As they were given.
    modes
        The name and the labels of each mode; none unless it was made from a table.

    References
    ----------
    Bader and Kolda (2007). Efficient MATLAB computations with sparse and factored tensors. SIAM Journal on Scientific
    Computing 30(1).

    Examples
    --------
    >>> import polyad as pa
    >>> x = pa.Sparse([[0, 5], [2, 1], [0, 5]], [1, 4, 2], (3, 1_000_000))
    >>> x
    Sparse(shape=(3, 1000000), entries=2, absent='zero')
    >>> pa.cp(x, 2).at([[0, 5], [1, 7]]).round(3)
    array([3., 0.])
    """

    shape: tuple[int, ...]
    absent: Absent
    modes: Sequence[Mode] = ()
    _frame: Any = None
    """A Dask ``DataFrame`` of the coordinates and then the values, if they lie on a cluster."""
    _dtype: Any = np.float64
    _counts_events = False
    _like: Callable[[Any], Any] | None = None

    def __init__(
        self, coords: ArrayLike, values: ArrayLike, shape: Sequence[int] | None = None, absent: Absent = "zero"
    ) -> None:
        check_absent(absent)
        self.absent = absent
        if is_a(coords, "dask.dataframe", "DataFrame"):
            from polyad._partitions import frame_of

            self._frame, self.shape = frame_of(coords, values, shape)
            return
        numbers = floats(values)
        self._dtype = numbers.dtype
        self._entries = entries_of(coords, numbers, shape, absent)
        self.shape = tuple(self._entries.shape())

    @cached_property
    def _entries(self) -> _core.Entries:
        from polyad._partitions import entries_of_partition

        return entries_of_partition(self._frame.compute(), self.shape, self.absent)

    @property
    def coords(self) -> NDArray[np.int64]:
        """Entries × modes. They are sorted, and are not in the order in which they were given."""
        return np.stack(self._entries.columns(), axis=1).astype(np.int64)

    @property
    def values(self) -> Floats:
        """The value of each of those entries."""
        return self._entries.values().astype(self._dtype, copy=False)

    def to_dense(self) -> Floats:
        """The dense array, with NaN in each hole. One that would not fit in memory is refused."""
        return self._entries.to_dense(self._dtype == np.float32)

    def to_pandas(self) -> Any:
        """The entries as a ``pandas.Series`` with one level of its index for each mode."""
        import pandas

        modes = self.modes or [(f"mode {mode}", list(range(size))) for mode, size in enumerate(self.shape)]
        labels = [
            pandas.Index(levels, name=name).take(own) for (name, levels), own in zip(modes, self.coords.T, strict=True)
        ]
        return pandas.Series(self.values, pandas.MultiIndex.from_arrays(labels), name="value")

    def _labelling(self) -> Callable[[Any], Any]:
        """What puts the labels on a dense array of this shape."""
        return self._like or (partial(Data, modes=list(self.modes)) if self.modes else as_it_is)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.to_dense(), dtype)

    def __repr__(self) -> str:
        names = f", modes={[name for name, _ in self.modes]}" if self.modes else ""
        entries = f"entries={len(self._entries)}" if self._frame is None else f"partitions={self._frame.npartitions}"
        return f"Sparse(shape={self.shape}{names}, {entries}, absent={self.absent!r})"


def wrapped(entries: _core.Entries, modes: Sequence[Mode] = (), *, counts_events: bool = False) -> Sparse:
    """The public form of entries that the extension has made."""
    sparse = Sparse.__new__(Sparse)
    sparse._entries = entries
    sparse.shape = tuple(entries.shape())
    sparse.absent = entries.absent()
    sparse.modes = modes
    sparse._counts_events = counts_events
    return sparse


def of_other_library(x: Any, absent: Absent | None = None) -> Sparse | None:
    """``x`` as a `Sparse`, if it is one, or a sparse array of SciPy, of pydata's ``sparse`` or of pyttb."""
    if isinstance(x, Sparse):
        if absent not in (None, x.absent):
            raise ValueError(f"x was made with absent={x.absent!r}, so it cannot be taken with absent={absent!r}")
        return x
    if is_a(x, "scipy.sparse", "sparray") or is_a(x, "scipy.sparse", "spmatrix"):
        listed = x.tocoo()
        return Sparse(
            getattr(listed, "coords", None) or (listed.row, listed.col), listed.data, x.shape, absent or "zero"
        )
    if is_a(x, "sparse", "SparseArray"):
        if x.fill_value != 0 and not np.isnan(x.fill_value):
            raise ValueError(f"the fill value of a sparse array must be 0 or NaN, not {x.fill_value}")
        listed = x.asformat("coo")
        return Sparse(listed.coords.T, listed.data, x.shape, absent or ("zero" if x.fill_value == 0 else "missing"))
    if is_a(x, "pyttb", "sptensor"):
        return Sparse(x.subs.reshape(-1, x.ndims), x.vals.ravel(), x.shape, absent or "zero")
    return None
