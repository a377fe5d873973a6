"""The estimator that a stored model belongs to."""

import json
from typing import Any

from polyad import _core
from polyad._classify import CLASSIFIERS
from polyad._estimator import Estimator, from_options
from polyad._imputer import Imputer
from polyad._ksvd import KSVD
from polyad._linear import METHODS, Linear
from polyad._multifactor import VARIANTS
from polyad._nearest import Nearest
from polyad._pyramid import SpatialPyramid


def _linear(method: dict[str, Any]) -> Linear:
    options = method["options"]
    return from_options(METHODS[method["name"]], options, n_components=options.get("variance") or options["components"])


def estimator_of(model: _core.Model, description: dict[str, Any], annotation: str | None) -> Estimator:
    estimator: Estimator
    method = description["method"]
    if description["kind"] == "linear":
        estimator = _linear(method)
    elif description["kind"] == "imputer":
        estimator = from_options(Imputer, method["repair"], mode=method["mode"])
    elif description["kind"] == "ksvd":
        estimator = from_options(KSVD, method)
    elif description["kind"] == "pyramid":
        estimator = from_options(SpatialPyramid, method)
    elif options := method.get("classifier"):
        name, own = options["method"]["name"], options["method"]["options"]
        estimator = from_options(CLASSIFIERS[name.removesuffix("1")], options | own, joint=name != "lcksvd1")
    elif options := method.get("multifactor"):
        ranks = {"rank": options["rank"] or None, "pixel_rank": options["components"]}
        estimator = from_options(VARIANTS[options["variant"]], options, **ranks)
    else:
        estimator = Nearest(_linear(method["nearest"]["method"]), front_end=method["nearest"]["front_end"])
    if annotation is not None:
        estimator._annotate(json.loads(annotation))
    estimator._adopt(model)
    return estimator
