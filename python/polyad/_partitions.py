"""Sparse tensors whose entries are the rows of a Dask ``DataFrame``."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from polyad import _core
from polyad._arguments import count
from polyad._coordinates import Absent, Sparse, entries_of, least_size


def frame_of(coords: Any, values: Any, shape: Sequence[int] | None) -> tuple[Any, tuple[int, ...]]:
    """One frame of the coordinates and then the values, and the shape."""
    for name, dtype in coords.dtypes.items():
        if dtype.kind not in "iuf":
            raise ValueError(f"the column {name} of a Dask DataFrame must hold coordinates from 0, not {dtype}")
    if shape is None:
        shape = [least_size(np.array([last], float)) for last in coords.max().compute().fillna(0)]
    if len(shape) != len(coords.columns):
        raise ValueError(f"coords has {len(coords.columns)} columns, but the shape has {len(shape)} modes")
    frame = coords.rename(columns={name: f"mode {mode}" for mode, name in enumerate(coords.columns)})
    return frame.assign(value=values), tuple(count(size, "a size") for size in shape)


def entries_of_partition(frame: Any, shape: Sequence[int], absent: str) -> _core.Entries:
    *coords, values = (frame[name].to_numpy(float, na_value=np.nan) for name in frame.columns)
    return entries_of(tuple(coords), values, shape, absent)


def partitions_of(frame: Any, shape: Sequence[int], absent: str) -> list[Any]:
    """The entries of each partition, delayed. A shuffle first brings the rows of one cell together."""
    from dask.delayed import delayed

    shuffled = frame.shuffle(on=list(frame.columns[:-1]))
    return [delayed(entries_of_partition)(partition, shape, absent) for partition in shuffled.to_delayed()]


def of_long_frame(x: Any, absent: Absent | None) -> Sparse:
    """The tensor of a frame that has columns of coordinates and then one of values."""
    *names, last = x.columns
    sparse = Sparse(x[names], x[last], absent=absent or "missing")
    if absent is None:
        from dask.base import compute

        values = x[last].dropna()
        least, fraction, rows = compute(values.min(), (values % 1).max(), values.size)
        # These two are positive whole numbers only if all the values are.
        _core.check_absent(np.array([least, 2 + fraction], float), sparse.shape, rows)
    return sparse
