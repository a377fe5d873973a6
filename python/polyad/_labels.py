"""Labels to factors, and named levels back to labels of the kind that came in."""

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


def storable(label: Any) -> Any:
    """The label as a model file holds it: a flag, a number or text."""
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return label if isinstance(label, bool | float) or (isinstance(label, int) and abs(label) < 2**63) else str(label)


def position(factor: Any, names: list[Any]) -> int:
    """The position of a factor that is given by its name or by its position."""
    if factor in names:
        return names.index(factor)
    if isinstance(factor, numbers.Integral) and 0 <= int(factor) < len(names):
        return int(factor)
    raise ValueError(f"there is no factor {factor!r}; the factors are {', '.join(map(str, names))}")


def _levels(column: NDArray[Any], name: str) -> tuple[NDArray[Any], NDArray[np.intp]]:
    for sample, label in enumerate(column.tolist()):
        if label is None or (isinstance(label, float) and not np.isfinite(label)):
            raise ValueError(f"the label of the factor {name} is missing or infinite for sample {sample}")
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
        if y is None:
            raise ValueError("this estimator requires y to be passed, but the target y is None")
        frame = hasattr(y, "columns") and hasattr(y, "iloc")
        if frame:
            names, flat = list(y.columns), False
            columns = [
                y.iloc[:, k].to_numpy(na_value=None) if y.iloc[:, k].hasnans else y.iloc[:, k].to_numpy()
                for k in range(len(names))
            ]
        else:
            table = np.asarray(y)
            if table.ndim not in (1, 2):
                raise ValueError(f"y should be a 1d array or have one column for each factor, not shape {table.shape}")
            flat = table.ndim == 1
            columns = [table] if flat else list(table.T)
            names = ["class"] if flat else [f"factor{k}" for k in range(len(columns))]
        found = [_levels(column, name) for column, name in zip(columns, names, strict=True)]
        if flat and columns[0].dtype.kind == "f" and (found[0][0] % 1).any():
            raise ValueError("Unknown label type: y is continuous. To use fractions as labels, give them as a column.")
        factors = [
            {"name": str(name), "levels": [storable(level) for level in levels], "samples": samples}
            for name, (levels, samples) in zip(names, found, strict=True)
        ]
        return cls(names, [levels for levels, _ in found], flat, frame), factors

    @classmethod
    def stored(cls, factors: list[dict[str, Any]]) -> "Labels":
        names = [factor["name"] for factor in factors]
        return cls(names, [np.array(factor["levels"]) for factor in factors], flat=names == ["class"])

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
            known = {level: place for place, level in enumerate(own.tolist())}
            new = more[[level not in known for level in more.tolist()]]
            if len(new) and isinstance(storable(own[0]), str) != isinstance(storable(new[0]), str):
                raise ValueError(f"the labels of the factor {factor['name']} mix types, such as numbers and text")
            joined.append(np.concatenate([own, new]) if len(new) else own)
            places = [known.setdefault(level, len(known)) for level in more.tolist()]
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
