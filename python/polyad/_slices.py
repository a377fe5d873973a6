"""Slices of different lengths, and the scatter of fluorescence."""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._alignment import modes_json
from polyad._arguments import Floats, floats, options, to_json
from polyad._labelled import Data, Mode, is_a, labelled_mode, unlabel
from polyad._labels import Labels
from polyad._report import PolyadWarning


def is_list_of_matrices(x: Any) -> bool:
    parts = list(x.values()) if isinstance(x, Mapping) else x
    return isinstance(parts, list | tuple) and len(parts) > 0 and any(np.ndim(part) == 2 for part in parts)


def refuse_ragged(x: Any) -> None:
    """Points a list of matrices of different lengths to the method that takes it."""
    if isinstance(x, list | tuple) and x and np.ndim(x[0]) == 2 and len(lengths := {len(part) for part in x}) > 1:
        raise ValueError(
            f"the slices have from {min(lengths)} to {max(lengths)} rows, so they are no tensor; "
            "use parafac2, which takes slices of different lengths"
        )


def _in_the_order_of(part: Any, first: Any, position: Any) -> Any:
    """A DataFrame with its columns as the first slice has them."""
    if not is_a(part, "pandas", "DataFrame") or part.columns.equals(first.columns):
        return part
    if len(differing := first.columns.symmetric_difference(part.columns, sort=False)):
        raise ValueError(f"slice {position} and the first do not have the same columns: only one has {differing[0]!r}")
    return part[first.columns]


def matrices_of(x: Any, mask: Any = None) -> tuple[list[Floats], list[Mode]]:
    """A list or a dict of matrices in one precision, with NaN in the holes; and the modes, if there are any labels."""
    names, parts = (list(x), list(x.values())) if isinstance(x, Mapping) else (list(range(len(x))), list(x))
    has_columns = is_a(parts[0], "pandas", "DataFrame")
    pairs = zip(parts, names, strict=True)
    matrices = [floats(_in_the_order_of(part, parts[0], name) if has_columns else part) for part, name in pairs]
    for name, matrix in zip(names, matrices, strict=True):
        if matrix.ndim != 2:
            raise ValueError(
                f"each slice must be a matrix of rows × columns, but slice {name} has shape {matrix.shape}"
            )
    if mask is not None:
        if [np.shape(own) for own in mask] != [matrix.shape for matrix in matrices]:
            raise ValueError("the mask must be a list with an array in the shape of each slice")
        matrices = [np.where(seen, matrix, np.nan) for seen, matrix in zip(mask, matrices, strict=True)]
    dtype = np.result_type(*{matrix.dtype for matrix in matrices})
    modes: list[Mode] = []
    if has_columns or isinstance(x, Mapping):
        columns = labelled_mode(parts[0].columns.name, "column", parts[0].columns) if has_columns else None
        samples = labelled_mode("sample", "", np.fromiter(names, object))
        modes = [
            samples,
            ("row", list(range(max(map(len, matrices))))),
            columns or ("column", list(range(matrices[0].shape[1]))),
        ]
    return [matrix.astype(dtype, copy=False) for matrix in matrices], modes


def _data(values: Floats, modes: str) -> Data:
    return Data(values, [(mode["name"], mode["levels"]) for mode in json.loads(modes)])


def slices(x: Any, modes: Sequence[str] = (), **reading: Any) -> Data:
    """Matrices that have the same columns as one array of slices × rows × columns, with NaN for what a slice lacks.

    Parameters
    ----------
    x
        A list or a dict of matrices; a folder with a file for each; or a table, as a file or a ``DataFrame``.
    modes
        For a table, the column that names the slices; then perhaps the one that orders their rows; then perhaps the one
        that names the columns. Without that, every other column is a variable.
    **reading
        For a file, ``key``, ``value`` and the other text or number options of `read`.

    Returns
    -------
    Data
        What `parafac2`, `monitor`, `split_half` and `rank_study` take.

    References
    ----------
    Kiers, ten Berge and Bro (1999), "PARAFAC2. Part I", Journal of Chemometrics 13.

    Examples
    --------
    >>> import pandas as pd, polyad as pa
    >>> log = pd.DataFrame({"batch": [*"aaabb"], "flow": [1.0, 2, 3, 4, 5], "heat": [6.0, 7, 8, 9, 10]})
    >>> pa.slices(log, ["batch"])
    Data(shape=(2, 3, 2), modes=['batch', 'row', 'column'], missing=2)
    """
    names = [modes] if isinstance(modes, str) else list(modes)
    if isinstance(x, str | os.PathLike):
        missing = np.array(reading.pop("missing", ()), object).astype(str).ravel()
        values, described, skipped = _core.read_slices(
            x, to_json(options(None, modes=names, missing=missing, **reading))
        )
        if skipped:
            warnings.warn(skipped, PolyadWarning, stacklevel=2)
        return _data(values, described)
    if reading:
        raise TypeError(f"{', '.join(reading)} applies only to a file")
    if is_a(x, "pandas", "DataFrame"):
        if not names or not set(names) <= set(x.columns):
            raise ValueError(f"modes must name the column of the slices among {list(x.columns)}, not {names}")
        rest = x.drop(columns=names)
        factors = to_json(Labels.encode(x[names])[1])
        return _data(*_core.slices_of(factors, floats(rest, np.float64), [str(name) for name in rest.columns]))
    if names or not is_list_of_matrices(x):
        raise TypeError("slices takes a list or a dict of matrices, a path, or a DataFrame with its modes")
    matrices, labelled = matrices_of(x)
    return Data(_core.padded(matrices), labelled)


def as_array(x: Any, mask: Any = None) -> tuple[Any, Any]:
    """A path, or a list or dict of matrices, as padded slices that hold their mask; anything else as it is."""
    if isinstance(x, str | os.PathLike):
        return slices(x), mask
    if not is_list_of_matrices(x):
        return x, mask
    matrices, modes = matrices_of(x, mask)
    return Data(_core.padded(matrices), modes), None


def hide_scatter(
    x: ArrayLike,
    emission: ArrayLike | None = None,
    excitation: ArrayLike | None = None,
    *,
    rayleigh: float = 15.0,
    second_order: float = 15.0,
    raman: float = 5.0,
    raman_shift: float = 3400.0,
) -> Any:
    """Fluorescence data with NaN where Rayleigh and Raman scatter lie, which no trilinear model fits.

    Parameters
    ----------
    x
        Samples × emission × excitation, or one such matrix. The last two modes may be the other way round if their
        lengths differ, and labelled data may have them anywhere.
    emission, excitation
        The wavelengths in nanometres. Left out, they are the labels of ``x``.
    rayleigh, second_order, raman
        The nanometres to hide to either side of each band; 0 keeps it. All emission below the first goes with it.
    raman_shift
        The solvent's Raman shift in cm⁻¹; that of water by default.

    Returns
    -------
    array
        A copy, labelled as ``x`` was.

    References
    ----------
    Bahram, Bro, Stedmon and Afkhami (2006), "Handling of Rayleigh and Raman scatter for PARAFAC modeling of
    fluorescence data using interpolation", Journal of Chemometrics 20.

    Examples
    --------
    >>> import numpy as np, polyad as pa
    >>> pa.hide_scatter(np.ones((5, 1)), [290, 335, 400, 600, 650], [300]).ravel()
    array([nan, nan,  1., nan,  1.])
    """
    if (emission is None) != (excitation is None):
        raise ValueError("give the wavelengths of both the emission and the excitation, or neither")
    plain, wavelengths = unlabel(x), None
    values = floats(plain.array)
    if emission is not None and excitation is not None:
        both = [floats(own, np.float64).ravel() for own in (emission, excitation)]
        if values.ndim < 2:
            raise ValueError(f"x must have the modes emission and excitation, but its shape is {values.shape}")
        is_swapped = values.shape[-2:] != (len(both[0]), len(both[1])) == values.shape[:-3:-1]
        places = [values.ndim - 2, values.ndim - 1][:: -1 if is_swapped else 1]
        wavelengths = to_json([{"mode": mode, "nanometres": own} for mode, own in zip(places, both, strict=True)])
    bands = to_json({"rayleigh": rayleigh, "second_order": second_order, "raman": raman, "raman_shift": raman_shift})
    return plain.like(_core.hide_scatter(bands, values, wavelengths, modes_json(plain.modes)))
