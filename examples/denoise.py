"""Denoising a picture with a dictionary learned from its own noisy patches (Elad and Aharon 2006).

Usage: python examples/denoise.py [PICTURE.png]. It needs matplotlib.
"""

import sys

import numpy as np
import polyad as pa
from matplotlib.figure import Figure

SIDE, PATCH, NOISE = 192, 8, 0.1


def scene():
    """Stripes, rings and a disc on a slope."""
    y, x = np.mgrid[:SIDE, :SIDE] / SIDE
    picture = np.where(x + y / 3 < 0.5, 0.5 + 0.25 * np.sin(70 * (x + y)), 0.2 + 0.5 * y)
    radius = np.hypot(x - 0.68, y - 0.32)
    picture = np.where(radius < 0.25, 0.5 + 0.3 * np.cos(90 * radius), picture)
    return np.where(np.hypot(x - 0.6, y - 0.78) < 0.14, 0.15, picture)


def denoised(noisy):
    patches = np.lib.stride_tricks.sliding_window_view(noisy, (PATCH, PATCH))
    means = patches.mean(axis=(2, 3), keepdims=True)
    signals = (patches - means).reshape(-1, PATCH, PATCH)
    # Each patch is coded until what is left of it could be noise.
    model = pa.KSVD(128, max_residual=1.12 * NOISE * PATCH, tol=0.01).fit(signals)
    rebuilt = model.inverse_transform(model.transform(signals)).reshape(patches.shape) + means
    total, count = np.zeros_like(noisy), np.zeros_like(noisy)
    for row, column in np.ndindex(PATCH, PATCH):
        place = np.s_[row : row + len(patches), column : column + len(patches)]
        total[place] += rebuilt[:, :, row, column]
        count[place] += 1
    return total / count, model.components_


def main(path="denoise.png"):
    clean = scene()
    noisy = clean + NOISE * np.random.default_rng(0).standard_normal(clean.shape)
    result, atoms = denoised(noisy)
    tiles = np.pad(0.5 + 1.5 * atoms.reshape(16, 8, PATCH, PATCH), [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=1)
    pictures = {
        f"{name}, {-10 * np.log10(np.mean((picture - clean) ** 2)):.1f} dB": picture
        for name, picture in (("noisy", noisy), ("denoised", result))
    }
    print(*pictures, sep="\n")
    pictures["atoms"] = np.block([list(row) for row in tiles])
    figure = Figure((9, 3.9), layout="constrained")
    for axes, (title, picture) in zip(figure.subplots(1, 3, width_ratios=(2, 2, 1)), pictures.items(), strict=True):
        axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    main(*sys.argv[1:])
