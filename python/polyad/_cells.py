"""A decomposition at single cells: its values there, and the cells and slices that surprise it."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyad import _core
from polyad._alignment import Alignment, modes_and_values, modes_json
from polyad._arguments import Floats, floats
from polyad._coordinates import Absent, Sparse, columns_of, wrapped
from polyad._labelled import Mode, is_a, labelled_mode
from polyad._tables import as_sparse


@dataclass(frozen=True, eq=False)
class Anomalies:
    """The cells or the slices that are most surprising under a model, the most surprising first.

    It prints as a table. ``anomalies[name]`` is one column: the labels of a mode, or one of these.

    Attributes
    ----------
    coords
        Anomalies × modes; for slices, the one mode.
    columns
        For cells, ``value``, ``expected`` and ``surprise``. For slices, ``total``, ``misfit``, ``profile`` and
        ``surprise``. See `Decomposition.anomalies`.
    """

    coords: NDArray[np.int64]
    columns: dict[str, Any]

    def __len__(self) -> int:
        return len(self.coords)

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def to_pandas(self) -> Any:
        """The same as a ``pandas.DataFrame``."""
        import pandas

        return pandas.DataFrame(self.columns)

    def __repr__(self) -> str:
        texts = [
            [name, *(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in column)]
            for name, column in self.columns.items()
        ]
        padded = [[text.rjust(max(map(len, column))) for text in column] for column in texts]
        return "\n".join("  ".join(row) for row in zip(*padded, strict=True))


def values_at(model: _core.Model, coords: Any, modes: list[Mode], order: int) -> Floats:
    """The model's values at cells that are given by their positions or, in pandas, by their labels."""
    table = coords.to_frame(index=False) if is_a(coords, "pandas", "MultiIndex") else coords
    if not modes or not is_a(table, "pandas", "DataFrame"):
        columns = columns_of(table, order)
        return model.at(columns, len(columns[0]), "[]")
    names = [name for name, _ in modes]
    table = table[names] if set(names) <= set(table.columns) else table
    found = [table.iloc[:, column].factorize(use_na_sentinel=False) for column in range(len(table.columns))]
    given = [
        labelled_mode(name if isinstance(name, str) else None, f"mode {mode}", labels)
        for mode, (name, (_, labels)) in enumerate(zip(table.columns, found, strict=True))
    ]
    columns = columns_of(tuple(codes for codes, _ in found), order)
    return model.at(columns, len(table), modes_json(given)) if len(table) else np.zeros(0)


def aligned_entries(model: _core.Model, x: Sparse, samples: int | None) -> _core.Entries:
    """The entries of ``x``, laid out as the model is. It may lack some of the model's labels."""
    return model.align(x._entries, modes_json(list(x.modes)), samples) if x.modes else x._entries


def _entries_of_fitted(model: _core.Model, x: Any, modes: list[Mode], absent: Absent | None) -> _core.Entries:
    if (sparse := as_sparse(x, absent, keep=absent is not None)) is not None:
        return aligned_entries(model, sparse, None)
    given, values = modes_and_values(x)
    return _core.Entries.of_observed(floats(Alignment.of(given, modes, "x").apply(values)))


def anomalies_of(
    model: _core.Model, x: Any, absent: Absent | None, modes: list[Mode], order: int, mode: int | None, count: int
) -> Anomalies:
    found = json.loads(model.anomalies(_entries_of_fitted(model, x, modes, absent), mode, count))
    shown = range(order) if mode is None else [mode]
    coords = np.array([own["index"] for own in found], np.int64).reshape(len(found), len(shown))
    columns: dict[str, Any] = {}
    numbers = ("value", "expected", "surprise") if mode is None else ("total", "misfit", "profile", "surprise")
    for own, indices in zip(shown, coords.T.tolist(), strict=True):
        name, levels = modes[own] if modes else ("", [])
        name = name if name and name not in (*numbers, *columns) else f"mode {own}"
        columns[name] = [levels[index] for index in indices] if levels else indices
    return Anomalies(coords, columns | {name: np.array([own[name] for own in found], float) for name in numbers})


def sparse_outliers(model: _core.Model, x: Sparse) -> Sparse:
    """One at each outlier of the data that a robust model was fitted to."""
    flags = model.outliers()
    coords = x.coords[model.outliers_among(x._entries)] if flags is None else np.argwhere(flags)
    return wrapped(Sparse(coords, 1.0, x.shape)._entries, x.modes)
