"""The labelled picture sets, as arrays."""

import warnings

import numpy as np
import polyad as pa
from PIL import Image

PIE_LIGHTS = [1, 5, 8, 13, 18]


def folder(path, pattern):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pa.PolyadWarning)
        pictures = pa.read_pictures(path, pattern)
    return pictures.x, np.column_stack([np.unique(column, return_inverse=True)[1] for column in pictures.y.T])


def yale(data):
    """Person × light."""
    return folder(data / "yaleb", "{person}/*_P00A{light}.png")


def cmu_faces(data):
    """Person × pose × expression × eyes."""
    return folder(data / "cmu-faces", "*/{person}_{pose}_{expression}_{eyes}_2.pgm")


def pie(data):
    """Person × pose × light."""
    faces = np.load(data / "tensors/pie.npz")["faces"]
    return faces.reshape(-1, 32, 32).astype(np.float32), np.array(list(np.ndindex(faces.shape[:3])))


def london(data):
    """Person × expression, in colour."""
    x, y = folder(data / "london", "{expression}/{person}.jpg")
    return x, y[:, ::-1]


def spoiled(pictures, rng):
    """10% of the pixels black or white, and 30% missing."""
    pictures, specks = pictures.copy(), rng.random(pictures.shape) < 0.1
    pictures[specks] = rng.choice([0, 255], specks.sum())
    pictures[rng.random(pictures.shape) < 0.3] = np.nan
    return pictures


def divided(y, each, seed):
    """True for ``each`` random samples of every class."""
    rng, chosen = np.random.default_rng(seed), np.zeros(len(y), bool)
    for label in np.unique(y):
        chosen[rng.permutation(np.flatnonzero(y == label))[:each]] = True
    return chosen


def random_faces(pictures, size, seed):
    """Gaussian projections, of unit length."""
    features = pa.sketch(pictures.reshape(len(pictures), -1).astype(float), size, "gaussian", random_state=seed)
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)


def picture(data, name):
    return np.asarray(Image.open(data / "images" / f"{name}.bmp").convert("RGB"))


def clip(data, name):
    """The frames of a clip of the SBI data set, and their truth: 255 is moving."""
    if not (data / "clips" / name).is_dir():
        raise FileNotFoundError(2, "absent", data / "clips" / name)
    files = (sorted((data / "clips" / name / part).iterdir()) for part in ("input", "groundtruth"))
    modes = ("RGB", "L")
    return [np.array([Image.open(file).convert(mode) for file in own]) for own, mode in zip(files, modes, strict=True)]


def highway(data):
    """The grey frames, and their truth: 255 is moving, up to 50 is background, and the rest is not scored."""
    if not (data / "highway").is_dir():
        raise FileNotFoundError(2, "absent", data / "highway")
    files = (sorted((data / "highway" / part).iterdir()) for part in ("input", "groundtruth"))
    return [np.array([Image.open(file).convert("L") for file in own]) for own in files]
