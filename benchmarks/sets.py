"""The labelled picture sets, as arrays."""

import warnings

import numpy as np
import polyad as pa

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


def spoiled(pictures, rng):
    """10% of the pixels black or white, and 30% missing."""
    pictures, specks = pictures.copy(), rng.random(pictures.shape) < 0.1
    pictures[specks] = rng.choice([0, 255], specks.sum())
    pictures[rng.random(pictures.shape) < 0.3] = np.nan
    return pictures
