"""Arrays that go with other data or with a model, aligned by name and label as they come in."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._arguments import Flags, Floats, flags, floats, in_memory, to_json
from polyad._labelled import Data, Mode, is_a, labelled_mode, unlabel


def modes_json(modes: list[Mode]) -> str:
    """Modes as the extension takes them."""
    return to_json([{"name": name, "levels": levels} for name, levels in modes])


@dataclass(frozen=True)
class Alignment:
    """How an array must be transposed and reordered to lie as its reference does. The default leaves it as it is."""

    axes: tuple[int | None, ...] = ()
    """For each mode of the reference, the mode of the array that goes there; ``None`` if the array lacks it."""
    slices: tuple[list[int] | None, ...] = ()
    """For each mode of the array, the slices to take; ``None`` if it is in order."""

    @classmethod
    def of(cls, given: list[Mode], reference: list[Mode], name: str, samples: int | None = None) -> "Alignment":
        """The alignment of the argument ``name``: a mask or the like, or new samples along the mode ``samples``."""
        if not given or not reference or given == reference:
            return cls()
        try:
            found = json.loads(_core.alignment(modes_json(reference), modes_json(given), samples))
        except ValueError as error:
            raise ValueError(f"in {name}, {error}; to go by position, pass a plain array") from None
        is_in_order = found["axes"] == list(range(len(given))) and not any(found["slices"])
        return cls() if is_in_order else cls(tuple(found["axes"]), tuple(found["slices"]))

    def __bool__(self) -> bool:
        return bool(self.axes)

    def apply(self, array: Any) -> Any:
        """The array as its reference lies, with a mode of size one for each that it lacks."""
        if not self or array is None:
            return array
        array = in_memory(array)
        for axis, slices in enumerate(self.slices):
            array = array if slices is None else array.take(slices, axis)
        array = array.transpose([axis for axis in self.axes if axis is not None])
        return array[tuple(np.newaxis if axis is None else slice(None) for axis in self.axes)]

    def undo(self, array: Any) -> Any:
        """A result for aligned samples, laid out as those came."""
        if not self or array is None:
            return array
        array = array[tuple(0 if axis is None else slice(None) for axis in self.axes)]
        array = array.transpose(np.argsort([axis for axis in self.axes if axis is not None]))
        for axis, slices in enumerate(self.slices):
            array = array if slices is None else array.take(np.argsort(slices), axis)
        return array


def has_labels(x: Any) -> bool:
    kinds = [("xarray", "DataArray"), ("pandas", "DataFrame"), ("pandas", "Series")]
    return isinstance(x, Data) or any(is_a(x, *kind) for kind in kinds)


def modes_and_values(x: Any) -> tuple[list[Mode], Any]:
    """The modes to align ``x`` by, and its values. A dimension without a coordinate has no labels."""
    plain = unlabel(x, series=True)
    if is_a(x, "xarray", "DataArray"):
        pairs = zip(x.dims, plain.modes, strict=True)
        return [(name, levels if dim in x.indexes else []) for dim, (name, levels) in pairs], plain.array
    return plain.modes, plain.array


def axes_of(x: Any, *, rows: bool = True) -> list[Mode]:
    """The modes of ``numpy.asarray(x)``: no table is long here. Without ``rows``, those of a table are unlabelled."""
    if is_a(x, "pandas", "DataFrame"):
        index = x.index if rows else x.index[:0]
        return [labelled_mode(index.name, "row", index), labelled_mode(x.columns.name, "column", x.columns)]
    return [labelled_mode(x.index.name, "row", x.index)] if is_a(x, "pandas", "Series") else modes_and_values(x)[0]


def feature_modes(x: Any) -> list[Mode]:
    """The modes of samples, without the labels of the samples themselves: what new ones are aligned with."""
    return [(name, levels if mode else []) for mode, (name, levels) in enumerate(axes_of(x, rows=False))]


def _spread(values: Any, alignment: Alignment, shape: tuple[int, ...]) -> Any:
    """The aligned values, repeated along the modes of ``shape`` that they lack."""
    values = alignment.apply(values)
    if None not in alignment.axes:
        return values
    sizes = zip(alignment.axes, values.shape, shape, strict=True)
    return np.broadcast_to(values, [whole if axis is None else own for axis, own, whole in sizes])


def alongside(other: Any, x: Any, name: str) -> Any:
    """The argument ``name``, such as a mask or weights, laid out as the tensor of ``x``, which may be a long table.

    Without labels on both sides it goes by position. An entry for which a long table has no row is zero.
    """
    if not has_labels(other):
        return other
    (given, values), (reference, tensor) = modes_and_values(other), modes_and_values(x)
    if is_a(other, "pandas", "Series") or is_a(other, "pandas", "DataFrame"):
        values = floats(values)
        values = np.where(np.isnan(values), 0, values)
    return _spread(values, Alignment.of(given, reference, name), np.shape(tensor))


def aligned(other: Any, x: Any, name: str) -> Any:
    """The argument ``name``, laid out as ``numpy.asarray(x)``. Without labels on both sides it goes by position."""
    if not has_labels(other) or not has_labels(x):
        return other
    return _spread(other, Alignment.of(axes_of(other), axes_of(x), name), x.shape)


def along(other: Any, x: Any, mode: int, name: str) -> Any:
    """A vector or the rows of a matrix, with their entries in the order of the labels of one mode of ``x``."""
    given = axes_of(other, rows=False)
    labels = axes_of(x)[mode : mode + 1] if given else []
    if not labels:
        return other
    rows = Alignment.of(given, [("row", []), *labels], name, samples=0).apply(other)
    return rows[0] if len(given) == 1 else rows


def observed(x: Any, mask: ArrayLike | None = None) -> tuple[Floats, Flags | None]:
    """The values, and the mask that joins ``mask``, aligned with them, with that of a masked array."""
    mask, x = aligned(mask, x, "the mask"), in_memory(x)
    values, seen = floats(np.ma.getdata(x)), None
    if mask is not None:
        seen = np.ma.filled(in_memory(mask), False)
        if seen.shape != values.shape:
            raise ValueError(f"the mask has shape {seen.shape}, but the data has shape {values.shape}")
        if seen.dtype != bool and not ((seen == 0) | (seen == 1)).all():
            raise ValueError("a mask holds only true (or 1) for observed and false (or 0) for missing")
        seen = flags(seen)
    if isinstance(x, np.ma.MaskedArray):
        own = ~np.ma.getmaskarray(x)
        seen = own if seen is None else seen & own
    return values, seen
