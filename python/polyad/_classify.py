"""SCFA and its rivals, as scikit-learn classifiers."""

from typing import Any, ClassVar, Literal

from numpy.typing import ArrayLike

from polyad import _core
from polyad._arguments import Floats, Seed, count, floats, options, seed_of
from polyad._multifactor import FrontEnd
from polyad._recognition_report import ClassifierHyperparameters
from polyad._recognizer import Recognizer
from polyad._report import typed


class Classifier(Recognizer):
    """``X`` is samples × features or a stack of pictures, with no holes. Each column of ``y`` is learned on its own.

    Samples go through ``front_end``, which by default is chosen by validation, and are scaled to unit length.
    ``recipes_`` says, for each factor, what was chosen.
    """

    _kind: ClassVar[str]

    def _method(self, names: list[Any]) -> dict[str, Any]:
        given = self.get_params(deep=False)
        shared = options(seed_of(given.pop("random_state")), front_end=given.pop("front_end"))
        name = "lcksvd1" if given.pop("joint", True) is False else self._kind
        for ours, theirs in (("n_atoms", "atoms"), ("n_nonzero", "nonzeros")):
            if (number := given.pop(ours, None)) is not None:
                given[theirs] = count(number, ours)
        if given.get("weights") is not None:
            given["weights"] = floats(given["weights"]).ravel()
        return {"classifier": {"method": {"name": name, "options": options(None, **given)}, **shared}}

    def _adopt(self, model: _core.Model) -> None:
        super()._adopt(model)
        self.recipes_: list[ClassifierHyperparameters] = [
            typed(ClassifierHyperparameters, own) for own in self._description["recipes"]
        ]


class Filters(Classifier):
    """One filter for each class, which gives 1 for its samples and 0 for all others.

    Parameters left as ``None`` are chosen by validation inside the gallery, unless a default is given here.

    Parameters
    ----------
    n_atoms
        The atoms of each class, learned by K-SVD. By default the samples themselves are the atoms, up to 16,000.
    published
        Whether the method is as the thesis prints it: whitened by power and, for SCFA, with L1 filters on OMP codes of
        ``n_nonzero`` (30) atoms.
    kernel, width, ridge
        Whether the filters are in the space of a Gaussian kernel; its squared width and their ridge, in variances.
    whitening, shrinkage, tradeoff
        ``"none"``; ``"covariance"`` within the classes, with ``shrinkage`` times its mean eigenvalue added; or the
        thesis's ``"power"``, with its alpha as ``tradeoff`` (0.3).
    alpha
        The penalty of SCFA's codes (0.03). If it is not given, validation may leave the codes out.
    penalty, weights, grouped
        Make the filters L1: the λ (0.01), the weights F, and whether the penalty is on each class's part of a filter.
    """

    def __init__(
        self,
        n_atoms: int | None = None,
        *,
        published: bool = False,
        front_end: FrontEnd | None = None,
        kernel: bool | None = None,
        width: float | None = None,
        ridge: float | None = None,
        whitening: Literal["none", "covariance", "power"] | None = None,
        shrinkage: float | None = None,
        tradeoff: float | None = None,
        alpha: float | None = None,
        n_nonzero: int | None = None,
        penalty: float | None = None,
        weights: ArrayLike | None = None,
        grouped: bool = False,
        random_state: Seed = 0,
    ) -> None:
        self.n_atoms = n_atoms
        self.published = published
        self.front_end = front_end
        self.kernel = kernel
        self.width = width
        self.ridge = ridge
        self.whitening = whitening
        self.shrinkage = shrinkage
        self.tradeoff = tradeoff
        self.alpha = alpha
        self.n_nonzero = n_nonzero
        self.penalty = penalty
        self.weights = weights
        self.grouped = grouped
        self.random_state = random_state


class SCFA(Filters):
    """Sparse class-dependent feature analysis: by default, `KCFA` plus each class's sum in a sparse code."""

    _kind = "scfa"


class KCFA(Filters):
    """Kernel class-dependent feature analysis."""

    _kind = "kcfa"


class CFA(Filters):
    """Class-dependent feature analysis: linear filters, whitened by power."""

    _kind = "cfa"


class Correlation(Classifier):
    """One correlation filter for each class, from its own pictures. The score is the peak-to-sidelobe ratio.

    It finds a picture however it is shifted. ``tradeoff`` runs from 0, which bears the most noise, to 1, which gives
    the sharpest peak. The front end is ``"plain"`` unless one is given.
    """

    def __init__(self, tradeoff: float | None = None, *, front_end: FrontEnd | None = None, random_state: Seed = 0):
        self.tradeoff = tradeoff
        self.front_end = front_end
        self.random_state = random_state

    def correlate(self, X: ArrayLike) -> Floats:
        """Samples × classes × height × width: the correlation planes, with no shift at (height // 2, width // 2)."""
        samples = self._samples(X)
        return self._model.correlate(*samples)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # On a few features, which have no shifts to look through.
        return tags


class MACE(Correlation):
    """Minimum average correlation energy filters: a ``tradeoff`` of 1."""

    _kind = "mace"


class OTSDF(Correlation):
    """Optimal trade-off synthetic discriminant filters: a ``tradeoff`` of 0.3."""

    _kind = "otsdf"


class SRC(Classifier):
    """Sparse representation classification: the class whose part of the Lasso code explains most of the probe.

    ``alpha`` is the penalty; by default it follows how far the samples are from their nearest.
    With ``occlusion``, a probe may also have a sparse error of any size.
    """

    _kind = "src"

    def __init__(
        self,
        alpha: float | None = None,
        *,
        occlusion: bool = False,
        front_end: FrontEnd | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.alpha = alpha
        self.occlusion = occlusion
        self.front_end = front_end
        self.random_state = random_state

    def concentration(self, X: ArrayLike) -> Floats:
        """The sparsity concentration index: 1 if a sample's code is all in one class, and near 0 for a stranger."""
        samples = self._samples(X)
        return self._model.concentration(*samples)


class Learning(Classifier):
    """A linear classifier on OMP codes of ``n_nonzero`` (30) atoms, in a dictionary of ``n_atoms`` (32) a class."""

    def __init__(
        self,
        n_atoms: int | None = None,
        n_nonzero: int | None = None,
        *,
        front_end: FrontEnd | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_atoms = n_atoms
        self.n_nonzero = n_nonzero
        self.front_end = front_end
        self.random_state = random_state


class KSVDClassifier(Learning):
    """K-SVD, then ridge regression on the codes."""

    _kind = "ksvd"


class DKSVD(Learning):
    """Discriminative K-SVD: the classifier is learned with the atoms. ``discrimination`` (0.01) weighs its error."""

    _kind = "dksvd"

    def __init__(
        self,
        n_atoms: int | None = None,
        n_nonzero: int | None = None,
        *,
        discrimination: float | None = None,
        front_end: FrontEnd | None = None,
        random_state: Seed = 0,
    ) -> None:
        super().__init__(n_atoms, n_nonzero, front_end=front_end, random_state=random_state)
        self.discrimination = discrimination


class LCKSVD(Learning):
    """Label-consistent K-SVD: LC-KSVD2 or, unless ``joint``, LC-KSVD1, which fits its classifier afterwards.

    ``consistency`` (0.001) weighs the term that ties each atom to a class, and ``discrimination`` (0.01) the
    classifier's.
    """

    _kind = "lcksvd"

    def __init__(
        self,
        n_atoms: int | None = None,
        n_nonzero: int | None = None,
        *,
        joint: bool = True,
        consistency: float | None = None,
        discrimination: float | None = None,
        front_end: FrontEnd | None = None,
        random_state: Seed = 0,
    ) -> None:
        super().__init__(n_atoms, n_nonzero, front_end=front_end, random_state=random_state)
        self.joint = joint
        self.consistency = consistency
        self.discrimination = discrimination


CLASSIFIERS = {kind._kind: kind for kind in (SCFA, KCFA, CFA, MACE, OTSDF, SRC, KSVDClassifier, DKSVD, LCKSVD)}
for _own in CLASSIFIERS.values():
    _own.__doc__ = "\n\n    ".join(base.__doc__ or "" for base in _own.__mro__ if issubclass(base, Classifier))
