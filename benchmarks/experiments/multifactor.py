"""Section 6.1: CSMA."""

import numpy as np
import polyad as pa
import sets
from harness import expand, relative_error
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import SVC

GRID, VALUES, RANK, REPEATS = (15, 20, 10), 10, 3, 5
LABELS = np.array(list(np.ndindex(GRID)))
PUBLISHED = {"published": True}
KINDS = (pa.TensorFaces, pa.MICA, pa.SPMA, pa.CSMA)
CUT = [30, 3, 3]


def planted(seed):
    """The thesis's shape, with the values of a sample last. It has rank 3 in each mode, and runs from 0 to 1."""
    rng = np.random.default_rng(seed)
    factors = [np.c_[np.ones(size), rng.standard_normal((size, RANK - 1))] for size in (*GRID, VALUES)]
    tensor = expand(rng.standard_normal([RANK] * 4), factors)
    return (tensor - tensor.min()) / np.ptp(tensor), rng


def modelled(kind, **options):
    def rebuild(x):
        model = kind(rank=RANK, **options).fit(x.reshape(-1, VALUES), LABELS)
        return model.render(LABELS).reshape(x.shape)

    return rebuild


def principal(x):
    model = pa.PCA(RANK).fit(rows := x.reshape(-1, VALUES))
    return model.inverse_transform(model.transform(rows)).reshape(x.shape)


ROBUST = {
    "`CSMA`, as published": modelled(pa.CSMA, published=True, pixel_rank=RANK),
    "`CSMA`, default": modelled(pa.CSMA, rule="subspace", front_end="plain"),
    "`hosvd_l1`": lambda x: pa.hosvd_l1(x, RANK).to_tensor(),
    "Robust `tucker`": lambda x: pa.tucker(x, RANK, robust=True).to_tensor(),
}


def missing_values(*_):
    """The median relative error on the hidden entries of planted 15 × 20 × 10 × 10 tensors."""
    shares = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9)
    yield ["Missing", *(f"{share:.0%}" for share in shares)]

    def error(rebuild, share, seed):
        truth, rng = planted(seed)
        hidden = rng.random(truth.shape) < share
        return relative_error(rebuild(np.where(hidden, np.nan, truth))[hidden], truth[hidden])

    for name, rebuild in ROBUST.items():
        yield [name, *(f"{np.median([error(rebuild, s, seed) for seed in range(REPEATS)]):.0e}" for s in shares)]


def noise(*_):
    """The mean PSNR in dB on the same tensors, with normal noise, or with 5% of the entries at ±3."""
    cases = {"σ = 0": (0, 0), "0.1": (0.1, 0), "0.2": (0.2, 0), "0.3": (0.3, 0), "σ = 0.01, 5% outliers": (0.01, 0.05)}
    yield ["", *cases]

    def psnr(rebuild, deviation, wild, seed):
        truth, rng = planted(seed)
        x = truth + deviation * rng.standard_normal(truth.shape)
        x = np.where(rng.random(x.shape) < wild, rng.choice([-3, 3], x.shape), x)
        return -10 * np.log10(np.mean((rebuild(x) - truth) ** 2))

    plain = {"`PCA`": principal, "`hosvd` (MPCA)": lambda x: pa.hosvd(x, RANK).to_tensor()}
    plain["`SPMA`, as published"] = modelled(pa.SPMA, published=True, pixel_rank=RANK)
    for name, rebuild in (plain | ROBUST).items():
        yield [name, *(f"{np.mean([psnr(rebuild, *c, seed) for seed in range(REPEATS)]):.0f}" for c in cases.values())]


def protocols(data):
    yield "PIE", *sets.pie(data), {"enrol": {2: sets.PIE_LIGHTS}}
    yield "Yale B", *sets.yale(data), {"enrol": {1: 10}}


def damaged_pie(data):
    """As in `protocols`, with a fifth of the enrolled pictures absent and the others spoiled."""
    (x, y), rng = sets.pie(data), np.random.default_rng(0)
    lit = np.isin(y[:, 2], sets.PIE_LIGHTS)
    kept = ~lit | (rng.random(len(y)) > 0.2)
    x, y, lit = x[kept], y[kept], lit[kept]
    x[lit] = sets.spoiled(x[lit], rng)
    return "PIE", x, y, {"enrol": {2: sets.PIE_LIGHTS}}


def person(outcome):
    return f"{outcome.accuracy['factor0']:.1%}"


def compression(data, out):
    """People named correctly by CSMA as the sketch keeps more. PIE has five lights enrolled, and Yale B ten."""
    shares, figure = (0.3, 0.5, 0.7, 0.9, 1), Figure(layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "share of the values kept", "ylabel": "people named correctly"})
    yield ["Kept", *(f"{share:.0%}" for share in shares)]
    pie, yale = protocols(data)
    for label, (_, x, y, protocol), options in [
        ("PIE, as published", pie, PUBLISHED),
        ("PIE, damaged, as published", damaged_pie(data), PUBLISHED),
        ("PIE, default", pie, {}),
        ("Yale B, default", yale, {}),
    ]:
        outcomes = pa.evaluate(x, y, [pa.CSMA(compression=share, **options) for share in shares], **protocol).values()
        axes.plot(shares, [own.accuracy["factor0"] for own in outcomes], "o-", label=label)
        yield [label, *map(person, outcomes)]
    if out:
        axes.legend()
        figure.savefig(out / "figure-6.3.png")


def curves(data, out):
    """For each method: people named correctly, the equal error rate, and true accepts at 0.1% false accepts."""
    methods = {name: name for name in ("PCA", "LDA", "LPP")}
    methods |= {kind.__name__: kind(**PUBLISHED) for kind in KINDS}
    methods |= {"LDA, gradients": pa.Nearest(pa.LDA(), front_end="gradients"), "CSMA, default": "csma"}
    results = {name: pa.evaluate(x, y, methods, **protocol) for name, x, y, protocol in protocols(data)}
    yield ["", *(f"{name}: {figure}" for name in results for figure in ("named", "equal error", "accepted"))]

    def figures(own):
        accepted = np.interp(1e-3, own.roc.false_accepts, own.roc.true_accepts)
        return person(own), f"{own.roc.equal_error_rate:.2%}", f"{accepted:.1%}"

    for method in methods:
        yield [method, *(cell for result in results.values() for cell in figures(result[method]))]
    if out:
        figure = Figure((11, 4.5), layout="constrained")
        for axes, (name, result) in zip(figure.subplots(1, 2), results.items(), strict=True):
            for method, own in result.items():
                axes.semilogx(own.roc.false_accepts[1:], own.roc.true_accepts[1:], label=method)
            axes.set(title=name, xlabel="false accepts", ylabel="true accepts")
        axes.legend()
        figure.savefig(out / "figure-6.4.png")


def damage(data, _):
    """People named correctly on PIE by the published methods, and by CSMA with one step taken out."""
    methods = {kind.__name__: (kind, {}) for kind in KINDS} | {
        "CSMA with the SVD for SVD-L1": (pa.CSMA, {"basis": "svd"}),
        "CSMA with no alignment": (pa.CSMA, {"alignment": "none"}),
        "CSMA with no compression": (pa.CSMA, {"compression": 1}),
        "CSMA, default": (pa.CSMA, {"published": False}),
    }
    galleries = {"clean": next(protocols(data))[1:], "damaged": damaged_pie(data)[1:]}
    ranks = {"rank 30 × 3 × 3": CUT, "uncut": None}
    yield ["", *(f"{gallery}, {form}" for form in ranks for gallery in galleries)]
    for name, (kind, options) in methods.items():
        models = [kind(rank=rank, **PUBLISHED | options) for rank in ranks.values()]
        outcomes = (pa.evaluate(x, y, {name: model}, **own) for model in models for x, y, own in galleries.values())
        yield [name, *(person(outcome[name]) for outcome in outcomes)]


def other_sets(data, _):
    """The mean accuracy over three splits. scikit-learn gets unit-length pictures, and LDA all their principal axes."""
    peers = {
        "SVC": make_pipeline(Normalizer(), SVC(C=100)),
        "linear SVC": make_pipeline(Normalizer(), SVC(C=100, kernel="linear")),
        "shrinkage LDA": make_pipeline(Normalizer(), PCA(), LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1)),
    }
    yield ["", "CSMA", "SCFA", *peers]
    for name, (x, y) in {"PIE": sets.pie(data), "Yale B": sets.yale(data), "cmu-faces": sets.cmu_faces(data)}.items():
        result = pa.evaluate(x, y[:, :1], {"CSMA": "csma", "SCFA": "scfa"} | peers, enrol=5)
        yield [f"{name}, five pictures a person, no other labels", *map(person, result.values())]
    for column, factor in enumerate(("person", "pose", "expression", "eyes")):
        result = pa.evaluate(x, np.roll(y, -column, axis=1), {"CSMA": "csma", "SCFA": "scfa"} | peers)
        yield [f"cmu-faces, a third held out: {factor}", *map(person, result.values())]
