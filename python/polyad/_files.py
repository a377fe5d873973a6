"""Arrays, tables, picture folders and model files."""

import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyad import _core
from polyad._alignment import modes_json
from polyad._arguments import Floats, count, floats, options, to_json
from polyad._background import BackgroundModel
from polyad._coordinates import Absent, of_other_library, parsed_modes, wrapped
from polyad._labelled import Data, is_a, unlabel
from polyad._monitor import Monitor
from polyad._report import PolyadWarning
from polyad._results import Decomposition, result_of

if TYPE_CHECKING:
    from polyad._estimator import Estimator


def load(path: str | os.PathLike[str]) -> "Decomposition | Monitor | BackgroundModel | Estimator":
    """Read any model file, whether Python, the command line or Rust wrote it."""
    model, annotation = _core.load(path)
    description = json.loads(model.describe())
    if description["kind"] == "decomposition":
        return result_of(model)
    if description["kind"] == "monitor":
        return Monitor(model)
    if description["kind"] == "background":
        return BackgroundModel(model)
    from polyad._stored import estimator_of

    return estimator_of(model, description, annotation)


def read(
    path: str | os.PathLike[str],
    key: str | None = None,
    *,
    missing: float | str | Sequence[float | str] = (),
    wide: bool = False,
    value: str | None = None,
    modes: Sequence[str] = (),
    decimal: Literal["point", "comma"] | None = None,
    average: bool = False,
    header: bool | None = None,
    skip: int | None = None,
    empty_rows: Literal["keep", "skip"] | None = None,
    case: Literal["keep", "ignore"] | None = None,
    absent: Absent | None = None,
    count: bool = False,
    sum: str | None = None,
) -> Any:
    """Read an array, a table, a sparse tensor, a picture or a folder of matrices, as the command line does.

    Arrays are .npy, .npz, .mat, .h5, .nc or .tif files, and tables .csv, .tsv or .xlsx. Sparse tensors are .tns
    or .mtx files. A folder with a matrix for each sample is read as samples × rows × columns.

    Parameters
    ----------
    key
        Which array of a file of several, or which sheet of a workbook.
    missing
        Values and words that stand for a hole, such as 0 or −999.
    wide
        Whether a table is a matrix. Otherwise it is long, with columns of labels and one of values.
    value, modes
        The column of values, by default the last, and those of labels, by default all others.
    decimal
        The decimal mark, for a table whose numbers could have either.
    average
        Take the mean of rows that have the same labels.
    header, skip
        Whether the first row names the columns, and the lines above it, for a table that does not show them.
    empty_rows
        Whether the empty rows of a matrix are missing values or spacing.
    case
        Whether labels that differ only in case are different.
    absent
        What the cells that have no row stand for: ``"missing"``, as by default in a long table, or ``"zero"``, as by
        default in a .tns or .mtx file.
    count, sum
        Take the rows for events, and count them or add up this column. ``modes`` is then as in `events`.

    Returns
    -------
    Data or Sparse
        `Sparse` for a list of coordinates, for events, where absent rows are zero, and for a long table whose array
        would be next to empty.
    """
    chosen = options(None, key=key, wide=bool(wide), value=value, decimal=decimal, average=bool(average))
    chosen |= options(None, header=header, skip=skip, empty_rows=empty_rows, case=case)
    chosen |= options(None, absent=absent, count=bool(count), sum=sum)
    chosen |= {"missing": np.array(missing, object).astype(str).ravel(), "modes": np.ravel(modes)}
    values, described, table, skipped = _core.read(path, to_json(chosen))
    if skipped:
        warnings.warn(skipped, PolyadWarning, stacklevel=2)
    if isinstance(values, _core.Entries):
        return wrapped(values, parsed_modes(described), counts_events=bool(count))
    return Data(values, parsed_modes(described), table)


def write(path: str | os.PathLike[str], x: ArrayLike) -> None:
    """Write an array as .npy, .mat, .nc, .tif, .csv, .tsv or .xlsx.

    `Data` from a table or a netCDF file is laid out as that was. The labels of a ``DataArray`` become the
    coordinates of a netCDF file. A sparse tensor can also be written as .tns or .mtx, and a table has only its entries.
    """
    if (sparse := of_other_library(x)) is not None:
        return sparse._entries.write(path, modes_json(list(sparse.modes)))
    like = x._table if isinstance(x, Data) else None
    has_labels = isinstance(x, Data) or is_a(x, "xarray", "DataArray")
    if like is None and has_labels and Path(path).suffix.lower() == ".nc" and (modes := unlabel(x).modes):
        like = _core.Table(to_json([{"name": name, "levels": levels} for name, levels in modes]))
    _core.write(path, floats(x), like)


@dataclass(frozen=True, eq=False)
class Pictures:
    """A labelled folder of pictures."""

    x: Floats
    """Pictures × height × width (× 3), from 0 to 1, with NaN where a picture is transparent."""
    y: NDArray[np.str_]
    """Pictures × factors."""
    factors: tuple[str, ...]
    """The names of the factors."""
    paths: tuple[Path, ...]
    """The file of each picture."""

    def __repr__(self) -> str:
        return f"Pictures(shape={self.x.shape}, factors={self.factors})"


def read_pictures(
    folder: str | os.PathLike[str],
    pattern: str | None = None,
    *,
    labels: str | os.PathLike[str] | None = None,
    resize: tuple[int, int] | None = None,
) -> Pictures:
    """Read a folder of pictures as ``polyad fit`` does.

    In ``pattern``, ``{name}`` captures a factor's label and ``*`` matches anything within one part of a path.
    Or ``labels`` is a table of file names with a column for each factor. With neither, sub-folders are the classes.
    ``resize`` is (width, height).
    """
    if pattern is not None and labels is not None:
        raise ValueError("give a pattern or a table of labels, not both")
    size = None if resize is None else [count(side, "a side") for side in reversed(resize)]
    x, paths, described, skipped = _core.read_folder(folder, pattern, labels, size)
    if skipped:
        warnings.warn(skipped, PolyadWarning, stacklevel=2)
    factors = json.loads(described)
    y = np.column_stack([np.array(factor["levels"])[factor["samples"]] for factor in factors])
    return Pictures(x, y, tuple(factor["name"] for factor in factors), tuple(paths))
