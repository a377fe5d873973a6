"""Labelled arrays whose dates and timestamps are put in order and on their grid."""

import json
import sys
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyad import _core
from polyad._arguments import floats
from polyad._labelled import Data, Labelled, unlabel


@dataclass(frozen=True)
class Gridded:
    """An input on its time grid."""

    labelled: Labelled
    places: dict[int, NDArray[np.intp]] = field(default_factory=dict)
    """For each mode of times, the place on the grid of each slice that the input had."""

    def spread(self, array: NDArray[Any], fill: Any) -> NDArray[Any]:
        """An array of the input's shape on the grid, with ``fill`` at the times that were missing."""
        for mode, places in self.places.items():
            shape = (*array.shape[:mode], len(self.labelled.modes[mode][1]), *array.shape[mode + 1 :])
            whole = np.full(shape, fill, array.dtype)
            whole[(slice(None),) * mode + (places,)] = array
            array = whole
        return array

    def gathered(self, array: NDArray[Any]) -> NDArray[Any]:
        """The slices of an array on the grid that the input had, in its order."""
        for mode, places in self.places.items():
            array = array.take(places, mode)
        return array


def _grid(index: Any) -> tuple[NDArray[np.intp], Any] | None:
    """The place of each label of a pandas index on its grid, and the index of the grid; none unless they are times."""
    pandas = sys.modules["pandas"]
    kind = index.inferred_type
    if not len(index) or index.hasnans or kind not in ("datetime64", "datetime", "date", "period", "string"):
        return None
    times = index.to_timestamp() if kind == "period" else index
    grid = _core.time_grid(list(times) if kind == "string" else [own.isoformat() for own in times])
    if grid is None:
        return None
    places, labels, by_wall_clock = np.array(grid[0], np.intp), grid[1], grid[2]
    if len(labels) == len(index):
        return places, index[np.argsort(places)]
    if kind == "string":
        return places, pandas.Index(labels, name=index.name)
    if kind != "datetime64":
        stamps = [pandas.Timestamp(own) for own in labels]
        if kind == "period":
            return places, pandas.DatetimeIndex(stamps, name=index.name).to_period(index.freq)
        return places, pandas.Index([own.date() if kind == "date" else own for own in stamps], object, name=index.name)
    if index.tz is None:
        whole = pandas.to_datetime(labels, format="ISO8601")
    elif by_wall_clock:
        walls = pandas.DatetimeIndex([pandas.Timestamp(own).tz_localize(None) for own in labels])
        whole = walls.tz_localize(index.tz, ambiguous=np.ones(len(walls), bool), nonexistent="shift_forward")
    else:
        whole = pandas.to_datetime(labels, format="ISO8601", utc=True).tz_convert(index.tz)
    return places, whole.as_unit(index.unit).rename(index.name)


def _of_data(x: Data) -> Gridded:
    grids = {mode: _core.time_grid([str(own) for own in levels]) for mode, (_, levels) in enumerate(x.modes)}
    if x._table is None or not any(grids.values()):
        return Gridded(unlabel(x))
    values, described, table, times = x._table.on_time_grid(floats(x.values))
    whole = Data(values, [(mode["name"], mode["levels"]) for mode in json.loads(described)], table)
    return Gridded(unlabel(whole), {mode: np.array(grid[0]) for mode, grid in grids.items() if grid and mode in times})


def on_time_grid(x: Any) -> Gridded:
    """``x`` without its labels, with NaN at the times that were missing."""
    if isinstance(x, Data):
        return _of_data(x)
    plain = unlabel(x, series=True)
    grids = {mode: grid for mode, index in enumerate(plain.indexes) if (grid := _grid(index))}
    if not grids or plain.reindexed is None:
        return Gridded(plain)
    places = {mode: own for mode, (own, _) in grids.items()}
    indexes = [grids[mode][1] if mode in grids else index for mode, index in enumerate(plain.indexes)]
    gridded = Gridded(plain.reindexed(indexes, places), places)
    return replace(gridded, labelled=replace(gridded.labelled, array=gridded.spread(floats(plain.array), np.nan)))
