"""Dictionary learning, as a scikit-learn transformer."""

from typing import Any, Literal

from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from polyad import _core
from polyad._arguments import Floats, Seed, count, floats, options, seed_of, to_json
from polyad._estimator import Estimator
from polyad._report import Report, report_of
from polyad._sparse import Dictionary, prepared, warned


class KSVD(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """Learns atoms of unit length in which the signals are sparse. Signals may have NaN.

    In each iteration, atoms that are unused or nearly repeat another are replaced.

    Parameters
    ----------
    n_components
        The number of atoms. By default twice a signal's values, but at most a fifth of the signals.
    n_nonzero, max_residual
        When the coding of a signal stops, as for `omp`.
    max_iter, tol
        By default it stops when an iteration lowers the error by under 1e-3 of it, or after 200.
    update
        ``"approximate"`` K-SVD, the default; ``"exact"`` K-SVD; or ``"mod"``, the method of optimal directions.
    dictionary
        Atoms to start from. To resume from a saved model, give ``polyad.load(path).components_``.

    Attributes
    ----------
    components_
        Atoms × values.
    n_iter_, report_
        How the fit went.
    """

    def __init__(
        self,
        n_components: int | None = None,
        n_nonzero: int | None = None,
        max_iter: int | None = None,
        *,
        max_residual: float | None = None,
        tol: float | None = None,
        update: Literal["approximate", "exact", "mod"] | None = None,
        dictionary: ArrayLike | Dictionary | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.n_nonzero = n_nonzero
        self.max_iter = max_iter
        self.max_residual = max_residual
        self.tol = tol
        self.update = update
        self.dictionary = dictionary
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None, mask: ArrayLike | None = None) -> "KSVD":
        """Learn the atoms. ``mask`` is true where a value of ``X`` is observed."""
        samples = self._samples(X, mask, fitting=True)
        chosen = options(
            seed_of(self.random_state),
            self.tol,
            self.max_iter,
            components=None if self.n_components is None else count(self.n_components, "n_components"),
            nonzeros=None if self.n_nonzero is None else count(self.n_nonzero, "n_nonzero"),
            max_residual=self.max_residual,
            update=self.update,
        )
        start = None if self.dictionary is None else prepared(self.dictionary)
        return self._fitted(_core.fit_ksvd(to_json(chosen), start, *samples))

    def _adopt(self, model: _core.Model) -> None:
        super()._adopt(model)
        self.components_ = model.atoms().astype(self._dtype, copy=False)
        self.report_ = report_of(Report, self._description)
        self.n_iter_, self._n_features_out = self.report_.iterations, len(self.components_)

    def fit_transform(self, X: ArrayLike, y: Any = None, mask: ArrayLike | None = None) -> Floats:
        """`fit`, then `transform`."""
        return self.fit(X, y, mask).transform(X, mask)

    def transform(self, X: ArrayLike, mask: ArrayLike | None = None) -> Floats:
        """The codes, by `omp` with the limits of the fit."""
        samples = self._samples(X, mask)
        return warned(self._model.code(*samples), 3)

    def inverse_transform(self, codes: ArrayLike) -> Floats:
        """The signals that have these codes, in the shape that the fitted ones had."""
        check_is_fitted(self)
        signals = floats(codes) @ self.components_
        shaped: Floats = signals.reshape(*signals.shape[:-1], *self._description["sample_shape"])
        return shaped

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
