"""Multifactor models, as scikit-learn estimators."""

import json
import math
import os
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from polyad import _core
from polyad._arguments import Flags, Floats, observed, options, to_json
from polyad._decompose import hosvd
from polyad._labels import Labels
from polyad._report import warn
from polyad._results import TuckerResult


class TensorFaces(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A multilinear model of samples that vary by labelled factors, such as person × pose × light.

    ``x`` is samples × features, or samples × height × width (× channels) for pictures. It may have NaN and gross
    errors. ``y`` has one column for each factor, the one to identify first; combinations may be absent or repeated.
    Parameters left as ``None`` are chosen, for each factor, by validation inside the gallery.

    Parameters
    ----------
    rule
        ``"subspace"``: distance to the span of each level's samples. ``"projection"``: multilinear projection,
        which fits all factors at once. ``"response"``: its response tensor summed over the other factors.
    front_end
        ``"plain"``, ``"gamma"``, ``"lighting"`` (lighting normalisation) or ``"standardized"``.
    ridge
        The ridge of the rule, as a share of the gallery's variance.
    robust
        Whether gross errors are replaced before matching.
    random_state
        Seeds the low-rank fit and the folds.

    Attributes
    ----------
    classes_
        The levels of the first factor.
    factors_, levels_
        The name and the levels of each factor.
    report_
        ``chosen`` and ``trials`` (the readers of each factor, with their accuracy in validation), ``robust``, and the
        shares of the gallery that were ``missing`` and ``outliers``.
    """

    def __init__(
        self,
        rule: Literal["subspace", "projection", "response"] | None = None,
        front_end: Literal["plain", "gamma", "lighting", "standardized"] | None = None,
        ridge: float | None = None,
        robust: bool | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.rule = rule
        self.front_end = front_end
        self.ridge = ridge
        self.robust = robust
        self.random_state = random_state

    def fit(self, x: ArrayLike, y: Any, mask: ArrayLike | None = None) -> "TensorFaces":
        """Learn the factors. ``mask`` is true where a value of ``x`` is observed."""
        labels, factors = Labels.encode(y)
        chosen = options(
            self.random_state, rule=self.rule, front_end=self.front_end, ridge=self.ridge, robust=self.robust
        )
        model = _core.fit_tensor_faces(to_json(chosen), to_json(factors), *observed(x, mask))
        description = json.loads(model.describe())
        self._adopt(model, description, labels)
        warn(description, stacklevel=2)
        return self

    def _adopt(self, model: _core.Model, description: dict[str, Any], labels: Labels) -> None:
        self._model, self._labels = model, labels
        self.factors_, self.levels_, self.classes_ = labels.names, labels.levels, labels.levels[0]
        self.report_: dict[str, Any] = description["report"]
        self.n_features_in_ = math.prod(description["sample_shape"])

    @classmethod
    def _from_model(cls, model: _core.Model) -> "TensorFaces":
        description = json.loads(model.describe())
        stored = description["method"]["options"]
        estimator = cls(stored["rule"], stored["front_end"], stored["ridge"], stored["robust"], stored["seed"])
        estimator._adopt(model, description, Labels.stored(description["factors"]))
        return estimator

    def _name(self, x: ArrayLike, mask: ArrayLike | None) -> list[tuple[list[int], Floats]]:
        check_is_fitted(self)
        return self._model.predict(*observed(x, mask))

    def predict(self, x: ArrayLike, mask: ArrayLike | None = None) -> Any:
        """Name every factor of each sample, in the columns that ``y`` had."""
        named = [levels for levels, _ in self._name(x, mask)]
        return self._labels.decode(named)

    def factor_scores(self, x: ArrayLike, mask: ArrayLike | None = None) -> list[Floats]:
        """For each factor, samples × levels; higher is better. Under ``"projection"`` these are the coefficients."""
        return [scores for _, scores in self._name(x, mask)]

    def decision_function(self, x: ArrayLike) -> Floats:
        """The scores of the first factor; with two classes, the second's less the first's."""
        scores = self.factor_scores(x)[0]
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def score(self, x: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The share of the samples whose first factor is named correctly."""
        named = self._name(x, None)[0][0]
        truth = np.asarray(y.iloc[:, 0] if hasattr(y, "columns") else y)
        right = self.classes_[named] == (truth if truth.ndim == 1 else truth[:, 0])
        return float(np.average(right, weights=None if sample_weight is None else np.asarray(sample_weight, float)))

    def restore(self, x: ArrayLike, mask: ArrayLike | None = None) -> tuple[Floats, Flags]:
        """The samples with their holes filled and their gross errors replaced, and where those errors were.

        Sound values stay exactly as they were.
        """
        check_is_fitted(self)
        return self._model.restore(*observed(x, mask))

    def to_tucker(self) -> TuckerResult:
        """The N-mode SVD of the cleaned gallery, with absent combinations estimated from the others.

        It has one mode for each factor, and a last one, left whole, for the values of a sample. The factors are the
        mode matrices, with one row for each level; the core holds the TensorFaces.
        """
        check_is_fitted(self)
        return hosvd(self._model.gallery_tensor(), [*map(len, self.levels_), None], variant="classical")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `polyad.load`, the command line and Rust all read."""
        check_is_fitted(self)
        self._model.save(path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = tags.target_tags.multi_output = True
        return tags
