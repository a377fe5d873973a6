"""Estimators that name every factor of a sample."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from polyad import _core
from polyad._arguments import Floats, to_json
from polyad._estimator import Estimator, two_class_margin
from polyad._label_types import storable
from polyad._labels import Labels, position

AnyRecognizer = TypeVar("AnyRecognizer", bound="Recognizer")


def _is_collection(labels: Any) -> bool:
    return isinstance(labels, Iterable) and not isinstance(labels, str | bytes)


class Recognizer(ClassifierMixin, Estimator):  # type: ignore[misc]
    """A classifier whose ``y`` has one column for each factor, the one to identify first."""

    def _method(self, names: list[Any]) -> dict[str, Any]:
        """The method and its options as the library takes them, for factors of these names."""
        raise NotImplementedError

    def fit(self: AnyRecognizer, X: ArrayLike, y: Any, mask: ArrayLike | None = None) -> AnyRecognizer:
        """Learn the factors. ``mask`` is true where a value of ``X`` is observed."""
        samples = self._samples(X, mask, fitting=True)
        labels, factors = Labels.encode(y)
        columns = {"columns": getattr(self, "feature_names_in_", [])}
        method = {kind: options | columns for kind, options in self._method(labels.names).items()}
        model = _core.fit_recognizer(to_json(method), to_json(factors), *samples)
        self._labels = labels
        return self._fitted(model)

    def _adopt(self, model: _core.Model) -> None:
        super()._adopt(model)
        if not hasattr(self, "_labels"):
            self._labels = Labels.stored(self._description["factors"])
        if columns := next(iter(self._description["method"].values()))["columns"]:
            self.feature_names_in_ = np.array(columns, object)
        self.factors_, self.levels_, self.classes_ = self._labels.names, self._labels.levels, self._labels.levels[0]

    def _name(self, X: ArrayLike, mask: ArrayLike | None, among: Any = None) -> list[tuple[list[int], Floats]]:
        samples = self._samples(X, mask)
        given = {} if among is None else among if isinstance(among, Mapping) else {self.factors_[0]: among}
        allowed = [
            {
                "name": str(self.factors_[position(factor, self.factors_)]),
                "levels": [storable(level) for level in (levels if _is_collection(levels) else [levels])],
            }
            for factor, levels in given.items()
        ]
        return self._model.predict(to_json(allowed), *samples)

    def predict(self, X: ArrayLike, mask: ArrayLike | None = None, *, among: Any = None) -> Any:
        """Name every factor of each sample.

        Parameters
        ----------
        X, mask
            The samples, and where their values are observed.
        among
            The only labels that the first factor may get; or a mapping from factors, by name or position, to theirs.

        Returns
        -------
        labels
            In the columns that ``y`` had.

        Examples
        --------
        >>> import polyad as pa
        >>> model = pa.CSMA().fit([[9, 0, 1], [0, 9, 1], [6, 3, 1]], ["a", "b", "c"])
        >>> model.predict([[9, 0, 1]], among=["b", "c"]).tolist()
        ['c']
        """
        named = [levels for levels, _ in self._name(X, mask, among)]
        return self._labels.decode(named)

    def factor_scores(self, X: ArrayLike, mask: ArrayLike | None = None) -> list[Floats]:
        """For each factor, samples × levels; higher is better."""
        return [scores for _, scores in self._name(X, mask)]

    def decision_function(self, X: ArrayLike) -> Floats:
        """The scores of the first factor; with two classes, the second's less the first's.

        If there are several factors and each has two levels, it has that difference for each, as for multilabel data.
        """
        margins = [two_class_margin(scores) for scores in self.factor_scores(X)]
        multilabel = len(margins) > 1 and all(margin.ndim == 1 for margin in margins)
        return np.column_stack(margins) if multilabel else margins[0]

    def score(self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The share of the samples whose first factor is named correctly."""
        named = self._name(X, None)[0][0]
        right = self.classes_[named] == self._labels.first_column(y)
        return float(np.average(right, weights=None if sample_weight is None else np.asarray(sample_weight, float)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
