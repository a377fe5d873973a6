"""Multifactor models, as scikit-learn estimators."""

import inspect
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


class Coefficients(list[Floats]):
    """For each factor, samples × components: the coefficient vectors that multilinear projection gives."""

    response: Floats
    """The response tensors: the samples, and then one mode for each factor's components."""


class Multifactor(Recognizer):
    """A multilinear model of samples that vary by labelled factors, such as person × pose × light.

    By default `CSMA`, `TensorFaces`, `MICA` and `SPMA` all predict by one chain, which is in none of their papers: it
    cleans the samples, describes them by a front end, and classifies them by a rule. The method then only decides the
    mode matrices, which count under a ``rank`` or the ``"projection"`` rule, and in synthesis. ``published=True`` runs
    the paper instead. ``report_.steps`` lists what ran.

    ``X`` is samples × features, or samples × height × width (× channels) for pictures. It may have NaN and
    outliers. ``y`` has one column for each factor, the one to identify first; combinations may be absent or repeated.
    Left as ``None``, the first five parameters are chosen by validation inside the gallery, and the others are the
    method's own. One that cannot act is refused, or gets a warning.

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
    published
        Whether to run the paper step by step, and to match by multilinear projection on the plain values.
    pixel_rank
        If ``published``, the columns of the pixel basis. By default that mode is not cut.
    rank
        The columns of the mode matrices: one number, one for each factor, or a mapping from some factors. Probes are
        then matched to the model that is cut so.
    basis
        How mode matrices are found: ``"svd"``, ``"l1"``, ``"ica"`` (over the levels) or ``"ica_fibres"``.
    alignment
        How they are aligned: ``"none"``, ``"procrustes"`` or ``"stratified"``.
    sketch
        The kind of `sketch` that compresses the samples.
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
    pixel_basis_
        If ``published``, values × components; otherwise ``None``.
    report_
        ``steps`` and ``skipped``; ``chosen`` and ``trials`` (each factor's hyperparameters, with their accuracy in
        validation), ``alignments`` (each one's error, or ``None``), ``compressed``, ``strangers``, ``scarce``,
        ``robust``, and the shares of the gallery that were ``missing`` and ``outliers``.

    References
    ----------
    Vasilescu and Terzopoulos (2002, 2003, 2005, 2007); Park and Savvides (2010); Luu (2013), chapter 4.

    Examples
    --------
    >>> import numpy as np, polyad as pa
    >>> x, y = np.random.default_rng(0).random((12, 50)), list(np.ndindex(4, 3))
    >>> pa.TensorFaces(published=True).fit(x, y).predict(x[5:6]).tolist()
    [[1, 2]]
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
        published: bool = False,
        pixel_rank: int | None = None,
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
        self.published = published
        self.pixel_rank = pixel_rank
        self.rank = rank
        self.basis = basis
        self.alignment = alignment
        self.sketch = sketch
        self.compression = compression
        self.distortion = distortion
        self.random_state = random_state

    def _method(self, names: list[Any]) -> dict[str, Any]:
        given = self.get_params(deep=False) | {"variant": self._variant, "rank": _ranks(self.rank, names)}
        if (components := given.pop("pixel_rank")) is not None:
            given["components"] = count(components, "pixel_rank")
        return {"multifactor": options(seed_of(given.pop("random_state")), **given)}

    def _adopt(self, model: _core.Model) -> None:
        super()._adopt(model)
        self.report_: MultifactorReport = typed(MultifactorReport, self._description["report"])
        self.mode_matrices_ = model.mode_matrices()
        self.pixel_basis_ = model.pixel_basis()

    def enrol(self: AnyMultifactor, X: ArrayLike, y: Any, mask: ArrayLike | None = None) -> AnyMultifactor:
        """Add samples to the gallery, such as a new person's. New levels come last.

        Nothing is fitted or chosen again, but the scores are calibrated anew: one picture of a person is enough, and
        `familiarity` keeps its meaning. The papers have no enrolment, so a ``published`` model is fitted again.
        """
        samples = self._samples(X, mask)
        labels, factors = self._labels.extended(y)
        model = self._model.enrol(to_json(factors), *samples)
        self._labels = labels
        return self._fitted(model)

    def familiarity(self, X: ArrayLike, mask: ArrayLike | None = None) -> Floats:
        """By how many standard deviations each sample's best score in the first factor is above a stranger's.

        Strangers score about 0, and one in forty over 2; reject below that.
        """
        samples = self._samples(X, mask)
        return self._model.familiarity(*samples)

    def coefficients(self, X: ArrayLike, mask: ArrayLike | None = None) -> Coefficients:
        """Multilinear projection of each sample on the core of `to_tucker`.

        Returns
        -------
        Coefficients
            A list with each factor's samples × components, and their ``response`` tensors. The core times a sample's
            vectors is the model of it, so a sample that the model explains gets the rows of ``mode_matrices_`` for
            its own levels. A ``published`` model predicts by their cosines with those rows.

        References
        ----------
        Vasilescu and Terzopoulos (2007), Multilinear projection for appearance-based recognition in the tensor
        framework.

        Examples
        --------
        >>> import numpy as np, polyad as pa
        >>> x, y = np.random.default_rng(0).random((12, 50)), list(np.ndindex(4, 3))
        >>> model = pa.TensorFaces(published=True).fit(x, y)
        >>> person, light = model.coefficients(x[5:6])
        >>> np.allclose(light[0], model.mode_matrices_[1][2], atol=1e-3)
        True
        """
        samples = self._samples(X, mask)
        response, vectors = self._model.coefficients(*samples)
        found = Coefficients(vectors)
        found.response = response
        return found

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
        self,
        X: ArrayLike,
        labels: Mapping[Any, Any],
        mask: ArrayLike | None = None,
        *,
        rank: Ranks = None,
        known: Mapping[Any, Any] | None = None,
    ) -> Floats:
        """Each sample with the factors in ``labels`` changed: re-lit, say, or re-posed.

        Unless the first factor is changed, what the model does not explain is carried over, so a stranger keeps their
        own face. ``known`` has the levels that the samples have now, if any are known; the others are estimated.
        """
        samples = self._samples(X, mask)
        before, after = (to_json(self._settings(own)) for own in (known or {}, labels))
        made = self._model.rerender(before, after, _ranks(rank, self.factors_), *samples)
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
    """Compressed submanifold multifactor analysis (Luu 2013).

    As ``published``: compression, SVD-L1 for the pixel basis and each factor, the core, and stratified alignment.
    """

    _variant = "csma"


class TensorFaces(Multifactor):
    """TensorFaces (Vasilescu and Terzopoulos 2002).

    As ``published``: the N-mode SVD, and iterative reduction of the modes that are cut.
    """

    _variant = "tensorfaces"


class MICA(Multifactor):
    """Multilinear ICA (Vasilescu and Terzopoulos 2005).

    As ``published``: the N-mode SVD, then ICA of the pixel basis and of each mode matrix.
    """

    _variant = "mica"


class SPMA(Multifactor):
    """Submanifold preserving multifactor analysis (Park and Savvides 2010).

    As ``published``: the SVD of each submanifold, and their alignment by ordinary Procrustes.
    """

    _variant = "spma"


VARIANTS = {kind._variant: kind for kind in (CSMA, TensorFaces, MICA, SPMA)}
for _kind in VARIANTS.values():
    _kind.__doc__ = f"{inspect.getdoc(_kind)}\n\n{inspect.getdoc(Multifactor)}"
