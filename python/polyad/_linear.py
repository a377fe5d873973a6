"""Linear models of samples, as scikit-learn transformers."""

import numbers
import warnings
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from polyad import _core
from polyad._arguments import Floats, Seed, count, floats, options, seed_of, to_json
from polyad._coordinates import Sparse, of_other_library
from polyad._estimator import Estimator, two_class_margin
from polyad._labels import Labels
from polyad._report import Report, report_of

AnyLinear = TypeVar("AnyLinear", bound="Linear")


class Linear(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """Codes of samples. ``X`` is samples × features or a stack of pictures. Only `PCA` and `NMF` take holes,
    and sparse matrices.

    Attributes
    ----------
    components_
        Components × features, the strongest first.
    mean_, n_components_, report_
        The mean sample, the number of components, and how the fit went.
    """

    def _method(self) -> dict[str, Any]:
        """The method and its options as the library takes them."""
        given = self.get_params(deep=False)
        for ours, theirs in (("n_components", "components"), ("n_neighbors", "neighbours")):
            number = given.pop(ours, None)
            if isinstance(self, PCA) and isinstance(number, numbers.Real) and 0 < float(number) < 1:
                given["variance"] = number
            elif number is not None:
                given[theirs] = count(number, ours)
        seed = seed_of(given.pop("random_state")) if "random_state" in given else None
        return {"name": self._name(), "options": options(seed, **given)}

    def _name(self) -> str:
        return next(name for name, kind in METHODS.items() if isinstance(self, kind))

    def _classes(self, y: Any) -> dict[str, Any] | None:
        """The classes that the method takes from ``y``."""
        return None

    def _sparse_samples(self, x: Any, *, fitting: bool = False) -> Sparse | None:
        """``x``, if it is sparse and the method takes that."""
        sparse = of_other_library(x) if isinstance(self, PCA | NMF) else None
        if sparse is None:
            return None
        if len(sparse.shape) != 2:
            raise ValueError(f"a sparse X must be samples × features, not of shape {sparse.shape}. Reshape your data.")
        if fitting:
            self._dtype, self._modes = (
                sparse._dtype,
                [(name, levels if mode else []) for mode, (name, levels) in enumerate(sparse.modes)],
            )
        else:
            check_is_fitted(self)
            if self._modes and sparse.modes and list(self._modes[1][1]) != list(sparse.modes[1][1]):
                raise ValueError(f"the labels of {sparse.modes[1][0]} differ from those of the fitted samples")
        validate_data(self, sparse, reset=fitting, skip_check_array=True)
        return sparse

    def fit(self: AnyLinear, X: ArrayLike, y: Any = None) -> AnyLinear:
        """Find the components."""
        if (sparse := self._sparse_samples(X, fitting=True)) is not None:
            return self._fitted(sparse._entries.fit_linear(to_json(self._method())))
        samples = self._samples(X, fitting=True)
        return self._fitted(_core.fit_linear(to_json(self._method()), to_json(self._classes(y)), *samples))

    def _adopt(self, model: _core.Model) -> None:
        super()._adopt(model)
        (mean, components, self._strengths, self._shares), self._patterns = model.linear_parts()
        self.mean_ = mean.astype(self._dtype, copy=False)
        self.components_ = components.astype(self._dtype, copy=False)
        self.n_components_ = self._n_features_out = len(components)
        self.report_ = report_of(Report, self._description)

    def transform(self, X: ArrayLike) -> Floats:
        """Samples × components."""
        if (sparse := self._sparse_samples(X)) is not None:
            return self._model.encode_sparse(sparse._entries).astype(sparse._dtype, copy=False)
        samples = self._samples(X)
        return self._model.encode(*samples)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = isinstance(self, PCA | NMF)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Rebuilding(Linear):
    """A linear model whose codes give the samples back."""

    def inverse_transform(self, codes: ArrayLike) -> Floats:
        """The samples that have these codes, in the shape that the fitted ones had."""
        check_is_fitted(self)
        values = floats(codes)
        if values.ndim != 2:
            raise ValueError(f"codes must be samples × components, not of shape {values.shape}")
        return self._model.decode(values)


class PCA(Rebuilding):
    """Principal component analysis: eigenfaces.

    ``n_components`` is a number, or a share of the variance to explain; by default all are kept. With ``whiten``, each
    code has unit variance. It also has ``explained_variance_`` and ``explained_variance_ratio_``.

    >>> PCA(1).fit([[0, 0], [3, 4], [6, 8]]).components_.round(3)
    array([[0.6, 0.8]])
    """

    def __init__(self, n_components: float | None = None, *, whiten: bool = False, random_state: Seed = 0):
        self.n_components = n_components
        self.whiten = whiten
        self.random_state = random_state

    def _adopt(self, model: _core.Model) -> None:
        super()._adopt(model)
        self.explained_variance_, self.explained_variance_ratio_ = self._strengths, self._shares
        if self.whiten and self._patterns is not None:
            # As in scikit-learn, the components stay of unit length.
            directions = self._patterns / np.abs(self._patterns).max(axis=1, keepdims=True)
            self.components_[:] = directions / np.linalg.norm(directions, axis=1, keepdims=True)


class LDA(ClassifierMixin, Linear):  # type: ignore[misc]
    """Linear discriminant analysis: Fisherfaces. It is a classifier too.

    ``shrinkage``, from 0 to 1, moves the covariance within the classes towards its diagonal; by default it is the
    estimate of Ledoit and Wolf. If ``y`` has several columns, the first is the class. Classes are named from all
    components, however few ``n_components`` keeps. It also has ``classes_`` and ``explained_variance_ratio_``.
    """

    def __init__(self, n_components: int | None = None, *, shrinkage: float | None = None):
        self.n_components = n_components
        self.shrinkage = shrinkage

    def _classes(self, y: Any) -> dict[str, Any]:
        if y is not None and np.shape(np.asarray(y))[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected; it is taken as one."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        self._labels, factors = Labels.encode(y)
        return factors[0]

    def _adopt(self, model: _core.Model) -> None:
        super()._adopt(model)
        self.explained_variance_ratio_ = self._shares
        if self._description["classes"]:
            self.classes_ = getattr(self, "_labels", Labels.stored([self._description["classes"]])).levels[0]

    def _scores(self, X: ArrayLike) -> Floats:
        samples = self._samples(X)
        return self._model.classify(*samples)

    def decision_function(self, X: ArrayLike) -> Floats:
        """The log-probability of each class, up to a constant; with two classes, the second's less the first's."""
        return two_class_margin(self._scores(X))

    def predict(self, X: ArrayLike) -> Any:
        """The likeliest class of each sample."""
        likeliest = self._scores(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each class, if all are normal with one covariance."""
        scores = self._scores(X)
        odds: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds


class LPP(Linear):
    """Locality preserving projections: Laplacianfaces.

    Each sample is joined to its ``n_neighbors`` nearest: 5 of all or, if ``y`` holds classes, 30 of its own class. By
    default up to 100 components are kept; with classes, one fewer than they are.
    """

    def __init__(self, n_components: int | None = None, *, n_neighbors: int | None = None, random_state: Seed = 0):
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.random_state = random_state

    def _classes(self, y: Any) -> dict[str, Any] | None:
        measured = y is None or (np.asarray(y).dtype.kind == "f" and type_of_target(y).startswith("continuous"))
        return None if measured else Labels.encode(y)[1][0]


class ICA(Rebuilding):
    """Independent component analysis.

    The ``"factorial"`` architecture makes the codes independent over the samples, as in unmixing signals; ``"basis"``
    makes the basis pictures independent over their pixels. By default there are as many components as the data has
    rank, up to 100. ``components_`` unmixes, and the columns of ``mixing_`` are the basis. ``tol`` is on the gradient.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        architecture: Literal["factorial", "basis"] | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Seed = 0,
    ):
        self.n_components = n_components
        self.architecture = architecture
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def _adopt(self, model: _core.Model) -> None:
        super()._adopt(model)
        self.mixing_ = np.asarray(self._patterns, self.components_.dtype).T
        self.n_iter_ = self.report_.iterations


class NMF(Rebuilding):
    """Non-negative matrix factorisation: minimises ½‖x − codes @ components_‖² + alpha‖codes‖₁.

    The components are of unit length, and ``alpha``, in the data's units, makes the codes sparse. By default there are
    as many components as singular values above the noise, up to 64. Negative data gives a warning.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Seed = 0,
    ):
        self.n_components = n_components
        self.alpha = alpha
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def _adopt(self, model: _core.Model) -> None:
        super()._adopt(model)
        self.n_iter_ = self.report_.iterations


METHODS: dict[str, type[Linear]] = {"pca": PCA, "lda": LDA, "lpp": LPP, "ica": ICA, "nmf": NMF}
