"""Fitted decompositions."""

import json
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from polyad import _core
from polyad._arguments import Flags, Floats
from polyad._report import Report, report_of


def _identity(size: int, dtype: Any) -> Floats:
    """A read-only identity matrix whose memory grows with its side, not with its area."""
    pulse = np.zeros(2 * size - 1, dtype)
    pulse[size - 1] = 1
    return np.lib.stride_tricks.sliding_window_view(pulse, size)[::-1]


class Decomposition:
    """What every fitted decomposition can do. It unpacks like a tuple, and TensorLy accepts ``tuple(result)``."""

    def __init__(self, model: _core.Model, description: dict[str, Any]) -> None:
        self._model, self._description = model, description

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the data."""
        return tuple(self._description["shape"])

    @cached_property
    def report(self) -> Report:
        """How the fit went."""
        return report_of(self._description)

    @cached_property
    def outliers(self) -> Flags | None:
        """For a robust fit, true at each observed entry that is far from the model; otherwise ``None``."""
        return self._model.outliers()

    def to_tensor(self) -> Floats:
        """The model's value at every entry: the data without its noise, holes and outliers."""
        return self._model.to_tensor()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `polyad.load`, the command line and Rust all read."""
        self._model.save(path)

    @cached_property
    def _parts(self) -> tuple[Floats, list[Floats]]:
        dtype = self._description["precision"]
        middle, factors = self._model.parts()
        return middle.astype(dtype, copy=False), [
            _identity(size, dtype) if factor is None else factor.astype(dtype, copy=False)
            for size, factor in zip(self.shape, factors, strict=True)
        ]

    def _tuple(self) -> tuple[Any, ...]:
        return self._parts

    def __iter__(self) -> Iterator[Any]:
        return iter(self._tuple())

    def __len__(self) -> int:
        return len(self._tuple())

    def __getitem__(self, position: int) -> Any:
        return self._tuple()[position]

    def __reduce__(self) -> tuple[Any, ...]:
        return result_of, (self._model,)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(shape={self.shape}, rank={getattr(self, 'rank', None)}, "
            f"relative_error={self.report.relative_error:.4g}, converged={self.report.converged})"
        )


class TuckerResult(Decomposition):
    """A Tucker model. It unpacks as ``(core, factors)``."""

    @property
    def core(self) -> Floats:
        """How the factors' columns interact."""
        return self._parts[0]

    @property
    def factors(self) -> list[Floats]:
        """For each mode, size × rank with orthonormal columns; the identity for a mode left whole."""
        return self._parts[1]

    @property
    def rank(self) -> tuple[int, ...]:
        """The rank of each mode."""
        return self.core.shape


class SvdResult(Decomposition):
    """A matrix of low rank. It unpacks as ``(u, s, vt)``."""

    @property
    def u(self) -> Floats:
        """Rows × rank, with orthonormal columns."""
        return self._parts[1][0]

    @property
    def s(self) -> Floats:
        """The singular values, largest first."""
        return self._parts[0].diagonal().copy()

    @property
    def vt(self) -> Floats:
        """Rank × columns, with orthonormal rows."""
        return self._parts[1][1].T

    @property
    def rank(self) -> int:
        """The number of components."""
        return len(self._parts[0])

    def _tuple(self) -> tuple[Any, ...]:
        return self.u, self.s, self.vt


def result_of(model: _core.Model) -> Decomposition:
    description = json.loads(model.describe())
    kinds: dict[str, type[Decomposition]] = {"svd_l1": SvdResult}
    return kinds.get(description["method"]["name"], TuckerResult)(model, description)
