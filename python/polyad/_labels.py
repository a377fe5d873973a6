"""Labels to factors, and named levels back to labels of the kind that came in."""

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyad._label_types import storable, typed, typed_array, untyped, untyped_array

_MISSING_AS_TEXT = ("nan", "<NA>")
"""What NumPy makes of NaN and of ``pandas.NA`` in an array of text."""


def position(factor: Any, names: list[Any]) -> int:
    """The position of a factor that is given by its name or by its position."""
    if factor in names:
        return names.index(factor)
    if isinstance(factor, numbers.Integral) and 0 <= int(factor) < len(names):
        return int(factor)
    raise ValueError(f"there is no factor {factor!r}; the factors are {', '.join(map(str, names))}")


def _is_missing(label: Any) -> bool:
    if isinstance(label, float | np.floating):
        return not np.isfinite(label)
    # NaT is unequal to itself, and pandas.NA is neither equal nor unequal.
    is_itself = label == label
    return label is None or not isinstance(is_itself, bool | np.bool_) or not is_itself


def _ensure_labelled(column: NDArray[Any], name: Any) -> None:
    is_text = column.dtype.kind == "U"
    for sample, label in enumerate(column.tolist()):
        if _is_missing(label) or (is_text and label in _MISSING_AS_TEXT):
            raise ValueError(
                f"the label of the factor {name} is missing or infinite for sample {sample}, in row {sample} of y"
            )


def _table(y: Any) -> NDArray[Any]:
    """``y`` as an array. A list stays one of objects where NumPy would turn NaN into text or round a whole number."""
    table: NDArray[Any] = np.asanyarray(y)
    if isinstance(y, list | tuple) and table.dtype.kind in "fSU":
        objects = np.array(y, object)
        is_rounded = table.dtype.kind == "f" and (objects != table.astype(object)).any()
        if is_rounded or any(_is_missing(label) or label in _MISSING_AS_TEXT for label in objects.flat):
            return objects
    return table


def _columns(y: Any) -> tuple[list[Any], list[NDArray[Any]], bool]:
    """The name and the labels of each factor of ``y``, none of them missing, and whether ``y`` is a vector."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    if _is_frame(y):
        names, flat = list(y.columns), False
        columns = [y.iloc[:, k].to_numpy() for k in range(len(names))]
    else:
        table = _table(y)
        if table.ndim not in (1, 2):
            raise ValueError(f"y should be a 1d array or have one column for each factor, not shape {table.shape}")
        flat = table.ndim == 1
        columns = [table] if flat else list(table.T)
        names = ["class"] if flat else [f"factor{k}" for k in range(len(columns))]
    for column, name in zip(columns, names, strict=True):
        _ensure_labelled(column, name)
    return names, [np.asarray(column) for column in columns], flat


def _is_frame(y: Any) -> bool:
    return hasattr(y, "columns") and hasattr(y, "iloc")


def _levels(column: NDArray[Any], name: str) -> tuple[NDArray[Any], NDArray[np.intp]]:
    try:
        return np.unique(column, return_inverse=True)
    except TypeError:
        raise ValueError(f"the labels of the factor {name} mix types, such as numbers and text") from None


@dataclass(frozen=True)
class Labels:
    """The levels of each factor, and the form that ``y`` had."""

    names: list[Any]
    levels: list[NDArray[Any]]
    flat: bool
    frame: bool = False

    @classmethod
    def encode(cls, y: Any) -> tuple["Labels", list[dict[str, Any]]]:
        """The labels of ``y``, and its factors as the extension takes them."""
        names, columns, flat = _columns(y)
        found = [_levels(column, name) for column, name in zip(columns, names, strict=True)]
        if flat and columns[0].dtype.kind == "f" and (found[0][0] % 1).any():
            raise ValueError("Unknown label type: y is continuous. To use fractions as labels, give them as a column.")
        factors = [
            {"name": str(name), "levels": [storable(level) for level in levels], "samples": samples}
            for name, (levels, samples) in zip(names, found, strict=True)
        ]
        return cls(names, [levels for levels, _ in found], flat, _is_frame(y)), factors

    @classmethod
    def stored(cls, factors: list[dict[str, Any]]) -> "Labels":
        names = [factor["name"] for factor in factors]
        return cls(names, [np.array(factor["levels"]) for factor in factors], flat=names == ["class"])

    @classmethod
    def annotated(cls, annotation: dict[str, Any]) -> "Labels":
        """The inverse of `annotation`."""
        names, levels = map(untyped, annotation["names"]), map(untyped_array, annotation["levels"])
        return cls(list(names), list(levels), annotation["flat"], annotation["frame"])

    def annotation(self) -> dict[str, Any]:
        """These labels as JSON, with their types."""
        names, levels = map(typed, self.names), map(typed_array, self.levels)
        return {"names": list(names), "levels": list(levels), "flat": self.flat, "frame": self.frame}

    def first_column(self, y: Any) -> NDArray[Any]:
        """The labels of the first factor in more labels: the column of its name, or else the first."""
        names, columns, _ = _columns(y)
        return columns[names.index(self.names[0]) if _is_frame(y) and self.names[0] in names else 0]

    def _matched(self, y: Any) -> tuple[list[NDArray[Any]], list[dict[str, Any]]]:
        """The levels and the factors of more labels, whose columns are these factors by name or else by position."""
        more, factors = self.encode(y)
        if len(factors) != len(self.names):
            raise ValueError(f"the model has {len(self.names)} factors, but the labels have {len(factors)} columns")
        named = more.frame and set(more.names) == set(self.names)
        order = [more.names.index(name) for name in self.names] if named else range(len(factors))
        factors = [factors[k] | {"name": str(name)} for k, name in zip(order, self.names, strict=True)]
        return [more.levels[k] for k in order], factors

    def extended(self, y: Any) -> tuple["Labels", list[dict[str, Any]]]:
        """These labels with the new levels of ``y`` at their ends, and the factors of ``y`` with all those levels."""
        (found, factors), joined = self._matched(y), []
        for own, more, factor in zip(self.levels, found, factors, strict=True):
            known = {level: place for place, level in enumerate(own)}
            new = more[[level not in known for level in more]]
            if len(new) and isinstance(storable(own[0]), str) != isinstance(storable(new[0]), str):
                raise ValueError(f"the labels of the factor {factor['name']} mix types, such as numbers and text")
            joined.append(np.concatenate([own, new]) if len(new) else own)
            places = [known.setdefault(level, len(known)) for level in more]
            factor["levels"] = [storable(level) for level in (*own, *new)]
            factor["samples"] = np.array(places, int)[factor["samples"]]
        return replace(self, levels=joined), factors

    def rows(self, y: Any) -> list[dict[Any, Any]]:
        """For each row of more labels, the level of each factor."""
        columns = [[factor["levels"][level] for level in factor["samples"]] for factor in self._matched(y)[1]]
        return [dict(zip(self.names, row, strict=True)) for row in zip(*columns, strict=True)]

    def decode(self, named: list[list[int]]) -> Any:
        """The labels of these levels, in the form that ``y`` had."""
        columns = [levels[positions] for levels, positions in zip(self.levels, named, strict=True)]
        if self.flat:
            return columns[0]
        if self.frame:
            import pandas as pd

            return pd.DataFrame(dict(zip(self.names, columns, strict=True)))
        if len({column.dtype.kind for column in columns}) > 1:
            columns = [column.astype(object) for column in columns]
        return np.column_stack(columns)
