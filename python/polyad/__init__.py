"""Multi-way data analysis that survives holes and outliers.

NaN is missing everywhere, a ``mask`` is true where a value is observed, samples are rows, and modes count from 0.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from polyad import _core
from polyad._algebra import (
    fibre,
    fold,
    hadamard,
    inner,
    khatri_rao,
    kronecker,
    mode_product,
    multi_mode_product,
    norm,
    tensor_slice,
    unfold,
)
from polyad._align import Aligned, align_pictures, procrustes
from polyad._decompose import cp, hosvd, hosvd_l1, svd_l1, tucker
from polyad._files import Pictures, load, read_pictures
from polyad._report import ConvergenceWarning, PolyadWarning, RepairReport, Report
from polyad._restore import Completed, Repaired, complete, repair
from polyad._results import CpResult, Decomposition, Diagnostics, SvdResult, TuckerResult
from polyad._sensing import johnson_lindenstrauss, sketch
from polyad._threads import get_threads, set_threads

if TYPE_CHECKING:
    from polyad._evaluate import Evaluation, evaluate
    from polyad._linear import ICA, LDA, LPP, NMF, PCA
    from polyad._multifactor import CSMA, MICA, SPMA, TensorFaces
    from polyad._nearest import Nearest

# These need scikit-learn, which takes a second to import.
_LATER = {
    "_evaluate": ("Evaluation", "evaluate"),
    "_linear": ("ICA", "LDA", "LPP", "NMF", "PCA"),
    "_multifactor": ("CSMA", "MICA", "SPMA", "TensorFaces"),
    "_nearest": ("Nearest",),
}

__version__ = _core.VERSION

__all__ = [
    "CSMA",
    "ICA",
    "LDA",
    "LPP",
    "MICA",
    "NMF",
    "PCA",
    "SPMA",
    "Aligned",
    "Completed",
    "ConvergenceWarning",
    "CpResult",
    "Decomposition",
    "Diagnostics",
    "Evaluation",
    "Nearest",
    "Pictures",
    "PolyadWarning",
    "RepairReport",
    "Repaired",
    "Report",
    "SvdResult",
    "TensorFaces",
    "TuckerResult",
    "align_pictures",
    "complete",
    "cp",
    "evaluate",
    "fibre",
    "fold",
    "get_threads",
    "hadamard",
    "hosvd",
    "hosvd_l1",
    "inner",
    "johnson_lindenstrauss",
    "khatri_rao",
    "kronecker",
    "load",
    "mode_product",
    "multi_mode_product",
    "norm",
    "procrustes",
    "read_pictures",
    "repair",
    "set_threads",
    "sketch",
    "svd_l1",
    "tensor_slice",
    "tucker",
    "unfold",
]


def __getattr__(name: str) -> Any:
    for module, names in _LATER.items():
        if name in names:
            return getattr(import_module(f"polyad.{module}"), name)
    raise AttributeError(f"module 'polyad' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
