"""Section 6.4: SCFA and its rivals."""

import time

import numpy as np
import polyad as pa
import sets
from PIL import Image


def named(models, splits):
    """For each model, the percentage right in each split, and the milliseconds for a probe."""
    found = {name: [] for name in models}
    for x, y, enrolled in splits:
        for name, (model, each, _) in models.items():
            rows = np.flatnonzero(enrolled)
            rows = rows[sets.divided(y[rows], each, 0)] if each else rows
            model.fit(x[rows], y[rows])
            start = time.perf_counter()
            right = model.predict(x[~enrolled]) == y[~enrolled]
            found[name].append((100 * right.mean(), 1e3 * (time.perf_counter() - start) / len(right)))
    return {name: np.transpose(own) for name, own in found.items()}


def accuracies(models, splits):
    yield ["Method", "Right, %", "Thesis"]
    for name, (right, _) in named(models, splits).items():
        yield [name, f"{right.mean():.2f}" + (f" ± {right.std(ddof=1):.2f}" if len(right) > 1 else ""), models[name][2]]


def times(models, splits):
    yield ["Method", "ms a probe", "Thesis"]
    for name, (_, taken) in named(models, splits).items():
        yield [name, f"{np.median(taken):.3f}", models[name][2]]


def random_splits(pictures, y, size, each, repeats):
    for seed in range(repeats):
        yield sets.random_faces(pictures, size, seed) if size else pictures, y[:, 0], sets.divided(y[:, 0], each, seed)


def yale(data, repeats, size=504):
    return random_splits(*sets.yale(data), size, 32, repeats)


def ar(data, repeats):
    """The cropped set, whose files are named as M-001-01.bmp: 100 people with 26 pictures each."""
    x, y = sets.folder(data / "ar", "{sex}-{number}-*")
    return random_splits(x, y @ [[1], [2]], 540, 20, repeats)


def yale_once(data, _):
    """Yale B as 504 random features, 32 pictures a person enrolled, one split."""
    models = {
        "K-SVD, 15 atoms": (pa.KSVDClassifier(15), None, 93.1),
        "D-KSVD, 15 atoms": (pa.DKSVD(15), None, 94.1),
        "SRC, 15 samples": (pa.SRC(), 15, 83.3),
        "SRC": (pa.SRC(), None, 97.0),
        "LC-KSVD2, 15 atoms": (pa.LCKSVD(15), None, 95.0),
        "LC-KSVD2": (pa.LCKSVD(), None, 96.7),
        "KCFA": (pa.KCFA(), None, 88.0),
        "SCFA, 15 atoms": (pa.SCFA(15), None, 95.5),
        "SCFA": (pa.SCFA(), None, 97.5),
    }
    return accuracies(models, yale(data, 1))


def yale_repeated(data, _):
    """The same over 20 splits, each with its own projection."""
    models = {
        "K-SVD": (pa.KSVDClassifier(), None, 94.83),
        "SRC": (pa.SRC(), None, 98.34),
        "LC-KSVD1": (pa.LCKSVD(joint=False), None, 94.83),
        "LC-KSVD2": (pa.LCKSVD(), None, 96.41),
        "KCFA as published": (pa.KCFA(published=True), None, 87.49),
        "KCFA": (pa.KCFA(), None, 87.49),
        "SCFA as published": (pa.SCFA(published=True), None, 98.64),
        "SCFA, 15 atoms": (pa.SCFA(15), None, 96.31),
        "SCFA": (pa.SCFA(), None, 98.64),
    }
    return accuracies(models, yale(data, 20))


def yale_pictures(data, _):
    """The same 20 splits as pictures. In the last row, a random 30% block of each probe of one split is the baboon."""
    yield from accuracies({"SCFA": (pa.SCFA(), None, "")}, yale(data, 20, None))
    x, y, enrolled = next(yale(data, 1, None))
    rng, side = np.random.default_rng(0), round((0.3 * x[0].size) ** 0.5)
    cover = np.asarray(Image.fromarray(sets.picture(data, "baboon")).convert("L").resize((side, side))) / 255
    for probe in np.flatnonzero(~enrolled):
        row, column = rng.integers(0, np.array(x[0].shape) - side + 1)
        x[probe, row : row + side, column : column + side] = cover
    yield list(accuracies({"SRC with occlusion, covered": (pa.SRC(occlusion=True), None, "")}, [(x, y, enrolled)]))[1]


def ar_accuracy(data, _):
    """The AR faces as 540 random features, 20 pictures a person enrolled, one split."""
    models = {
        "K-SVD": (pa.KSVDClassifier(), None, 91.0),
        "SRC, 5 samples": (pa.SRC(), 5, 88.17),
        "SRC": (pa.SRC(), None, 99.0),
        "LC-KSVD1, 5 atoms": (pa.LCKSVD(5, joint=False), None, 89.83),
        "LC-KSVD2": (pa.LCKSVD(), None, 90.67),
        "KCFA": (pa.KCFA(), None, 86.33),
        "SCFA, 5 atoms": (pa.SCFA(5), None, 97.5),
        "SCFA": (pa.SCFA(), None, 99.17),
    }
    return accuracies(models, ar(data, 1))


def timed(sizes, published):
    models = [(f"SRC, {size} samples", pa.SRC(), size) for size in sizes]
    models += [(f"SCFA, {size} atoms", pa.SCFA(size), None) for size in sizes]
    return {name: (model, each, figure) for (name, model, each), figure in zip(models, published, strict=True)}


def yale_time(data, _):
    """The time to name a probe of Yale B, in a batch. The thesis's is on one core of 2013."""
    return times(timed((15, 32), (82.5, 91.1, 2.6, 4.9)), yale(data, 3))


def ar_time(data, _):
    """The same for the AR faces."""
    return times(timed((5, 10), (87.6, 127, 2.8, 4.3)), ar(data, 3))


def pyramids(folder):
    files = sorted(file for own in folder.iterdir() for file in own.glob("*.jpg"))
    start, pictures = time.perf_counter(), [np.asarray(Image.open(file).convert("L")) for file in files]
    x, y = pa.SpatialPyramid().fit_transform(pictures), np.array([file.parent.name for file in files])
    return x, y, time.perf_counter() - start


def caltech(data, _):
    """Caltech-101 as spatial pyramids, cut by PCA to at most 3,000 values, with so many pictures a class enrolled."""
    x, y, seconds = pyramids(data / "101_ObjectCategories")
    yield ["Enrolled", "Right, % of all probes", "Right, mean % of the classes", "Thesis"]
    for each, published in {5: 72.9, 10: 73.0, 15: 73.1, 20: 73.2, 30: 74.9}.items():
        enrolled = sets.divided(y, each, 0)
        short = pa.PCA(min(3000, enrolled.sum() - 1)).fit(x[enrolled]).transform(x)
        right = 100 * (pa.SCFA().fit(short[enrolled], y[enrolled]).predict(short[~enrolled]) == y[~enrolled])
        classes = np.mean([right[y[~enrolled] == label].mean() for label in np.unique(y)])
        yield [each, f"{right.mean():.1f}", f"{classes:.1f}", published]
    yield [f"Features of all {len(x):,} pictures", f"{seconds:.0f} s", "", ""]
