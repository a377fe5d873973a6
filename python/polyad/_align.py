"""Bringing shapes, and pictures with landmarks, into one frame."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._alignment import observed
from polyad._arguments import Floats, count, floats, options, to_json
from polyad._report import Report, report_of, warn

Motion: TypeAlias = Literal["rigid", "similarity", "affine"]


@dataclass(frozen=True)
class Aligned:
    """Shapes in one frame: ``x[i] ≈ reference @ matrices[i] + offsets[i]``."""

    reference: Floats
    """Points × dimensions: centred, and of the shapes' mean size and direction. NaN for a point that no shape has."""
    shapes: Floats
    """Each shape with its transform undone. Missing points stay NaN."""
    matrices: Floats
    """Shapes × dimensions × dimensions. NaN for a shape with too few points to fix its transform."""
    offsets: Floats
    """Shapes × dimensions."""
    report: Report
    """How the fit went. The error is relative to the centred shapes."""


def procrustes(
    x: ArrayLike,
    motion: Motion | None = None,
    *,
    mask: ArrayLike | None = None,
    reflect: bool | None = None,
    method: Literal["stratified", "alternating"] | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
) -> Aligned:
    """Generalised Procrustes: the reference shape, and the transforms that bring it nearest to each shape.

    ``x`` is shapes × points × dimensions, with NaN for a missing point. ``motion`` is ``"similarity"`` by default; a
    rigid or similarity transform mirrors only with ``reflect``. The ``"stratified"`` method, the default, starts from
    the closed-form affine solution.

    >>> procrustes([[[0, 0], [2, 0], [0, 1]], [[5, 5], [5, 9], [3, 5]]]).report.relative_error < 1e-12
    True
    """
    chosen = options(None, tol, max_iter, motion=motion, reflect=reflect, method=method)
    values, seen = observed(x, mask)
    arrays, described = _core.procrustes(to_json(chosen), values, seen)
    description = json.loads(described)
    warn(description, stacklevel=2)
    reference, shapes, matrices, offsets = (array.astype(values.dtype, copy=False) for array in arrays)
    return Aligned(reference, shapes, matrices, offsets, report_of(Report, description))


def align_pictures(
    pictures: ArrayLike | Sequence[ArrayLike],
    landmarks: ArrayLike,
    motion: Motion | None = None,
    *,
    size: tuple[int, int] | None = None,
) -> Floats:
    """The pictures, warped so that their landmarks come as near as they can to the mean shape.

    Each is height × width (× channels), of any size. ``landmarks`` is pictures × points × (x, y), in pixels, with NaN
    for a hidden point. Without a ``size`` (width, height), the result has that of the first picture and the landmarks
    keep their mean place; with one, they are centred and span 60% of it. What lies outside a picture is NaN, which the
    multifactor models take as missing.
    """
    points, seen = observed(landmarks)
    each = [floats(picture) for picture in pictures]  # type: ignore[union-attr]
    if not each or points.shape[:1] != (len(each),):
        raise ValueError(f"there are {len(each)} pictures, but the landmarks have shape {points.shape}")
    if {picture.ndim for picture in each} not in ({2}, {3}):
        raise ValueError("the pictures must all be height × width, or all height × width × channels")
    dtype = np.result_type(*{picture.dtype for picture in each})
    sides = each[0].shape[:2] if size is None else [count(side, "a side") for side in reversed(size)]
    warped = _core.align_pictures(
        to_json(options(None, motion=motion)),
        [np.atleast_3d(picture.astype(dtype, copy=False)) for picture in each],
        sides,
        size is not None,
        points.astype(np.float64, copy=False),
        seen,
    )
    return warped[..., 0] if each[0].ndim == 2 else warped
