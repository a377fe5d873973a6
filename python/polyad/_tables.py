"""Long tables and tables of events as sparse tensors."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from polyad import _core
from polyad._arguments import Floats, floats, to_json
from polyad._coordinates import Absent, Sparse, check_absent, of_other_library, parsed_modes, wrapped
from polyad._labelled import Data, coded_index, is_a, labelled_mode, long_series


def events(table: Any, modes: str | Sequence[str] | None = None, *, sum: str | None = None) -> Sparse:
    """Count the rows of a table in each cell of the given modes, or add up one of its columns.

    Parameters
    ----------
    table
        A ``pandas.DataFrame`` with a row for each event. For a file, use `read` with ``count`` or ``sum``.
    modes
        The columns that become modes; by default, all. ``"time:day"`` takes a part of a timestamp: ``year``,
        ``month``, ``week``, ``day``, ``weekday`` or ``hour``. ``"distance:100"`` puts a number into bins of that width.
        ``"origin+dest"`` makes one mode of several columns. Rows with no value in a column get the label ``"NA"``.
    sum
        The column to add up. By default the rows are counted.

    Returns
    -------
    Sparse
        The counts or the sums, with the labels of each mode. `cp` fits counts by the Poisson loss.

    References
    ----------
    Chi and Kolda (2012). On tensors, sparsity, and nonnegative factorizations. SIAM Journal on Matrix Analysis and
    Applications 33(4).

    Examples
    --------
    >>> import pandas as pd, polyad as pa
    >>> times = ["2024-05-01 08:10", "2024-05-03 09:30", "2024-05-01 08:55"]
    >>> log = pd.DataFrame({"door": ["A", "B", "A"], "time": times})
    >>> counts = pa.events(log, ["door", "time:day"])
    >>> counts.modes[1], counts.to_dense()[0]
    (('day', ['2024-05-01', '2024-05-02', '2024-05-03']), array([2., 0., 0.]))
    """
    if not is_a(table, "pandas", "DataFrame"):
        raise TypeError(f"table must be a pandas DataFrame, not {type(table).__name__}")
    names = [str(name) for name in table.columns]
    if sum is not None and str(sum) not in names:
        raise ValueError(f"there is no column {sum}; the columns are {', '.join(names)}")
    if modes is None:
        modes = [name for name in names if sum is None or name != str(sum)]
    asked = [str(mode) for mode in ([modes] if isinstance(modes, str) else modes)]
    columns = [_coding(table.iloc[:, position]) for position in _core.event_columns(asked, names)]
    values = np.ones(len(table)) if sum is None else _numbers(table.iloc[:, names.index(str(sum))])
    entries, described = _core.tabulate(asked, names, columns, values.astype(float))
    return wrapped(entries, parsed_modes(described), counts_events=sum is None)


def _numbers(column: Any) -> Floats:
    return floats(column.to_numpy(np.float32 if column.dtype == np.float32 else float, na_value=np.nan))


def _coding(column: Any) -> tuple[str, Any]:
    """The distinct labels of a column as JSON, and each row's position among them. A hole is labelled NA."""
    codes, index = column.factorize(sort=True)
    levels = index.astype(str).tolist() if index.dtype.kind == "M" else labelled_mode(None, "", index)[1]
    if (lacks := codes < 0).any():
        levels = levels if "NA" in levels else [*levels, "NA"]
        codes = np.where(lacks, levels.index("NA"), codes)
    return to_json(levels), codes.astype(np.uint32)


def _like_product(levels: list[Any], name: Any, framed: bool, values: Any) -> Any:
    import pandas

    series = pandas.Series(values.ravel(), pandas.MultiIndex.from_product(levels), name=name)
    return series.reset_index() if framed else series


def _stays_sparse(values: Floats, shape: Sequence[int], absent: Absent | None, covered: bool) -> bool:
    """Whether a long table is better left sparse. One that may hold counts must say what its absent rows are."""
    if absent is None:
        _core.check_absent(values.astype(float, copy=False), shape, len(values))
    return absent == "zero" or not (covered or _core.suits_an_array(shape, len(values)))


def _of_series(x: Any, framed: bool, absent: Absent | None, covered: bool, keep: bool) -> Sparse | None:
    codes, levels = coded_index(x)
    modes = [labelled_mode(own.name, f"mode {mode}", own) for mode, own in enumerate(levels)]
    shape, values = [len(own) for own in levels], _numbers(x)
    if absent is None:
        _core.check_numbered([name for name, _ in modes], shape, len(x))
    if not keep and not _stays_sparse(values, shape, absent, covered):
        return None
    sparse = Sparse(tuple(codes), values, shape, absent or "missing")
    sparse.modes = modes
    sparse._like = partial(_like_product, levels, x.name, framed)
    return sparse


def _of_file(x: Data, cells: Any, absent: Absent | None) -> Sparse | None:
    """A long table that `read` has made into an array, whose rows were at these `cells`."""
    cells = np.unique(cells).astype(np.intp)
    values = x.values.ravel()[cells]
    if not _stays_sparse(values, x.shape, absent, covered=True):
        return None
    sparse = Sparse(np.unravel_index(cells, x.shape), values, x.shape)
    sparse.modes = x.modes
    return sparse


def as_sparse(x: Any, absent: Absent | None = None, *, covered: bool = False, keep: bool = False) -> Sparse | None:
    """``x`` as a `Sparse`, unless it is better taken as an array.

    ``covered`` says that it has a mask or weights, and ``keep`` that a long table of any size is to stay sparse.
    """
    if absent is not None:
        check_absent(absent)
    if (sparse := of_other_library(x, absent)) is not None:
        return sparse
    if is_a(x, "dask.dataframe", "DataFrame"):
        from polyad._partitions import of_long_frame

        return of_long_frame(x, absent)
    if (series := long_series(x, whatever_its_types=absent is not None)) is not None:
        return _of_series(series, series is not x, absent, covered, keep)
    if isinstance(x, Data) and x._table and (cells := x._table.listed_cells()) is not None:
        return _of_file(x, cells, absent)
    if absent is not None:
        raise ValueError("absent is for long tables and sparse arrays, and x has a value or NaN in every cell")
    return None
