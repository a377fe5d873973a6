"""Comparing methods of recognition on the same splits."""

import json
import numbers
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from polyad import _core
from polyad._alignment import observed
from polyad._arguments import Floats, Seed, count, seed_of, to_json
from polyad._label_types import storable
from polyad._labels import Labels, position
from polyad._linear import Linear
from polyad._nearest import Nearest
from polyad._recognizer import Recognizer
from polyad._report import PolyadWarning


@dataclass(frozen=True)
class Roc:
    """A receiver operating characteristic, averaged over the splits at each rate of false accepts."""

    false_accepts: Floats = field(repr=False)
    true_accepts: Floats = field(repr=False)
    equal_error_rate: float
    area: float


@dataclass(frozen=True)
class Outcome:
    """How one method did. A factor is left out if no probe's level of it was enrolled."""

    accuracy: dict[Any, float]
    """For each factor, the mean share of the probes that were named correctly."""
    splits: dict[Any, Floats]
    """That share in each split."""
    roc: Roc | None
    """The curve of the first of those factors, if the method gives scores. Each probe claims each enrolled level."""
    fit_time: float
    """The mean seconds that fitting took."""
    predict_time: float
    """The mean seconds that naming all probes took."""


class Evaluation(dict[str, Outcome]):
    """The outcome of each method, by its name. It prints as a table."""

    splits: list[tuple[NDArray[np.intp], NDArray[np.intp]]]
    """The positions of the gallery and of the probes in each split, as scikit-learn's ``cv`` takes them."""

    def __repr__(self) -> str:
        factors = list({factor: None for outcome in self.values() for factor in outcome.accuracy})
        rows = [["method", *map(str, factors), "equal error", "fit", "predict"]]
        for name, own in self.items():
            shares = [f"{own.accuracy[factor]:.1%}" if factor in own.accuracy else "" for factor in factors]
            error = f"{own.roc.equal_error_rate:.2%}" if own.roc else ""
            rows.append([name, *shares, error, f"{own.fit_time:.2f} s", f"{own.predict_time:.2f} s"])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)


def _divisions(which: Any, names: list[Any], *, enrolled: bool) -> list[dict[str, Any]]:
    def pick(given: Any) -> Any:
        if isinstance(given, numbers.Integral):
            return {"count": count(given, "a number to pick")}
        levels = [given] if isinstance(given, str) else given
        return "third" if given is None else {"levels": [storable(level) for level in levels]}

    if isinstance(which, numbers.Integral):
        return [{"pick": pick(which), "enrolled": enrolled}]
    which = which if isinstance(which, Mapping) else dict.fromkeys([which] if isinstance(which, str) else which or [])
    return [
        {"factor": str(names[position(factor, names)]), "pick": pick(given), "enrolled": enrolled}
        for factor, given in which.items()
    ]


def _own(method: Any, names: list[Any]) -> Any:
    """One of polyad's methods as the library takes it; ``None`` for another estimator."""
    if isinstance(method, str):
        return json.loads(_core.method_named(method.lower()))
    method = Nearest(method) if isinstance(method, Linear) else method
    return method._method(names) if isinstance(method, Recognizer) else None


def _attempt(method: Any, x: Floats, classes: NDArray[np.intp], split: dict[str, list[int]]) -> tuple[Any, ...]:
    gallery, probes = x[split["gallery"]], x[split["probes"]]
    start = time.perf_counter()
    model = clone(method).fit(gallery, classes[split["gallery"]])
    fitted = time.perf_counter()
    named = model.predict(probes)
    times, scores = (fitted - start, time.perf_counter() - fitted), np.zeros((len(probes), 0))
    if scorer := getattr(model, "decision_function", None) or getattr(model, "predict_proba", None):
        own, scores = scorer(probes), np.zeros((len(probes), classes.max() + 1))
        scores[:, model.classes_] = np.column_stack([-own, own]) if own.ndim == 1 else own
    return named.tolist(), scores, *times


def _outcome(found: dict[str, Any], names: list[Any]) -> Outcome:
    known = {name: own for name, own in zip(names, found["accuracy"], strict=True) if own}
    roc = found["roc"]
    return Outcome(
        {name: own["mean"] for name, own in known.items()},
        {name: np.array(own["splits"]) for name, own in known.items()},
        roc
        and Roc(np.array(roc["false_accepts"]), np.array(roc["true_accepts"]), roc["equal_error_rate"], roc["area"]),
        found["fit_time"],
        found["predict_time"],
    )


def evaluate(
    x: ArrayLike,
    y: Any,
    methods: Sequence[Any] | Mapping[str, Any] = ("csma", "lda", "pca"),
    *,
    hold_out: Any = None,
    enrol: Any = None,
    repeats: int | None = None,
    mask: ArrayLike | None = None,
    random_state: Seed = 0,
) -> Evaluation:
    """Fit each method to the same galleries, name the same probes, and judge the results.

    Parameters
    ----------
    x, y
        Samples, and one column of labels for each factor, as for `CSMA`.
    methods
        Names as for ``polyad fit``, polyad's estimators (a linear one is put in a `Nearest`), or any scikit-learn
        classifiers, which get flattened samples and the first factor. A mapping gives them names. One of polyad's that
        refuses the data is left out, with a warning.
    hold_out, enrol
        What to test on, or what to fit on: a number of samples of each class; a factor, or a list of them, for a third
        of the levels; or a mapping from factors, by name or position, to a number of levels or a list of them. With
        several, a sample is a probe if all hold it out, and enrolled if none does. By default a third of each class is
        held out.
    repeats
        The number of splits: by default 3, or 1 if nothing is random.
    random_state
        Seeds the splits.
    """
    (values, seen), (labels, factors) = observed(x, mask), Labels.encode(y)
    if values.shape[:1] != factors[0]["samples"].shape:
        raise ValueError(f"x has shape {values.shape}, but there are {len(factors[0]['samples'])} labels")
    divisions = _divisions(hold_out, labels.names, enrolled=False) + _divisions(enrol, labels.names, enrolled=True)
    repeats = None if repeats is None else count(repeats, "repeats")
    protocol = to_json({"divisions": divisions, "repeats": repeats, "seed": seed_of(random_state)})
    splits = _core.splits(protocol, described := to_json(factors))
    if not isinstance(methods, Mapping):
        methods = [methods] if isinstance(methods, str) else methods
        methods = {method if isinstance(method, str) else " ".join(repr(method).split()): method for method in methods}

    own = {name: known for name, method in methods.items() if (known := _own(method, labels.names))}
    judged = json.loads(_core.evaluate(to_json([*own.values()]), protocol, described, values, seen)) if own else []
    found, result = dict(zip(own, judged, strict=True)), Evaluation()
    for name, method in methods.items():
        if name not in found:
            rows = (values if seen is None else np.where(seen, values, np.nan)).reshape(len(values), -1)
            attempts = [_attempt(method, rows, factors[0]["samples"], split) for split in json.loads(splits)]
            found[name] = json.loads(_core.judge(described, splits, attempts))
        if found[name]["failure"]:
            warnings.warn(f"{name} was left out: {found[name]['failure']}", PolyadWarning, stacklevel=2)
        else:
            result[name] = _outcome(found[name], labels.names)
    result.splits = [(np.array(split["gallery"]), np.array(split["probes"])) for split in json.loads(splits)]
    return result
