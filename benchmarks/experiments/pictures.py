"""Sections 6.2 and 6.3: backgrounds and inpainting."""

import time

import cv2
import numpy as np
import polyad as pa
import sets
from cases.pictures import NAMES, biharmonic, f_measure, mixture, neighbours
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import map_coordinates


def facade(data, _):
    """PSNR in dB, and seconds, on the facade. The thesis's own crop of it is 250 × 219, and its PSNR is in brackets."""
    published = {
        "lrtc": (32.1, 12.4, 9.7),
        "falrtc": (36.3, 33.4, 27.2),
        "falrtc_exact": (36.5, 33.4, 27.2),
        "silrtc": (36.3, 32.5, 22.4),
        "silrtc_exact": (34.4, 33.4, 9.8),
        "halrtc": None,
        "l1": (36.3, 33.1, 27.1),
        "smooth": None,
        "auto": None,
    }
    truth, shares = sets.picture(data, "facade"), (0.3, 0.5, 0.9)
    yield ["Missing", *(f"{share:.0%}" for share in shares)]

    def cell(method, position):
        missing, start = np.random.default_rng(0).random(truth.shape) < shares[position], time.perf_counter()
        filled = pa.inpaint(truth * ~missing, missing, method=method)
        theirs = f" ({published[method][position]})" if published[method] else ""
        return f"{pa.psnr(truth, filled):.1f}{theirs}, {time.perf_counter() - start:.1f} s"

    for method in published:
        yield [f"`{method}`", *(cell(method, position) for position in range(3))]


def holes(data, _):
    """PSNR in dB of polyad, and of the best of scikit-image's biharmonic and OpenCV's two methods."""
    rng, page, blocks = np.random.default_rng(0), Image.new("1", (256, 256)), np.zeros((256, 256), bool)
    words = "Some words lie across\nthis picture, and all\nof them have to go:\n0123456789 ABCDEF\n" * 2
    ImageDraw.Draw(page).text((6, 4), words, 1, ImageFont.load_default(24), spacing=7)
    for row, column in rng.integers(0, 236, (12, 2)):
        blocks[row : row + 20, column : column + 20] = True
    masks = {f"{share:.0%} of the pixels": rng.random((256, 256)) < share for share in (0.2, 0.5, 0.9)}
    yield ["Missing", *NAMES]

    def cell(truth, missing):
        x = truth * ~missing[..., None]
        peers = [biharmonic(x, missing), *(cv2.inpaint(x, np.uint8(missing), 3, kind) for kind in (0, 1))]
        return f"{pa.psnr(truth, pa.inpaint(x, missing)):.1f} / {max(pa.psnr(truth, own) for own in peers):.1f}"

    for name, missing in (masks | {"Text": np.array(page, int) > 0, "Twelve 20 × 20 blocks": blocks}).items():
        yield [name, *(cell(sets.picture(data, own), missing) for own in NAMES)]


def clips(data, _):
    """The F-measure on highway, in grey, and on harder clips that are made from it."""
    (x, truth), rng = sets.highway(data), np.random.default_rng(1)
    (down, across), ramp = np.indices(x.shape[1:]), np.linspace(0, 1, len(x))[:, None, None]
    waves = ([down + 1.5 * np.sin(t / 4 + across / 20), across + 2 * np.sin(t / 3 + down / 15)] for t in range(len(x)))
    shakes = [[down + a, across + b] for a, b in rng.normal(0, 2.5, (len(x), 2))]

    def moved(frames, places, order):
        return np.array(
            [map_coordinates(a, b, order=order, mode="nearest") for a, b in zip(frames, places, strict=True)]
        )

    made = {
        "As it is": (x, truth),
        "Light that nearly doubles": (x * (0.5 + 0.4 * ramp) + 30 * ramp * across / 320, truth),
        "Swaying by 2 pixels": (moved(x, waves, 1), truth),
        "Shaking by 2.5 pixels": (moved(x, shakes, 1), moved(truth, shakes, 0)),
        "Noise of 8 levels": (x + rng.normal(0, 8, x.shape), truth),
    }
    yield ["Clip", "polyad", "OpenCV MOG2", "OpenCV KNN"]
    for name, (frames, own) in made.items():
        frames = np.uint8(np.clip(frames, 0, 255))
        found = (pa.background(frames).foreground, mixture(frames, True), neighbours(frames, True))
        yield [name, *(f"{f_measure(mask, {'truth': own}):.3f}" for mask in found)]
