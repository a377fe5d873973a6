"""Inpainting, and the measures of pictures and masks."""

import json
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyad import _core
from polyad._algebra import alike, matching
from polyad._alignment import aligned, observed
from polyad._arguments import Flags, Seed, flags, in_memory, options, pixels, seed_of, to_json
from polyad._report import warn
from polyad._restore import Method


def _seen(missing: ArrayLike, shape: tuple[int, ...]) -> Flags:
    marks = np.asarray(missing)
    if marks.shape not in (shape, shape[:2], (*shape[:2], 1)):
        raise ValueError(f"missing has shape {marks.shape}, but the picture has shape {shape}")
    return np.broadcast_to((marks == 0).reshape(shape[:2] + (-1,) * (len(shape) - 2)), shape)


def inpaint(
    image: ArrayLike,
    missing: ArrayLike | None = None,
    *,
    method: Literal["auto", "smooth", "l1"] | Method | None = None,
    impulses: bool = False,
    ringing: bool | None = None,
    random_state: Seed = 0,
) -> NDArray[Any]:
    """Fill the holes of a picture. The result has its type and range, and every undamaged value exactly.

    Parameters
    ----------
    image
        Height × width, or that × channels. NaN is missing.
    missing
        True, or not zero, where a pixel or a single value is missing.
    method
        By default smoothness, low rank, local spectra and similar patches, in the mix that best predicts held-out
        pixels; a hole over 24 pixels wide gets texture from the rest of the picture. ``"smooth"`` is faster; ``"l1"``
        is the decomposition of Luu (2013); the others are those of `complete`.
    impulses
        Also find impulse noise that nothing marks, and replace it.
    ringing
        Whether to clean the ringing that JPEG compression leaves round a scratch, which changes pixels beside the
        holes. The default method does so if the picture clearly shows it.

    Examples
    --------
    >>> import numpy as np, polyad as pa
    >>> ramp = np.add.outer(np.arange(40), np.arange(40)).astype(np.uint8)
    >>> scratch = np.zeros((40, 40), bool)
    >>> scratch[20, 10:30] = True
    >>> bool((pa.inpaint(ramp * ~scratch, scratch) == ramp).all())
    True
    """
    missing, image = aligned(missing, image, "missing"), in_memory(image)
    given, (values, seen) = np.asarray(image), observed(pixels(image))
    if given.ndim not in (2, 3):
        raise ValueError(f"a picture is height × width or height × width × channels, not of shape {given.shape}")
    if missing is not None:
        seen = _seen(missing, given.shape) if seen is None else seen & _seen(missing, given.shape)
    name = None if method is None else str(method).lower().replace("-", "_")
    filled, described = _core.inpaint(
        to_json(options(seed_of(random_state), method=name, impulses=bool(impulses), ringing=ringing)), values, seen
    )
    warn(json.loads(described), stacklevel=2)
    if given.dtype.kind not in "biu":
        return filled.astype(given.dtype if given.dtype.kind == "f" else filled.dtype, copy=False)
    result = given.copy()
    np.copyto(result, np.rint(filled, out=filled), "unsafe", where=filled != values)
    return result


def _range(truth: NDArray[Any], data_range: float | None) -> float:
    if data_range is not None:
        return float(data_range)
    if truth.dtype.kind in "iu" and truth.itemsize <= 2:
        return float(2 ** (8 * truth.itemsize) - 1)
    if truth.size and (truth.min() < 0 or truth.max() > 1):
        raise ValueError("give data_range, since the truth is not of 8 or 16 bits and not from 0 to 1")
    return 1.0


def psnr(truth: ArrayLike, estimate: ArrayLike, data_range: float | None = None) -> float:
    """The peak signal-to-noise ratio in dB. ``data_range`` is by default that of the truth's type, or else 1."""
    a, b = alike(map(pixels, matching([truth, estimate])))
    return _core.similarity(False, a, b, _range(np.asarray(truth), data_range))


def ssim(truth: ArrayLike, estimate: ArrayLike, data_range: float | None = None) -> float:
    """The structural similarity in 7 × 7 windows, averaged over channels. ``data_range`` is as in `psnr`."""
    a, b = alike(map(pixels, matching([truth, estimate])))
    return _core.similarity(True, a, b, _range(np.asarray(truth), data_range))


def f_measure(truth: ArrayLike, found: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """The harmonic mean of the precision and the recall of a mask, where ``mask`` is true if it is given."""
    truth, found, *scored = map(flags, matching([truth, found, *([] if mask is None else [mask])]))
    return _core.f_measure(truth, found, scored[0] if scored else None)
