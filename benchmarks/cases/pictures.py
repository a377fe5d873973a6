"""Inpainting and background subtraction."""

import cv2
import numpy as np
import polyad as pa
import sets
import skimage.data
from harness import Case
from PIL import Image, ImageDraw
from skimage.restoration import inpaint_biharmonic

NAMES = ("facade", "house", "peppers", "baboon")


def biharmonic(x, missing):
    planes = zip(x.transpose(2, 0, 1), np.moveaxis(missing, 2, 0), strict=True) if missing.ndim == 3 else None
    if planes:
        return 255 * np.dstack([inpaint_biharmonic(plane.copy(), holes.copy()) for plane, holes in planes])
    return 255 * inpaint_biharmonic(x, missing, channel_axis=2)


def psnr(filled, problem):
    return pa.psnr(problem["truth"], filled)


def scattered(name):
    def make(data, _):
        truth = sets.picture(data, name)
        missing = np.random.default_rng(0).random(truth.shape) < 0.9
        return {"x": truth * ~missing, "missing": missing, "truth": truth}

    case = Case(f"Inpainting {name}, 90% of the values missing", make, "PSNR", needs_data=True)
    case.add("polyad", lambda p: pa.inpaint(p["x"], p["missing"]), psnr)
    return case.add("scikit-image biharmonic", lambda p: biharmonic(p["x"], p["missing"]), psnr)


def scratched(data, _):
    """The four pictures, enlarged by half and turned, as the tiles of one. The scratches are three pixels wide."""
    rng, page = np.random.default_rng(0), Image.new("1", (4000, 3000))
    tiles = [np.asarray(Image.fromarray(sets.picture(data, name)).resize((400, 400))) for name in NAMES]
    truth = np.vstack([np.hstack([np.rot90(tiles[k % 4], k // 4) for k in rng.integers(0, 16, 10)]) for _ in range(8)])
    while np.mean(page) < 0.02:
        ImageDraw.Draw(page).line(list(rng.uniform(0, [4000, 3000] * 2)), 1, 3)
    missing = np.array(page, int) > 0
    return {"x": truth[:3000] * ~missing[..., None], "missing": missing, "truth": truth[:3000]}


def subtractor(make):
    """OpenCV's masks after a median and a closing. To be ``warm``, it sees the whole clip first."""

    def run(frames, warm=False):
        model, disc = make(detectShadows=False), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
        for frame in frames if warm else ():
            model.apply(frame)
        return (
            np.array([cv2.morphologyEx(cv2.medianBlur(model.apply(own), 5), cv2.MORPH_CLOSE, disc) for own in frames])
            > 0
        )

    return run


mixture, neighbours = subtractor(cv2.createBackgroundSubtractorMOG2), subtractor(cv2.createBackgroundSubtractorKNN)


def f_measure(found, problem):
    return pa.f_measure(problem["truth"] == 255, found, mask=(problem["truth"] == 255) | (problem["truth"] <= 50))


def warmed(run):
    return lambda _, problem: f_measure(run(problem["x"], warm=True), problem)


def median_masks(frames):
    """What differs from the temporal median by 30 levels in some channel, tidied as OpenCV's masks are."""
    differences = np.abs(frames - np.median(frames[::5], axis=0).astype(np.float32)).max(axis=-1)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    return (
        np.array(
            [cv2.morphologyEx(cv2.medianBlur(np.uint8(own > 30), 5), cv2.MORPH_CLOSE, disc) for own in differences]
        )
        > 0
    )


def busy(name):
    def make(data, _):
        return dict(zip(("x", "truth"), sets.clip(data, name), strict=True))

    case = Case(f"Background of {name}", make, "F", needs_data=True)
    case.add("polyad", lambda p: pa.background(p["x"]).foreground, f_measure)
    case.add("OpenCV KNN; F when warm", lambda p: neighbours(p["x"]), warmed(neighbours))
    return case.add("Temporal median", lambda p: median_masks(p["x"]), f_measure)


def wide_hole(name, row, column):
    def make(*_):
        truth = getattr(skimage.data, name)()
        missing = np.zeros(truth.shape[:2], bool)
        missing[row : row + 60, column : column + 80] = True
        return {"x": (truth.T * ~missing.T).T.copy(), "missing": missing, "truth": truth}

    def strength(filled, problem):
        own, true = (np.hypot(*np.gradient(np.atleast_3d(each).mean(axis=2))) for each in (filled, problem["truth"]))
        return own[problem["missing"]].mean() / true[problem["missing"]].mean()

    case = Case(f"Inpainting a hole of 80×60 in {name}", make, "gradients")
    case.add("polyad", lambda p: pa.inpaint(p["x"], p["missing"]), strength)
    return case.add("polyad smooth", lambda p: pa.inpaint(p["x"], p["missing"], method="smooth"), strength)


CASES = [
    *map(busy, ("Foliage", "Board", "CAVIAR1", "CaVignal", "HighwayI")),
    *(wide_hole(*own) for own in (("grass", 200, 200), ("brick", 200, 200), ("chelsea", 20, 190))),
    *map(scattered, NAMES),
    Case("Inpainting 12 megapixels, 2% scratches", scratched, "PSNR", needs_data=True)
    .add("polyad", lambda p: pa.inpaint(p["x"], p["missing"]), psnr)
    .add("polyad smooth", lambda p: pa.inpaint(p["x"], p["missing"], method="smooth"), psnr)
    .add("scikit-image biharmonic", lambda p: biharmonic(p["x"], p["missing"]), psnr)
    .add("OpenCV Navier-Stokes", lambda p: cv2.inpaint(p["x"], np.uint8(p["missing"]), 3, cv2.INPAINT_NS), psnr),
    Case(
        "Background of highway, 300 grey frames",
        lambda data, _: dict(zip(("x", "truth"), sets.highway(data), strict=True)),
        "F",
        needs_data=True,
    )
    .add("polyad", lambda p: pa.background(p["x"]).foreground, f_measure)
    .add("OpenCV MOG2; F when warm", lambda p: mixture(p["x"]), warmed(mixture))
    .add("OpenCV KNN; F when warm", lambda p: neighbours(p["x"]), warmed(neighbours)),
]
