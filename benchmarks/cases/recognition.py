"""Naming people, from files to labels."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polyad as pa
import sets
import tensorly as tl
from harness import Case
from PIL import Image
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC


def yale(data, scratch):
    """Ten random lights enrolled, the other 54 as probes."""
    files = sorted((data / "yaleb").glob("*/*.png"))
    lights = sorted({file.stem.split("_P00A")[1] for file in files})
    enrolled = set(np.random.default_rng(0).choice(lights, 10, replace=False))
    for file in files:
        folder = scratch / ("gallery" if file.stem.split("_P00A")[1] in enrolled else "probes") / file.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.name)
    return {"folder": np.array(str(scratch))}


def command_line(problem):
    folder, command = Path(str(problem["folder"])), Path(sys.executable).with_name("polyad")
    model, pattern = folder / "model.safetensors", "{person}/*_P00A{light}.png"
    subprocess.run(
        [command, "fit", folder / "gallery", "--pattern", pattern, "-o", model], check=True, capture_output=True
    )
    table = subprocess.run([command, "predict", model, folder / "probes"], check=True, capture_output=True, text=True)
    return [(Path(row["file"]).parent.name, row["person"]) for row in csv.DictReader(table.stdout.splitlines())]


def unit_rows(x):
    x = np.reshape(x, (len(x), -1)).astype(float)
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)


def from_files(classifier):
    def run(problem):
        gallery, probes = (sorted(Path(str(problem["folder"]), part).glob("*/*.png")) for part in ("gallery", "probes"))
        x, new = (unit_rows([np.asarray(Image.open(file)) for file in files]) for files in (gallery, probes))
        named = classifier.fit(x, [file.parent.name for file in gallery]).predict(new)
        return [(file.parent.name, name) for file, name in zip(probes, named, strict=True)]

    return run


def agreement(pairs, _):
    return float(np.mean([truth == named for truth, named in pairs]))


def pie(*, damaged):
    """Five lights enrolled. Undamaged, the probes are in unseen poses too."""

    def make(data, _):
        (x, y), rng = sets.pie(data), np.random.default_rng(0)
        lit, posed = np.isin(y[:, 2], sets.PIE_LIGHTS), np.isin(y[:, 1], [0, 3, 4])
        gallery, probes = (lit & (rng.random(len(y)) > 0.2), ~lit) if damaged else (lit & posed, ~lit & ~posed)
        enrolled = sets.spoiled(x[gallery], rng) if damaged else x[gallery]
        return {"x": enrolled, "y": y[gallery], "probes": x[probes], "truth": y[probes]}

    def peer(classifier):
        def run(p):
            filled = np.where(np.isnan(p["x"]), np.nanmean(p["x"], axis=0), p["x"])
            return classifier.fit(unit_rows(filled), p["y"][:, 0]).predict(unit_rows(p["probes"]))

        return run

    def pose_right(model, problem):
        return float(np.mean(model.predict(problem["probes"])[:, 1] == problem["truth"][:, 1]))

    name = "20% absent, 30% missing, 10% specks; unseen lights" if damaged else "unseen poses and lights"
    case = Case(f"PIE, {name}", make, "accuracy", needs_data=True)
    case.add("polyad CSMA", lambda p: pa.CSMA().fit(p["x"], p["y"]).predict(p["probes"])[:, 0], right)
    if damaged:
        case.add("polyad CSMA, the fit alone; pose", lambda p: pa.CSMA().fit(p["x"], p["y"]), pose_right)
    case.add("scikit-learn shrinkage LDA", peer(LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")), right)
    return case.add("scikit-learn SVC", peer(SVC(C=100)), right)


def right(named, problem):
    return float(np.mean(named == problem["truth"][:, 0]))


def published(*, damaged):
    """Five lights enrolled, and the model cut to 30 × 3 × 3. The peer is the slides' algorithm with the same ridge."""
    rank = [30, 3, 3]

    def make(data, _):
        (x, y), rng = sets.pie(data), np.random.default_rng(0)
        lit = np.isin(y[:, 2], sets.PIE_LIGHTS)
        gallery = lit & (rng.random(len(y)) > 0.2 * damaged)
        enrolled = sets.spoiled(x[gallery], rng) if damaged else x[gallery]
        return {"x": enrolled, "y": y[gallery], "probes": x[~lit], "truth": y[~lit]}

    def ours(kind):
        return lambda p: kind(published=True, rank=rank).fit(p["x"], p["y"]).predict(p["probes"])[:, 0]

    def peer(p):
        tensor = np.full((66, 5, 5, 1024), np.nan)
        tensor[p["y"][:, 0], p["y"][:, 1], np.searchsorted(sets.PIE_LIGHTS, p["y"][:, 2])] = p["x"].reshape(-1, 1024)
        tensor = np.where(np.isnan(tensor), np.nanmean(tensor, axis=0), tensor)
        (core, factors), _ = tl.decomposition.partial_tucker(tensor, rank, modes=[0, 1, 2])
        core = core.reshape(-1, 1024)
        ridge = 0.1 * np.mean(np.sum(tensor**2, axis=-1)) * np.eye(len(core))
        responses = p["probes"].reshape(-1, 1024) @ np.linalg.solve(core @ core.T + ridge, core).T
        people = np.linalg.svd(responses.reshape(-1, 30, 9), full_matrices=False)[0][..., 0]
        return np.abs(people @ unit_rows(factors[0]).T).argmax(axis=1)

    case = Case(f"PIE as published, {'damaged' if damaged else 'clean'}", make, "accuracy", needs_data=True)
    for kind in (pa.CSMA, pa.TensorFaces) if damaged else (pa.TensorFaces, pa.CSMA):
        case.add(f"polyad {kind.__name__}", ours(kind), right)
    return case.add("TensorLy and NumPy", peer, right)


def one_picture():
    """People 0 to 32 are learned under five lights, and the others enrolled from one picture and probed."""

    def make(data, _):
        x, y = sets.pie(data)
        new = y[:, 0] >= 33
        learned, once = ~new & np.isin(y[:, 2], sets.PIE_LIGHTS), new & (y[:, 1] == 3) & (y[:, 2] == 9)
        probes = new & (y[:, 2] != 9)
        parts = {"x": x[learned], "y": y[learned], "new": x[once], "labels": y[once]}
        return parts | {"probes": x[probes], "truth": y[probes]}

    def ours(p):
        return pa.CSMA().fit(p["x"], p["y"]).enrol(p["new"], p["labels"]).predict(p["probes"])[:, 0]

    def peer(p):
        lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1, priors=np.full(66, 1 / 66))
        lda.fit(unit_rows(np.r_[p["x"], p["new"]]), np.r_[p["y"][:, 0], p["labels"][:, 0]])
        return lda.predict(unit_rows(p["probes"]))

    case = Case("PIE, 33 people enrolled from one picture", make, "accuracy", needs_data=True)
    return case.add("polyad CSMA", ours, right).add("scikit-learn shrinkage LDA", peer, right)


CASES = [
    Case("Yale B from files, 10 lights enrolled", yale, "accuracy", needs_data=True)
    .add("polyad fit, polyad predict", command_line, agreement)
    .add("Pillow, scikit-learn LDA", from_files(LinearDiscriminantAnalysis()), agreement)
    .add("Pillow, scikit-learn SVC", from_files(SVC(kernel="linear", C=100)), agreement),
    pie(damaged=False),
    pie(damaged=True),
    published(damaged=False),
    published(damaged=True),
    one_picture(),
]
