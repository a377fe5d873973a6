"""Model files and picture folders."""

import json
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from polyad import _core
from polyad._arguments import Floats, count
from polyad._report import PolyadWarning
from polyad._results import Decomposition, result_of

if TYPE_CHECKING:
    from polyad._estimator import Estimator


def load(path: str | os.PathLike[str]) -> "Decomposition | Estimator":
    """Read any model file, whether Python, the command line or Rust wrote it."""
    model = _core.load(path)
    description = json.loads(model.describe())
    if description["kind"] == "decomposition":
        return result_of(model)
    from polyad._stored import estimator_of

    return estimator_of(model, description)


@dataclass(frozen=True)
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


def read_pictures(
    folder: str | os.PathLike[str], pattern: str | None = None, *, resize: tuple[int, int] | None = None
) -> Pictures:
    """Read a folder of PNG, PGM or JPEG pictures as ``polyad fit`` does.

    In ``pattern``, ``{name}`` captures a factor's label and ``*`` matches anything within one part of a path.
    Without it, sub-folders are the classes. ``resize`` is (width, height).
    """
    size = None if resize is None else [count(side, "a side") for side in reversed(resize)]
    x, paths, described, skipped = _core.read_folder(folder, pattern, size)
    if skipped:
        warnings.warn(skipped, PolyadWarning, stacklevel=2)
    factors = json.loads(described)
    y = np.column_stack([np.array(factor["levels"])[factor["samples"]] for factor in factors])
    return Pictures(x, y, tuple(factor["name"] for factor in factors), tuple(paths))
