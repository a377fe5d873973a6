"""Labels to factors, and named levels back to labels of the kind that came in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _storable(label: Any) -> Any:
    """The label as a model file holds it: a flag, a number or text."""
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return label if isinstance(label, bool | float) or (isinstance(label, int) and abs(label) < 2**63) else str(label)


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
        factors = [
            {"name": str(name), "levels": [_storable(level) for level in levels], "samples": samples}
            for name, (levels, samples) in zip(names, found, strict=True)
        ]
        return cls(names, [levels for levels, _ in found], flat, frame), factors

    @classmethod
    def stored(cls, factors: list[dict[str, Any]]) -> "Labels":
        names = [factor["name"] for factor in factors]
        return cls(names, [np.array(factor["levels"]) for factor in factors], flat=names == ["class"])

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
