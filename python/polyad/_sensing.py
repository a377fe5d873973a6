"""Random measurements that keep what matters of long vectors."""

from typing import Literal, TypeAlias

from numpy.typing import ArrayLike

from polyad import _core
from polyad._arguments import Floats, count, observed, to_json

SketchKind: TypeAlias = Literal["hadamard", "gaussian", "sparse", "sampling"]


def sketch(x: ArrayLike, size: int, kind: SketchKind | None = None, *, random_state: int = 0) -> Floats:
    """Each sample of ``x`` as ``size`` values with the same expected squared length. One seed is one map.

    ``"hadamard"``, the default, and ``"sparse"`` are fast, and ``"gaussian"`` is a dense product. ``"sampling"`` picks
    values, and is the only kind that takes holes and leaves an outlier in one place.
    """
    return _core.sketch(to_json(kind), count(size, "size"), count(random_state, "random_state", 0), *observed(x))


def johnson_lindenstrauss(n_samples: int, distortion: float = 0.1) -> int:
    """The size of a sketch that keeps all squared distances among so many samples within 1 ± ``distortion``.

    >>> johnson_lindenstrauss(1000, 0.5)
    332
    """
    return _core.johnson_lindenstrauss(count(n_samples, "n_samples"), distortion)
