"""Multifactor models, as scikit-learn estimators."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from polyad import _core
from polyad._algebra import multi_mode_product
from polyad._arguments import Flags, Floats, Seed, count, options, seed_of, to_json
from polyad._label_types import storable
from polyad._labels import position
from polyad._recognition_report import MultifactorReport
from polyad._recognizer import Recognizer
from polyad._report import typed
from polyad._sensing import SketchKind

AnyMultifactor = TypeVar("AnyMultifactor", bound="Multifactor")
FrontEnd: TypeAlias = Literal["gradients", "plain", "lighting", "gamma", "standardized"]
Ranks: TypeAlias = int | Sequence[int | None] | Mapping[Any, int] | None


def _ranks(rank: Ranks, names: list[Any]) -> list[int | None]:
    if isinstance(rank, Mapping):
        given = {position(factor, names): own for factor, own in rank.items()}
        rank = [given.get(factor) for factor in range(len(names))]
    each: Any = [] if rank is None else [rank] * len(names) if np.ndim(rank) == 0 else rank  # type: ignore[arg-type]
    return [None if own is None else count(own, "a rank") for own in each]


class MultilinearModel(NamedTuple):
    """A core with one mode for each factor and a last one for the values of a sample, and the mode matrices."""

    core: Floats
    factors: list[Floats]

    def to_tensor(self) -> Floats:
        """The model of every combination of labels."""
        return multi_mode_product(self.core, [*self.factors, None])


class Multifactor(Recognizer):
    """A multilinear model of samples that vary by labelled factors, such as person × pose × light.

    `CSMA`, `TensorFaces`, `MICA` and `SPMA` are this model with different parts; the parameters replace each.

    ``X`` is samples × features, or samples × height × width (× channels) for pictures. It may have NaN and
    outliers. ``y`` has one column for each factor, the one to identify first; combinations may be absent or repeated.
    Left as ``None``, the first five parameters are chosen by validation inside the gallery, and the others are the
    method's own.

    Parameters
    ----------
    rule
        ``"projection"``: multilinear projection, which fits all factors at once. ``"response"``: its response tensor
        summed over the other factors. ``"kernel"``: the same under a Gaussian kernel. ``"subspace"``: distance to the
        span of each level's samples.
    front_end
        ``"gradients"``, ``"plain"``, ``"lighting"`` (lighting normalisation), ``"gamma"`` or ``"standardized"``.
    ridge
        The ridge of the rule, as a share of the gallery's variance.
    width
        The squared width of the kernel, in variances of the gallery.
    robust
        Whether outliers are replaced before matching.
    rank
        The columns of the mode matrices: one number, one for each factor, or a mapping from some factors. Probes are
        then matched to the model that is cut so.
    basis
        How mode matrices are found: ``"svd"``, ``"l1"``, ``"ica"`` (over the levels) or ``"ica_fibres"``.
    alignment
        How they are aligned: ``"none"``, ``"procrustes"`` or ``"stratified"``.
    sketch
        The kind of `sketch` that compresses the cleaned samples.
    compression
        The share of a sample's values that the sketch keeps; 1 for no sketch.
    distortion
        Without a ``compression``, sizes the sketch to keep squared distances within 1 ± this, if that halves a sample.
    random_state
        Seeds the sketch, the low-rank fit, ICA and the folds.

    Attributes
    ----------
    classes_
        The levels of the first factor.
    factors_, levels_, mode_matrices_
        For each factor, its name, its levels, and a matrix with one row for each level.
    report_
        ``chosen`` and ``trials`` (each factor's hyperparameters, with their accuracy in validation), ``alignments``
        (each one's error, or ``None``), ``compressed``, ``strangers``, ``robust``, and the shares of the gallery that
        were ``missing`` and ``outliers``.
    """

    _variant: ClassVar[str]

    def __init__(
        self,
        rule: Literal["kernel", "subspace", "projection", "response"] | None = None,
        front_end: FrontEnd | None = None,
        ridge: float | None = None,
        *,
        width: float | None = None,
        robust: bool | None = None,
        rank: Ranks = None,
        basis: Literal["svd", "l1", "ica", "ica_fibres"] | None = None,
        alignment: Literal["none", "procrustes", "stratified"] | None = None,
        sketch: SketchKind | None = None,
        compression: float | None = None,
        distortion: float | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.rule = rule
        self.front_end = front_end
        self.ridge = ridge
        self.width = width
        self.robust = robust
        self.rank = rank
        self.basis = basis
        self.alignment = alignment
        self.sketch = sketch
        self.compression = compression
        self.distortion = distortion
        self.random_state = random_state

    def _method(self, names: list[Any]) -> dict[str, Any]:
        given = self.get_params(deep=False) | {"variant": self._variant, "rank": _ranks(self.rank, names)}
        return {"multifactor": options(seed_of(given.pop("random_state")), **given)}

    def _adopt(self, model: _core.Model) -> None:
        super()._adopt(model)
        self.report_: MultifactorReport = typed(MultifactorReport, self._description["report"])
        self.mode_matrices_ = model.mode_matrices()

    def enrol(self: AnyMultifactor, X: ArrayLike, y: Any, mask: ArrayLike | None = None) -> AnyMultifactor:
        """Add samples to the gallery, such as a new person's, without fitting again. New levels come last."""
        samples = self._samples(X, mask)
        labels, factors = self._labels.extended(y)
        model = self._model.enrol(to_json(factors), *samples)
        self._labels = labels
        return self._fitted(model)

    def familiarity(self, X: ArrayLike, mask: ArrayLike | None = None) -> Floats:
        """By how many standard deviations each sample's best score in the first factor is above a stranger's.

        Strangers score about 0 ± 1; reject below about 2.
        """
        samples = self._samples(X, mask)
        return self._model.familiarity(*samples)

    def restore(self, X: ArrayLike, mask: ArrayLike | None = None) -> tuple[Floats, Flags]:
        """The samples with their holes filled and their outliers replaced, and where those were.

        Inliers stay exactly as they were.
        """
        samples, alignment = self._samples(X, mask), self._alignment(X)
        restored, outliers = self._model.restore(*samples)
        return alignment.undo(restored), alignment.undo(outliers)

    def _settings(self, labels: Mapping[Any, Any]) -> list[dict[str, Any]]:
        return [
            {"factor": str(self.factors_[position(factor, self.factors_)]), "level": storable(level), "weight": weight}
            for factor, levels in labels.items()
            for level, weight in (levels if isinstance(levels, Mapping) else {levels: 1}).items()
        ]

    def render(self, labels: Any, *, rank: Ranks = None) -> Floats:
        """Samples for any combinations of labels, photographed or not.

        ``labels`` is like ``y``, for one sample a row; or a mapping from factors to levels, for one sample. There, a
        factor may be named by its position, one that is left out is averaged, and a level may be a mapping from levels
        to their weights in a blend. ``rank`` keeps only so many components of the factors that it names.
        """
        check_is_fitted(self)
        rows = [labels] if isinstance(labels, Mapping) else self._labels.rows(labels)
        made = self._model.render(to_json([self._settings(row) for row in rows]), _ranks(rank, self.factors_))
        return made[0] if isinstance(labels, Mapping) else made

    def rerender(
        self, X: ArrayLike, labels: Mapping[Any, Any], mask: ArrayLike | None = None, *, rank: Ranks = None
    ) -> Floats:
        """Each sample as the model explains it, with the factors in ``labels`` changed: re-lit, say, or re-posed."""
        samples = self._samples(X, mask)
        made = self._model.rerender(to_json(self._settings(labels)), _ranks(rank, self.factors_), *samples)
        as_given: Floats = self._alignment(X).undo(made)
        return as_given

    def bases(self, n_components: int = 8) -> list[Floats]:
        """For each factor, the basis samples of its first components, with every other factor at its first."""
        check_is_fitted(self)
        return self._model.bases(count(n_components, "n_components"))

    def to_tucker(self) -> MultilinearModel:
        """The core and the mode matrices of the cleaned gallery, with absent combinations estimated from the others."""
        check_is_fitted(self)
        return MultilinearModel(self._model.core(), self._model.mode_matrices())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class CSMA(Multifactor):
    """Compressed submanifold multifactor analysis (Luu 2013): a sketch, L1 mode matrices, stratified alignment."""

    _variant = "csma"


class TensorFaces(Multifactor):
    """TensorFaces (Vasilescu and Terzopoulos 2002): the mode matrices are those of the N-mode SVD."""

    _variant = "tensorfaces"


class MICA(Multifactor):
    """Multilinear ICA (Vasilescu and Terzopoulos 2005): each mode matrix's leading columns are made independent."""

    _variant = "mica"


class SPMA(Multifactor):
    """Submanifold preserving multifactor analysis (Park and Savvides 2010): alignment by ordinary Procrustes."""

    _variant = "spma"


VARIANTS = {kind._variant: kind for kind in (CSMA, TensorFaces, MICA, SPMA)}
for _kind in VARIANTS.values():
    _kind.__doc__ = f"{_kind.__doc__}\n\n    {Multifactor.__doc__}"
