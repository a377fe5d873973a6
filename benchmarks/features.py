"""Every public feature with its peers, for the sweep.

A feature takes a `Size` and returns its calls by name, polyad's first. No default was tuned on these shapes.
"""

import copy
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polyad as pa
import pytensorlab
import pyttb
import spams
import tensorly as tl
import tifffile
from cases.events import planted
from cases.pictures import mixture
from harness import damage, expand
from rpca import RobustPCA
from scipy import io, linalg, ndimage
from skimage import metrics, restoration
from sklearn import decomposition, discriminant_analysis, random_projection, svm
from sklearn.metrics import f1_score

COMMAND = Path(__file__).parents[1] / "target/release/polyad"


@dataclass
class Size:
    """An input has about so many ``entries``, or a share of them for a dear method. Under 1,000 is tiny."""

    entries: int
    dtype: str
    folder: Path

    def __post_init__(self):
        self.rng, self.tiny = np.random.default_rng(1), self.entries < 1000

    def shape(self, *ratios, share=1.0):
        entries = self.entries * (1 if self.tiny else share)
        return [max(3, int(own * (entries / np.prod(ratios)) ** (1 / len(ratios))) | 1) for own in ratios]

    def rank(self, usual):
        return 2 if self.tiny else usual

    def normal(self, *shape):
        return self.rng.standard_normal(shape).astype(self.dtype)

    def tucker(self, shape, rank, decay=0.0, **harm):
        factors = [self.normal(size, rank) * np.arange(1, rank + 1) ** -decay for size in shape]
        return damage(expand(self.normal(*[rank] * len(shape)), factors), self.rng, 0.05, **harm).astype(self.dtype)

    def cp(self, shape, rank, **harm):
        truth = tl.cp_to_tensor((None, [self.rng.random((size, rank)) ** 2 for size in shape]))
        return damage(truth, self.rng, 0.03, **harm).astype(self.dtype)

    def classes(self, *ratios, share=1.0):
        samples, features = self.shape(*ratios, share=share)
        y = np.arange(samples) % self.rank(13)
        return 0.4 * self.normal(13, features)[y] + self.normal(samples, features), y

    def picture(self, share):
        shape = [*np.maximum(self.shape(1, 1.3, share=share), 9), 3]
        smooth = ndimage.gaussian_filter(self.normal(*shape), (2, 2, 1))
        return (smooth - smooth.min()) / np.ptp(smooth)


def calls(ours, *arguments, **peers):
    return {name: partial(call, *arguments) for name, call in {"polyad": ours, **peers}.items()}


def cube(s):
    return s.normal(*s.shape(1, 1.3, 0.7))


def products(s):
    x = cube(s)
    return x, [s.normal(s.rank(11), size) for size in x.shape]


def tucker(fit, ratios, decay=0.0, order="C"):
    def feature(s):
        shape = s.shape(*ratios)
        ranks = [min(s.rank(7), size - 1) for size in shape]
        x = np.asarray(s.tucker(shape, 30 if decay else max(ranks), decay), order=order)
        peers = {
            "pyTensorlab": lambda x, ranks: pytensorlab.mlsvd_rsi(x, tuple(ranks)),
            "pyttb": lambda x, ranks: pyttb.tucker_als(pyttb.tensor(x), ranks, printitn=0),
        }
        return calls(fit, x, ranks, **peers)

    return feature


def cp(*ratios):
    def feature(s):
        peers = {
            "pyTensorlab": pytensorlab.cpd,
            "pyttb": lambda x, rank: pyttb.cp_als(pyttb.tensor(x), rank, printitn=0),
        }
        return calls(pa.cp, s.cp(s.shape(*ratios, share=0.3), s.rank(6)), s.rank(6), **peers)

    return feature


def counted(fit, peer):
    def feature(s):
        shape, rank = [4 * size for size in s.shape(1, 1.3, 0.7)], s.rank(5)
        counts, coords, _ = planted(shape, s.entries // 100 + 50, rank)().values()
        theirs = pyttb.sptensor(coords, counts[:, None], tuple(shape))
        return {"polyad": partial(fit, theirs, rank), "pyttb": partial(peer, theirs, rank, printitn=0)}

    return feature


def holed(fit, peer, make, **options):
    def feature(s):
        x, rank = make(s, s.shape(1, 1.3, 0.7, share=0.1), s.rank(4), missing=0.25), s.rank(4)
        theirs = partial(peer, np.nan_to_num(x), rank, mask=~np.isnan(x))
        return {"polyad": partial(fit, x, rank, **options), "TensorLy": theirs}

    return feature


def ragged(s, **options):
    count, rows, columns = s.shape(1, 2, 0.7, share=0.3)
    rank, lengths = s.rank(4), s.rng.integers(rows // 2 + 2, rows + 2, count)
    shared = (np.eye(rank) + 0.3)[:, :, None] * s.normal(rank, columns)
    truth = [linalg.orth(s.normal(own, rank)) @ (s.rng.uniform(0.2, 1.2, rank) @ shared) for own in lengths]
    return [damage(own, s.rng, 0.05, **options).astype(s.dtype) for own in truth], rank


def spoiled(s, *ratios, share):
    return s.tucker(s.shape(*ratios, share=share), s.rank(4), missing=0.1, outliers=0.04)


def robust_matrix(s):
    x, rank = s.tucker(s.shape(3, 1, share=0.3), s.rank(7), outliers=0.05), s.rank(7)
    return calls(pa.svd_l1, x, rank, rpca=lambda x, rank: RobustPCA(rank + 1, verbose=False).fit(x))


def rebuilt(fit, peer):
    return lambda s: calls(
        lambda result: result.to_tensor(), fit(s.cp(cube(s).shape, 3), 3), TensorLy=lambda own: peer(tuple(own))
    )


def fitted(ours, theirs, *data):
    return calls(lambda *data: ours.fit(*data), *data, **{"scikit-learn": lambda *data: theirs.fit(*data)})


def used(method, ours, theirs, x, y):
    return {
        name: partial(getattr(own.fit(x, y), method), x)
        for name, own in {"polyad": ours, "scikit-learn": theirs}.items()
    }


def crossed(s):
    """Samples of two factors, and their labels."""
    x = s.tucker([max(side, 5) for side in s.shape(2, 1, 20, share=0.05)], 3)
    return x.reshape(-1, x.shape[-1]), np.array(list(np.ndindex(x.shape[:2])))


def enrolling(s):
    x, y = crossed(s)
    model = pa.CSMA().fit(x[y[:, 0] > 0], y[y[:, 0] > 0])
    return calls(lambda x, y: copy.copy(model).enrol(x, y), x[:1], y[:1])


def pca(*ratios):
    def feature(s):
        x = s.tucker(s.shape(*ratios), 40, decay=0.5)
        return fitted(pa.PCA(s.rank(12)), decomposition.PCA(s.rank(12)), x)

    return feature


def unmixing(s):
    samples, sources = s.shape(1000, 1, share=0.1)
    x = s.rng.laplace(size=(samples, sources)).astype(s.dtype) @ s.normal(sources, sources)
    return fitted(pa.ICA(), decomposition.FastICA(whiten_solver="eigh", random_state=0), x)


def coding(ours, peer=None):
    def feature(s):
        signals, length = (3, 8) if s.tiny else (s.entries // 2000, 47)
        atoms = s.normal(3 * length, length)
        atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
        x = (s.normal(signals, len(atoms)) * (s.rng.random((signals, len(atoms))) < 0.05)) @ atoms
        x += 0.01 * s.normal(*x.shape)
        return calls(ours, x, atoms, **(peer or {}))

    return feature


def holes(s, method=None):
    x = s.picture(0.015)
    missing = s.rng.random(x.shape[:2]) < 0.3
    return calls(
        partial(pa.inpaint, method=method), x, missing, skimage=partial(restoration.inpaint_biharmonic, channel_axis=2)
    )


def likeness(ours, theirs):
    def feature(s):
        x = s.picture(0.3)
        return calls(ours, x, x + 0.1 * s.normal(*x.shape), skimage=partial(theirs, data_range=1))

    return feature


def moving(s):
    frames = 100 + 3 * s.normal(*np.maximum(s.shape(1, 1, 1.4), 8))
    frames[::3, :3, :3] = 200
    return {"polyad": partial(pa.background, frames), "OpenCV": partial(mixture, np.uint8(frames))}


def reading(suffix, **peer):
    def feature(s):
        pa.write(path := s.folder / f"x{suffix}", cube(s))
        return calls(pa.read, path, **peer)

    return feature


def long_table(path, x):
    pd.Series(x.ravel(), pd.MultiIndex.from_product(map(range, x.shape))).to_csv(path)


def command(name, function, *words):
    """The binary, from file to file, beside the same job in Python."""

    def feature(s):
        np.save(path := s.folder / "x.npy", spoiled(s, 1, 1.3, 0.7, share=0.05))
        run = partial(subprocess.run, [COMMAND, name, path, *words], cwd=s.folder, check=True, capture_output=True)
        return {"polyad": run, "polyad in Python": lambda: function(np.load(path))}

    return feature


FEATURES = {
    "unfold": lambda s: calls(pa.unfold, cube(s), 1, TensorLy=tl.unfold),
    "fold": lambda s: calls(pa.fold, tl.unfold(x := cube(s), 1), 1, x.shape, TensorLy=tl.fold),
    "mode_product": lambda s: calls(pa.mode_product, (p := products(s))[0], p[1][1], 1, TensorLy=tl.tenalg.mode_dot),
    "multi_mode_product": lambda s: calls(pa.multi_mode_product, *products(s), TensorLy=tl.tenalg.multi_mode_dot),
    "inner": lambda s: calls(pa.inner, cube(s), cube(s), NumPy=np.vdot),
    "norm": lambda s: calls(pa.norm, cube(s), NumPy=np.linalg.norm),
    "kronecker": lambda s: calls(pa.kronecker, [s.normal(*s.shape(1, 1, 1, 1)[:2])] * 2, NumPy=lambda m: np.kron(*m)),
    "khatri_rao": lambda s: calls(pa.khatri_rao, [s.normal(*s.shape(9, 9, 1)[1:])] * 2, TensorLy=tl.tenalg.khatri_rao),
    "hadamard": lambda s: calls(pa.hadamard, [cube(s), cube(s)], NumPy=lambda pair: np.multiply(*pair)),
    "hosvd": tucker(pa.hosvd, (1, 1.3, 0.7)),
    "hosvd, long mode": tucker(pa.hosvd, (1, 150, 1.3)),
    "hosvd, matrix": tucker(pa.hosvd, (1, 2)),
    "tucker": tucker(pa.tucker, (1, 1.3, 0.7)),
    "tucker, order 4, Fortran": tucker(pa.tucker, (1, 1.3, 0.7, 1.1), order="F"),
    "tucker, order 5": tucker(pa.tucker, (1, 1.3, 0.7, 1.1, 0.9)),
    "tucker, long mode": tucker(pa.tucker, (1, 150, 1.3)),
    "tucker, slow decay": tucker(pa.tucker, (1, 1.3, 0.7), decay=0.5),
    "tucker, holes": holed(pa.tucker, tl.decomposition.tucker, Size.tucker),
    "tucker, robust": lambda s: calls(partial(pa.tucker, robust=True), spoiled(s, 1, 2, 1, 1, share=0.3), s.rank(4)),
    "tucker, rank left out": lambda s: calls(pa.tucker, s.tucker(s.shape(1, 1.3, 0.7, share=0.3), s.rank(7))),
    "hosvd_l1": lambda s: calls(pa.hosvd_l1, spoiled(s, 1, 1.3, 0.7, share=0.1), s.rank(4)),
    "svd_l1": robust_matrix,
    "cp": cp(1, 1.3, 0.7),
    "cp, order 5": cp(1, 1.3, 0.7, 1.1, 0.9),
    "cp, long mode": cp(1, 150, 1.3),
    "cp, holes": holed(pa.cp, tl.decomposition.parafac, Size.cp),
    "cp, holes, non-negative": holed(pa.cp, tl.decomposition.non_negative_parafac, Size.cp, nonnegative=True),
    "cp, robust": lambda s: calls(
        partial(pa.cp, robust=True), s.cp(s.shape(1, 1.3, 0.7, share=0.1), s.rank(4), outliers=0.05), s.rank(4)
    ),
    "cp, rank left out": lambda s: calls(pa.cp, s.cp(s.shape(1, 1.3, 0.7, share=0.1), s.rank(4))),
    "cp, sparse": counted(pa.cp, pyttb.cp_als),
    "cp, sparse counts": counted(partial(pa.cp, loss="poisson"), partial(pyttb.cp_apr, stoptime=20)),
    "tucker, sparse": counted(pa.tucker, pyttb.tucker_als),
    "cp, centred and scaled": lambda s: calls(
        partial(pa.cp, center=0, scale=2), s.cp(s.shape(1, 1.3, 0.7, share=0.3), s.rank(6)), s.rank(6)
    ),
    "split_half": lambda s: calls(pa.split_half, s.cp(s.shape(1, 1.3, 0.7, share=0.3), s.rank(6)), s.rank(6)),
    "parafac2": lambda s: calls(pa.parafac2, *ragged(s), TensorLy=tl.decomposition.parafac2),
    "parafac2, holes": lambda s: calls(pa.parafac2, *ragged(s, missing=0.2)),
    "monitor": lambda s: calls(partial(pa.monitor, level=0.8), s.cp(s.shape(1.3, 1, 0.7, share=0.1), 3), s.rank(3)),
    "to_tensor, Tucker": rebuilt(pa.tucker, tl.tucker_to_tensor),
    "to_tensor, CP": rebuilt(pa.cp, tl.cp_to_tensor),
    "transform": lambda s: calls(pa.cp(x := s.cp(cube(s).shape, 3), 3).transform, x),
    "repair": lambda s: calls(pa.repair, spoiled(s, 1, 1.3, 0.7, share=0.03)),
    "complete": lambda s: calls(pa.complete, s.cp(s.shape(1, 1.3, 0.7, share=0.03), 3, missing=0.3)),
    "PCA, tall": pca(300, 1),
    "PCA, square": pca(1.3, 1),
    "PCA, wide": pca(1, 40),
    "PCA transform": lambda s: used("transform", pa.PCA(s.rank(12)), decomposition.PCA(s.rank(12)), *s.classes(20, 1)),
    "LDA": lambda s: fitted(pa.LDA(), discriminant_analysis.LinearDiscriminantAnalysis("eigen"), *s.classes(99, 1)),
    "LDA predict": lambda s: used(
        "predict", pa.LDA(), discriminant_analysis.LinearDiscriminantAnalysis("eigen"), *s.classes(99, 1)
    ),
    "LPP": lambda s: calls(pa.LPP(2).fit, s.classes(9, 1, share=0.1)[0]),
    "ICA": unmixing,
    "NMF": lambda s: fitted(
        pa.NMF(s.rank(9)), decomposition.NMF(s.rank(9)), np.abs(s.cp(s.shape(3, 1, share=0.1), s.rank(9)))
    ),
    "omp": coding(partial(pa.omp, n_nonzero=5), {"SPAMS": lambda x, atoms: spams.omp(x.T, atoms.T, L=5)}),
    "lasso": coding(
        partial(pa.lasso, alpha=0.05), {"SPAMS": lambda x, atoms: spams.lasso(x.T, D=atoms.T, lambda1=0.05)}
    ),
    "matching_pursuit": coding(partial(pa.matching_pursuit, n_nonzero=5)),
    "basis_pursuit": coding(
        partial(pa.basis_pursuit, max_residual=0.1),
        {"SPAMS": lambda x, atoms: spams.lasso(x.T, D=atoms.T, lambda1=0.01, mode=1)},
    ),
    "minimum_norm": coding(pa.minimum_norm, {"NumPy": lambda x, atoms: x @ np.linalg.pinv(atoms)}),
    "KSVD": coding(lambda x, atoms: pa.KSVD(len(x) // 20 + 2, 2, 10).fit(x)),
    "sketch": lambda s: calls(
        pa.sketch,
        x := s.normal(*s.shape(1, 9)),
        x.shape[1] // 8,
        sklearn=lambda x, size: random_projection.SparseRandomProjection(size).fit_transform(x),
    ),
    "hadamard_transform": lambda s: calls(
        pa.hadamard_transform, s.normal(s.entries // 256, 256), SciPy=lambda x: x @ linalg.hadamard(256, x.dtype)
    ),
    "coherence": lambda s: calls(
        pa.coherence, s.normal(*s.shape(4, 1, share=0.1)), NumPy=lambda x: np.abs(np.triu(x @ x.T, 1)).max()
    ),
    "procrustes": lambda s: calls(pa.procrustes, s.normal(29, 3) + 0.1 * s.normal(s.entries // 2000 + 2, 29, 3)),
    "SCFA": lambda s: fitted(pa.SCFA(), svm.SVC(), *s.classes(9, 1, share=0.05)),
    "SCFA predict": lambda s: used("predict", pa.SCFA(), svm.SVC(), *s.classes(9, 1, share=0.05)),
    "CSMA": lambda s: fitted(pa.CSMA(), svm.SVC(), *s.classes(9, 1, share=0.05)),
    "CSMA predict": lambda s: used("predict", pa.CSMA(), svm.SVC(), *s.classes(9, 1, share=0.05)),
    "CSMA, published": lambda s: calls(pa.CSMA(published=True, rank=3).fit, *crossed(s)),
    "coefficients": lambda s: calls(
        pa.TensorFaces(published=True, rank=3).fit(*(own := crossed(s))).coefficients, own[0]
    ),
    "enrol": enrolling,
    "rerender": lambda s: calls(pa.CSMA().fit(*(own := crossed(s))).rerender, own[0][:8], {1: 1}),
    "inpaint": holes,
    "inpaint, smooth": partial(holes, method="smooth"),
    "background": moving,
    "psnr": likeness(pa.psnr, metrics.peak_signal_noise_ratio),
    "ssim": likeness(pa.ssim, partial(metrics.structural_similarity, channel_axis=2)),
    "f_measure": lambda s: calls(pa.f_measure, *(s.normal(2, s.entries // 10) > 0), sklearn=f1_score),
    "read .npy": reading(".npy", NumPy=np.load),
    "read .mat": reading(".mat", SciPy=io.loadmat),
    "read .tif": reading(".tif", tifffile=tifffile.imread),
    "write .npy": lambda s: calls(pa.write, s.folder / "x.npy", cube(s), NumPy=np.save),
    "write .csv": lambda s: calls(
        pa.write, s.folder / "x.csv", s.normal(*s.shape(1, 1, 1, share=0.03)), pandas=long_table
    ),
    "polyad decompose": command("decompose", partial(pa.tucker, rank=2, robust=True), "--rank", "2", "--robust"),
    "polyad repair": command("repair", pa.repair, "-o", "y.npy"),
}
