"""People whom a model has seen once, or never."""

import numpy as np
import polyad as pa
import sets

GALLERIES = 40
"""The random galleries of each set."""


def one_picture(data, _):
    """People named correctly when half are learned, and the other half are then enrolled from one picture each."""
    yield ["", "Newcomers among all", "Among the newcomers", "Learned people, before", "After"]
    x, y = sets.pie(data)
    frontal, lit, posed = (
        (y[:, 1] == 3) & (y[:, 2] == 9),
        np.isin(y[:, 2], sets.PIE_LIGHTS),
        np.isin(y[:, 1], [0, 3, 4]),
    )
    other_lights, anything = y[:, 2] != 9, np.ones(len(y), bool)
    trials = {
        "PIE, all pictures learned": (x, y, anything, frontal, other_lights, anything),
        "PIE, five lights learned": (x, y, lit, frontal, other_lights, ~lit),
        "PIE, three poses × five lights; the others probed": (x, y, lit & posed, frontal, other_lights, ~lit & ~posed),
    }
    for name, (x, y) in {"Yale B": sets.yale(data), "cmu-faces": sets.cmu_faces(data)}.items():
        ten, one = sets.divided(y[:, 0], 10, 0), sets.divided(y[:, 0], 1, 1)
        trials[f"{name}, ten random pictures learned"] = x, y, ten, one, ~one, ~ten
    for name, (x, y, learned, enrolled, probes, held_out) in trials.items():
        new = y[:, 0] > y[:, 0].max() // 2
        model = pa.CSMA().fit(x[~new & learned], y[~new & learned])
        before = model.score(x[~new & held_out], y[~new & held_out])
        model.enrol(x[new & enrolled], y[new & enrolled])
        among = np.mean(model.predict(x[new & probes], among=np.unique(y[new, 0]))[:, 0] == y[new & probes, 0])
        shares = model.score(x[new & probes], y[new & probes]), among, before
        yield [name, *(f"{own:.1%}" for own in (*shares, model.score(x[~new & held_out], y[~new & held_out])))]


def strangers(data, _):
    """Who passes a familiarity of 2 in random galleries of 8 people with 3 pictures each; london has 1 and 1."""
    yield ["", "Strangers, on average", "In the worst gallery", "Enrolled people"]
    for name, read in {
        "Yale B": sets.yale,
        "PIE": sets.pie,
        "cmu-faces": sets.cmu_faces,
        "london": sets.london,
    }.items():
        x, y = read(data)
        admitted, accepted = [], []
        for seed in range(GALLERIES):
            rng = np.random.default_rng(seed)
            known = np.isin(y[:, 0], rng.choice(y[:, 0].max() + 1, 8, replace=False))
            enrolled = known & sets.divided(y[:, 0], 1 if name == "london" else 3, seed)
            model = pa.CSMA().fit(x[enrolled], y[enrolled, 0])
            for shares, probes in ((admitted, ~known), (accepted, known & ~enrolled)):
                shares.append(np.mean(model.familiarity(x[rng.permutation(np.flatnonzero(probes))[:100]]) > 2))
        yield [name, *(f"{share:.1%}" for share in (np.mean(admitted), max(admitted), np.mean(accepted)))]


def psnr(made, truth):
    return 10 * np.log10(255**2 / np.maximum(np.mean((made - truth) ** 2, axis=(-2, -1)), 1e-4))


def relighting(data, _):
    """The mean PSNR in dB of PIE's people 50 to 65, re-lit from one picture by a model of the others."""
    x, y = sets.pie(data)
    faces, model = x.reshape(66, 5, 21, 32, 32), pa.CSMA().fit(x[y[:, 0] < 50], y[y[:, 0] < 50])
    means, unknown, rng = faces[:50].mean(axis=0), faces[50:], np.random.default_rng(0)
    trials = {
        "From pose 3, light 9": [(3, 9, light) for light in range(0, 21, 2)],
        "Random poses and lights": [(rng.integers(5), *rng.choice(21, 2, replace=False)) for _ in range(12)],
    }
    yield ["", "Ratio of mean faces", "`rerender`", "With `known`", "Returned as it is, for its own pose and light"]
    for name, changes in trials.items():
        figures = []
        for pose, old, new in changes:
            probes, own = unknown[:, pose, old], {1: pose, 2: old}
            ratio = np.minimum(probes * means[pose, new] / means[pose, old], 255)
            made = ratio, model.rerender(probes, {2: new}), model.rerender(probes, {2: new}, known=own)
            returned = psnr(model.rerender(probes, own), probes) > 60
            figures.append([*(psnr(each, unknown[:, pose, new]) for each in made), returned])
        *decibels, share = np.mean(figures, axis=(0, 2))
        yield [name, *(f"{own:.1f}" for own in decibels), f"{share:.0%}"]
