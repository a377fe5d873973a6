"""What every scikit-learn estimator of polyad shares."""

import json
import math
import os
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from polyad import _core
from polyad._alignment import Alignment, axes_of, feature_modes, observed
from polyad._arguments import Flags, Floats, to_json
from polyad._labelled import Mode
from polyad._labels import Labels
from polyad._report import warn

AnyEstimator = TypeVar("AnyEstimator", bound="Estimator")


class Estimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose fitted state is one model of the library."""

    _labels: Labels
    """The labels of ``y``, if the estimator takes any."""
    _dtype: Any = np.float64
    """The precision of the fitted samples."""
    _modes: Sequence[Mode] = ()
    """The names of their modes and the labels of their features, if they had any."""

    def _alignment(self, x: Any) -> Alignment:
        """How new samples are aligned with the fitted ones. The names of columns are scikit-learn's to check."""
        if not self._modes or (hasattr(x, "columns") and hasattr(self, "feature_names_in_")):
            return Alignment()
        return Alignment.of(axes_of(x, rows=False), list(self._modes), "X", samples=0)

    def _samples(
        self, x: ArrayLike, mask: ArrayLike | None = None, *, fitting: bool = False
    ) -> tuple[Floats, Flags | None]:
        """The values and their mask, checked in the words that scikit-learn uses."""
        if not fitting:
            check_is_fitted(self)
        values, seen = observed(x, mask)
        if fitting:
            self._dtype, self._modes = values.dtype, feature_modes(x)
        elif alignment := self._alignment(x):
            values, seen = alignment.apply(values), alignment.apply(seen)
        if values.ndim < 2:
            raise ValueError(
                f"X must be samples × features or samples × height × width, not of shape {values.shape}. "
                "Reshape your data, with X[None] if it is one sample."
            )
        if len(values) and not values.size:
            raise ValueError(f"X has 0 feature(s) (shape={values.shape}) while a minimum of 1 is required.")
        if values.ndim == 2 and (fitting or len(self._description["sample_shape"]) == 1):
            validate_data(self, x if hasattr(x, "columns") else values, reset=fitting, skip_check_array=True)
        elif fitting and hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return values, seen

    def _adopt(self, model: _core.Model) -> None:
        """Takes a fitted model, and sets the attributes that describe it."""
        self._model, self._description = model, json.loads(model.describe())
        self.n_features_in_ = math.prod(self._description["sample_shape"])

    def _fitted(self: AnyEstimator, model: _core.Model) -> AnyEstimator:
        self._adopt(model)
        warn(self._description, stacklevel=3)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `polyad.load`, the command line and Rust all read."""
        check_is_fitted(self)
        annotation = {
            "dtype": np.dtype(self._dtype).name,
            "modes": self._modes,
            "feature_names": getattr(self, "feature_names_in_", None),
            "labels": self._labels.annotation() if hasattr(self, "_labels") else None,
        }
        self._model.save(path, to_json(annotation))

    def _annotate(self, annotation: dict[str, Any]) -> None:
        """Takes what `save` keeps beside the model."""
        self._dtype = np.dtype(annotation["dtype"])
        self._modes = [(name, levels) for name, levels in annotation["modes"]]
        if annotation["feature_names"] is not None:
            self.feature_names_in_ = np.array(annotation["feature_names"], object)
        if annotation["labels"] is not None:
            self._labels = Labels.annotated(annotation["labels"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def from_options(kind: type[AnyEstimator], options: dict[str, Any], **others: Any) -> AnyEstimator:
    """An estimator whose parameters are a stored model's options."""
    names = {"seed": "random_state", "components": "n_components", "neighbours": "n_neighbors"}
    names |= {"atoms": "n_atoms", "nonzeros": "n_nonzero", "tolerance": "tol", "max_iterations": "max_iter"}
    given = {names.get(name, name): value for name, value in (options | options.get("stopping", {})).items()}
    return kind(**{name: value for name, value in (given | others).items() if name in kind._get_param_names()})


def two_class_margin(scores: Floats) -> Floats:
    """The scores of the classes as scikit-learn wants them: with two, the second's less the first's."""
    return np.subtract(scores[:, 1], scores[:, 0]) if scores.shape[1] == 2 else scores
