"""Recognition by the nearest sample under a linear model."""

from typing import Any

from polyad import _core
from polyad._linear import PCA, Linear
from polyad._multifactor import FrontEnd
from polyad._recognizer import Recognizer


class Nearest(Recognizer):
    """Names each factor after the gallery's sample whose code has the highest cosine with the probe's.

    It is what ``polyad fit --method pca`` and the other linear methods make. ``method`` is a `PCA` (the default),
    `LDA`, `LPP`, `ICA` or `NMF`. `PCA` and `NMF` keep 100 components unless told otherwise, and `LDA` and `LPP` are
    fitted once for each factor. Samples go through ``front_end`` and are scaled to unit length first. They may have no
    holes.

    Attributes
    ----------
    classes_, factors_, levels_
        The levels of the first factor; the name and the levels of each.
    components_
        For each factor, the components of its space.
    """

    def __init__(self, method: Linear | None = None, *, front_end: FrontEnd | None = None) -> None:
        self.method = method
        self.front_end = front_end

    def _method(self, names: list[Any]) -> dict[str, Any]:
        method = PCA() if self.method is None else self.method
        if not isinstance(method, Linear):
            raise TypeError(f"method must be polyad's PCA, LDA, LPP, ICA or NMF, not {method!r}")
        return {"nearest": {"method": method._method(), "front_end": self.front_end}}

    def _adopt(self, model: _core.Model) -> None:
        super()._adopt(model)
        self.components_ = [space.linear_parts()[0][1] for space in model.spaces()]
