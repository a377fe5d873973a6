"""Background subtraction."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._alignment import aligned, observed
from polyad._arguments import Flags, Floats, Seed, count, in_memory, options, pixels, seed_of, to_json


class BackgroundModel:
    """The background of a scene, which can be saved and used on later frames."""

    def __init__(self, model: _core.Model) -> None:
        self._model = model

    def separate(self, frames: ArrayLike, *, mask: ArrayLike | None = None) -> "Separated":
        """Separate a stack of frames, in the units of those that the model was learned from, without learning more."""
        background, foreground = self._model.separate(*observed(pixels(frames), aligned(mask, frames, "the mask")))
        return Separated(background, foreground, self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `polyad.load`, the command line and Rust all read."""
        self._model.save(path)

    def __repr__(self) -> str:
        description = json.loads(self._model.describe())
        return f"BackgroundModel(frame_shape={tuple(description['frame_shape'])}, rank={description['rank']})"


@dataclass(frozen=True, eq=False)
class Separated:
    """Frames, taken apart."""

    background: Floats
    """The background of each frame, in its shape and units."""
    foreground: Flags
    """Frames × height × width, true where something is in front of it."""
    model: BackgroundModel
    """The model of the last window."""

    def __repr__(self) -> str:
        return f"Separated(shape={self.background.shape}, foreground={self.foreground.mean():.1%})"


def _options(rank: int | None, threshold: float | None, window: int | None, random_state: Seed) -> str:
    sizes = {name: count(size, name) for name, size in (("rank", rank), ("window", window)) if size is not None}
    return to_json(options(seed_of(random_state), threshold=threshold, **sizes))


def background(
    frames: ArrayLike | str | os.PathLike[str],
    *,
    mask: ArrayLike | None = None,
    rank: int | None = None,
    threshold: float | None = None,
    window: int | None = None,
    random_state: Seed = 0,
) -> Separated:
    """Tell what moves in a clip from its background, under changing light, swaying leaves and a shaking camera.

    Parameters
    ----------
    frames
        Frames × height × width (× channels); or a video file or a folder of frames. NaN is missing.
    mask
        True where a value is observed.
    rank
        The pictures that each background is a mix of. By default up to 4, as the clip needs.
    threshold
        How far a pixel must stand out, 1 by default. Higher finds less.
    window
        The frames after which the background is learned again: 300, or down to 48 if frames are large.
    """
    if isinstance(frames, str | os.PathLike):
        frames = np.stack(list(read_frames(frames)))
    (behind, front), model = _core.background(
        _options(rank, threshold, window, random_state), *observed(pixels(frames), aligned(mask, frames, "the mask"))
    )
    return Separated(behind, front, BackgroundModel(model))


def stream_background(
    frames: Iterable[ArrayLike] | str | os.PathLike[str],
    *,
    rank: int | None = None,
    threshold: float | None = None,
    window: int | None = None,
    random_state: Seed = 0,
) -> Iterator[Separated]:
    """`background` for a clip of any length, one window at a time, in memory that does not grow."""
    subtractor = _core.Subtractor(_options(rank, threshold, window, random_state))
    rest = iter(read_frames(frames) if isinstance(frames, str | os.PathLike) else frames)
    for first in map(in_memory, rest):
        clip = [first, *map(in_memory, islice(rest, subtractor.window(first.size) - 1))]
        (behind, front), model = subtractor.push(*observed(pixels(clip)))
        yield Separated(behind, front, BackgroundModel(model))


def read_frames(path: str | os.PathLike[str]) -> Iterator[Floats]:
    """The frames of a video file, which needs the program ``ffmpeg``, or of a folder of pictures, each from 0 to 1."""
    clip = _core.Clip(path)
    while (frame := clip.next()) is not None:
        yield frame[..., 0] if frame.shape[2] == 1 else frame
