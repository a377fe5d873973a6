"""Spatial pyramids, as a scikit-learn transformer."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from polyad import _core
from polyad._arguments import Floats, Seed, count, floats, options, seed_of, to_json
from polyad._estimator import Estimator


def _pictures(x: Iterable[ArrayLike]) -> list[Floats]:
    pictures = [floats(picture, np.float32) for picture in x]
    if any(picture.ndim not in (2, 3) for picture in pictures):
        raise ValueError("each picture must be height × width, or height × width × channels")
    return [np.atleast_3d(picture) for picture in pictures]


class SpatialPyramid(TransformerMixin, Estimator):  # type: ignore[misc]
    """Features of whole pictures, of any sizes, that bear changes of place and shape.

    Dense SIFT descriptors are coded with ``n_nonzero`` (10) of ``n_components`` (1,024) learned atoms. The features are
    each atom's largest weight in each cell of a 1 × 1, a 2 × 2 and a 4 × 4 grid. Follow it by `PCA` to shorten them.
    """

    def __init__(self, n_components: int | None = None, n_nonzero: int | None = None, *, random_state: Seed = 0):
        self.n_components = n_components
        self.n_nonzero = n_nonzero
        self.random_state = random_state

    def fit(self, X: Iterable[ArrayLike], y: Any = None) -> "SpatialPyramid":
        """Learn the atoms from a list or a stack of pictures."""
        chosen = options(
            seed_of(self.random_state),
            components=None if self.n_components is None else count(self.n_components, "n_components"),
            nonzeros=None if self.n_nonzero is None else count(self.n_nonzero, "n_nonzero"),
        )
        self._adopt(_core.fit_pyramid(to_json(chosen), _pictures(X)))
        return self

    def _adopt(self, model: _core.Model) -> None:
        self._model, self._description = model, json.loads(model.describe())

    def transform(self, X: Iterable[ArrayLike]) -> Floats:
        """Pictures × features, as float32."""
        check_is_fitted(self)
        return self._model.pool(_pictures(X))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags
